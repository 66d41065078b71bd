"""CSV and TSV, with any of the usual separators."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, dropwhile, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.errors import InputError
from delm_rlm.inputs.edges import Row, filled
from delm_rlm.inputs.grid import SAMPLE_ROWS, Layout, read_grid
from delm_rlm.inputs.headers import find_header, is_plain_header, lacks_header
from delm_rlm.inputs.model import Part
from delm_rlm.inputs.text import open_text

SEPARATORS = "\t;,|"
SAMPLE_BYTES = 100_000  # below the csv module's own limit on a cell
ONE_COLUMN = "\x1f"  # a separator that text does not hold
SEPARATOR_LINE = re.compile(rb"(?:\xef\xbb\xbf)?sep=([\t -~])[\r\n]")
TSV_NAME = re.compile(r"\.(tsv|tab)(\.gz)?$", re.I)
NAME = re.compile(r"[^\W\d][\w#/()%.-]*( [\w#/()%-]+){0,3} ?")
# Text that a spreadsheet would run. `output.write` puts an apostrophe before it, and reading takes that off.
FORMULA = r"'*\s*[=+\-@]"
ESCAPED = f"^'({FORMULA})"


def read_delimited(data: bytes, name: str, layout: Layout) -> Part:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    declared = SEPARATOR_LINE.match(data)
    separator = declared[1].decode() if declared else _find_separator(_from_header(data, layout))

    def rows(**options: Any) -> Iterator[Row]:
        parsed = _parse(data, name, separator, **options)
        return chain([[]], islice(parsed, 1, None)) if declared else parsed

    try:
        part = read_grid(rows(), name, layout)
    except _BrokenQuote:
        if separator != "\t":
            raise
        part = read_grid(rows(quoting=csv.QUOTE_NONE), name, layout)  # many TSV writers never quote
    names = [re.sub(ESCAPED, r"\1", column) for column in part.rows.column_names]
    columns = [pa.chunked_array(map(_unescape, column.chunks), column.type) for column in part.rows.columns]
    return replace(part, rows=pa.table(columns, names))


def looks_delimited(data: bytes) -> bool:
    """Whether text of no stated format is plainly a table: column names, then rows of the same width."""
    separator = _find_separator(data)
    rows = _sample(data, separator, skipinitialspace=False)
    if separator == ONE_COLUMN or not rows:
        return False
    top = find_header(rows)
    header, *body = filter(filled, rows[top:])
    return (
        len(body) > top
        and filled(header) > 1
        and (all(NAME.fullmatch(cell) for cell in header if cell) or is_plain_header(rows[top:], 2))
        and sum(len(row) == len(header) for row in body) >= 0.9 * len(body)
        and not lacks_header(rows[top:])
    )


class _BrokenQuote(InputError):
    pass


def _reader(lines: Iterable[str], separator: str, **options: Any) -> Any:
    return csv.reader(lines, delimiter=separator, **{"skipinitialspace": separator != ONE_COLUMN, **options})


def _parse(data: bytes, name: str, separator: str, **options: Any) -> Iterator[Row]:
    # Strict, because a quote that never closes would otherwise swallow the rows after it.
    reader, line = _reader(open_text(data), separator, strict=True, **options), 0
    # In a TSV, quotes may be mere text. Only a cell that breaks into partial rows shows that they are not.
    in_doubt = separator == "\t" or (separator == ONE_COLUMN and bool(TSV_NAME.search(name)))
    merged = None
    try:
        for row in reader:
            if in_doubt and reader.line_num > line + 1:
                widths = [text.count("\t") + 1 for text in re.findall(r"[^\r\n]+", "\t".join(row))]
                if len(widths) > 1:
                    in_doubt = min(widths) == max(widths) >= len(row)
                    merged = merged or f"lines {line + 1} to {reader.line_num}"
            line = reader.line_num
            yield row
    except csv.Error:
        raise _BrokenQuote(
            f"{name}, line {line + 1} has a double quote that does not close at the end of its cell. "
            'Inside a quoted cell, a quote is written twice ("").'
        ) from None
    if in_doubt and merged:
        raise InputError(
            f"{name}, {merged} may be one row with a cell in double quotes, or a row each. "
            "Remove the quotes if they are stray, or save the file as CSV."
        )


def _sample(data: bytes, separator: str, **options: Any) -> list[Row]:
    lines = open_text(data[:SAMPLE_BYTES].decode(errors="ignore").encode())
    return list(
        islice(dropwhile(lambda row: not filled(row), _reader(lines, separator, **options)), SAMPLE_ROWS)
    )


def _from_header(data: bytes, layout: Layout) -> bytes:
    above = layout.header.start - 1 if layout.header else 0
    return b"".join(data[:SAMPLE_BYTES].splitlines(keepends=True)[above:])


def _find_separator(data: bytes) -> str:
    """The separator that splits the header, and most rows below it into as many cells."""
    best, found = (0.0, False, False, False, 0), ONE_COLUMN
    for separator in SEPARATORS:
        rows = _sample(data, separator)
        if not rows:
            return separator  # nothing but empty cells
        top = find_header(rows)
        width, widths = len(rows[top]), [len(row) for row in rows[top:] if filled(row)]
        share = widths.count(width) / len(widths)
        if width == 1:
            continue
        if any(len(row) == 1 for row in rows[:top]):
            # Either a table under a title, or one column of text in which lines hold the separator.
            as_typed = _sample(data, separator, skipinitialspace=False)[top : top + 1]
            is_spaced = any(cell.startswith(" ") for row in as_typed for cell in row)
            is_set_off = top <= 3 and not filled(rows[top - 1]) and not is_spaced
            is_table = is_set_off or (
                is_plain_header(rows[top:], max(2, width - 1)) and widths[:3] == [width] * 3
            )
            if not is_table and (is_spaced or share < 0.7 or len(widths) <= max(1, top // 3)):
                continue
        # Decimal commas can split rows as evenly as the true separator does.
        score = (share, not lacks_header(rows[top:]), top == 0, separator in "\t;", width)
        if score > best:
            best, found = score, separator
    return found


def _unescape(cells: pa.Array) -> pa.Array:
    is_escaped = pc.any(pc.match_substring_regex(cells, ESCAPED)).as_py()
    return pc.replace_substring_regex(cells, ESCAPED, r"\1") if is_escaped else cells
