"""Rows at the top or bottom of a table that do not fit its columns: more header, units, totals and notes."""

import re
from collections import Counter
from typing import Literal, NamedTuple

Row = list[str]
Verdict = Literal["data", "unclear", "no data"]

MOST_HEADER_ROWS = 4
# A number, an amount, a date or a time, in any usual spelling.
FIGURE = re.compile(
    r"[-+−(]?[$€£¥₹]? ?[-+]?\d[\d.,:/T '+\xa0\u202f-]*"
    r"(?:[eE][-+]\d+|Z|[%$€£¥₹]|[AP]M|UTC|(?:[AP]M )?GMT\S*)?\)?"
    r"|(?:\d\d?\.?[ /-][^\W\d_]{3,9}\.?[ /-]|[^\W\d_]{3,9}\.? \d\d?, )\d\d(?:\d\d)?(?:\W+\d\d?:\d\d.*)?"
)
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.I)
_NOTHING = re.compile(r"|-+|\?|n/?a|nan|null|none|unknown", re.I)


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _is_value(cell: str) -> bool:
    return bool(FIGURE.fullmatch(cell)) or cell.lower() in ("true", "false")


class _Fit(NamedTuple):
    """How one row compares with the others."""

    has_known: bool
    """A text that its column has elsewhere."""
    has_value: bool
    """A number or date where those belong."""
    words: set[str]
    """Its texts where numbers or dates belong."""
    gaps: list[int]
    """Its empty cells, in columns that have no other."""
    has_key: bool
    """Its first cell is a value, like those above or below it."""


class Columns:
    """What a sample of a table's rows, in their order, shows of its columns."""

    def __init__(self, rows: list[Row], width: int) -> None:
        self._width = width
        rows = [self._cells(row) for row in rows if filled(row)]
        fullest = max(map(filled, rows), default=0)
        while rows and 2 * filled(rows[-1]) <= fullest:
            rows.pop()
        self._typed = [n for n in range(width) if _holds_values([row[n] for row in rows])]
        if not self._typed and 1 < len(rows) <= MOST_HEADER_ROWS:  # a single row of data may be all there is
            self._typed = [n for n, cell in enumerate(rows[-1]) if _is_value(cell)]
        self._rows = [row for row in rows if not self._typed or any(_is_value(row[n]) for n in self._typed)]

    def _cells(self, row: Row) -> Row:
        return [cell.strip() for cell in row[: self._width]] + [""] * (self._width - len(row))

    def _compared(self, row: Row) -> _Fit | None:
        """None if there are too few other rows to tell."""
        others = self._rows.copy()
        if row in others:
            others.remove(row)
        if len(others) * max(1, len(self._typed) - 1) < 2:
            return None
        known = [n for n, cell in enumerate(row) if cell and any(each[n] == cell for each in others)]
        values = [n for n in self._typed if _is_value(row[n])]
        words = {row[n] for n in self._typed if n not in (*known, *values) and not _NOTHING.fullmatch(row[n])}
        gaps = [n for n, cell in enumerate(row) if not cell and all(each[n] for each in others)]
        return _Fit(bool({*known} - {*values}), bool(values), words, gaps, 0 in values)

    def under_header(self, row: Row) -> Verdict:
        if not (fit := self._compared(row := self._cells(row))) or fit.has_known or fit.has_key:
            return "data"
        if fit.has_value or not (fit.words or (0 in fit.gaps and 0 in self._typed)):
            return "unclear" if len(fit.gaps) > max(2, filled(row)) else "data"  # as an opening balance is
        names = Counter(cell for n, cell in enumerate(row) if cell and n not in self._typed)
        is_repeated = max(names.values(), default=0) > 1
        signs = 2 * len(fit.words) + len(set(fit.gaps) & set(self._typed)) + 2 * is_repeated
        return "no data" if signs >= 3 else "unclear"

    def at_the_end(self, row: Row, is_set_off: bool) -> Verdict:
        """`is_set_off` if an empty row stands between it and the data."""
        if not (fit := self._compared(cells := self._cells(row))):
            return "data"
        first = next((cell for cell in cells if cell), "")
        if TOTAL.fullmatch(first) and sum(first in each for each in self._rows) <= 1 < filled(cells):
            return "unclear" if all(_is_value(cell) for cell in cells if cell and cell != first) else "data"
        if fit.has_key:
            return "data"
        lacks_key = 0 in self._typed
        if not fit.gaps:
            return "unclear" if is_set_off and fit.words and lacks_key else "data"
        if fit.has_value or fit.has_known:
            is_balance = not fit.has_known and (len(fit.gaps) > 1 or "total" in first.lower())
            return "unclear" if is_balance or (lacks_key and (fit.words or is_set_off)) else "data"
        if is_set_off or (fit.words and filled(cells) == 1):
            return "no data"
        longest = max(len(each[cells.index(first)].split()) for each in self._rows)
        return "unclear" if fit.words or len(fit.gaps) > 1 or len(first.split()) > longest + 2 else "data"


def _holds_values(cells: Row) -> bool:
    """Below any more rows of header."""
    start = next((n for n, cell in enumerate(cells[:MOST_HEADER_ROWS]) if _is_value(cell)), MOST_HEADER_ROWS)
    below = [cell for cell in cells[start:] if not _NOTHING.fullmatch(cell)]
    return len(below) > 1 and sum(map(_is_value, below)) >= min(
        len(below) - 1 + (len(below) < 4), 0.9 * len(below)
    )
