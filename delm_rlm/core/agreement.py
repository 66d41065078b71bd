"""Whether two answers say the same, though their sums were taken in another order or their names differ."""

import math
import re
from difflib import SequenceMatcher
from typing import Any

MOST_RENAMED = 100


def alike(first: Any, second: Any, *codes: str) -> bool:
    """For plain values, each with the code that made it."""

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b) and all(map(same, a, b)):
            return True
        if (named_a := _by_name(a)) and (named_b := _by_name(b)):
            return len(named_a) == len(named_b) and same_by_name(named_a, named_b)
        if _is_figure(a) and _is_figure(b) and float in (type(a), type(b)):
            return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
        return bool(a == b)

    def same_by_name(a: dict[str, Any], b: dict[str, Any]) -> bool:
        if not all(same(a[name], b[name]) for name in a.keys() & b.keys()):
            return False
        ours, theirs = [name for name in a if name not in b], [name for name in b if name not in a]
        if len(ours) > MOST_RENAMED:
            return False
        likeness = {(one, other): _likeness(one, other) for one in ours for other in theirs}
        for one, other in sorted(likeness, key=likeness.__getitem__, reverse=True):
            if one in ours and other in theirs:
                # A name from the data stands for itself. One that an attempt made up may stand for another.
                is_made_up = _only_in(one, *codes) or _only_in(other, *codes[::-1])
                is_respelt, is_unlike = one.casefold() == other.casefold(), likeness[one, other] <= 0.6
                if len(a) == 1 and is_unlike and any(map(_is_used, (one, other), codes)):
                    return False  # a lone name that the code works with is part of the answer
                if (is_made_up or is_respelt) and same(a[one], b[other]):
                    ours.remove(one)
                    theirs.remove(other)
                elif not is_unlike:
                    return False
        return not ours

    return same(first, second)


def _is_figure(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _by_name(value: Any) -> dict[str, Any] | None:
    """A mapping, or a table of a name and a figure in each row."""
    if isinstance(value, list):
        rows = [list(row.values()) if isinstance(row, dict) else row for row in value]
        if all(isinstance(row, list) and len(row) == 2 and _is_figure(row[1]) for row in rows):
            named = {str(name): figure for name, figure in rows}
            return named if len(named) == len(rows) else None
    return value if isinstance(value, dict) else None


def _only_in(name: str, code: str, other_code: str) -> bool:
    written = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    return bool(written.search(code)) and not written.search(other_code)


def _is_used(name: str, code: str) -> bool:
    return len(re.findall(rf"""["']{re.escape(name)}["']""", code)) != 1


def _likeness(one: str, other: str) -> float:
    one, other = one.casefold(), other.casefold()
    return max(SequenceMatcher(None, one, other).ratio(), 0.9 * (one in other or other in one))
