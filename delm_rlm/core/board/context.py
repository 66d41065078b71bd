"""Reading the shared context of one input. Only the gate writes to it."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.core.board.entries import Basis, Entry, Evidence, evidence_from_bytes
from delm_rlm.core.board.premises import HOLDS, Premises
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.errors import StoreError

_SELECT = "SELECT id, run, time, spec FROM entries"
_VISIBLE = f"input = :input AND NOT retired AND {HOLDS}"


def _from_row(row: sqlite3.Row) -> Entry:
    return replace(Entry.from_json(json.loads(row["spec"])), id=row["id"], run=row["run"], time=row["time"])


class SharedContext:
    def __init__(self, store: Store, run: StoredRun) -> None:
        self._store, self._request = store, run.request
        # Whether the clock has changed a value is found by running its code again: see `gate/stale.py`.
        self._facts = {name: value for name, value in run.facts.items() if name != "clock"}
        self._scope = run.scope

    def _knowing(self, facts: Premises | None) -> dict[str, Any]:
        return self._scope | {"facts": json.dumps(self._facts | (facts or {}))}

    def retire(self, entry: int) -> None:
        """Hide it from later work. Runs that rest on it can still be shown and verified."""
        self._store.run("UPDATE entries SET retired = 1 WHERE id = ?", [entry])

    def listed(self, facts: Premises | None = None) -> list[Entry]:
        """The newest entry of each name, oldest first. `facts` are more than the run's own."""
        newest = f"SELECT max(id) FROM entries WHERE listed AND {_VISIBLE} GROUP BY name"
        rows = self._store.run(f"{_SELECT} WHERE id IN ({newest}) ORDER BY id", self._knowing(facts))
        return [_from_row(row) for row in rows]

    def named(self, name: str, facts: Premises | None = None) -> Entry | None:
        query = f"{_SELECT} WHERE name = :name AND {_VISIBLE} ORDER BY id DESC LIMIT 1"
        rows = self._store.run(query, self._knowing(facts) | {"name": name})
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

    def evidence(self, entries: Iterable[Entry]) -> list[Evidence]:
        stored = (self._row("SELECT evidence FROM entries", entry.id)[0] for entry in entries)
        return [each for data in stored for each in evidence_from_bytes(data)]

    def basis(self, entry: Entry, own: list[Evidence] | None = None) -> Basis:
        """`own` is the evidence of an entry that has not been admitted yet."""
        beneath, own = self.beneath(entry), self.evidence([entry]) if own is None else own
        return self.basis_of([*beneath, entry], [*self.evidence(beneath), *own])

    def basis_of(self, entries: list[Entry], evidence: list[Evidence]) -> Basis:
        return Basis(entries, evidence, self._request.rows, self._request.tables)
