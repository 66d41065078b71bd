"""`read`: from whatever the user names or passes to an Input."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.assemble import assemble
from delm_rlm.inputs.formats import check_size, read_all, read_parts
from delm_rlm.inputs.frames import from_frame, to_column
from delm_rlm.inputs.model import TEXT, Input, Part, as_text
from delm_rlm.inputs.paths import absolute, are_paths, expand, short_names, split_sheet

Source: TypeAlias = (
    str | os.PathLike[str] | IO[Any] | pd.DataFrame | pd.Series | Sequence[str | os.PathLike[str]]
)


def read(source: Source, *, dayfirst: bool | None = None, decimal: str | None = None) -> Input:
    """Read a path, glob, folder, stream, DataFrame or list. A str is a path, and "-" is standard input.

    `dayfirst` and `decimal` settle columns whose own values leave the reading open.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    paths: tuple[str, ...] = ()
    inodes: set[tuple[int, int]] = set()
    items: Any = [source] if isinstance(source, str | os.PathLike) else source
    try:
        if isinstance(items, pd.Series):
            items = items.to_frame("text" if items.name is None else items.name)
        if isinstance(items, pd.DataFrame):
            parts = [from_frame(items)]
        elif hasattr(items, "read"):
            parts = _read_stream(items, inodes)
        elif not isinstance(items, Iterable) or isinstance(items, bytes | dict):
            raise InputError(f"Cannot read a {type(source).__name__}. Pass a path, a DataFrame or a list.")
        elif (items := list(items)) and (isinstance(source, str) or are_paths(items)):
            parts = _read_paths(items, inodes)
            paths = () if "-" in items else tuple(map(absolute, items))
        else:
            parts = [_read_list(items)]
        return replace(assemble(parts, dayfirst, decimal), paths=paths, inodes=frozenset(inodes))
    except MemoryError:
        raise InputError(
            "The input does not fit in this machine's memory. Split or filter it first."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or 'the input'}: {error.strerror or error}.") from None


def _read_list(items: list[Any]) -> Part:
    if items and all(isinstance(item, dict) for item in items):
        return from_frame(pd.DataFrame(items, dtype=object))
    column = to_column(items)
    if column.null_count == len(column) or column.type == pa.binary():
        column = as_text(column)
    if column.type != TEXT or any(isinstance(item, pd.DataFrame) or hasattr(item, "read") for item in items):
        raise InputError("A list must hold paths or strings. Pass other values as one DataFrame.")
    return Part("", pa.table({"text": column}), is_text=True)


def _read_stream(stream: Any, inodes: set[tuple[int, int]]) -> list[Part]:
    with suppress(OSError, AttributeError, ValueError):
        status = os.fstat(stream.fileno())
        inodes.add((status.st_dev, status.st_ino))
    given = getattr(stream, "name", None)
    name = Path(given).name if isinstance(given, str) and given else "input"
    try:
        data = read_all(stream, name)
    except UnicodeError as error:
        raise InputError(
            f"{name} was opened in the wrong encoding ({error}). Pass its path instead."
        ) from None
    return read_parts(data, "stdin" if name == "<stdin>" else name)


def _read_paths(items: list[Any], inodes: set[tuple[int, int]]) -> list[Part]:
    parts = _read_stream(getattr(sys.stdin, "buffer", sys.stdin), inodes) if "-" in items else []
    # Keyed by inode, so a file that is named twice or through a link is counted once.
    files: dict[tuple[int, int, str | None], tuple[Path, os.stat_result]] = {}
    for item in items:
        if not isinstance(item, str | os.PathLike) or item == "" or "\0" in str(item):
            raise InputError(f"{item!r} is not a path.")
        if isinstance(item, str) and "\n" in item and not os.path.lexists(item):
            raise InputError("A str names a file. To pass text itself, wrap it in io.StringIO.")
        if item != "-":
            path, sheet = split_sheet(absolute(item))
            for file in expand(path):
                status = file.stat()
                files.setdefault((status.st_dev, status.st_ino, sheet), (file, status))
    if not files:
        return parts
    names = short_names([file for file, _ in files.values()])
    check_size(
        sum(status.st_size for _, status in files.values()), names[0] if len(names) == 1 else "The input"
    )
    for name, ((device, inode, sheet), (file, status)) in zip(names, files.items(), strict=True):
        inodes.add((device, inode))
        with file.open("rb") as stream:
            is_regular = stat.S_ISREG(status.st_mode)
            parts += read_parts(stream.read() if is_regular else read_all(stream, name), name, sheet)
    return parts
