"""The table in a grid of cells, as CSV files and sheets hold it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.errors import InputError
from delm_rlm.inputs.edges import TOTAL, Columns, Row, filled, find_footer, shown
from delm_rlm.inputs.headers import header_rows, is_comment, titles_of
from delm_rlm.inputs.model import TEXT, Part, to_json
from delm_rlm.inputs.values import tidy, unique_names

SAMPLE_ROWS, FOOTER_ROWS = 200, 100
BATCH_ROWS = 2000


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


def read_grid(rows: Iterable[Row], name: str, layout: Layout) -> Part:
    """A table of text columns, with a notice for each kind of row that is left out below the first header."""
    rows, start = iter(rows), layout.header.start if layout.header else 1
    first = next(
        ((number, row) for number, row in enumerate(rows, 1) if number >= start and filled(row)), None
    )
    if not first and start > 1:
        raise InputError(f"{name} has nothing from row {start} on, which --header names.")
    if not first:
        return Part(name, pa.table({}))
    sample = list(enumerate([first[1], *islice(rows, SAMPLE_ROWS)], first[0]))
    span = header_rows(sample, name) if layout.header is None else layout.header
    above = [row for number, row in sample if number in span]
    if span and not above:
        raise InputError(f"{name} has nothing in row {span.start}, which --header names.")
    titles = (
        titles_of(above) if len(above) > 1 else above[0] if above else [""] * max(len(r) for _, r in sample)
    )
    below = [(number, row) for number, row in sample if number >= span.stop]
    body = _Body(
        name, [*above[0], *[""] * len(titles)][: len(titles)] if above else titles, max(span.stop, first[0])
    )
    if len(above) > 1 and layout.header is None:
        body.left_out.append(f"rows {span.start} to {span[-1]}, as the header,")
    tail = list(
        enumerate(body.add_all_but_last([row for _, row in below], rows, layout.footer or 0), body.number)
    )
    written = [(number, row) for number, row in tail if filled(row) and row != ["```"]]
    if layout.footer is not None:
        footer = written[max(0, len(written) - layout.footer) :]
        if layout.footer >= len(written) > 0 and not len(body.columns()[0]):
            raise InputError(f"{name} has only {len(written)} rows, so --footer {layout.footer} leaves none.")
    else:
        known = Columns(list(dict(below + tail).values()), len(titles))
        footer = find_footer(written, known, body.columns(), name)
    if len(footer) == 1 and any(TOTAL.fullmatch(cell.strip()) for cell in footer[0][1]):
        body.left_out.append("a row of totals")
    elif footer:
        body.left_out.append(f"a footer from row {footer[0][0]} ({shown(footer[0][1])})")
    body.add([row for number, row in tail if not footer or number < footer[0][0]])
    named = zip(titles, body.columns(), strict=True)
    kept = [(title, column) for title, column in named if title.strip() or column.null_count < len(column)]
    notices = [f"left out {what} in {name}" for what in dict.fromkeys(body.left_out)]
    for _, column in kept[:2] if footer else ():
        if totals := pc.sum(pc.match_substring_regex(column, f"(?i)^({TOTAL.pattern})$")).as_py():
            notices.append(f"counted {totals:,} rows among the others in {name} that say they are totals")
    return Part(name, _with_repeats_joined(kept), untyped=True, notices=tuple(notices))


class _Body:
    """The rows below the header, as they become columns."""

    def __init__(self, name: str, header: Row, number: int) -> None:
        self._name, self._header, self._last_short = name, header, (0, 0)
        self._chunks: list[list[pa.Array]] = [[] for _ in header]
        self.number = number
        """Of the next row."""
        self.left_out: list[str] = []

    def columns(self) -> list[pa.ChunkedArray]:
        return [pa.chunked_array(column, TEXT) for column in self._chunks]

    def add_all_but_last(self, held: list[Row], rows: Iterator[Row], footer: int) -> list[Row]:
        """Gives back those that may be a footer."""
        while True:
            held += (batch := list(islice(rows, BATCH_ROWS)))
            cut, wanted = len(held), max(footer, FOOTER_ROWS)
            while cut and wanted:
                cut -= 1
                wanted -= any(held[cut])
            self.add(held[:cut])
            held = held[cut:]
            if not batch:
                return held

    def add(self, rows: list[Row]) -> None:
        is_even = set(map(len, rows)) == {len(self._header)} and self._header not in rows
        columns = _tidied(rows) if is_even else []
        if not any(column.null_count == 0 for column in columns):  # so some rows may be empty, or uneven
            columns = _tidied(list(self._records(rows)))
        for chunks, column in zip(self._chunks, columns, strict=False):
            chunks.append(column)
        self.number += len(rows)

    def _records(self, rows: list[Row]) -> Iterator[Row]:
        """The data rows, each as wide as the header."""
        name, header, width = self._name, self._header, len(self._header)
        for number, row in enumerate(rows, self.number):
            if not any(map(str.strip, row)) and not (width == 1 and row == [""]):
                continue
            if len(row) > width and not filled(row[width:]):
                row = row[:width]
            if len(row) != width:
                if row == ["```"]:
                    self.left_out.append("a code fence")
                    continue
                if is_comment(row):
                    raise InputError(
                        f"{name}, row {number} may be a comment or data ({', '.join(row)[:60]!r}). "
                        f"Remove it, or give it all {width} cells."
                    )
                # Some programs leave out empty cells at the end. A row cut by a line break is not that.
                is_cut = len(row) == 1 or self._last_short == (number - 1, width + 1 - len(row))
                if len(row) > width or (is_cut and filled(header[len(row) :])):
                    raise InputError(
                        f"{name}, row {number} has {len(row)} of {width} cells ({', '.join(row)[:60]!r}). "
                        "Text that holds a separator or a line break must be in double quotes. If the table "
                        "starts later or has ended by then, pass --header ROW or --footer ROWS."
                    )
                self._last_short = (number, len(row))
                row = row + [""] * (width - len(row))
            if row == header and width > 1:  # as in files that were joined
                self.left_out.append("a repeated header")
            else:
                yield row


def _tidied(rows: list[Row]) -> list[pa.Array]:
    return [tidy(pa.array(cells, TEXT)) for cells in zip(*rows, strict=True)]


def _with_repeats_joined(columns: list[tuple[str, pa.ChunkedArray]]) -> pa.Table:
    """Neighbours of one name become a list, if they hold one field's several values."""
    titles, joined = [], []
    for title, group in groupby(columns, lambda each: each[0].strip() or id(each)):
        alike = [column for _, column in group]
        if len(alike) > 1 and _are_one_field(alike):
            lists = (list(filter(None, cells)) for cells in zip(*(c.to_pylist() for c in alike), strict=True))
            alike = [pa.chunked_array([[to_json(each) if each else None for each in lists]], TEXT)]
        titles += [title if isinstance(title, str) else ""] * len(alike)
        joined += alike
    return pa.table(joined, unique_names(titles))


def _are_one_field(columns: list[pa.ChunkedArray]) -> bool:
    """Each row fills them from the left; and not all rows fill all, or one has words that another has too."""
    if any(pc.any(pc.and_(left.is_null(), right.is_valid())).as_py() for left, right in pairwise(columns)):
        return False
    first, last = columns[0], columns[-1]
    shared = first.filter(pc.is_in(first, last.unique().drop_null()))
    return bool(
        last.null_count > first.null_count or pc.any(pc.match_substring_regex(shared, r"\pL")).as_py()
    )
