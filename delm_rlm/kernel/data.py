"""Inside the kernel: the input. The template loads it once, and every fork shares that memory."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from delm_sandbox import Message, guest

from delm_rlm.dtypes import to_pandas, to_text
from delm_rlm.kernel import older_pandas

_PARSE_CHUNK = 50_000


def positions(ranges: Sequence[Sequence[int]]) -> np.ndarray:
    return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in ranges)])


def to_ranges(chosen: np.ndarray) -> list[list[int]]:
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs if len(run)]


class Data:
    def __init__(self) -> None:
        self.whole = self.rows = pd.DataFrame()
        self.is_text = False
        self._context: str | None = None

    def select(self, ranges: Sequence[Sequence[int]] | None) -> None:
        """Make a slice of the input stand for all of it. Rows keep their positions as their index."""
        if ranges is not None:
            self.rows = self.whole.iloc[slice(*ranges[0]) if len(ranges) == 1 else positions(ranges)]
            self._context = None

    def context(self) -> str:
        if self._context is None and not self.is_text:
            self._context = self.rows.to_csv(index=False, lineterminator="\n")
        elif self._context is None:
            lines = pa.chunked_array([pa.array(self.rows["text"], pa.large_string())]).combine_chunks()
            one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines.fill_null(""))
            joined = pc.binary_join(one_list, pa.scalar("\n", pa.large_string()))[0]
            self._context = str(joined.as_buffer(), "utf-8")
        return self._context


DATA = Data()


def load(options: dict[str, Any], table: pa.Table) -> None:
    older_pandas.modernise()
    DATA.whole = DATA.rows = to_pandas(table, split_blocks=True)
    DATA.is_text = options["is_text"]


def build_context(*_: Any) -> None:
    DATA.context()


def parse(
    pattern: str | re.Pattern[str], skip: str | re.Pattern[str] | None = None, column: str = "text"
) -> pd.DataFrame:
    regex, skipped = re.compile(pattern), None if skip is None else re.compile(skip)
    if not regex.groupindex:
        raise ValueError("the pattern needs named groups, as in (?P<date>\\S+)")
    if column not in DATA.rows:
        raise ValueError(
            f"there is no column {column!r}; a table's rows are parsed already, or name one with column="
        )
    lines, names = DATA.rows[column], sorted(regex.groupindex, key=regex.groupindex.__getitem__)
    parts, matched, undeclared = [], [np.zeros(0, bool)], [np.zeros(0, bool)]
    for start in range(0, max(len(lines), 1), _PARSE_CHUNK):
        chunk = to_text(lines.iloc[start : start + _PARSE_CHUNK]).fillna("").tolist()
        matches = list(map(regex.search, chunk))
        found = list(filter(None, matches))
        parts.append(
            pa.table({name: pa.array([match[name] for match in found], pa.large_string()) for name in names})
        )
        matched.append(np.fromiter(map(bool, matches), bool, len(chunk)))
        undeclared.append(np.zeros(len(chunk), bool))
        for at in np.flatnonzero(~matched[-1]):
            undeclared[-1][at] = not (skipped and skipped.search(chunk[at]))
    flags = pa.table({"matched": np.concatenate(matched), "undeclared": np.concatenate(undeclared)})
    guest.call("parsed", Message({"pattern": regex.pattern, "column": column}, [flags]))
    return to_pandas(pa.concat_tables(parts)).set_axis(lines.index[np.concatenate(matched)])
