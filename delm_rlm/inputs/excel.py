"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from delm_rlm.errors import InputError
from delm_rlm.inputs.edges import Row
from delm_rlm.inputs.grid import Layout, read_grid
from delm_rlm.inputs.model import TEXT, Part
from delm_rlm.inputs.values import INTEGER

NOTE_ROWS = 10


def read_workbook(data: bytes, name: str, wanted: str | None, layout: Layout) -> list[Part]:
    """The sheet that is named, or else all sheets of data."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {wanted!r}. Its sheets are: {', '.join(book.sheet_names)}."
            )
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        titles = [wanted] if wanted else [s.name for s in book.sheets_metadata if (s.typ, s.visible) == shown]
        has_merges = not name.lower().endswith(".ods") and _may_have_merges(data)
        sheets = [book.get_sheet_by_name(title, load_merged_cells=has_merges) for title in titles]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a readable workbook: {error}") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    # A few lines in one column, beside a real table, are notes.
    tables = [sheet for sheet in sheets if sheet.width > 1 or sheet.height > NOTE_ROWS] or sheets
    notices = tuple(f"left out sheet {sheet.name} in {name}" for sheet in sheets if sheet not in tables)
    sheets = tables
    labels = [f"{name}#{sheet.name}" if wanted or len(sheets) > 1 else name for sheet in sheets]
    try:
        parts = [
            _read_sheet(sheet, label, layout, has_merges) for sheet, label in zip(sheets, labels, strict=True)
        ]
    except InputError as error:
        hint = f" To read one sheet, name it as in '{labels[0]}'." if len(sheets) > 1 else ""
        raise InputError(f"{error}{hint}") from None
    first, *rest = parts or [Part(name, pa.table({}))]
    return [replace(first, notices=notices + first.notices), *rest]


def _may_have_merges(data: bytes) -> bool:
    """To load them, the library parses each sheet a second time. They stand at the end of its XML."""
    if not data.startswith(b"PK"):
        return True
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        sheets = (name for name in book.namelist() if "/worksheets/" in name)
        return any(name.endswith(".bin") or b"mergeCell" in book.read(name) for name in sheets)


def _with_merges_filled(rows: Iterator[Row], sheet: CalamineSheet) -> Iterator[Row]:
    """A cell that spans several rows is each one's. `rows` start at the top, and at the first used column."""
    left, open_cells = (sheet.start or (0, 0))[1], dict[int, tuple[int, str]]()
    starting: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if bottom > top and 0 <= column - left < sheet.width:
            starting[top].append((column - left, bottom))
    for number, row in enumerate(rows):
        open_cells |= {column: (bottom, row[column]) for column, bottom in starting.get(number, ())}
        for column, (bottom, cell) in open_cells.items() if any(row) else ():
            row[column] = cell if number <= bottom else row[column]
        yield row


def _read_sheet(sheet: CalamineSheet, name: str, layout: Layout, has_merges: bool) -> Part:
    fractions: set[str] = set()

    def spell(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        if cell.is_integer():
            return str(int(cell))
        fractions.add(str(cell))
        return str(cell)

    rows: Iterator[Row] = (list(map(spell, row)) for row in sheet.iter_rows())
    rows = _with_merges_filled(rows, sheet) if has_merges else rows
    part = read_grid((row if any(row) else [] for row in rows), name, layout)
    table = part.rows
    # A stored number such as 1.234 is not ambiguous, as the same text would be.
    stored = pa.array(fractions, TEXT)
    for position, column in enumerate(table.columns):
        is_fraction = pc.is_in(column, stored)
        if pc.all(pc.or_(is_fraction, pc.match_substring_regex(column, f"^{INTEGER}$"))).as_py():
            kind = pa.float64() if pc.any(is_fraction).as_py() else pa.int64()
            table = table.set_column(position, table.column_names[position], column.cast(kind))
    return replace(part, rows=table, title=sheet.name if "#" in name else "")
