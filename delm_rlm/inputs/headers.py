"""Finds the header among the first rows of a grid: below titles and comments, and above more of itself."""

import re

from delm_rlm.errors import InputError
from delm_rlm.inputs.edges import FIGURE, MOST_HEADER_ROWS, Columns, Numbered, Row, filled, shown

YEAR = re.compile(r"(19|20)\d\d")


def find_header(rows: list[Row]) -> int:
    """The position of the header among the first rows, which are not all empty."""
    used = [n for n, row in enumerate(rows) if filled(row)]
    used = [n for n in used if not is_comment(rows[n])] or used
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
    unnamed = [n for n, name in enumerate(header) if n and not name.strip()]
    for cells in ([row[n].strip() for row in body if len(row) > n] for n in unnamed):
        if len(cells) > 2 and all(map(FIGURE.fullmatch, cells)):  # its own figure is missing
            return True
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


def is_comment(row: Row) -> bool:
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


def header_rows(sample: list[Numbered], name: str) -> range:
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
        verdict = columns.under_header(row, header) if filled(row) and row != header else "data"
        if verdict == "unclear":
            raise InputError(
                f"{name}, row {below} does not fit its columns ({shown(row)}). If it belongs to the "
                f"header, pass --header {number}-{below}; "
                f"if it is data, --header {number}{f'-{last}' * (last > number)}."
            )
        if verdict == "data":
            break
        last = below
    if last == number and lacks_header(rows[top:]):
        raise InputError(
            f"{name} seems to have no header: row {number} holds data ({shown(header)}). "
            f"If so, pass --header 0; if those are names, --header {number}."
        )
    return range(number, last + 1)


def titles_of(rows: list[Row]) -> Row:
    """The first row names the columns. Where one name spans several, the second tells them apart."""
    width = max(map(len, rows))
    upper, lower = ([cell.strip() for cell in row] + [""] * (width + 1 - len(row)) for row in rows[:2])
    titles, spanning = [], ""
    for n in range(width):
        spanning = upper[n] or spanning
        is_spanned = lower[n] and (not upper[n] or (not upper[n + 1] and lower[n + 1]))
        titles.append(": ".join(filter(None, [spanning, lower[n]])) if is_spanned else upper[n])
    return titles
