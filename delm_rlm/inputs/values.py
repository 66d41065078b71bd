"""Gives text columns the type that they plainly have, and only when nothing is lost."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.inputs.dates import FULL_DATE, HAS_OFFSET, ISO, Ambiguous, DayFirst, Unreadable, parse_dates
from delm_rlm.inputs.model import TEXT

# No leading zero or plus sign, and at most the 15 digits that a float and a spreadsheet keep.
INTEGER = r"-?(0|[1-9]\d{0,14})"
GROUPING = {".": "[,\u00a0\u202f]", ",": "[.\u00a0\u202f]"}
_SPACE = "[ \u00a0\u202f]?"
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|kr\.?|zł|Kč"
)
_FIGURE = r"\d(?:[\d.,' \x{a0}\x{202f}]*\d)?"
_MINUS = "[-\u2212(]"
_AMOUNT = rf"[-+\x{{2212}}(]?{_SPACE}(?:{_CURRENCY})?{_SPACE}[-+(]?{_FIGURE}{_SPACE}(?:{_CURRENCY})?[-)]?"
VERSION_NAME = re.compile(r"version|release", re.I)


def tidy(cells: pa.Array) -> pa.Array:
    """Cells without the spaces around them, accents in one form, and empty ones missing."""
    cells = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pa.array([cell and unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], TEXT)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


def unique_names(names: Iterable[object]) -> list[str]:
    result: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        spelled = str(given).encode(errors="replace").decode()
        name = base = unicodedata.normalize("NFC", spelled).strip() or f"column_{position}"
        copy = 1
        while name in result:
            copy += 1
            name = f"{base}_{copy}"
        result[name] = None
    return list(result)


def to_booleans(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    return pc.equal(pc.utf8_lower(column), "true") if _all_match(column, "(?i:true|false)") else None


def has_currency(column: pa.ChunkedArray) -> bool:
    return _are_dressed_amounts(column) and _any_match(column, _CURRENCY)


def _are_dressed_amounts(column: pa.ChunkedArray) -> bool:
    """The quick tests come first."""
    is_short = _all_match(_head(column), r"\D{0,9}\d.{0,30}")
    return is_short and _any_match(column, r"[^-0-9.,]|-$") and _all_match(column, _AMOUNT)


def _without_dress(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Amounts in one currency as bare figures. Without cents or a currency, "+49 151" and "(5)" are text."""
    if _any_match(_head(column), "[$€£]"):  # in accounts, a dash is zero
        column = pc.replace_substring_regex(column, r"^(\p{Sc}) *-$", r"\10")
    if not _are_dressed_amounts(column):
        return column
    currencies = pc.struct_field(pc.extract_regex(column, f"(?P<sign>{_CURRENCY})"), "sign")
    count = pc.count_distinct(currencies).as_py()
    is_signed = _any_match(column, r"^\+") and _any_match(column, "^-")
    if count > 1 or not (count or is_signed or _any_match(column, r"[.,]\d\d?[-)]?$")):
        return column
    figures = pc.struct_field(pc.extract_regex(column, f"(?P<figure>{_FIGURE})"), "figure")
    figures = pc.replace_substring_regex(figures, "[' ]", "\u00a0")
    negative = pc.replace_substring_regex(figures, "^(.)", r"-\1")
    return pc.if_else(pc.match_substring_regex(column, _MINUS), negative, figures)


def to_numbers(column: pa.ChunkedArray, name: str, decimal: str | None) -> pa.ChunkedArray | None:
    """Raises Ambiguous when no value shows whether its mark is a decimal mark or groups thousands."""
    if _all_match(column, INTEGER):
        return column.cast(pa.int64())
    given, column = column, _without_dress(column)
    if not _all_match(column, "[-\u2212]?\\d[\\d.,\u00a0\u202feE+-]*"):
        return None
    column = pc.replace_substring(column, "\u2212", "-")
    if VERSION_NAME.search(name):
        return None
    marks = [mark for mark in GROUPING if _all_match(column, _number(mark))]
    if marks == [","] and decimal != "," and not _any_match(column, ","):
        return None  # 192.168.100.200 is more likely an address than a number
    if len(marks) == 2 and _any_match(column, "[.,]"):
        if decimal is None:
            value = column.filter(pc.match_substring_regex(column, "[.,]"))[0].as_py()
            raise Ambiguous(
                f"{value!r} may have a decimal mark or a thousands mark. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        marks = [decimal]
    if not marks:
        return None
    plain = _with_point(column, marks[0])
    if _any_match(plain, r"^[-0.]*[1-9](\.?\d){17}|[eE][-+]?\d{3}"):
        return None  # more than a float holds
    if _are_versions(plain) and not has_currency(given):
        return None
    numbers = plain.cast(pa.float64())
    is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 1e15))
    return numbers.cast(pa.int64()) if pc.all(is_whole).as_py() else numbers


def ends_in_its_sum(column: pa.ChunkedArray, fewest: int) -> bool:
    """Whether the last cell is the sum of at least so many numbers above it, with either decimal mark."""
    column = pc.replace_substring_regex(pc.replace_substring(column, "\u2212", "-"), f"{_CURRENCY}| ", "")
    for mark in GROUPING:
        is_number = pc.match_substring_regex(column, f"^(?:{_number(mark)})$")
        if is_number[-1].as_py():
            numbers = _with_point(column.filter(is_number), mark).cast(pa.float64()).to_numpy()
            has_enough = numbers[-1] and (numbers != 0).sum() > fewest
            if has_enough and math.isclose(numbers[:-1].sum(), numbers[-1], rel_tol=1e-12):
                return True
    return False


def _with_point(column: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    return pc.replace_substring(pc.replace_substring_regex(column, GROUPING[mark], ""), ",", ".")


def _are_versions(plain: pa.ChunkedArray) -> bool:
    """17.10 beside 17.2 is not 17.1. Prices end in zeros too, but all have as many decimals."""
    if not _any_match(plain, r"\.\d*[1-9]0+$"):
        return False
    decimals = pc.struct_field(pc.extract_regex(plain, r"\.(?P<decimals>\d+)$"), "decimals")
    return bool(pc.count_distinct(pc.binary_length(decimals)).as_py() > 1)


def _number(mark: str) -> str:
    grouped = rf"-?[1-9]\d{{0,2}}({GROUPING[mark]}\d{{3}}){{1,4}}"
    return rf"({INTEGER}|{grouped})([{mark}]\d+)?|-?\d([{mark}]\d+)?[eE][-+]\d+"


def to_dates(column: pa.ChunkedArray, dayfirst: DayFirst, in_utc: bool = False) -> pa.ChunkedArray | None:
    """Raises Ambiguous when the order of day and month is open, even if some cells are not dates."""
    pattern = f"^(?:{FULL_DATE})$"
    if not _any_match(_head(column), pattern):
        return None
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.timestamp("us"))  # plain ISO dates need no copies of the text
    distinct = column.unique().drop_null()
    dates = distinct.filter(pc.match_substring_regex(distinct, pattern))
    is_date = pc.is_in(column, dates) if len(dates) < len(distinct) else None
    if is_date is not None and pc.sum(is_date).as_py() * 2 < len(column) - column.null_count:
        return None
    try:
        stamps = parse_dates(dates.to_pandas(), dayfirst, in_utc=in_utc)
    except Unreadable:
        return None
    return pc.take(pa.array(stamps), pc.index_in(column, dates)) if is_date is None else None


def has_offsets(column: pa.ChunkedArray) -> bool:
    is_plain_iso = (pc.max(pc.binary_length(column)).as_py() or 0) <= len(
        "2024-01-31 23:30:00"
    ) and _all_match(_head(column), ISO)
    return not is_plain_iso and _any_match(column, HAS_OFFSET)


def is_written_otherwise(text: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(numbers.type) or bool(pc.any(pc.not_equal(numbers.cast(TEXT), text)).as_py())


def _head(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A few values, which spare most columns a full scan."""
    return column.slice(max(0, pc.index(column.is_valid(), True).as_py()), 100)


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    parts = (_head(column), column) if len(column) > 100 else (column,)
    return all(pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$")).as_py() for part in parts)


def _any_match(column: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())
