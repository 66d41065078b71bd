"""Rules on missing values: where they come from, and what becomes of the rows that have them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Loss:
    source: str
    converted: Any
    lost: "pd.Series[Any]"
    telling: str
    """What a text must hold to be a loss. A blank, or an "n/a" for a number, was missing already."""

    def remark(self) -> Remark:
        if not len(self.lost):
            return Remark("rows", self.source)
        is_loss = self.lost.head(2000).astype(str).str.contains(self.telling).any()
        sizes = f"{len(self.lost):,} of {len(self.converted):,}"
        text = f"`{self.source}` turns {sizes} values into missing ones: {examples(self.lost)}"
        return Remark("finding" if is_loss else "rows", self.source, text)


class Losses:
    """Values that a conversion turns into missing ones, until a later operation fills them from elsewhere."""

    def __init__(self) -> None:
        self._latest: list[Loss] = []

    def __call__(self, seen: Seen) -> Iterator[Remark]:
        columns = [each for each in seen.operands if isinstance(each, pd.Series)]
        for before, after in _conversions(seen.subject, seen.result):
            is_missing = pd.DataFrame(after).isna().all(axis=1).to_numpy()
            if len(columns) > 1:
                yield from self._filled(columns, after, after.index[is_missing])
            elif is_missing.any() and (loss := _loss(seen, before, after, is_missing)):
                self._latest = [*self._latest[-2:], loss]
                yield loss.remark()

    def _filled(self, columns: list[Any], after: Any, still_missing: "pd.Index[Any]") -> Iterator[Remark]:
        for at, loss in enumerate(self._latest):
            if any(each is loss.converted for each in columns):
                lost = loss.lost[loss.lost.index.isin(still_missing)]
                self._latest[at] = replace(loss, converted=after, lost=lost)
                yield self._latest[at].remark()


def _conversions(before: Any, after: Any) -> Iterator[tuple["pd.Series[Any]", Any]]:
    """Each column that went in, with what it became."""
    if not isinstance(before, (*TABLES, *ARRAYS, list)) or not isinstance(after, TABLES + ARRAYS):
        return
    if isinstance(before, TABLES) and isinstance(after, TABLES):
        if not after.index.equals(before.index):
            return
        if isinstance(before, pd.Series):
            yield before, after
        elif isinstance(after, pd.DataFrame) and after.columns.equals(before.columns):
            changed = before.columns[(before.dtypes != after.dtypes).to_numpy()]
            yield from ((before[name], after[name]) for name in changed)
    elif (
        len(before) == len(after)
        and after.ndim == 1 == getattr(before, "ndim", 1)
        and is_text(column := pd.Series(before))
    ):
        yield column, pd.Series(after).set_axis(column.index)


def _loss(seen: Seen, before: "pd.Series[Any]", after: Any, is_missing: Any) -> Loss | None:
    lookups = [each for each in seen.others if isinstance(each, dict)]
    is_quantity = after.ndim == 1 and after.dtype.kind in "iufmM" and not lookups
    if is_quantity and not is_text(before):  # a difference or a moving average has its gaps by nature
        return None
    meant = [*seen.words, *(key for lookup in lookups for key in lookup)]
    lost = before[is_missing & (before.notna() & ~before.isin(meant)).to_numpy()]
    return Loss(seen.source, after, lost, r"\d" if is_quantity else r"\S") if len(lost) else None


def dropped(seen: Seen) -> Iterator[Remark]:
    """Rows that go for a gap in any column. Among many columns, most have no part in the question."""
    before, after = seen.subject, seen.result
    if (
        not isinstance(before, pd.DataFrame)
        or not isinstance(after, pd.DataFrame)
        or len(before.columns) <= 3
    ):
        return
    is_unguided = all(isinstance(each, bool) for each in seen.others)
    if is_unguided and len(before) > len(after) == before.notna().all(axis=1).sum():
        sizes, gaps = f"{len(before) - len(after):,} of {len(before):,}", before.columns[before.isna().any()]
        yield seen.finding(f"drops {sizes} rows, for a gap in any of {listed(gaps, 6)}")


def counted(seen: Seen) -> Iterator[Remark]:
    """Missing values that go on as if they were real ones."""
    before, after = seen.subject, seen.result
    if not isinstance(before, pd.Series) or not isinstance(after, ARRAYS) or seen.is_selection or seen.words:
        return
    if after.dtype.kind == "b" or not (missing := before.isna().to_numpy()).any():
        return
    if not isinstance(after, pd.Series):
        if len(after) < len(before) and pd.isna(after).sum() == 1:
            yield seen.finding("has the missing value as one of its values")
    elif after.index.equals(before.index):
        made = after[missing].dropna()
        if len(made) and made.isin([0, *after[~missing].head(1000)]).all():
            yield seen.finding(f"gives {len(made):,} missing values a real one: {examples(made)}")
