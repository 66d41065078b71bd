"""`read`: from whatever the user names or passes to an Input."""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.dates import DayFirst
from delm_rlm.inputs.formats import Reader
from delm_rlm.inputs.frames import from_frame, to_column
from delm_rlm.inputs.grid import Layout
from delm_rlm.inputs.model import TEXT, Input, Part, as_text
from delm_rlm.inputs.paths import absolute, are_paths, expand, short_names, split_name
from delm_rlm.inputs.tables import as_tables, named, picked

Source: TypeAlias = (
    str
    | os.PathLike[str]
    | IO[Any]
    | pd.DataFrame
    | pd.Series
    | Sequence[str | os.PathLike[str]]
    | Mapping[str, Any]
)


def read(
    source: Source,
    *,
    dayfirst: DayFirst = None,
    decimal: str | None = None,
    header: int | str | None = None,
    footer: int | None = None,
) -> Input:
    """Read a path, glob, folder, stream, DataFrame or list, or a dict of those. "-" is standard input.

    The options settle what the input itself leaves open.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    sources = _Sources(Reader(Layout.of(header, footer)))
    try:
        if isinstance(source, Mapping) and source:
            tables = {str(name): sources.one_table(each, name) for name, each in source.items()}
        else:
            tables = named(sources.parts(source))
        input = as_tables(tables, dayfirst, decimal)
    except MemoryError:
        raise InputError(
            "The input does not fit in this machine's memory. Split or filter it first."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or 'the input'}: {error.strerror or error}.") from None
    paths = () if isinstance(source, Mapping) else tuple(sources.paths)
    return replace(input, paths=paths, inodes=frozenset(sources.inodes))


class _Sources:
    def __init__(self, reader: Reader) -> None:
        self._reader, self.paths, self.inodes = reader, list[str](), set[tuple[int, int]]()

    def one_table(self, source: Any, name: str) -> list[Part]:
        if len(tables := named(self.parts(source))) > 1:
            raise InputError(f"{name!r} must be one table, but holds several: {', '.join(tables)}.")
        return [replace(part, name=part.name or str(name)) for part in tables.popitem()[1]]

    def parts(self, source: Any) -> list[Part]:
        items: Any = [source] if isinstance(source, str | os.PathLike) else source
        if isinstance(items, pd.Series):
            items = items.to_frame("text" if items.name is None else items.name)
        if isinstance(items, pd.DataFrame):
            return [from_frame(items)]
        if hasattr(items, "read"):
            return self._stream(items)
        if not isinstance(items, Iterable) or isinstance(items, bytes | dict):
            raise InputError(f"Cannot read a {type(source).__name__}. Pass a path, a DataFrame or a list.")
        if not ((items := list(items)) and (isinstance(source, str) or are_paths(items))):
            return [_read_list(items)]
        parts = self._stream(getattr(sys.stdin, "buffer", sys.stdin)) if "-" in items else []
        parts += self._paths([item for item in items if item != "-"])
        self.paths += [] if "-" in items else map(absolute, items)
        return parts

    def _stream(self, stream: Any) -> list[Part]:
        with suppress(OSError, AttributeError, ValueError):
            status = os.fstat(stream.fileno())
            self.inodes.add((status.st_dev, status.st_ino))
        given = getattr(stream, "name", None)
        name = Path(given).name if isinstance(given, str) and given else "input"
        try:
            data = self._reader.read_all(stream, name)
        except UnicodeError as error:
            raise InputError(
                f"{name} was opened in the wrong encoding ({error}). Pass its path instead."
            ) from None
        return self._reader.parts(data, "stdin" if name == "<stdin>" else name)

    def _paths(self, items: list[Any]) -> list[Part]:
        # Keyed by inode, so a file that is named twice or through a link is counted once.
        files: dict[tuple[int, int, str | None], tuple[Path, os.stat_result, Path | None]] = {}
        for item in items:
            if not isinstance(item, str | os.PathLike) or item == "" or "\0" in str(item):
                raise InputError(f"{item!r} is not a path.")
            if isinstance(item, str) and "\n" in item and not os.path.lexists(item):
                raise InputError("A str names a file. To pass text itself, wrap it in io.StringIO.")
            path, wanted = split_name(absolute(item))
            for file in expand(path):
                status, folder = file.stat(), Path(path) if wanted and Path(path).is_dir() else None
                files.setdefault((status.st_dev, status.st_ino, wanted), (file, status, folder))
        names = short_names([file for file, *_ in files.values()]) if files else []
        size = sum(status.st_size for _, status, _ in files.values())
        self._reader.take_room(size, names[0] if len(names) == 1 else "The input")
        # By the folder and the name, where a name picks one table of a folder.
        parts: dict[tuple[Path, str | None] | None, list[Part]] = defaultdict(list)
        for name, ((device, inode, wanted), (file, status, folder)) in zip(names, files.items(), strict=True):
            self.inodes.add((device, inode))
            if stat.S_ISREG(status.st_mode):
                parts[(folder, wanted) if folder else None] += self._reader.file(
                    file, name, None if folder else wanted
                )
            else:
                with file.open("rb") as stream:
                    parts[None] += self._reader.parts(self._reader.read_all(stream, name), name, wanted)
        return [
            part
            for key, some in parts.items()
            for part in (picked(some, key[0].name, key[1]) if key else some)
        ]


def _read_list(items: list[Any]) -> Part:
    if items and all(isinstance(item, dict) for item in items):
        return from_frame(pd.DataFrame(items, dtype=object))
    column = to_column(items)
    if column.null_count == len(column) or column.type == pa.binary():
        column = as_text(column)
    if column.type != TEXT or any(isinstance(item, pd.DataFrame) or hasattr(item, "read") for item in items):
        raise InputError("A list must hold paths or strings. Pass other values as one DataFrame.")
    return Part("", pa.table({"text": column}), is_text=True)
