"""Results go on the index of the user's DataFrame, which is right only while its rows keep their labels."""

import sys
import weakref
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


class UserIndex:
    """It follows the table, and the variables that held it, since `df = df.sort_values(…)` is usual."""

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

    def has_moved(self, name: str, texts: pa.ChunkedArray) -> bool:
        """Whether that column now holds the same texts under other labels."""
        then = to_text(to_pandas(pa.table({name: texts}))[name]).str.strip().set_axis(self.index)
        for table in self._tables():
            frame = pd.DataFrame(table)
            names = [name] if isinstance(table, pd.Series) else unique_names(frame.columns)
            if name not in names:
                continue
            now = to_text(frame.iloc[:, names.index(name)]).str.strip()
            with suppress(ValueError, TypeError):  # labels that repeat, which pandas refuses to align too
                differs = now.fillna("") != then.reindex(now.index).fillna("")
                is_known = now.notna() & now.isin(then)  # unlike an edited text, or one of another table
                if (differs & is_known).any() and 2 * is_known.sum() > now.count():
                    return True
        return False


def _holding(variables: Any, table: Table) -> list[str]:
    return [name for name, value in list(variables.items()) if value is table]
