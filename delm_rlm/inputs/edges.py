"""Rows at the top or bottom of a table that do not fit its columns: more header, units, totals and notes."""

import re
from collections import Counter
from typing import Literal, NamedTuple

import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.model import TEXT
from delm_rlm.inputs.values import ends_in_its_sum

Row = list[str]
Numbered = tuple[int, Row]
Verdict = Literal["data", "unclear", "no data"]

MOST_HEADER_ROWS, _ROWS_FOR_TYPES = 4, 40
# A number, an amount, a date or a time, in any usual spelling.
FIGURE = re.compile(
    r"[-+−(]?[$€£¥₹]? ?[-+]?\d[\d.,:/T '+\xa0\u202f-]*"
    r"(?:[eE][-+]\d+|Z|[%$€£¥₹]|[AP]M|UTC|(?:[AP]M )?GMT\S*)?\)?"
    r"|(?:\d\d?\.?[ /-][^\W\d_]{3,9}\.?[ /-]|[^\W\d_]{3,9}\.? \d\d?, )\d\d(?:\d\d)?(?:\W+\d\d?:\d\d.*)?"
)
TOTAL = re.compile(r"(grand |sub)?totals?(:| \(.*\))?|sum", re.I)
_NOTHING = re.compile(r"|-+|\?|n/?a|nan|null|none|unknown", re.I)


def filled(row: Row) -> int:
    return len(row) - [*map(str.strip, row)].count("")


def shown(row: Row) -> str:
    return repr(", ".join(filter(None, map(str.strip, row)))[:60])


def _is_value(cell: str) -> bool:
    return bool(FIGURE.fullmatch(cell)) or cell.lower() in ("true", "false")


def _is_total(cells: Row) -> bool:
    label, *rest = [cell for cell in cells if cell] or [""]
    return bool(TOTAL.fullmatch(label) and rest) and all(map(_is_value, rest))


class _Fit(NamedTuple):
    """How one row compares with the others."""

    known: int
    """How many of its texts their columns have elsewhere."""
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
        rows = list(filter(any, map(self._cells, rows)))
        fullest = width - min((row.count("") for row in rows), default=width)
        while rows and 2 * filled(rows[-1]) <= fullest:
            rows.pop()
        self._typed = [n for n in range(width) if _holds_values([row[n] for row in rows[:_ROWS_FOR_TYPES]])]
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
        return _Fit(len({*known} - {*values}), bool(values), words, gaps, 0 in values)

    def under_header(self, row: Row, header: Row) -> Verdict:
        if not (fit := self._compared(row := self._cells(row))) or fit.has_key:
            return "data"
        if _is_total(row) and not fit.known:
            return "unclear"
        lacks_key = 0 in fit.gaps and 0 in self._typed
        if (
            lacks_key
            and not fit.has_value
            and any(b and not a for a, b in zip(self._cells(header), row, strict=True))
        ):
            return "no data"  # it names columns that the header does not
        if fit.known:
            return (
                "unclear"
                if lacks_key and not fit.has_value and len(fit.gaps) > 1 and filled(row) > fit.known
                else "data"
            )
        if fit.has_value or not (fit.words or lacks_key):
            is_balance = len(fit.gaps) > max(2, filled(row)) and any(map(_is_value, row))
            return "unclear" if is_balance else "data"
        names = Counter(cell for n, cell in enumerate(row) if cell and n not in self._typed)
        is_repeated = max(names.values(), default=0) > 1
        signs = 2 * len(fit.words) + len(set(fit.gaps) & set(self._typed)) + 2 * is_repeated
        return "no data" if signs >= 3 else "unclear"

    def at_the_end(self, row: Row, is_set_off: bool) -> Verdict:
        """`is_set_off` if an empty row stands between it and the data."""
        if not (fit := self._compared(cells := self._cells(row))):
            return "data"
        first = next((cell for cell in cells if cell), "")
        if _is_total(cells) and sum(first in each for each in self._rows) <= 1:
            return "unclear"
        if fit.has_key:
            return "data"
        lacks_key = 0 in self._typed
        if not fit.gaps:
            return "unclear" if is_set_off and fit.words and lacks_key else "data"
        if fit.has_value or fit.known:
            is_balance = not fit.known and (len(fit.gaps) > 1 or "total" in first.lower())
            return "unclear" if is_balance or (lacks_key and (fit.words or is_set_off)) else "data"
        if is_set_off or (fit.words and filled(cells) == 1 and " " in first):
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


def find_footer(
    rows: list[Numbered], columns: Columns, earlier: list[pa.ChunkedArray], name: str
) -> list[Numbered]:
    """The longest run of these last rows of which none is data. `earlier` are the cells above them."""
    breaks = [at for at in range(1, len(rows)) if rows[at][0] > rows[at - 1][0] + 1]
    start, unclear = len(rows), None
    while start > 1:
        row = rows[start - 1][1]
        is_set_off = any(start - 10 <= at < start for at in breaks) and 2 * len(breaks) < len(rows)
        verdict = _as_a_sum(row, [each for _, each in rows[: start - 1]], earlier)
        verdict = verdict or columns.at_the_end(row, is_set_off)
        if verdict == "data":
            break
        start -= 1
        unclear = start if verdict == "unclear" else unclear
    if unclear is not None:
        raise InputError(
            f"{name}, row {rows[unclear][0]} does not fit its columns ({shown(rows[unclear][1])}). If it "
            f"is no data, pass --footer {len(rows) - start}; if it is, --footer {len(rows) - unclear - 1}."
        )
    return rows[start:]


def _as_a_sum(row: Row, above: list[Row], earlier: list[pa.ChunkedArray]) -> Verdict | None:
    """For a row of figures, with at most one new label, of which one adds its column up."""
    cells = {n: cell.strip() for n, cell in enumerate(row[: len(earlier)]) if cell.strip()}
    words = [cell for cell in cells.values() if not FIGURE.fullmatch(cell)]
    is_total = bool(words and TOTAL.fullmatch(words[0]))
    is_like_data = len(cells) == len(earlier) and FIGURE.fullmatch(cells[0])
    if len(words) > 1 or is_like_data or any(word in each for word in words for each in above):
        return None
    for n in cells.keys() - {at for at in cells if cells[at] in words}:
        last = pa.array([*(each[n].strip() for each in above if len(each) > n), cells[n]], TEXT)
        if len(earlier[n]) and not is_total and len(cells[n]) <= len(last[max(0, len(last) - 2)].as_py()):
            continue  # in a long table a sum stands out, and a clean file need not be added up
        # Under any other label, a sum of two figures may well be chance.
        if ends_in_its_sum(pa.chunked_array([*earlier[n].chunks, last]), fewest=2 if is_total else 3):
            return "no data" if is_total or not (words or row[0].strip()) else "unclear"
    return None
