"""The user as a labeller: a file that comes back with its `row_id`, or a plain one of texts and labels."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from delm_rlm import inputs, values
from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.dtypes import to_pandas
from delm_rlm.errors import InputError
from delm_rlm.inputs import Input, Source
from delm_rlm.inputs.columns import name_key, text_columns
from delm_rlm.inputs.model import as_text
from delm_rlm.inputs.tables import only_table
from delm_rlm.toolkits.semantic import versions
from delm_rlm.toolkits.semantic.definition import Definition, flatten
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.texts import Row, as_column, under_their_names

ADDED_COLUMNS = ("label", "label_note", "row_id")
CORRECTED = "corrected"
# The row's number, its definition, its text's key, and a mark of the exported label, so that a change shows.
_ROW_ID = re.compile(r"r\d+-([0-9a-f]{6})-([0-9a-f]{24})-([0-9a-f]{6})")


@dataclass(frozen=True)
class FileRow:
    """One labelled row of a file."""

    number: int
    label: str
    definition: str = ""
    """The start of its id. Empty if the row has lost its `row_id`."""
    key: bytes = b""
    is_changed: bool = False
    is_corrected: bool = False
    """It was the user's label already when the file was written."""
    is_blind: bool = True
    """The file showed no model's label for it."""


def _spelling(label: str) -> str:
    """Case, spacing and a spreadsheet's leading apostrophe are no change."""
    return flatten(label).removeprefix("'").casefold()


@cache
def _mark(label: str) -> str:
    return values.digest(_spelling(label))[:6]


def column_prefix(columns: list[str]) -> str:
    """Added columns never replace the user's own."""
    taken, prefix = {name.casefold() for name in columns}, ""
    while any(prefix + name in taken for name in (*ADDED_COLUMNS, "label_before")):
        prefix += "new_"
    return prefix


def row_id(row: int, definition: Definition, key: bytes, label: str) -> str | None:
    return f"r{max(row + 1, 0)}-{definition.id[:6]}-{key.hex()}-{_mark(label)}" if key else None


@dataclass(frozen=True)
class LabelFile:
    input: Input
    prefix: str | None
    """Of the columns that were added to it. None if it has no `row_id`."""

    @staticmethod
    def read(source: Source) -> "LabelFile":
        with suppress(InputError):  # as it was written, unless a spreadsheet has put a title above it
            if isinstance(source, str | Path):
                file = LabelFile._of(only_table(inputs.read(source, header=1, footer=0)))
                if file.prefix is not None or file._column("label"):
                    return file
        return LabelFile._of(only_table(inputs.read(source)))

    @staticmethod
    def _of(input: Input) -> "LabelFile":
        matches = (re.fullmatch("((?:new_)*)row_id", name.casefold()) for name in input.rows.column_names)
        file = LabelFile(input, max((match[1] for match in matches if match), key=len, default=None))
        is_ours = not len(input.rows) or any(_ROW_ID.fullmatch(each) for each in file._cells("row_id"))
        return file if is_ours else replace(file, prefix=None)

    def _column(self, name: str) -> str | None:
        wanted = name_key((self.prefix or "") + name)
        return next((each for each in self.input.rows.column_names if name_key(each) == wanted), None)

    def _cells(self, name: str) -> list[str]:
        return self._texts(self._column(name))

    def _texts(self, column: str | None) -> list[str]:
        if column is None:
            return [""] * len(self.input.rows)
        cells = self.input.spellings.get(column, self.input.as_given()[column])
        return list(map(flatten, as_text(cells).fill_null("").to_pylist()))

    def _labels(self, known: Iterable[str] = ()) -> list[str]:
        """A column of whole numbers with a gap is often saved with decimals."""
        known = list(known)
        cells = self._texts(self._label_column(known))
        return [cell if cell in known else re.sub(r"^(-?\d+)\.0$", r"\1", cell) for cell in cells]

    def _label_column(self, labels: Iterable[str] = ()) -> str:
        """The one of that name, or else the only one that holds nothing but labels."""
        known, names = {"", *map(_spelling, labels)}, self.input.rows.column_names
        if column := self._column("label"):
            return column
        fitting = [name for name in names if {""} != set(map(_spelling, self._texts(name))) <= known]
        if len(fitting) != 1 or self.prefix is not None:
            raise InputError(f"A file of labels needs a column `label`. This one has: {', '.join(names)}.")
        return fitting[0]

    @property
    def definition(self) -> str:
        """The start of the id that its rows were written under, if it has `row_id`."""
        matches = map(_ROW_ID.fullmatch, self._cells("row_id") if self.prefix is not None else ())
        return next((match[1] for match in matches if match), "")

    def labels(self) -> list[str]:
        return list({_spelling(each): each for each in self._labels()[::-1] if each}.values())[::-1]

    def size(self, definition: Definition) -> int:
        return sum(map(bool, self._labels(definition.terms)))

    def check_texts(self, rows: Iterable[FileRow], texts: Mapping[bytes, str]) -> None:
        """Refuse a file in which only some columns have been sorted."""
        written, known = self._cells("text"), set(texts.values())
        for row in rows if self.prefix is not None else ():
            if (text := written[row.number - 1]) in known and texts.get(row.key, text) != text:
                raise _refused(
                    row, "has the text of another row_id. Sort all columns together, or delete `row_id`."
                )

    def pairs(self, columns: Sequence[str], labels: Iterable[str]) -> list[tuple[str, str]]:
        """Each text with its label. The text is made as the input's is, if the file has those `columns`."""
        if not (pairs := [(text, label) for _, text, label in self._numbered(columns, labels) if text]):
            raise InputError("That file of examples has no row with both a text and a label.")
        return pairs

    def _numbered(self, columns: Sequence[str], labels: Iterable[str]) -> list[tuple[int, str, str]]:
        label, rows = self._label_column(labels), self.input.rows
        added = {label, *(self._column(name) for name in ADDED_COLUMNS if self.prefix is not None)}
        rest = replace(
            self.input, rows=rows.select([name for name in rows.column_names if name not in added])
        )
        if not columns or not set(columns) <= set(rest.rows.column_names):
            columns = [named] if (named := self._column("text")) else _text_columns(rest)
        texts = as_column(under_their_names(to_pandas(rows.select(columns)))).fill_null("").to_pylist()
        cells = enumerate(zip(texts, self._labels(labels), strict=True), 1)
        return [(number, flatten(text), label) for number, (text, label) in cells if label]

    def rows(
        self, definition: Definition | None = None, known: Iterable[Row] = (), columns: Sequence[str] = ()
    ) -> list[FileRow]:
        """Without `row_id`, those whose texts are among the `known`."""
        if self.prefix is None:
            given = self._numbered(columns, definition.terms) if definition else []
            keys: dict[str, list[bytes]] = {text: [] for _, text, _ in given}
            for key, text in known:
                for spelled in (text, f"'{text}"):  # a spreadsheet's guard against a formula
                    keys.get(spelled, []).append(key)
            own = definition.id if definition else ""
            return [
                FileRow(number, label, own, key, True) for number, text, label in given for key in keys[text]
            ]
        rows, cells = (
            [],
            (self._labels(definition.terms if definition else ()), *map(self._cells, ADDED_COLUMNS[1:])),
        )
        for number, (label, note, written) in enumerate(zip(*cells, strict=True), 1):
            if label and (match := _ROW_ID.fullmatch(written)):
                marks = _mark(label) != match[3], note == CORRECTED, match[3] == _mark("")
                rows.append(FileRow(number, label, match[1], bytes.fromhex(match[2]), *marks))
            elif label:
                rows.append(FileRow(number, label))
        return rows


def _text_columns(input: Input) -> list[str]:
    try:
        return text_columns(input)
    except InputError:
        raise InputError(
            "It is not clear where that file of labels has its texts. Name that column `text`."
        ) from None


def _refused(row: FileRow, problem: str) -> InputError:
    return InputError(f"Row {row.number} of your labels {problem}")


def changes(rows: list[FileRow], definition: Definition, stored: Judgements) -> dict[bytes, str]:
    names, changes = {_spelling(name): name for name in definition.terms}, dict[bytes, str]()
    for row in sorted(rows, key=lambda row: not row.is_changed):
        if not row.definition:
            raise _refused(row, "has a label, but has lost its row_id.")
        if not (definition.id.startswith(row.definition) or row.is_blind):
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


def apply(
    board: Board,
    definition: Definition,
    file: LabelFile,
    known: Callable[[], Iterable[Row]],
    columns: Sequence[str] = (),
) -> str:
    """Store them, and say what was done. `known` gives the input's texts, for rows that the store lacks."""
    siblings = (each.definition for each in versions.others(board, definition) if each.is_same_file)
    # Labels from before an edit are stored as they were given, and carry over if they still hold.
    definition = next((each for each in siblings if each.id[:6] == file.definition), definition)
    is_plain, stored = file.prefix is None, Judgements(board, definition.id).caught_up()
    rows = file.rows(definition, known() if is_plain else (), columns)
    labels = {
        key: label
        for key, label in changes(rows, definition, stored).items()
        if stored.by(USER, key) != label
    }
    earlier = (stored.ids[stored.best(key, stored.newest) or 0] for key in labels if key in stored)
    texts = {row["text_hash"]: row["text"] for row in by_id(board.store, earlier)}
    if len(texts) < len(labels):
        texts |= {key: text for key, text in known() if key in labels}
    if lost := [row for row in rows if row.key in labels and row.key not in texts]:
        raise _refused(lost[0], "is for a text that is in neither the store nor the input's text column.")
    unmatched = file.size(definition) - len({row.number for row in rows})
    if unmatched and not rows:
        raise InputError("No text in that file of labels is a text of the input, so nothing was corrected.")
    stored.add(USER, [((key, text), (labels[key], False)) for key, text in texts.items()])
    applied = len({row.number for row in rows if row.is_changed or row.is_corrected})
    return f"applied {applied:,} of your corrections" + f", and found no row for {unmatched:,}" * bool(
        unmatched
    )


def protect_edits(out: Path, board: Board, option: str = "--corrections") -> None:
    """Refuse to write over labels of the user's that this run does not have."""
    try:
        edited = [row for row in LabelFile.read(out).rows() if row.is_changed or row.is_corrected]
    except InputError:  # no file, or not one that was written here
        return
    query = "SELECT substr(definition, 1, 6), text_hash, value FROM judgements WHERE model = :user"
    stored = (
        board.store.run(f"{query} AND {UNLESS_FRESH}", board.run.scope | {"user": USER}) if edited else []
    )
    saved = {(name, key, _spelling(label)) for name, key, label in stored}
    if unsaved := [row for row in edited if (row.definition, row.key, _spelling(row.label)) not in saved]:
        raise InputError(
            f"{out} has labels that you changed, as in row {unsaved[0].number}. "
            f"Keep them with {option} {out}, or delete the file."
        )
