"""What reading gives: the rows, where each came from, and a digest of the content."""

import hashlib
import json
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


@dataclass(frozen=True)
class File:
    """The rows `start` to `stop` came from this file. `pages` has each PDF page's first row in the input."""

    name: str
    start: int
    stop: int
    pages: tuple[int, ...] = ()


@dataclass(frozen=True)
class Part:
    """One file or sheet, before it is united with the others and its columns get their types."""

    name: str
    rows: pa.Table
    is_text: bool = False
    # The format does not tell numbers from text, as CSV does not.
    untyped: bool = False
    pages: tuple[int, ...] = ()
    notices: tuple[str, ...] = ()
    originals: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    title: str = ""
    """Of a sheet, table or list, among several in one file."""
    is_apart: bool = False
    """It is a table of its own, whatever its columns."""
    texts: tuple[str, ...] = ()
    """The columns that hold what a row says, where the format tells."""


@dataclass(frozen=True)
class Input:
    """One table, or with `tables` several. It then has no rows of its own."""

    rows: pa.Table
    is_text: bool
    digest: str
    paths: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    # Columns left as text because they can be read in two ways, each with the message to show on use.
    ambiguous: dict[str, str] = field(default_factory=dict)
    # Device and inode of every file read, which know it under any link or as standard input.
    inodes: frozenset[tuple[int, int]] = frozenset()
    # What reading left out, in short phrases to show with every result.
    notices: tuple[str, ...] = ()
    # The user's own values of the columns in which typing changed what they say.
    originals: dict[str, pa.ChunkedArray] = field(default_factory=dict)

    # Numbers that their type would write otherwise, such as 17.10, as the file has them.
    spellings: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    # For a column of local times with several offsets, the one that was added with them in UTC.
    in_utc: dict[str, str] = field(default_factory=dict)
    texts: tuple[str, ...] = ()
    name: str = "input"
    tables: dict[str, "Input"] = field(default_factory=dict)

    @property
    def each_table(self) -> list["Input"]:
        return list(self.tables.values()) or [self]

    @property
    def size(self) -> int:
        return sum(len(table.rows) for table in self.each_table)

    def as_given(self) -> pa.Table:
        """The same rows and columns, with the user's own values wherever typing changed what they say."""
        rows = self.rows.drop_columns(list(self.in_utc.values()))
        for name, column in self.originals.items():
            rows = rows.set_column(rows.column_names.index(name), name, column)
        return rows

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Each file's rows, or all the rows of an input that came from no file."""
        return [(file.start, file.stop) for file in self.files] or [(0, len(self.rows))]

    def text(self, start: int, stop: int) -> str:
        """These rows, a line each."""
        rows = self.rows.slice(start, stop - start)
        columns = [
            as_text(rows[name]).to_pylist() for name in (["text"] if self.is_text else rows.column_names)
        ]
        return "\n".join(
            ", ".join(filter(None, row)).replace("\n", " ") for row in zip(*columns, strict=True)
        )

    def locate(self, row: int) -> str:
        """Where the row at this position is, in words. Lines, pages and data rows count from 1."""
        unit = "line" if self.is_text else "row"
        for file in self.files:
            if file.start <= row < file.stop:
                if file.pages:
                    return f"{file.name}, page {bisect_right(file.pages, row)}"
                return f"{file.name}, {unit} {row - file.start + 1}"
        return f"{unit} {row + 1}"


NOTHING = Input(pa.table({"text": pa.array([], TEXT)}), is_text=True, digest="nothing")
"""The input of a workspace that has only tools."""


def digest(rows: pa.Table, is_text: bool) -> str:
    """A hash of names, types and values that does not depend on how the table lies in memory."""
    whole = hashlib.sha256(repr((is_text, rows.num_rows)).encode())
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        lengths, content = hashlib.sha256(), hashlib.sha256()
        for chunk in filter(len, column.chunks):
            text = as_text(chunk)
            lengths.update(pc.binary_length(text).fill_null(-1).to_numpy())
            text = text.drop_null()
            if len(text):
                offsets = np.frombuffer(text.buffers()[1], np.int64)
                content.update(text.buffers()[2][offsets[text.offset] : offsets[text.offset + len(text)]])
        whole.update(repr((name, str(column.type), lengths.digest(), content.digest())).encode())
    return whole.hexdigest()


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    try:
        return values.cast(TEXT)
    except pa.ArrowException:
        return pa.array([None if value is None else spell(value) for value in values.to_pylist()], TEXT)


def spell(value: object) -> str:
    """Any value as text: lists and objects as JSON, and bytes as UTF-8 with escapes for the rest."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return to_json(value) if isinstance(value, list | dict | np.ndarray) else str(value)


def to_json(value: object) -> str:
    """Strict JSON, which has no numbers for infinity and NaN."""
    dump = partial(
        json.dumps, ensure_ascii=False, default=lambda v: v.tolist() if hasattr(v, "tolist") else spell(v)
    )
    try:
        return dump(value, allow_nan=False)
    except TypeError:
        return to_json(_with_text_keys(value))
    except ValueError:
        return dump(json.loads(dump(value), parse_constant={"Infinity": "inf", "-Infinity": "-inf"}.get))


def _with_text_keys(value: object) -> object:
    if isinstance(value, dict):
        return {spell(key): _with_text_keys(item) for key, item in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list | tuple | np.ndarray) else value
