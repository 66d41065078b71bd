"""Lines into records, by a regular expression. A record goes on until the next one starts."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from delm_rlm.dtypes import to_pandas, to_text
from delm_rlm.errors import InputError
from delm_rlm.values import shorten

FLAGS = pa.schema({"matched": pa.bool_(), "undeclared": pa.bool_(), "joined": pa.bool_()})
"""For each line: whether it matched; if not, whether `skip` failed to declare it, or a record took it."""
TEXT_GROUPS = ("text", "message", "msg", "body", "content")
_CHUNK, _LINES_FOR_SHAPES = 50_000, 200
_MORE = " any, more!"
# Up to the first of three words that is not a plain one, such as a date, a bracket or INFO.
_START = re.compile(r"(?:[^\W\d_]+ +){0,2}?(?:[A-Z]{3,}\b|\S*[\d\[\]<>|:]\S*)")

Search = Callable[[str], Any]


def limited_search(pattern: re.Pattern[str], seconds: float) -> Search:
    """For use outside a kernel.

    Only a repeated group can backtrack for ever, and a time limit halves the speed.
    """
    if not re.search(r"\)[*+{]", pattern.pattern):
        return pattern.search
    import regex

    compiled = regex.compile(pattern.pattern)

    def search(line: str) -> Any:
        try:
            return compiled.search(line, timeout=seconds, concurrent=True)
        except TimeoutError:
            raise InputError(
                f"--pattern took over {seconds:g} s on the line {shorten(line, 80)!r}. "
                "A group that is repeated, and holds a repeat itself, is the usual cause."
            ) from None

    return search


@dataclass(frozen=True)
class Records:
    fields: pd.DataFrame
    """The named groups, on the index of the lines that match."""
    flags: pa.Table
    more: dict[int, str]
    """By the position of its first line, a record's other lines, each after a line end."""


@dataclass(frozen=True)
class Parser:
    regex: re.Pattern[str]
    search: Search
    skip: re.Pattern[str] | None = None
    joins_lines: bool = True
    """False for the cells of a table, which are records already."""

    def end_of_record(self, lines: pd.Series, stop: int) -> int:
        """The first position from `stop` on where a record starts."""
        size = 16
        while self.joins_lines and stop < len(lines):
            for line in _texts(lines.iloc[stop : stop + size]):
                if self.search(line):
                    return stop
                stop += 1
            size = min(_CHUNK, 4 * size)
        return min(stop, len(lines))

    def slices(self, lines: pd.Series, size: int) -> Iterator[tuple[int, int]]:
        """At least one, and none that cuts a record."""
        start = 0
        while (stop := self.end_of_record(lines, start + size)) < len(lines):
            yield start, stop
            start = stop
        yield start, stop

    def records(self, lines: pd.Series, ends: Collection[int]) -> Records:
        """`ends` are the positions where a file has ended."""
        names = sorted(self.regex.groupindex, key=self.regex.groupindex.__getitem__)
        parts, flags, more = [], [], dict[int, str]()
        for start, stop in self.slices(lines, _CHUNK):
            chunk = _texts(lines.iloc[start:stop])
            matches = list(map(self.search, chunk))
            matched = np.fromiter(map(bool, matches), bool, len(chunk))
            undeclared, joined = np.zeros(len(chunk), bool), np.zeros(len(chunk), bool)
            for at in np.flatnonzero(~matched):
                undeclared[at] = not (self.skip and self.skip.search(chunk[at]))
            found = list(filter(None, matches))
            columns = {name: [match[name] for match in found] for name in names}
            if self.joins_lines and undeclared.any() and found:
                places, inside = np.cumsum(matched) - 1, {end - start for end in ends if start < end <= stop}
                for first, others in _continuations(chunk, matched, undeclared, inside).items():
                    joined[others] = True
                    if rest := "".join(f"\n{chunk[at]}" for at in others).rstrip():
                        more[start + first] = rest
                        if matched[first] and (name := self._open_group(matches[first], names)):
                            columns[name][places[first]] = (matches[first][name] or "") + rest
            parts.append(pa.table({name: pa.array(columns[name], pa.large_string()) for name in names}))
            flags.append(pa.table([matched, undeclared & ~joined, joined], schema=FLAGS))
        table = pa.concat_tables(flags)
        return Records(
            to_pandas(pa.concat_tables(parts)).set_axis(lines.index[table["matched"].to_numpy()]), table, more
        )

    def _open_group(self, match: Any, names: Sequence[str]) -> str | None:
        """The one that would take whatever followed on the line, or else one that is named for text."""
        longer = self.search(match.string + _MORE)
        open_ended = (
            name for name in reversed(names) if longer and (longer[name] or "").endswith(_MORE.strip())
        )
        return next(open_ended, None) or next((name for name in TEXT_GROUPS if name in names), None)


def _texts(lines: pd.Series) -> list[str]:
    return to_text(lines).fillna("").tolist()


def _shape(line: str) -> str | None:
    """Of a line's start. None if it starts with plain words, or a space."""
    start = _START.match(line[:80])
    return start and re.sub(
        r"\d+", "0", re.sub(r"[^\W\d_]+ *", lambda word: "aA"[word[0].isupper()], start[0])
    )


def _continuations(
    lines: list[str], matched: np.ndarray, undeclared: np.ndarray, ends: set[int]
) -> dict[int, list[int]]:
    """Each record's other lines, by its first. A line that starts like the records is one that was missed."""
    starts = np.flatnonzero(matched)
    shapes = {_shape(lines[at]) for at in starts[:: len(starts) // _LINES_FOR_SHAPES + 1]} - {None}
    missed = [at for at in np.flatnonzero(undeclared).tolist() if _shape(lines[at]) in shapes]
    firsts, found, last = {*starts.tolist(), *missed}, dict[int, list[int]](), list[int]()
    for first, stop in pairwise(sorted({*firsts, *ends, len(lines)})):
        if first in firsts and stop > first + 1:
            found[first] = [at for at in range(first + 1, stop) if undeclared[at]]
            last += [first] * (stop in ends)
    # Where records are single lines, what follows an empty line at a file's end is no part of the last.
    if not any(lines[at].strip() for first in found.keys() - last for at in found[first]):
        for first in last:
            blank = next((at for at in found[first] if not lines[at].strip()), len(lines))
            found[first] = [at for at in found[first] if at <= blank]
    return found
