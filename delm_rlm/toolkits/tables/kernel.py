"""Inside the kernel: `parse`, and `add_task` over slices."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from delm_sandbox import Message, guest

from delm_rlm.core.in_kernel import names
from delm_rlm.core.in_kernel.input import DATA, Table
from delm_rlm.ranges import positions, to_ranges
from delm_rlm.toolkits.tables.parsing import Parser

_LONGEST_RECORD = 2000


def parse(
    pattern: str | re.Pattern[str],
    skip: str | re.Pattern[str] | None = None,
    column: str = "text",
    table: str | None = None,
) -> pd.DataFrame:
    regex = re.compile(pattern)
    if not regex.groupindex:
        raise ValueError("the pattern needs named groups, as in (?P<date>\\S+)")
    if not (read := DATA.tables.get(table or "") or DATA.only):
        raise ValueError(f"name one of the tables with table=: {list(DATA.tables)}")
    if column not in read.rows:
        raise ValueError(
            f"there is no column {column!r}; a table's rows are parsed already, or name one with column="
        )
    joins_lines = read.is_text and not DATA.is_of_format_1
    parser = Parser(regex, regex.search, None if skip is None else re.compile(skip), joins_lines)
    if read.positions is None or not joins_lines:
        records = parser.records(read.rows[column], read.ends)
        fields, flags = records.fields, records.flags
    else:
        fields, flags = _part_of_records(parser, read, column, read.positions)
    if not DATA.probe:
        about = {"pattern": regex.pattern, "column": column, "table": "" if DATA.only else table}
        guest.call("parsed", Message(about, [flags]))
    return fields


def _part_of_records(
    parser: Parser, table: Table, column: str, own: np.ndarray
) -> tuple[pd.DataFrame, pa.Table]:
    """Those that start in these rows, whole, though their other lines may be in no slice or in another."""
    lines, spans = table.whole[column], list[list[int]]()
    for start, stop in to_ranges(np.sort(own)):
        if not spans:  # from the start of the record that its first line is in
            before = range(start, max(-1, start - _LONGEST_RECORD), -1)
            start = next((at for at in before if parser.search(str(lines.iloc[at]))), start)
        if not spans or stop > spans[-1][1]:
            spans.append([max(start, spans[-1][1]) if spans else start, parser.end_of_record(lines, stop)])
    read = positions(spans)
    gaps = np.flatnonzero(np.diff(read) > 1) + 1
    ends = {*read.searchsorted([end for end in table.ends if end - 1 in read]).tolist()}
    starts_inside = {at for at in gaps.tolist() if not parser.search(str(lines.iloc[read[at]]))}
    records = parser.records(lines.iloc[read], ends | starts_inside)
    flags = records.flags.take(read.searchsorted(own))
    matched = flags["matched"].to_numpy()
    return records.fields.loc[own[matched]].set_axis(table.rows.index[matched]), flags


def add_task(
    name: str, brief: str | None = None, cell: str | None = None, after: Iterable[str] = (), over: Any = None
) -> None:
    """`over` is rows for the host to slice, a number of rows for each slice, or a list of slices."""
    slicing: dict[str, Any]
    if over is None or over is False:
        return names.add_task(name, brief, cell, after)
    if not (table := DATA.only):
        raise ValueError("slices are for an input of one table: work on `tables` directly")
    if isinstance(over, list | tuple):
        slicing = {"slices": [_ranges(part, table.whole) for part in over]}
    elif isinstance(over, int) and not isinstance(over, bool):
        slicing = {"over": _ranges(table.rows, table.whole), "size": over}
    else:
        slicing = {"over": _ranges(table.rows if over is True else over, table.whole)}
    task = {"name": name, "brief": brief, "cell": cell, "after": names.strings(after)}
    guest.call("add_slices", Message(task | slicing))
    return None


def _is_in_place(part: "pd.DataFrame | pd.Series[Any]", whole: pd.DataFrame) -> bool:
    """After `reset_index`, the index is still valid, and points at other rows."""
    if len(part) == len(whole) or not part.index.equals(pd.RangeIndex(len(part))):
        return True
    table = pd.DataFrame(part)
    columns = table.columns.intersection(whole.columns)
    return len(columns) > 0 and table[columns].equals(whole[columns].iloc[: len(table)])


def _ranges(part: Any, whole: pd.DataFrame) -> list[list[int]]:
    if isinstance(part, pd.DataFrame | pd.Series):
        if not part.index.isin(whole.index).all() or not _is_in_place(part, whole):
            raise ValueError("`over` must keep the index of `rows`, as in rows.loc[df.index]")
        if isinstance(part, pd.Series) and pd.api.types.is_bool_dtype(part):
            part = part[part.fillna(False)]
        return to_ranges(np.sort(part.index.to_numpy(np.int64)))
    start, stop = (part.start, part.stop) if isinstance(part, range | slice) else part
    return [[int(start or 0), min(len(whole) if stop is None else int(stop), len(whole))]]
