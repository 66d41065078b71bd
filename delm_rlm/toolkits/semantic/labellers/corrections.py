"""The user as a labeller: a file that `--out` wrote, handed back with some labels changed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa

from delm_rlm import inputs, values
from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.core.board.store import Store
from delm_rlm.errors import InputError
from delm_rlm.inputs import Source
from delm_rlm.inputs.model import as_text
from delm_rlm.inputs.tables import only_table
from delm_rlm.toolkits.semantic.definition import Definition, flatten
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.labellers import Labeller, Order
from delm_rlm.toolkits.semantic.texts import Row

ADDED_COLUMNS = ("label", "label_note", "row_id")
CORRECTED = "corrected"
# The row's number, its definition, its text's key, and a mark of the exported label, so that a change shows.
_ROW_ID = re.compile(r"r\d+-([0-9a-f]{6})-([0-9a-f]{24})-([0-9a-f]{6})")


@dataclass(frozen=True)
class FileRow:
    """One labelled row of a file that `--out` wrote."""

    number: int
    label: str
    definition: str = ""
    """The start of its id. Empty if the row has lost its `row_id`."""
    key: bytes = b""
    is_changed: bool = False
    is_corrected: bool = False
    """It was the user's label already when the file was written."""


def _spelling(label: str) -> str:
    """Case, spacing and a spreadsheet's leading apostrophe are no change."""
    return flatten(label).removeprefix("'").casefold()


@cache
def _mark(label: str) -> str:
    return values.digest(_spelling(label))[:6]


def column_prefix(columns: list[str]) -> str:
    """Added columns never replace the user's own."""
    taken, prefix = {name.casefold() for name in columns}, ""
    while any(prefix + name in taken for name in ADDED_COLUMNS):
        prefix += "new_"
    return prefix


def row_id(row: int, definition: Definition, key: bytes, label: str) -> str | None:
    return f"r{row + 1}-{definition.id[:6]}-{key.hex()}-{_mark(label)}" if key else None


def _table(source: Source) -> pa.Table:
    """As `--out` wrote it, unless a spreadsheet has put a title above it."""
    with suppress(InputError):
        table = (
            only_table(inputs.read(source, header=1, footer=0)).rows
            if isinstance(source, str | Path)
            else None
        )
        if table and any(name.casefold().endswith("row_id") for name in table.column_names):
            return table
    return only_table(inputs.read(source)).rows


def read(source: Source) -> list[FileRow]:
    table = _table(source)
    columns = {name.casefold(): name for name in table.column_names}
    prefix = max(
        (m[1] for name in columns if (m := re.fullmatch("((?:new_)*)row_id", name))), key=len, default=""
    )
    if not {f"{prefix}row_id", f"{prefix}label"} <= columns.keys():
        raise InputError(
            "--corrections takes a file written by --out, with its `row_id` and `label` columns."
        )
    labels, notes, ids = (
        as_text(table[title]).fill_null("").to_pylist()
        if (title := columns.get(prefix + name))
        else [""] * len(table)
        for name in ADDED_COLUMNS
    )
    rows = []
    for number, (written, label, note) in enumerate(zip(ids, map(flatten, labels), notes, strict=True), 1):
        if label and (match := _ROW_ID.fullmatch(written.strip())):
            key, is_changed = bytes.fromhex(match[2]), _mark(label) != match[3]
            rows.append(FileRow(number, label, match[1], key, is_changed, note == CORRECTED))
        elif label:
            rows.append(FileRow(number, label))
    return rows


def _refused(row: FileRow, problem: str) -> InputError:
    return InputError(f"Row {row.number} of the corrections {problem}")


def _changes(rows: list[FileRow], definition: Definition, stored: Judgements) -> dict[bytes, str]:
    names, changes = {_spelling(name): name for name in definition.terms}, dict[bytes, str]()
    for row in sorted(rows, key=lambda row: not row.is_changed):
        if not row.definition:
            raise _refused(row, "has a label, but no row_id from --out.")
        if not definition.id.startswith(row.definition):
            raise _refused(row, "was written under other labels, or another instruction. Use the same again.")
        if not (label := names.get(_spelling(row.label))):
            raise _refused(
                row, f"has the label {row.label!r}. The labels are: {', '.join(definition.terms)}."
            )
        if row.is_changed and changes.setdefault(row.key, label) != label:
            raise _refused(
                row, f"says {label!r}, and another row with the same text says {changes[row.key]!r}."
            )
        if row.key not in changes and (since := stored.by(USER, row.key)) not in (None, label):
            # It may be an undoing, or only an older copy.
            advice = "Write the file again with --out, and make your changes there."
            raise _refused(
                row, f"says {label!r}, as exported, but has been corrected to {since!r} since. {advice}"
            )
        if row.is_corrected:
            changes.setdefault(row.key, label)
    return changes


class Corrections(Labeller):
    def __init__(self, rows: list[FileRow], definition: Definition, stored: Judgements) -> None:
        self._rows, self._stored = rows, stored
        changes = _changes(rows, definition, stored)
        self._labels = {key: label for key, label in changes.items() if stored.by(USER, key) != label}

    @property
    def name(self) -> str:
        return USER

    @property
    def has_unjudged(self) -> bool:
        return any(key not in self._stored for key in self._labels)

    async def judge(self, order: Order) -> None:
        order.keep([(row, (self._labels[row[0]], False)) for row in order.rows])

    def rows(self, store: Store, input_rows: Iterable[Row]) -> list[Row]:
        """The file has only keys, so texts come from the store or, if never judged, from the input."""
        stored = self._stored
        earlier = (stored.ids[stored.best(key, stored.newest) or 0] for key in self._labels if key in stored)
        texts = {row["text_hash"]: row["text"] for row in by_id(store, earlier)}
        if len(texts) < len(self._labels):
            texts |= {key: text for key, text in input_rows if key in self._labels}
        if lost := [row for row in self._rows if row.key in self._labels and row.key not in texts]:
            raise _refused(lost[0], "is for a text that is in neither the store nor the input's text column.")
        return list(texts.items())


def protect_edits(out: Path, board: Board) -> None:
    """Refuse to write over labels of the user's that this run does not have."""
    try:
        edited = [row for row in read(out) if row.is_changed or row.is_corrected]
    except InputError:  # no file, or not one that `--out` wrote
        return
    query = "SELECT substr(definition, 1, 6), text_hash, value FROM judgements WHERE model = :user"
    stored = (
        board.store.run(f"{query} AND {UNLESS_FRESH}", board.run.scope | {"user": USER}) if edited else []
    )
    saved = {(name, key, _spelling(label)) for name, key, label in stored}
    if unsaved := [row for row in edited if (row.definition, row.key, _spelling(row.label)) not in saved]:
        raise InputError(
            f"{out} has labels that you changed, as in row {unsaved[0].number}. "
            f"Keep them with --corrections {out}, or delete the file."
        )
