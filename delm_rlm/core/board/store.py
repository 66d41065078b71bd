"""The SQLite file that holds everything, and the locks that processes share it by."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from delm_rlm import locks
from delm_rlm.core.board.migration import from_format_1
from delm_rlm.core.board.premises import holds
from delm_rlm.errors import StoreError

FORMAT = 2
_APPLICATION = int.from_bytes(b"DeLM")
_DAMAGE = ("SQLITE_NOTADB", "SQLITE_CORRUPT")


class Store:
    def __init__(self, folder: Path) -> None:
        folder = folder.expanduser()
        self.folder, self.path = folder, folder / "store.sqlite"
        self.on_failure: set[Callable[[StoreError], None]] = set()
        """Each hears at once that the store cannot be used, so that nothing more is bought for it."""
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / "locks").mkdir(mode=0o700, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)  # SQLite gives its side files the same mode
            self._db = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            self._db.create_function("holds", 2, holds, deterministic=True)
            with FileLock(folder / "locks" / "open"):  # switching to WAL does not wait for other processes
                self._prepare()
            locks.sweep(folder / "locks")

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
            if self.is_locked(key):
                raise StoreError(f"An older delm-rlm is at work in {self.folder}. Let it end, and try again.")
        with self.transaction() as db:
            from_format_1(db)
            db.execute(stamp)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            is_duplicate = getattr(error, "sqlite_errorname", "") == "SQLITE_CONSTRAINT_UNIQUE"
            if is_duplicate or isinstance(error, sqlite3.ProgrammingError):
                raise
            advice = "What it holds is kept: fix that, and run the same command again."
            failure = StoreError(f"Cannot use the store in {self.folder}: {error}. {advice}")
            if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
                advice = "is damaged. Move it away to start afresh, or name another folder with --store."
                failure = StoreError(f"The store {self.path} {advice}")
            for listener in self.on_failure:
                listener(failure)
            raise failure from error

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
            return locks.try_lock(self.folder / "locks" / name)

    def is_locked(self, name: str) -> bool:
        with self._explained():
            return locks.is_held(self.folder / "locks" / name)

    def close(self) -> None:
        self._db.close()
