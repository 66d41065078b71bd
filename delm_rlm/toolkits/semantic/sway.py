"""How far doubtful rows could move a value. It is a sensitivity, and no confidence interval."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from delm_rlm import values
from delm_rlm.core.board.entries import Evidence
from delm_rlm.core.in_kernel.probes import digest_of
from delm_rlm.toolkits.tables.evidence import Figures

MOST_LEAVES, MOST_OTHERS = 2000, 3
_LONG = "#long#"
_IN_PROSE = re.compile(r"(?<![\w/:.-])\d+(?:,\d{3})*(?:\.\d+)?(?![\w/:-])")
_RANKS = re.compile(r"\b(sort_values|sorted|nlargest|nsmallest|most_common|head)\(")
_PICKS_A_KEY = re.compile(r"\b(key_of_m..|idxm..|mode|most_common|index|key=)")


@dataclass(frozen=True)
class Sway(Evidence, kind="sway"):
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and the most of each number, by its name in `named_parts`."""
    is_close_call: bool = False
    others: list[str] = field(default_factory=list)
    """What a close call could turn into."""

    @staticmethod
    def of(value: Any, others: Sequence[Any], code: str, figures: Sequence[Figures]) -> "Sway":
        """`value` and the `others` that doubtful rows can make of it are `comparable`."""
        parts = [named_parts(each) for each in (value, *others)]
        keyed = [figure for figure in figures if figure.names]
        keys = {part for figure in keyed for key in figure.keys for part in key}
        counts = {number for figure in figures for number in figure.values}
        named = {  # such as the id of the user with the most
            name
            for name, number in parts[0][1].items()
            if _PICKS_A_KEY.search(code) and type(number) is int
            if (str(number) in keys and (number not in counts or not name)) or not (keyed or name)
        }
        # A whole table of counts lacks those that are 0. A part of one may be chosen otherwise.
        is_whole = bool(keyed) and len(parts[0][1]) >= len(keyed[-1].keys)

        is_ranked, (words, numbers) = bool(_RANKS.search(code)), parts[0]

        def is_turned(own_words: list[str], own: dict[str, float]) -> bool:
            is_reordered = [name for name in own if name in numbers] != [
                name for name in numbers if name in own
            ]
            return (
                sorted(own_words) != sorted(words)
                or any(own.get(name) != numbers[name] for name in named)
                or (own.keys() != numbers.keys() and not is_whole)
                or (is_reordered and is_ranked)
            )

        turned = [each for each, own in zip(others, parts[1:], strict=True) if is_turned(*own)]
        ranges = {}
        for name in (name for name in parts[0][1] if name not in named):
            seen = [own.get(name, 0) for _, own in parts if is_whole or name in own]
            ranges[name] = [min(seen), max(seen)]
        texts = dict.fromkeys(_in_words(each, value) for each in turned if each is not None)
        short = [text for text in texts if 0 < len(text) <= 80 and not text.startswith(_LONG)]
        may_change_sign = any(low < 0 <= high for low, high in ranges.values())  # as a difference does
        is_ranking = isinstance(value, dict) and len(value) > 1 and value.keys() == ranges.keys() <= keys
        has_rivals = is_ranking and len(contenders(value, ranges)) > 1
        return Sway(
            ranges, bool(turned) or may_change_sign or has_rivals, sorted(short, key=len)[:MOST_OTHERS]
        )


def _in_words(other: Any, value: Any) -> str:
    is_tie = isinstance(other, list) and len(other) > 1 and not isinstance(value, list)
    return "a tie of " * is_tie + values.as_text(other)


def contenders(counts: Mapping[Any, float], bounds: Mapping[Any, Sequence[float]]) -> list[Any]:
    """The largest, then those that doubtful rows could bring level with it."""
    first, *rest = sorted(counts, key=lambda name: -counts[name])
    may_move = {name for name, (low, high) in bounds.items() if low < high}
    return [
        first,
        *(name for name in rest if bounds[name][1] >= bounds[first][0] and may_move & {first, name}),
    ]


def comparable(value: Any) -> Any:
    """As plain JSON or, if it is long, as a word that changes with it."""
    is_long = len(values.leaves(value, MOST_LEAVES + 1)) > MOST_LEAVES
    return f"{_LONG}{digest_of(value)}" if is_long else values.plain(value)


def named_parts(value: Any) -> tuple[list[str], dict[str, float]]:
    """A plain value's words, and its numbers by their keys, joined by " / ". A row's words are its key."""
    leaves = list(_leaves(value, ()))
    numbers = {" / ".join(path): leaf for path, leaf in leaves if type(leaf) in (int, float)}
    return [json.dumps([path, leaf]) for path, leaf in leaves if type(leaf) not in (int, float)], numbers


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    elif isinstance(value, list):
        for place, item in enumerate(value, 1):
            cells = (
                item if isinstance(item, dict) else dict(enumerate(item, 1)) if isinstance(item, list) else {}
            )
            key = [cell for cell in cells.values() if isinstance(cell, str)]
            if key and len(key) < len(cells):
                rest = {str(name): cell for name, cell in cells.items() if not isinstance(cell, str)}
                yield from _leaves(rest, (*path, *key))
            else:
                yield from _leaves(item, (*path, str(place)))
    elif isinstance(value, str) and (" " in value or "%" in value) and _IN_PROSE.search(value):
        yield path, _IN_PROSE.sub("#", value)
        figures = [
            (float if "." in each else int)(each.replace(",", "")) for each in _IN_PROSE.findall(value)
        ]
        for place, figure in enumerate(figures, 1):
            yield (*path, f"figure {place}") if len(figures) > 1 else path, figure
    else:
        yield path, value
