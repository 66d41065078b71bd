"""A result as bars, before they are drawn in a terminal or in HTML."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from delm_rlm import values
from delm_rlm.tally.result import NO_VALUE, STATES, Tally

MOST_VALUE_BARS = 200


@dataclass(frozen=True)
class Bar:
    name: str
    size: float
    range: tuple[int, int] | None = None
    """At 95%, from a sample or from the local model's examples."""
    parts: tuple["Bar", ...] = ()
    doubt: tuple[int, int] | None = None
    """How far doubtful rows could move it, if any could."""
    checked: tuple[int, int, int] | None = None
    """Corrected by the user's check, with its 95% interval."""


def group_name(key: Any) -> str:
    return " / ".join(NO_VALUE if value is None else str(value) for value in key)


def _parts(tally: Tally, counts: dict[str, Any], check: dict[str, Any] | None) -> list[Bar]:
    if not tally.plan.order:
        return []
    corrected = (check or {}).get("counts") or {}
    ranges = {} if corrected else counts.get("ranges") or {}
    doubts = counts["range"] if any(low < high for low, high in (tally.range or {}).values()) else {}
    labels = [
        Bar(
            name,
            size,
            ranges.get(name),
            (),
            doubts.get(name),
            tuple(corrected.get(name, {}).values()) or None,
        )
        for name, size in counts["counts"].items()
    ]
    return labels + [Bar(f"({state})", counts[state]) for state in STATES if getattr(tally, state)]


def by_label(tally: Tally) -> list[Bar]:
    return _parts(
        tally, {name: getattr(tally, name) for name in ("counts", "ranges", "range", *STATES)}, tally.check
    )


def by_group(tally: Tally) -> list[Bar]:
    """Each bar's parts are in the order of `by_label`."""
    if not tally.plan.by and not tally.plan.order:
        return [Bar("all", tally.rows)]
    return [
        Bar(group_name(group["by"].values()), group["rows"], parts=tuple(_parts(tally, group, check)))
        for group, check in zip_longest(tally.groups, tally.check["groups"] if tally.check else [])
    ]


def group_title(tally: Tally) -> str:
    return " / ".join(title for title, _, _ in tally.plan.by)


def of_value(value: Any) -> list[Bar]:
    """Empty unless the value is a distribution or a series: names with numbers, none negative."""
    data = values.plain(value)
    if isinstance(data, dict):
        pairs = list(data.items())
    elif isinstance(data, list):
        pairs = [tuple(item.values()) if isinstance(item, dict) else item for item in data]
    else:
        return []
    fits = all(
        isinstance(pair, list | tuple) and len(pair) == 2 and type(pair[1]) in (int, float) and pair[1] >= 0
        for pair in pairs
    )
    return (
        [Bar(str(name), size) for name, size in pairs] if fits and 1 < len(pairs) <= MOST_VALUE_BARS else []
    )
