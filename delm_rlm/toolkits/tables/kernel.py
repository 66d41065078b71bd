"""Inside the kernel: `parse`, and `add_task` over slices."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from delm_sandbox import Message, guest

from delm_rlm.core.in_kernel import names
from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.ranges import to_ranges
from delm_rlm.toolkits.tables.parsing import match_lines


def parse(
    pattern: str | re.Pattern[str], skip: str | re.Pattern[str] | None = None, column: str = "text"
) -> pd.DataFrame:
    regex = re.compile(pattern)
    if not regex.groupindex:
        raise ValueError("the pattern needs named groups, as in (?P<date>\\S+)")
    if column not in DATA.rows:
        raise ValueError(
            f"there is no column {column!r}; a table's rows are parsed already, or name one with column="
        )
    records, flags = match_lines(DATA.rows[column], regex, None if skip is None else re.compile(skip))
    if not DATA.probe:
        guest.call("parsed", Message({"pattern": regex.pattern, "column": column}, [flags]))
    return records


def add_task(
    name: str, brief: str | None = None, cell: str | None = None, after: Iterable[str] = (), over: Any = None
) -> None:
    """`over` is rows for the host to slice, a number of rows for each slice, or a list of slices."""
    slicing: dict[str, Any]
    if over is None or over is False:
        return names.add_task(name, brief, cell, after)
    if isinstance(over, list | tuple):
        slicing = {"slices": [_ranges(part) for part in over]}
    elif isinstance(over, int) and not isinstance(over, bool):
        slicing = {"over": _ranges(DATA.rows), "size": over}
    else:
        slicing = {"over": _ranges(DATA.rows if over is True else over)}
    task = {"name": name, "brief": brief, "cell": cell, "after": names.strings(after)}
    guest.call("add_slices", Message(task | slicing))
    return None


def _is_in_place(part: "pd.DataFrame | pd.Series[Any]") -> bool:
    """After `reset_index`, the index is still valid, and points at other rows."""
    if len(part) == len(DATA.whole) or not part.index.equals(pd.RangeIndex(len(part))):
        return True
    table = pd.DataFrame(part)
    columns = table.columns.intersection(DATA.whole.columns)
    return len(columns) > 0 and table[columns].equals(DATA.whole[columns].iloc[: len(table)])


def _ranges(part: Any) -> list[list[int]]:
    if isinstance(part, pd.DataFrame | pd.Series):
        if not part.index.isin(DATA.whole.index).all() or not _is_in_place(part):
            raise ValueError("`over` must keep the index of `rows`, as in rows.loc[df.index]")
        if isinstance(part, pd.Series) and pd.api.types.is_bool_dtype(part):
            part = part[part.fillna(False)]
        return to_ranges(np.sort(part.index.to_numpy(np.int64)))
    start, stop = (part.start, part.stop) if isinstance(part, range | slice) else part
    return [[int(start or 0), min(len(DATA.whole) if stop is None else int(stop), len(DATA.whole))]]
