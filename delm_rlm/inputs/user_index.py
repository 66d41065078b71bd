"""Results go on the index of the user's DataFrame, which is right only while its rows keep their labels."""

import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType
from typing import Any

import pandas as pd
import pyarrow as pa

from delm_rlm.dtypes import to_pandas, to_text
from delm_rlm.inputs.values import unique_names

Table = pd.DataFrame | pd.Series
MOVED = (
    "The DataFrame's rows have moved to other index labels since this Workspace was made, so results "
    "would land on the wrong rows. Make a new Workspace from it: no row is paid for again."
)
_ROWS_COMPARED, _OTHER_COLUMNS = 1000, 6


class UserIndex:
    """It follows the table, and the variables that held its rows, since `df = df.sort_values(…)` is usual."""

    def __init__(self, table: Table) -> None:
        self.index, self._table = table.index, weakref.ref(table)
        self._locals: set[tuple[CodeType, str]] = set()
        self._globals: list[tuple[dict[str, Any], str]] = []
        frame: Any = sys._getframe(1)
        while frame:
            self._locals |= {(frame.f_code, name) for name in _holding(frame.f_locals, table)}
            self._globals += [(frame.f_globals, name) for name in _holding(frame.f_globals, table)]
            frame = frame.f_back

    def _tables(self) -> list[Table]:
        found = [self._table(), *(variables.get(name) for variables, name in self._globals)]
        frame: Any
        for frame in sys._current_frames().values():  # the caller waits in another thread
            while frame:
                found += [frame.f_locals.get(name) for code, name in self._locals if code is frame.f_code]
                frame = frame.f_back
        return list({id(each): each for each in found if isinstance(each, Table)}.values())

    def has_moved(self, rows: pa.Table, texts: Sequence[str]) -> bool:
        """The `texts` columns tell, unless they have been edited or renamed. Then most of the others do."""
        for now in map(_columns, self._tables()):
            others = [name for name in now if name not in texts][:_OTHER_COLUMNS]
            for names in (texts, others):
                verdicts = [
                    self._has_moved(rows[n], now[n]) for n in names if n in now and n in rows.column_names
                ]
                if 2 * verdicts.count(True) >= len(verdicts) - verdicts.count(None) > 0:
                    return True
                if False in verdicts:
                    break
        return False

    def _has_moved(self, was: pa.ChunkedArray, column: pd.Series) -> bool | None:
        """None if it holds other values now, as an edited column or another table does."""
        then = to_pandas(pa.table({"": was}))[""].set_axis(self.index)
        if then.dtype != column.dtype:
            then, column = to_text(then), to_text(column)
        if len(column) > len(then) and self.index.isin(column.index).all():  # the table that a part came from
            column = column[column.index.isin(self.index)]
        with suppress(ValueError, TypeError):  # as of labels that repeat, which pandas refuses to align too
            if (
                column.equals(then)
                or not (differs := column.ne(then.reindex(column.index)) & column.notna()).any()
            ):
                return False
            is_known = column.notna() & column.isin(then)
            if 2 * is_known.sum() > column.count():
                return bool((differs & is_known).any())
        return None


def _columns(table: Table) -> dict[str, pd.Series]:
    frame = (
        table.to_frame("text" if table.name is None else table.name)
        if isinstance(table, pd.Series)
        else table
    )
    return dict(zip(unique_names(frame.columns), (column for _, column in frame.items()), strict=True))


def _holding(variables: Any, table: Table) -> list[str]:
    tables = [(name, value) for name, value in list(variables.items()) if isinstance(value, Table)]
    return [name for name, value in tables if value is table or _is_source(value, table)]


def _is_source(other: Table, table: Table) -> bool:
    """As `df` is of `df[["body"]]`: the columns that they share hold the same under the same labels."""
    theirs, ours = _columns(other), _columns(table.iloc[:: len(table) // _ROWS_COMPARED + 1])
    with suppress(ValueError, TypeError):
        shared = [name for name in ours if name in theirs]
        return bool(shared) and all(
            theirs[name].reindex(ours[name].index).equals(ours[name]) for name in shared
        )
    return False
