"""Finds the table in a grid of cells, as CSV files and sheets hold it: below titles, among empty rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice

import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.edges import FIGURE, MOST_HEADER_ROWS, TOTAL, Columns, Row, filled
from delm_rlm.inputs.model import TEXT, Part, to_json
from delm_rlm.inputs.values import ends_in_its_sum, tidy, unique_names

Numbered = tuple[int, Row]

SAMPLE_ROWS, FOOTER_ROWS = 200, 100
BATCH_ROWS = 2000
YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """What the user has said of a table's edges. What is None is found."""

    header: range | None = None
    """The numbers of its rows, from 1."""
    footer: int | None = None

    @staticmethod
    def of(header: int | str | None, footer: int | None) -> "Layout":
        if header is None:
            return Layout(None, footer)
        match = re.fullmatch(r"0|([1-9]\d{0,3})(?:-(\d{1,4}))?", str(header))
        if not match or (match[2] and int(match[2]) < int(match[1])):
            raise InputError(f"--header is a row's number, rows such as 1-3, or 0 for none; not {header!r}.")
        return Layout(range(int(match[1] or 1), int(match[2] or match[1] or 0) + 1), footer)


def find_header(rows: list[Row]) -> int:
    """The position of the header among the first rows, which are not all empty."""
    used = [n for n, row in enumerate(rows) if filled(row)]
    used = [n for n in used if not _is_comment(rows[n])] or used
    counts = sorted(filled(rows[n]) for n in used)
    usual = max(counts[len(counts) * 3 // 4], min(2, counts[-1]))
    first = next(n for n in used if filled(rows[n]) >= usual)
    if usual == 1:
        # In a single column, only an empty row and then a one-word name show that a title came first.
        after = next((n for n in used if n > first), first)
        is_title = after > first + 1 and " " in "".join(rows[first]).strip()
        return after if is_title and "".join(rows[after]).strip().isidentifier() else first
    if is_plain_header(rows[first:], usual) and all(map(str.strip, rows[first][:1])):
        return first
    # Lines such as "Exported,2024-01-31" are as wide as a narrow table. An empty row ends them.
    is_detail = any(FIGURE.fullmatch(cell) or cell.endswith(":") for cell in map(str.strip, rows[first]))
    if is_detail and (later := _later_header(rows[first:], usual)):
        return first + later
    # Data is fuller than its header when columns have no name, or separators in text have no quotes.
    while first - 1 in used and (filled(rows[first - 1]) > 1 or (usual == 2 and not rows[first - 1][0])):
        first -= 1
    return first


def lacks_header(rows: list[Row]) -> bool:
    """Whether the first of these rows is plainly data."""
    header, *body = rows
    if named := _names_over_figures(rows):
        return not any(named)
    if len(header) == 1:
        return len(header[0].split()) > 5 and "?" not in header[0]
    body = [row for row in body if row != header]
    repeats = (sum(row[n : n + 1] == [name] for row in body) for n, name in enumerate(header) if name.strip())
    return any(count > 1 for count in repeats)


def _later_header(rows: list[Row], width: int) -> int | None:
    """The position of a plain header that follows an empty row, if the first row is not one."""
    if any(_names_over_figures(rows)):
        return None
    starts = (n for n in range(1, min(len(rows), 20)) if not filled(rows[n - 1]))
    return next((n for n in starts if is_plain_header(rows[n:], width)), None)


def is_plain_header(rows: list[Row], width: int) -> bool:
    """Whether the first row is all names, with a column of numbers or dates below one of them."""
    has_figure = any(FIGURE.fullmatch(cell) and not YEAR.fullmatch(cell) for cell in map(str.strip, rows[0]))
    return filled(rows[0]) >= width and not has_figure and any(_names_over_figures(rows))


def _is_comment(row: Row) -> bool:
    return row[0].startswith(("# ", "```")) and (filled(row) == 1 or ": " in row[0])


def _names_over_figures(rows: list[Row]) -> list[bool]:
    """For each column of numbers or dates, whether the first row has a name there."""
    result = []
    for n, top in enumerate(cell.strip() for cell in rows[0]):
        below = [row[n].strip() for row in rows[1:] if len(row) > n and row[n].strip()]
        if all(map(filled, rows[:MOST_HEADER_ROWS])):  # more rows of header may follow at once
            figures = (at for at, cell in enumerate(below[:MOST_HEADER_ROWS]) if FIGURE.fullmatch(cell))
            below = below[next(figures, 0) :]
        if top and below and all(map(FIGURE.fullmatch, below[: max(2, len(below) // 2)])):
            is_year_heading = bool(YEAR.fullmatch(top)) and not any(map(YEAR.fullmatch, below))
            result.append(is_year_heading or not FIGURE.fullmatch(top))
    return result


def read_grid(rows: Iterable[Row], name: str, layout: Layout) -> Part:
    """A table of text columns, with a notice for each kind of row that is left out below the first header."""
    numbered: Iterator[Numbered] = enumerate(rows, 1)
    start = layout.header.start if layout.header else 1
    first = next(((number, row) for number, row in numbered if number >= start and filled(row)), None)
    if not first:
        return Part(name, pa.table({}))
    sample, left_out = [first, *islice(numbered, SAMPLE_ROWS)], list[str]()
    span = _header_rows(sample, name) if layout.header is None else layout.header
    above, sample = (
        [row for number, row in sample if number in span],
        [e for e in sample if e[0] >= span.stop],
    )
    if span and not above:
        raise InputError(f"{name} has nothing in row {span.start}, which --header names.")
    header = above[0] if above else [""] * max(len(row) for _, row in sample)
    if len(above) > 1 and layout.header is None:
        left_out.append(f"rows {span.start} to {span[-1]}, as the header,")
    titles = _titles(above) if len(above) > 1 else header
    header = header + [""] * (len(titles) - len(header))
    tail: list[Numbered] = []
    chunks: list[list[pa.Array]] = [[] for _ in header]

    def add(rows: Iterable[Numbered]) -> list[pa.ChunkedArray]:
        body = _records(rows, header, name, left_out)
        while batch := list(islice(body, BATCH_ROWS)):
            for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                column.append(tidy(pa.array(cells, TEXT)))
        return [pa.chunked_array(column, TEXT) for column in chunks]

    columns = add(chain.from_iterable(_holding_back(chain(sample, numbered), tail, layout.footer or 0)))
    written = [each for each in tail if filled(each[1]) and each[1] != ["```"]]
    if layout.footer is not None:
        footer = written[max(0, len(written) - layout.footer) :]
    else:
        known = Columns([row for _, row in sorted(dict(sample + tail).items())], len(header))
        footer = _footer(written, known, columns, name)
    if len(footer) == 1 and any(TOTAL.fullmatch(cell.strip()) for cell in footer[0][1]):
        left_out.append("a row of totals")
    elif footer:
        left_out.append(f"a footer from row {footer[0][0]} ({_shown(footer[0][1])})")
    columns = add(each for each in tail if not footer or each[0] < footer[0][0])
    kept = [
        (title, c) for title, c in zip(titles, columns, strict=True) if title.strip() or c.null_count < len(c)
    ]
    notices = tuple(f"left out {what} in {name}" for what in dict.fromkeys(left_out))
    return Part(name, _with_repeats_joined(kept), untyped=True, notices=notices)


def _shown(row: Row) -> str:
    return repr(", ".join(filter(None, map(str.strip, row)))[:60])


def _header_rows(sample: list[Numbered], name: str) -> range:
    rows = [row for _, row in sample]
    top = find_header(rows)
    number, header = sample[top]
    if later := _later_header(rows[top:], max(2, filled(header))):
        raise InputError(
            f"{name} may have its header in row {number} or row {number + later}. "
            f"Pass --header {number + later} or --header {number}."
        )
    columns, last = Columns(rows[top + 1 :], len(header)), number
    for below, row in sample[top + 1 : top + MOST_HEADER_ROWS]:
        verdict = columns.under_header(row) if filled(row) and row != header else "data"
        if verdict == "unclear":
            raise InputError(
                f"{name}, row {below} does not fit its columns ({_shown(row)}). If it belongs to the "
                f"header, pass --header {number}-{below}; "
                f"if it is data, --header {number}{f'-{last}' * (last > number)}."
            )
        if verdict == "data":
            break
        last = below
    if last == number and lacks_header(rows[top:]):
        raise InputError(
            f"{name} seems to have no header: row {number} holds data ({_shown(header)}). "
            f"If so, pass --header 0; if those are names, --header {number}."
        )
    return range(number, last + 1)


def _titles(rows: list[Row]) -> Row:
    """The first row names the columns. Where one name spans several, the second tells them apart."""
    width = max(map(len, rows))
    upper, lower = ([cell.strip() for cell in row] + [""] * (width + 1 - len(row)) for row in rows[:2])
    titles, spanning = [], ""
    for n in range(width):
        spanning = upper[n] or spanning
        is_spanned = lower[n] and (not upper[n] or (not upper[n + 1] and lower[n + 1]))
        titles.append(": ".join(filter(None, [spanning, lower[n]])) if is_spanned else upper[n])
    return titles


def _holding_back(rows: Iterator[Numbered], tail: list[Numbered], footer: int) -> Iterator[list[Numbered]]:
    """In batches. The last rows, where a footer may be, are left in `tail`."""
    while batch := list(islice(rows, BATCH_ROWS)):
        tail += batch
        cut, wanted = len(tail), max(footer, FOOTER_ROWS)
        while cut and wanted:
            cut -= 1
            wanted -= any(tail[cut][1])
        yield tail[:cut]
        del tail[:cut]


def _footer(
    rows: list[Numbered], columns: Columns, earlier: list[pa.ChunkedArray], name: str
) -> list[Numbered]:
    """The longest run of these last rows of which none is data. `earlier` are the cells above them."""
    breaks = [at for at in range(1, len(rows)) if rows[at][0] > rows[at - 1][0] + 1]
    start, unclear = len(rows), None
    while start > 1:
        row = rows[start - 1][1]
        is_sum = _is_sum(row, [each for _, each in rows[: start - 1]], earlier)
        is_set_off = any(start - 10 <= at < start for at in breaks) and 2 * len(breaks) < len(rows)
        verdict = "no data" if is_sum else columns.at_the_end(row, is_set_off)
        if verdict == "data":
            break
        start -= 1
        unclear = start if verdict == "unclear" else unclear
    if unclear is not None:
        raise InputError(
            f"{name}, row {rows[unclear][0]} does not fit its columns ({_shown(rows[unclear][1])}). If it "
            f"is no data, pass --footer {len(rows) - start}; if it is, --footer {len(rows) - unclear - 1}."
        )
    return rows[start:]


def _is_sum(row: Row, above: list[Row], earlier: list[pa.ChunkedArray]) -> bool:
    """A row of figures, with `Total` or no word at all, of which one adds its column up."""
    cells = {n: cell.strip() for n, cell in enumerate(row[: len(earlier)]) if cell.strip()}
    words = [cell for cell in cells.values() if not FIGURE.fullmatch(cell)]
    is_total = all(map(TOTAL.fullmatch, words)) if words else not row[0].strip() and len(above) > 3
    if not is_total or len(above) < 2 or any(word in each for word in words for each in above):
        return False
    below = {
        n: pa.array([*(each[n].strip() for each in above if len(each) > n), cells[n]], TEXT) for n in cells
    }
    return any(ends_in_its_sum(pa.chunked_array([*earlier[n].chunks, below[n]])) for n in cells)


def _with_repeats_joined(columns: list[tuple[str, pa.ChunkedArray]]) -> pa.Table:
    """Neighbours of one name hold one field's several values, and become a list."""
    titles, joined = [], []
    for title, group in groupby(columns, lambda each: each[0].strip() or id(each)):
        alike = [column for _, column in group]
        if len(alike) > 1:
            lists = (list(filter(None, cells)) for cells in zip(*(c.to_pylist() for c in alike), strict=True))
            alike = [pa.chunked_array([[to_json(each) if each else None for each in lists]], TEXT)]
        titles.append(title if isinstance(title, str) else "")
        joined += alike
    return pa.table(joined, unique_names(titles))


def _records(rows: Iterable[Numbered], header: Row, name: str, left_out: list[str]) -> Iterator[Row]:
    """The data rows, each as wide as the header. Adds to `left_out` what else there was."""
    width, last_short = len(header), (0, 0)
    for number, row in rows:
        if not any(map(str.strip, row)) and not (width == 1 and row == [""]):
            continue
        if len(row) > width and not filled(row[width:]):
            row = row[:width]
        if len(row) != width:
            if row == ["```"]:
                left_out.append("a code fence")
                continue
            if _is_comment(row):
                raise InputError(
                    f"{name}, row {number} may be a comment or data ({', '.join(row)[:60]!r}). "
                    f"Remove it, or give it all {width} cells."
                )
            # Some programs leave out empty cells at the end. A row cut by a line break is not that.
            is_cut = len(row) == 1 or last_short == (number - 1, width + 1 - len(row))
            if len(row) > width or (is_cut and filled(header[len(row) :])):
                raise InputError(
                    f"{name}, row {number} has {len(row)} of {width} cells ({', '.join(row)[:60]!r}). "
                    "Text that holds a separator or a line break must be in double quotes. "
                    "If the table starts later or has ended by then, pass --header ROW or --footer ROWS."
                )
            last_short = (number, len(row))
            row = row + [""] * (width - len(row))
        if row == header and width > 1:  # as in files that were joined
            left_out.append("a repeated header")
        else:
            yield row
