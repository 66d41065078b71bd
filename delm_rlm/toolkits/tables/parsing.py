"""Lines into records, by a regular expression."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from delm_rlm.dtypes import to_pandas, to_text
from delm_rlm.errors import InputError
from delm_rlm.values import shorten

FLAGS = pa.schema({"matched": pa.bool_(), "undeclared": pa.bool_()})
"""For each line: whether it matched, and if not, whether `skip` failed to declare it."""
_CHUNK = 50_000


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


def match_lines(
    lines: pd.Series,
    regex: re.Pattern[str],
    skip: re.Pattern[str] | None = None,
    search: Search | None = None,
) -> tuple[pd.DataFrame, pa.Table]:
    """The named groups of the lines that match, on their index, and every line's flags."""
    names = sorted(regex.groupindex, key=regex.groupindex.__getitem__)
    parts, matched, undeclared = [], [np.zeros(0, bool)], [np.zeros(0, bool)]
    for start in range(0, max(len(lines), 1), _CHUNK):
        chunk = to_text(lines.iloc[start : start + _CHUNK]).fillna("").tolist()
        matches = list(map(search or regex.search, chunk))
        found = list(filter(None, matches))
        parts.append(
            pa.table({name: pa.array([match[name] for match in found], pa.large_string()) for name in names})
        )
        matched.append(np.fromiter(map(bool, matches), bool, len(chunk)))
        undeclared.append(np.zeros(len(chunk), bool))
        for at in np.flatnonzero(~matched[-1]):
            undeclared[-1][at] = not (skip and skip.search(chunk[at]))
    flags = pa.table([np.concatenate(matched), np.concatenate(undeclared)], schema=FLAGS)
    return to_pandas(pa.concat_tables(parts)).set_axis(lines.index[np.concatenate(matched)]), flags
