"""Rules on missing values: where they come from, and what becomes of the rows that have them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from delm_rlm.core.in_kernel.ledger.seen import (
    ARRAYS,
    GROUPS,
    TABLES,
    Remark,
    Seen,
    examples,
    is_text,
    listed,
)


def keyless(seen: Seen) -> Iterator[Remark]:
    """The result has a place for each value of a column, and none for the rows where that is missing."""
    result = seen.result
    if isinstance(result, TABLES) and isinstance(seen.subject, TABLES) and len(result) == len(seen.subject):
        return
    for column in seen.columns() if isinstance(result, (*TABLES, *GROUPS)) else ():
        if not (missing := int(column.isna().sum())):
            continue
        if isinstance(result, GROUPS):
            is_dropped = bool(result.ngroup().isna().any())
        else:
            levels = [axis.get_level_values(n) for axis in result.axes for n in range(axis.nlevels)]
            is_dropped = any(each.name == column.name is not None and not each.hasnans for each in levels)
        if is_dropped:
            name = "key" if column.name is None else column.name
            yield seen.finding(f"puts {missing:,} of {len(column):,} rows in no group: they have no {name}")


class Losses:
    """Values that a conversion turns into missing ones, until a later operation fills them from elsewhere."""

    def __init__(self) -> None:
        self._lost: dict[int, tuple[Seen, Any, Any]] = {}

    def __call__(self, seen: Seen) -> Iterator[Remark]:
        before, after = seen.subject, seen.result
        if not (
            isinstance(before, pd.Series) and isinstance(after, TABLES) and after.index.equals(before.index)
        ):
            return
        is_missing = pd.DataFrame(after).isna().all(axis=1).to_numpy()
        columns = [each for each in seen.operands if isinstance(each, pd.Series)]
        for key, (cause, converted, lost) in list(self._lost.items()) if len(columns) > 1 else ():
            if any(each is converted for each in columns):
                self._lost[key] = cause, after, lost[lost.index.isin(after.index[is_missing])]
                yield self._remark(cause, self._lost[key][2])
        if len(columns) > 1 or not is_missing.any():
            return
        tables = [each for each in seen.others if isinstance(each, dict)]
        if is_text(before) or not _is_quantity(after) or tables:  # a difference has its gaps by nature
            meant = [*seen.words, *(key for table in tables for key in table)]
            if len(lost := before[is_missing & (before.notna() & ~before.isin(meant)).to_numpy()]):
                cause = Seen(
                    seen.node, [], (len(before), after.ndim == 1 and _is_quantity(after) and not tables)
                )
                self._lost = dict(list(self._lost.items())[-2:]) | {id(seen.node): (cause, after, lost)}
                yield self._remark(cause, lost)

    @staticmethod
    def _remark(cause: Seen, lost: "pd.Series[Any]") -> Remark:
        """A blank, or an "n/a" that was to be a number, was missing already, so it is no finding."""
        (size, to_quantity), texts = cause.result, lost.head(2000).astype(str)
        text = f"turns {len(lost):,} of {size:,} values into missing ones: {examples(lost)}"
        is_loss = texts.str.contains(r"\d" if to_quantity else r"\S").any()
        return (
            cause.remark("finding" if is_loss else "rows", text)
            if len(lost)
            else Remark("rows", cause.source)
        )


def _is_quantity(table: Any) -> bool:
    return table.ndim == 2 or table.dtype.kind in "iufmM"


def counted(seen: Seen) -> Iterator[Remark]:
    """Missing values that go on as if they were real ones, or that cost their rows."""
    before, after = seen.subject, seen.result
    if not isinstance(before, TABLES) or seen.is_selection or seen.words:
        return
    if isinstance(before, pd.DataFrame):
        is_fewer = isinstance(after, pd.DataFrame) and len(after) < len(before) and not seen.others
        # A few columns were picked for the purpose. Among many, most have no part in the question.
        if is_fewer and len(before.columns) > 3 and len(after) == before.notna().all(axis=1).sum():
            gaps = listed(before.columns[before.isna().any()], 6)
            yield seen.finding(
                f"drops {len(before) - len(after):,} of {len(before):,} rows, for a gap in any of {gaps}"
            )
    elif (
        isinstance(after, ARRAYS) and after.dtype.kind != "b" and (missing := before.isna().to_numpy()).any()
    ):
        if isinstance(after, pd.Series) and after.index.equals(before.index):
            made = after[missing].dropna()
            if len(made) and made.isin([0, *after[~missing].head(1000)]).all():
                yield seen.finding(f"gives {len(made):,} missing values a real one: {examples(made)}")
        elif not isinstance(after, pd.Series) and len(after) < len(before) and pd.isna(after).sum() == 1:
            yield seen.finding("has the missing value as one of its values")
