"""Picks the reader for a file: by its name, or by its content when the name does not tell."""

import gzip
import io
import zlib
from pathlib import PurePath
from typing import IO

from delm_rlm.errors import InputError
from delm_rlm.inputs.delimited import looks_delimited, read_delimited
from delm_rlm.inputs.documents import DOCUMENTS, read_document
from delm_rlm.inputs.frames import read_parquet
from delm_rlm.inputs.model import Part
from delm_rlm.inputs.records import looks_like_records, read_records
from delm_rlm.inputs.text import BLOCK, read_lines, to_utf8

MAX_BYTES = 4 * 10**9
_UNMEASURED_BYTES = 2**28
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} is larger than the limit of {MAX_BYTES / 1e9:g} GB. Split or filter it first."
        )


def read_all(stream: IO | gzip.GzipFile, name: str) -> bytes:
    """A stream of unknown length, up to the limit."""
    data = io.BytesIO()
    while block := stream.read(BLOCK):
        data.write(block.encode(errors="replace") if isinstance(block, str) else block)
        check_size(data.tell(), name)
    return data.getvalue()


def _unpacked(packed: bytes, name: str) -> bytes:
    """A large file is measured before it is held."""
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        if len(start := stream.read(_UNMEASURED_BYTES)) < _UNMEASURED_BYTES:
            return start
        del start
        check_size(stream.seek(MAX_BYTES + 1), name)
        stream.rewind()
        return read_all(stream, name)


def read_parts(data: bytes, name: str, sheet: str | None = None) -> list[Part]:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _unpacked(data, name)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name} is a damaged gzip file: {error}") from None
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    if not data or data.isspace():
        return [read_lines(b"", name)]
    if suffix in (".parquet", ".pq") or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return [read_parquet(data, name)]
    if data.startswith(b"%PDF-"):
        suffix = ".pdf"
    if suffix in DOCUMENTS:
        return [read_document(data, name, suffix)]
    if suffix in WORKBOOKS or (data.startswith(b"PK\x03\x04") and b"xl/workbook." in data):
        from delm_rlm.inputs.excel import read_workbook

        return read_workbook(data, name, sheet)
    data = to_utf8(data, name)
    is_open = suffix in ("", ".txt", ".dat")
    if suffix in (".json", ".jsonl", ".ndjson") or (is_open and looks_like_records(data)):
        return [read_records(data, name)]
    if suffix in (".csv", ".tsv", ".tab", ".psv") or (is_open and looks_delimited(data)):
        return [read_delimited(data, name)]
    return [read_lines(data, name)]
