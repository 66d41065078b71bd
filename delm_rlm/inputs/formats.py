"""Picks the reader for a file: by its name, or by its content when the name does not tell."""

import gzip
import io
import tempfile
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from mimetypes import guess_type
from pathlib import Path, PurePath
from typing import IO

from delm_rlm.errors import InputError
from delm_rlm.inputs.databases import is_database, read_database
from delm_rlm.inputs.delimited import looks_delimited, read_delimited
from delm_rlm.inputs.documents import DOCUMENTS, read_document
from delm_rlm.inputs.frames import read_parquet
from delm_rlm.inputs.grid import Layout
from delm_rlm.inputs.messages import MAIL_START, read_cues, read_mails
from delm_rlm.inputs.model import Part
from delm_rlm.inputs.paths import CLUTTER
from delm_rlm.inputs.records import looks_like_records, read_records
from delm_rlm.inputs.tables import picked
from delm_rlm.inputs.text import BLOCK, read_lines, to_utf8

MAX_BYTES = 4 * 10**9
_UNMEASURED_BYTES = 2**28
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MEDIA = ("image/", "audio/", "video/")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Reader:
    """For one input, whose files share the limit on size, as they are and when unpacked."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._size = layout, 0

    def _check_room(self, name: str, size: int) -> None:
        if self._size + size > MAX_BYTES:
            raise InputError(
                f"{name} is larger than the limit of {MAX_BYTES / 1e9:g} GB. Split or filter it first."
            )

    def take_room(self, size: int, name: str) -> None:
        self._check_room(name, size)
        self._size += size

    def read_all(self, stream: IO | gzip.GzipFile, name: str) -> bytes:
        """A stream of unknown length."""
        data = io.BytesIO()
        while block := stream.read(BLOCK):
            self.take_room(
                data.write(block.encode(errors="replace") if isinstance(block, str) else block), name
            )
        return data.getvalue()

    def file(self, path: Path, name: str, wanted: str | None) -> list[Part]:
        with path.open("rb") as stream:
            if is_database(stream.read(20)):  # in place, since its newest rows may be in a file beside it
                return read_database(path, name, wanted, partial(self._check_room, name))
        return self.parts(path.read_bytes(), name, wanted)

    def parts(self, data: bytes, name: str, wanted: str | None = None, is_packed: bool = False) -> list[Part]:
        """`wanted` is a sheet, table or list."""
        if data.startswith(b"\x1f\x8b"):
            data = self._gunzipped(data, name)
        suffix = PurePath(name.lower().removesuffix(".gz")).suffix
        if is_database(data):
            with tempfile.TemporaryDirectory() as folder:
                (copy := Path(folder, "database")).write_bytes(data)
                return self.file(copy, name, wanted)
        is_workbook = suffix in WORKBOOKS and data.startswith(_OLD_OFFICE)
        if data.startswith(_ZIP):
            try:
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    is_workbook = suffix in WORKBOOKS or "xl/workbook.xml" in archive.namelist()
                    if not (is_workbook or is_packed or suffix in DOCUMENTS):
                        return self._members(archive, name, wanted)
                    self._check_room(name, sum(member.file_size for member in archive.infolist()))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise InputError(f"{name} is damaged or has a password: {error}") from None
        if is_workbook:
            from delm_rlm.inputs.excel import read_workbook

            return read_workbook(data, name, wanted, self._layout)
        if not data or data.isspace():
            return [read_lines(b"", name)]
        if part := _in_its_own_encoding(data, name, suffix):
            return _whole(part, wanted)
        data = to_utf8(data, name)
        is_open = suffix in ("", ".txt", ".dat")
        if suffix in (".json", ".jsonl", ".ndjson") or (is_open and looks_like_records(data)):
            return read_records(data, name, wanted)
        if suffix in WORKBOOKS and data.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<"):
            raise InputError(f"{name} is HTML or XML, and no workbook. Open it, and save it as .xlsx or CSV.")
        is_table = suffix in (".csv", ".tsv", ".tab", ".psv", *WORKBOOKS)
        if is_table or (is_open and (self._layout.header is not None or looks_delimited(data))):
            return _whole(read_delimited(data, name, self._layout), wanted)
        return _whole((read_cues if suffix in (".srt", ".vtt") else read_lines)(data, name), wanted)

    def _gunzipped(self, packed: bytes, name: str) -> bytes:
        """A large file is measured before it is held."""
        self._size -= len(packed)
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
                if len(start := stream.read(_UNMEASURED_BYTES)) < _UNMEASURED_BYTES:
                    self.take_room(len(start), name)
                    return start
                del start
                self._check_room(name, stream.seek(MAX_BYTES + 1))
                stream.rewind()
                return self.read_all(stream, name)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name} is a damaged gzip file: {error}") from None

    def _members(self, archive: zipfile.ZipFile, name: str, wanted: str | None) -> list[Part]:
        """As a folder. If `wanted` is a file or folder in it, no other is opened."""
        files = {
            PurePath(member.filename): member
            for member in sorted(archive.infolist(), key=lambda member: member.filename)
            if not member.is_dir() and not any(map(CLUTTER.match, PurePath(member.filename).parts))
        }
        media = {path for path in files if (guess_type(path.name)[0] or "").startswith(_MEDIA)}
        files = {path: member for path, member in files.items() if path not in media}
        chosen = [
            path
            for path in files
            if wanted in (str(path), path.name, path.stem, *path.parent.parts, str(path.parent))
        ]
        self.take_room(sum(files[path].file_size for path in chosen or files), name)
        parts = []
        for path in chosen or files:
            try:
                parts += self.parts(archive.read(files[path]), str(path), is_packed=True)
            except InputError as error:
                raise InputError(
                    f"In {name}: {error} To read one of its files, write '{name}#FILE'."
                ) from None
        skipped = f"left out {len(media):,} files of pictures or sound in {name}"
        parts.append(replace(read_lines(b"", name), notices=(skipped,) * bool(media and not chosen)))
        return picked(parts, name, wanted) if wanted and not chosen else parts


def _in_its_own_encoding(data: bytes, name: str, suffix: str) -> Part | None:
    if suffix in (".parquet", ".pq") or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return read_parquet(data, name)
    if suffix in DOCUMENTS or data.startswith(b"%PDF-"):
        return read_document(data, name, ".pdf" if data.startswith(b"%PDF-") else suffix)
    if suffix in (".mbox", ".eml") or (suffix in ("", ".txt", ".mbx") and MAIL_START.match(data)):
        return read_mails(data, name, is_one=suffix == ".eml")
    return None


def _whole(part: Part, wanted: str | None) -> list[Part]:
    if wanted:
        raise InputError(f"{part.name} is one table, so it has no {wanted!r}. Leave out the #{wanted}.")
    return [part]
