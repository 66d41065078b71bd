"""SQLite and DuckDB files, which are only read."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from delm_rlm.errors import InputError, MissingExtra
from delm_rlm.inputs.assemble import unite
from delm_rlm.inputs.frames import to_column, to_part
from delm_rlm.inputs.model import Part
from delm_rlm.inputs.values import unique_names

BATCH_ROWS = 20_000
_SQLITE = b"SQLite format 3\0"
Batches = Iterator[tuple[str, Iterator[pa.Table]]]


def is_database(start: bytes) -> bool:
    return start.startswith(_SQLITE) or (start[8:12] == b"DUCK" and b"\0" in start[12:20])


def read_database(path: Path, name: str, wanted: str | None, check_size: Callable[[int], None]) -> list[Part]:
    """Every table, or the `wanted` table or view."""
    with path.open("rb") as file:
        start = file.read(20)
    parts, size = [], 0
    for title, batches in (
        _sqlite(path, name, wanted, start) if start.startswith(_SQLITE) else _duckdb(path, name, wanted)
    ):
        tables = []
        for batch in batches:
            check_size(size := size + batch.nbytes)
            tables.append(batch)
        parts.append(replace(to_part(f"{name}#{title}", unite(tables)), title=title, is_apart=True))
    return parts or [Part(name, pa.table({}))]


def _chosen(name: str, kinds: dict[str, bool], wanted: str | None) -> list[str]:
    """`kinds` says of each whether it is a table."""
    if wanted and wanted not in kinds:
        raise InputError(f"{name} has no table {wanted!r}. It has: {', '.join(kinds)}.")
    return [wanted] if wanted else [title for title, is_table in kinds.items() if is_table]


def _quoted(title: str) -> str:
    return '"{}"'.format(title.replace('"', '""'))


def _sqlite(path: Path, name: str, wanted: str | None, start: bytes) -> Batches:
    def batches(title: str) -> Iterator[pa.Table]:
        try:
            cursor = db.execute(f"SELECT * FROM {_quoted(title)}")
            names = unique_names(column[0] for column in cursor.description)
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield pa.table(list(map(to_column, zip(*rows, strict=True))), names)
        except sqlite3.Error as error:
            raise InputError(f"{name}#{title} cannot be read: {error}.") from None

    # Even a reader would create the side files of a write-ahead log.
    is_at_rest = start[18:19] == b"\2" and not Path(f"{path.resolve()}-wal").exists()
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro{'&immutable=1' * is_at_rest}", uri=True)
        ) as db:
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            db.executescript("PRAGMA trusted_schema=OFF; BEGIN")
            listed = db.execute(
                "SELECT name, type = 'table' FROM pragma_table_list WHERE name NOT GLOB 'sqlite_*'"
            )
            yield from ((title, batches(title)) for title in _chosen(name, dict(sorted(listed)), wanted))
    except sqlite3.Error as error:
        raise InputError(f"{name} is not a readable SQLite file: {error}.") from None


def _duckdb(path: Path, name: str, wanted: str | None) -> Batches:
    try:
        import duckdb
    except ImportError:
        raise MissingExtra("duckdb", f"Reading {name}") from None
    sealed = dict.fromkeys(["enable_external_access", "autoinstall_known_extensions"], "false")
    try:
        with duckdb.connect(path, read_only=True, config={**sealed, "temp_directory": ""}) as db:
            listed = db.sql(
                "SELECT table_schema, table_name, table_type FROM information_schema.tables ORDER BY ALL"
            )
            found = {f"{row[0]}.{row[1]}".removeprefix("main."): row for row in listed.fetchall()}
            for title in _chosen(name, {title: row[2] != "VIEW" for title, row in found.items()}, wanted):
                rows = db.sql(f"SELECT * FROM {'.'.join(map(_quoted, found[title][:2]))}")
                yield title, (pa.table(batch) for batch in pa.RecordBatchReader.from_stream(rows))
    except duckdb.Error as error:
        raise InputError(f"{name} is not a readable DuckDB file: {str(error).splitlines()[0]}") from None
