"""Files of labels: those that go out with a `row_id` and come back, and plain ones of texts and labels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from delm_rlm import inputs, values
from delm_rlm.dtypes import to_pandas
from delm_rlm.errors import InputError
from delm_rlm.inputs import Input, Source
from delm_rlm.inputs.columns import name_key, text_columns
from delm_rlm.inputs.model import as_text
from delm_rlm.inputs.tables import only_table
from delm_rlm.toolkits.semantic.definition import Definition, flatten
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


def spelling(label: str) -> str:
    """Case, spacing and a spreadsheet's leading apostrophe are no change."""
    return flatten(label).removeprefix("'").casefold()


@cache
def _mark(label: str) -> str:
    return values.digest(spelling(label))[:6]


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
        known, names = {"", *map(spelling, labels)}, self.input.rows.column_names
        if column := self._column("label"):
            return column
        fitting = [name for name in names if {""} != set(map(spelling, self._texts(name))) <= known]
        if len(fitting) != 1 or self.prefix is not None:
            raise InputError(f"A file of labels needs a column `label`. This one has: {', '.join(names)}.")
        return fitting[0]

    @property
    def definition(self) -> str:
        """The start of the id that its rows were written under, if it has `row_id`."""
        matches = map(_ROW_ID.fullmatch, self._cells("row_id") if self.prefix is not None else ())
        return next((match[1] for match in matches if match), "")

    def labels(self) -> list[str]:
        return list({spelling(each): each for each in self._labels()[::-1] if each}.values())[::-1]

    def size(self, definition: Definition) -> int:
        return sum(map(bool, self._labels(definition.terms)))

    def check_texts(self, rows: Iterable[FileRow], texts: Mapping[bytes, str]) -> None:
        """Refuse a file in which only some columns have been sorted."""
        written, known = self._cells("text"), set(texts.values())
        for row in rows if self.prefix is not None else ():
            if (text := written[row.number - 1]) in known and texts.get(row.key, text) != text:
                raise refused(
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
        rows, labels = [], self._labels(definition.terms if definition else ())
        cells = labels, self._cells("label_note"), self._cells("row_id")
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


def refused(row: FileRow, problem: str) -> InputError:
    return InputError(f"Row {row.number} of your labels {problem}")
