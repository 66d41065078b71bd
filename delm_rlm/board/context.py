"""The shared context of one input: its admitted entries and its definitions."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa
from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.board.entries import Entry, Listing, Pins
from delm_rlm.board.runs import UNLESS_FRESH, Run
from delm_rlm.board.store import Store
from delm_rlm.errors import StoreError

_SELECT = "SELECT id, run, time, spec FROM entries"
_VISIBLE = f"input = :input AND NOT retired AND audience IN ('', :models, :sampling, :run) AND {UNLESS_FRESH}"


def audiences(run: Run) -> dict[str, str]:
    """Labels from other models, or a sample drawn for another tolerance, are not this run's to reuse."""
    return {"models": run.models, "sampling": f"{run.models} {run.settings['tolerance']}", "run": run.id}


def _from_row(row: sqlite3.Row) -> Entry:
    return replace(Entry.from_json(json.loads(row["spec"])), id=row["id"], run=row["run"], time=row["time"])


class SharedContext:
    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._scope = store, run.scope | audiences(run)

    def admit(self, entry: Entry, value: Message, pins: Sequence[Pins] = ()) -> Entry:
        """One row holds the entry and all that backs it, so it is published whole or not at all."""
        data = values.to_bytes(value)
        entry = replace(entry, run=self._scope["run"], time=time.time())
        number = self._store.insert(
            "entries",
            **{column: self._scope[column] for column in ("input", "workspace")},
            **{column: getattr(entry, column) for column in ("run", "audience", "name", "listed", "time")},
            spec=json.dumps(asdict(entry)),
            checksum=hashlib.sha256(data).hexdigest(),
            pins=values.to_bytes(Message(None, [pa.table(vars(scope)) for scope in pins])),
            value=data,
        )
        return replace(entry, id=number)

    def retire(self, entry: int) -> None:
        """Hide it from later work. Runs that rest on it can still be shown and verified."""
        self._store.run("UPDATE entries SET retired = 1 WHERE id = ?", [entry])

    def listed(self) -> list[Entry]:
        """The newest entry of each name, oldest first."""
        newest = f"SELECT max(id) FROM entries WHERE listed AND {_VISIBLE} GROUP BY name"
        return [
            _from_row(row)
            for row in self._store.run(f"{_SELECT} WHERE id IN ({newest}) ORDER BY id", self._scope)
        ]

    def named(self, name: str) -> Entry | None:
        query = f"{_SELECT} WHERE name = :name AND {_VISIBLE} ORDER BY id DESC LIMIT 1"
        rows = self._store.run(query, self._scope | {"name": name})
        return _from_row(rows[0]) if rows else None

    def of_run(self) -> list[Entry]:
        return [
            _from_row(row) for row in self._store.run(f"{_SELECT} WHERE run = :run ORDER BY id", self._scope)
        ]

    def _row(self, select: str, entry: int) -> sqlite3.Row:
        if not (rows := self._store.run(f"{select} WHERE id = ?", [entry])):
            raise StoreError(f"Entry {entry} is missing from the store.")
        return rows[0]

    def get(self, entry: int) -> Entry:
        return _from_row(self._row(_SELECT, entry))

    def beneath(self, entry: Entry) -> list[Entry]:
        """All the entries that this one rests on, each after those that it rests on itself."""
        found: dict[int, Entry] = {}
        unread = list(entry.reads.values())
        while unread:
            if (number := unread.pop()) not in found:
                found[number] = self.get(number)
                unread += found[number].reads.values()
        return [found[number] for number in sorted(found)]

    def value(self, entry: int) -> Message:
        name, checksum, data = self._row("SELECT name, checksum, value FROM entries", entry)
        if not isinstance(data, bytes) or hashlib.sha256(data).hexdigest() != checksum:
            raise StoreError(f"The stored value of {name!r} has changed since it was admitted.")
        return values.from_bytes(data)

    def pins(self, entry: int) -> list[Pins]:
        tables = values.from_bytes(self._row("SELECT pins FROM entries", entry)[0]).tables
        return [Pins(table["rows"].to_numpy(), table["judgements"].to_numpy()) for table in tables]

    def definitions(self) -> list[Listing]:
        """Those of this input, and of earlier versions of it, whose examples may have been deleted since."""
        rows = self._store.run(
            "SELECT id, name, spec, iif(input = :input, example, '') AS example, min(time) AS time, "
            "iif(input = :input, '[]', borrowed) AS borrowed FROM definitions "
            f"WHERE (input = :input OR place = :place) AND {UNLESS_FRESH} GROUP BY id ORDER BY time",
            self._scope,
        )
        return [
            Listing(
                r["id"], r["name"], json.loads(r["spec"]), r["example"], r["time"], json.loads(r["borrowed"])
            )
            for r in rows
        ]

    def define(
        self, definition: str, stem: str, spec: dict[str, Any], example: str, borrowed: list[str]
    ) -> None:
        with self._store.transaction():
            if all(listing.id != definition for listing in self.definitions()):
                self._store.insert(
                    "definitions",
                    **{column: self._scope[column] for column in ("run", "input", "place", "workspace")},
                    id=definition,
                    name=f"{stem}_{definition[:5]}",
                    spec=json.dumps(spec),
                    example=example,
                    borrowed=json.dumps(borrowed),
                    time=time.time(),
                )
