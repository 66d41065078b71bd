"""The SQLite file that holds everything, and the locks that processes share it by."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from delm_rlm.core.board.migration import from_format_1
from delm_rlm.errors import StoreError
from delm_rlm.locks import try_lock

FORMAT = 2
_APPLICATION = int.from_bytes(b"DeLM")
_DAMAGE = ("SQLITE_NOTADB", "SQLITE_CORRUPT")


class Store:
    def __init__(self, folder: Path) -> None:
        folder = folder.expanduser()
        self.folder, self.path = folder, folder / "store.sqlite"
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / "locks").mkdir(mode=0o700, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)  # SQLite gives its side files the same mode
            self._db = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            with FileLock(folder / "locks" / "open"):  # switching to WAL does not wait for other processes
                self._prepare()

    def _prepare(self) -> None:
        version, application, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and application != _APPLICATION:
            raise StoreError(f"{self.path} is not a delm-rlm store. Name another folder with --store.")
        if version > FORMAT:
            raise StoreError(
                f"{self.path} has format {version}, from a newer delm-rlm; this one reads {FORMAT}. "
                "Upgrade, or name another folder with --store."
            )
        self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON")
        stamp = f"PRAGMA user_version={FORMAT}"
        if not tables:
            schema = Path(__file__).with_name("schema.sql").read_text()
            self._db.executescript(f"BEGIN; {schema}; {stamp}; PRAGMA application_id={_APPLICATION}; COMMIT")
        elif version < FORMAT:
            self._migrate(stamp)

    def _migrate(self, stamp: str) -> None:
        """In one transaction, so that a crash leaves the store as it was."""
        for (key,) in self.run("SELECT key FROM runs WHERE key IS NOT NULL AND NOT finished"):
            if not (lock := self.try_lock(key)):
                raise StoreError(f"An older delm-rlm is at work in {self.folder}. Let it end, and try again.")
            lock.close()
        with self.transaction() as db:
            from_format_1(db)
            db.execute(stamp)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
                advice = "is damaged. Move it away to start afresh, or name another folder with --store."
                raise StoreError(f"The store {self.path} {advice}") from error
            advice = "What it holds is kept: fix that, and run the same command again."
            raise StoreError(f"Cannot use the store in {self.folder}: {error}. {advice}") from error

    def run(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[sqlite3.Row]:
        with self._explained():
            return self._db.execute(sql, parameters).fetchall()

    def scalar(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> Any:
        rows = self.run(sql, parameters)
        return rows[0][0] if rows else None

    def stream(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> Iterator[sqlite3.Row]:
        with self._explained():
            yield from self._db.execute(sql, parameters)

    def insert(self, table: str, /, **columns: Any) -> int:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES (:{', :'.join(columns)}) RETURNING rowid"
        return int(self.scalar(sql, columns))

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def try_lock(self, name: str) -> ExitStack | None:
        with self._explained():
            return try_lock(self.folder / "locks" / name)

    def close(self) -> None:
        self._db.close()
