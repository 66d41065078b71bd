"""The counts and aggregates behind an answer, each cell with its own rows."""

import calendar
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from delm_rlm.dtypes import to_text
from delm_rlm.report import digits, sheets
from delm_rlm.report.dataflow import normal
from delm_rlm.report.own_columns import OwnColumns, spelled
from delm_rlm.report.sheets import Item, Sheet
from delm_rlm.tally.result import NO_VALUE

MOST_CELLS = 400
_MONTH = re.compile(r"(\d{4})-(0[1-9]|1[0-2])(-01)?")


def spellings(name: str) -> set[str]:
    """The ways in which an answer may write a key: 4 for 4.0, or April for 2026-04."""
    name = re.sub(r"[t ]00:00:00$", "", name.strip().casefold())
    found = {name, NO_VALUE} if name == "none" else {name}
    with suppress(ValueError):
        found.add(repr(float(name)))
    if month := _MONTH.fullmatch(name):
        words = [names[int(month[2])].casefold() for names in (calendar.month_name, calendar.month_abbr)]
        found |= {name[:7], *words, *(f"{word} {month[1]}" for word in words)}
    return found


def _shown(key: str) -> str:
    """A column of whole numbers with gaps has keys such as 4.0."""
    return NO_VALUE if key == "None" else re.sub(r"^(-?\d+)\.0$", r"\1", key)


@dataclass(frozen=True, eq=False)
class Cell:
    figure: "Figure"
    keys: tuple[str, ...]
    value: float
    rows: np.ndarray
    """Positions in the input, ascending."""

    @property
    def title(self) -> str:
        figure, key = self.figure, " / ".join(self.keys) or "All groups"
        if not figure.is_grouped:
            return figure.subject[0].upper() + figure.subject[1:]
        if figure.subject == "rows" and self.keys and all(figure.names):
            return f"{key}: rows with that {' and '.join(figure.names)}"
        return f"{key}: {figure.subject}"

    @property
    def is_extreme(self) -> bool:
        return self.value in self.figure.extremes


@dataclass(eq=False)
class Figure:
    code: str
    """Empty for the counts of the labels themselves."""
    names: Sequence[str]
    table_name: str
    cells: list[Cell] = field(default_factory=list)
    subject: str = "rows"
    """What its rows have in common: "rows labelled billing"."""

    @staticmethod
    def of(
        code: str,
        names: Sequence[str],
        table_name: str,
        keys: Sequence[Sequence[str]],
        values: Sequence[float | None],
        rows: np.ndarray,
        cells: np.ndarray,
    ) -> "Figure":
        figure, order = Figure(code, names, table_name), np.lexsort((rows, cells))
        parts = np.split(rows[order], np.searchsorted(cells[order], np.arange(1, len(values))))
        for key, value, own in zip(keys or [()], values, parts, strict=False):
            if value is not None and np.isfinite(value):
                number = int(value) if value == int(value) else float(value)
                figure.cells.append(Cell(figure, tuple(map(_shown, key)), number, own))
        return figure

    @property
    def title(self) -> str:
        by = f", by {' and '.join(filter(None, self.names))}" * any(self.names)
        return f"{'Count of' if self.is_count else 'Worked out from'} {self.subject}{by}"

    @cached_property
    def rows(self) -> np.ndarray:
        return np.unique(np.concatenate([np.arange(0), *(cell.rows for cell in self.cells)]))

    @cached_property
    def is_count(self) -> bool:
        return all(cell.value == len(cell.rows) for cell in self.cells)

    @cached_property
    def is_grouped(self) -> bool:
        return any(cell.keys for cell in self.cells)

    @cached_property
    def total(self) -> Cell:
        return Cell(self, (), sum(cell.value for cell in self.cells), self.rows)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        values = [cell.value for cell in self.cells]
        return min(values), max(values)

    @cached_property
    def values(self) -> frozenset[float]:
        return frozenset(cell.value for cell in self.cells)

    @cached_property
    def normal_code(self) -> str:
        return normal(self.code)

    def sheet(self) -> tuple[Sheet, dict[Item, Cell]]:
        """With two keys, the second makes the columns."""
        shown = self.cells[:MOST_CELLS]
        if all(cell.keys and _MONTH.match(cell.keys[0]) for cell in shown):
            shown.sort(key=lambda cell: cell.keys[0])
        decimals = digits.places(cell.value for cell in shown)
        items = {cell.keys: Item(digits.written(cell.value, decimals), cell.value) for cell in shown}
        cells = {items[cell.keys]: cell for cell in shown}
        width = len(shown[0].keys)
        across = list(dict.fromkeys(key[1] for key in items)) if width == 2 else []
        if 1 < len(across) <= sheets.MOST_COLUMNS and len(shown) == len(self.cells):
            lines = [
                [Item(down), *(items.get((down, each), Item("")) for each in across)]
                for down in dict.fromkeys(key[0] for key in items)
            ]
            return Sheet("table", lines, [*self.names[:1], *across], len(lines)), cells
        lines = [[*map(Item, key), item] for key, item in items.items()]
        headings = [*[*self.names, *[""] * width][:width], "rows" if self.is_count else "value"]
        is_chart = width == 1 and self.extremes[0] >= 0
        return Sheet("bars" if is_chart else "table", lines, headings, len(self.cells)), cells


def lines_of_the_input(value: Any, columns: OwnColumns) -> list[Figure]:
    """A cell for each line, if they are rows of the input, as the index says and a column confirms."""
    if not isinstance(value, pd.DataFrame) or value.index.names != [None] or value.index.dtype.kind != "i":
        return []
    rows, table = value.index.to_numpy()[: sheets.MOST_LINES], columns.table("")
    if table is None or not len(rows) or not 0 <= rows.min() <= rows.max() < len(table):
        return []
    for name, given in value.items():
        written = to_text(given.iloc[: len(rows)]).fillna("").tolist()
        if name in table.column_names and spelled(table[name].take(rows)) == written:
            # Other rows may have the same values, and a table of groups is numbered from 0 too.
            if pc.is_in(table[name], table[name].take(rows).unique()).to_numpy().sum() > len(rows):
                continue
            keys, places = [[f"Row {row + 1}"] for row in rows], np.arange(len(rows))
            figure = Figure.of("", ["row"], "", keys, [1] * len(rows), rows, places)
            figure.subject = "this line in the input"
            return [figure]
    return []
