"""An answer's value laid out for reading: as one value, prose, bars or a table."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import pandas as pd

from delm_rlm import values
from delm_rlm.report import charts, digits
from delm_rlm.results import Answer
from delm_rlm.toolkits.semantic.sway import named_parts

MOST_LINES, MOST_COLUMNS, MOST_CELLS = 1000, 50, 10_000
LONGEST_VALUE, LONGEST_CELL, LONGEST_PROSE = 60, 500, 20_000
_LARGEST_RECORD = 12
# Not part of a word, a date or a version.
_NUMBER = re.compile(
    r"(?<![\w.])(?<!\w[-/:])(-?(?>\d{1,3}(?:,\d{3})+(?!\d)|\d{1,15})(?>\.\d+)?)(?!\w|[-/:.]\d)"
)
_YEAR = re.compile(r"(19|20)\d\d")
_NAMING = re.compile(r"(?i)(^|[\W_])(id|year|code|zip|no)$")

Path = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class Item:
    text: str
    value: float | str | None = None
    """A number, or a name that may be a group's. None for a heading, or other words."""
    path: Path = ()
    """Where it is in the plain value."""
    names: tuple[str, ...] = ()
    """The keys that it stands under, and the words beside it."""
    column: tuple[float, ...] = ()
    """The numbers of its kind."""
    is_in_prose: bool = False

    @property
    def is_number(self) -> bool:
        return _is_number(self.value)

    @property
    def number(self) -> float:
        return self.value if isinstance(self.value, int | float) else math.nan


@dataclass(frozen=True)
class Sheet:
    kind: Literal["value", "prose", "bars", "table"]
    lines: list[list[Item]]
    headings: list[str] = field(default_factory=list)
    size: int = 0
    """How many lines there are, with those left out."""
    more_columns: int = 0

    @property
    def items(self) -> list[Item]:
        return [item for line in self.lines for item in line if item.value is not None]

    def is_numeric(self, column: int) -> bool:
        return any(line[column].is_number for line in self.lines)


def ranges(answer: Answer[Any]) -> dict[Path, tuple[float, float]]:
    """`Answer.range` by each number's path, without those that cannot move."""
    paths: list[Path] = []

    def numbered(data: Any, path: Path) -> Any:
        """Each number gives way to its place in `paths`, negative as no figure in prose is."""
        if isinstance(data, dict):
            return {key: numbered(each, (*path, key)) for key, each in data.items()}
        if isinstance(data, list):
            return [numbered(each, (*path, at)) for at, each in enumerate(data)]
        paths.append(path)
        return -len(paths) if _is_number(data) else data

    if not answer.range:
        return {}
    _, places = named_parts(numbered(values.plain(answer.best_effort), ()))
    return {
        paths[-int(places[name]) - 1]: (low, high)
        for name, (low, high) in answer.named_ranges.items()
        if low != high and places.get(name, 0) < 0
    }


def of(value: Any) -> Sheet:
    data = values.plain(value)
    if isinstance(data, str) and (len(data) > LONGEST_VALUE or _NUMBER.search(data)):
        return Sheet("value" if len(data) <= LONGEST_VALUE else "prose", [_prose(data)])
    if not data or not isinstance(data, dict | list):
        shown = digits.written(data) if _is_number(data) else values.as_text(value)
        is_year = isinstance(data, int) and _YEAR.fullmatch(str(data))
        return Sheet("value", [[Item(str(data) if is_year else shown, _traceable(data))]])
    headings, cells, size, keys = _grid(value, data)
    width = min(len(headings), MOST_COLUMNS)
    lines = _lines(headings[:width], [line[:width] for line in cells[: MOST_CELLS // width]], keys)
    is_chart = width == 2 and charts.of_value(value) and all(line[1].is_number for line in lines)
    return Sheet("bars" if is_chart else "table", lines, headings[:width], size, len(headings) - width)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _traceable(value: Any) -> float | str | None:
    return value if _is_number(value) or (isinstance(value, str) and len(value) <= LONGEST_CELL) else None


def _prose(text: str) -> list[Item]:
    parts = _NUMBER.split(digits.cut(text, LONGEST_PROSE))
    if len(text) <= LONGEST_VALUE and all(_YEAR.fullmatch(part) for part in parts[1::2]):
        return [Item(text, text)]  # a name, such as April 2026
    items = [
        Item(part, _read(part), names=(text,), is_in_prose=True)
        if at % 2 and not _YEAR.fullmatch(part)
        else Item(part)
        for at, part in enumerate(parts)
    ]
    rest = len(text) - LONGEST_PROSE
    return items + [Item(f" [left out: {rest:,} characters]")] * (rest > 0)


def _read(number: str) -> float:
    return (float if "." in number else int)(number.replace(",", ""))


_Cell = tuple[Any, Path, tuple[str, ...]]
"""A value, its path, and the names that it has from outside its line."""


def _grid(value: Any, data: Any) -> tuple[list[str], list[list[_Cell]], int, int]:
    """The headings, the first lines, how many there are, and how many columns name a line."""
    is_keyed = isinstance(data, dict)
    pairs = list(islice(data.items() if is_keyed else enumerate(data), MOST_LINES))
    index = getattr(value, "index", None) if isinstance(value, pd.Series | pd.DataFrame) else None
    title = "" if index is None else " / ".join(str(name) for name in index.names if name is not None)
    records = [
        dict(enumerate(each)) if isinstance(each, list) and not is_keyed else each for _, each in pairs
    ]
    if all(isinstance(each, dict) and each and not any(map(_is_nested, each.values())) for each in records):
        columns = list(dict.fromkeys(name for each in records for name in each))
        lines: list[list[_Cell]] = [
            [(key, (), ())] * is_keyed + [(record.get(name), (key, name), (str(name),)) for name in columns]
            for (key, _), record in zip(pairs, records, strict=True)
        ]
        keys = len(columns) - len(value.columns) if isinstance(value, pd.DataFrame) else int(is_keyed)
        headings = [title] * is_keyed + [name if isinstance(name, str) else "" for name in columns]
        return headings, lines, len(data), max(keys, 0)
    if not is_keyed and not any(map(_is_nested, data)):
        return [""], [[(each, (at,), ())] for at, each in pairs], len(data), 0
    leaves = list(_leaves(data, (), ()))
    lines = [[(_title(leaf[1]), (), ()), leaf] for leaf in leaves[:MOST_LINES]]
    name = value.name if isinstance(value, pd.Series) and value.name is not None else ""
    return [title, str(name)], lines, len(leaves), 1


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _title(path: Path) -> str:
    return " / ".join(step if isinstance(step, str) else str(step + 1) for step in path)


def _leaves(data: Any, path: Path, names: tuple[str, ...]) -> Iterator[_Cell]:
    if not data or not _is_nested(data):
        yield data, path, names
        return
    pairs = list(data.items() if isinstance(data, dict) else enumerate(data))
    words = tuple(each for _, each in pairs if isinstance(each, str)) if len(pairs) <= _LARGEST_RECORD else ()
    for key, each in pairs:
        yield from _leaves(each, (*path, key), (*names, *words, *[str(key)] * isinstance(key, str)))


def _lines(headings: list[str], cells: Sequence[list[_Cell]], keys: int) -> list[list[Item]]:
    is_name = [at < keys or bool(_NAMING.search(heading)) for at, heading in enumerate(headings)]
    numbers = [
        tuple(line[at][0] for line in cells if _is_number(line[at][0]) and not is_name[at])
        for at in range(len(headings))
    ]
    decimals = list(map(digits.places, numbers))
    lines = []
    for line in cells:
        is_figure = [_is_number(value) and not is_name[at] for at, (value, _, _) in enumerate(line)]
        words = tuple(str(cell[0]) for cell, figure in zip(line, is_figure, strict=True) if not figure)
        items = []
        for at, (value, path, names) in enumerate(line):
            if is_figure[at]:
                # A count among shares is still a whole number.
                text = digits.written(value, 0 if isinstance(value, int) else decimals[at])
                items.append(Item(text, value, path, names + words, numbers[at]))
            else:
                text = "" if value is None else digits.cut(str(value), LONGEST_CELL)
                is_winner = path and isinstance(value, str) and not any(is_figure)
                items.append(Item(text, _traceable(value) if is_winner else None, path, names + words))
        lines.append(items)
    return lines
