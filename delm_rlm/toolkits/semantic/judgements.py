"""Stored judgements: append-only, by (model, definition, text), and ranked."""

import json
import sqlite3
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from delm_rlm.core.board import Board
from delm_rlm.core.board.model_names import aliases
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.core.board.store import Store
from delm_rlm.toolkits.semantic.definition import Reading
from delm_rlm.toolkits.semantic.evidence import BY_USER, DOUBTFUL, SURE, Judged
from delm_rlm.toolkits.semantic.texts import Row

USER = "<user>"


def newest_judgement(store: Store) -> int:
    return int(store.scalar("SELECT max(id) FROM judgements") or 0)


def delete_those_of_deleted_runs(store: Store, but: Iterable[int]) -> None:
    store.run(
        "DELETE FROM judgements WHERE run NOT IN (SELECT id FROM runs) "
        "AND id NOT IN (SELECT value FROM json_each(?))",
        [json.dumps(list(but))],
    )


def by_id(store: Store, ids: Iterable[int]) -> Iterator[sqlite3.Row]:
    listed = json.dumps([int(number) for number in ids])
    return store.stream("SELECT j.* FROM json_each(?) a JOIN judgements j ON j.id = a.value", [listed])


class _Positions:
    """A position for each key, in 16 bytes where a dict takes 120. Keys are hashes, so buckets fill alike."""

    def __init__(self) -> None:
        self._buckets: dict[bytes, bytearray] = defaultdict(bytearray)

    def get(self, key: bytes) -> int | None:
        bucket = self._buckets.get(key[:2], b"")
        at = bucket.find(key)
        return int.from_bytes(bucket[at - 4 : at]) if at > 0 else None

    def add(self, key: bytes, position: int) -> None:
        self._buckets[key[:2]] += position.to_bytes(4) + key


class Judgements:
    """One definition's judgements, read into columns once and then followed as they grow.

    An index on text hashes would turn every batch into fifty random writes; this keeps them appends.
    """

    def __init__(self, board: Board, definition: str) -> None:
        run = board.run
        self._store, self._scope = board.store, run.scope | {"definition": definition}
        models = run.settings.sub, run.settings.root, USER
        self._ranks = {name: rank for rank, each in enumerate(models) for name in aliases(board.store, each)}
        self._later_names = self._ranks.keys() - models
        self._first = _Positions()
        self._several: dict[bytes, list[int]] = {}
        self.ids, self.doubts, self._rank = array("q"), bytearray(), bytearray()
        self.values: list[str] = []
        self.newest = 0

    def caught_up(self) -> "Judgements":
        rows = self._store.stream(
            "SELECT id, model, text_hash, value, doubt FROM judgements "
            f"WHERE definition = :definition AND id > :newest AND {UNLESS_FRESH} ORDER BY id",
            self._scope | {"newest": self.newest},
        )
        for self.newest, model, key, value, doubt in rows:
            if model not in self._ranks:
                continue
            position = len(self.ids)
            if (first := self._first.get(key)) is None:
                self._first.add(key, position)
            else:
                self._several.setdefault(key, [first]).append(position)
            self.ids.append(self.newest)
            self._rank.append(2 * self._ranks[model] + (model not in self._later_names))
            self.doubts.append(doubt)
            self.values.append(sys.intern(value))
        return self

    def __contains__(self, key: bytes) -> bool:
        return self._first.get(key) is not None

    def _positions(self, key: bytes) -> Sequence[int]:
        first = self._first.get(key)
        return [] if first is None else self._several.get(key, [first])

    def best(self, key: bytes, as_of: int) -> int | None:
        """The position of the best judgement: by rank, then under its model's first name, then the newest."""
        if key not in self._several:
            first = self._first.get(key)
            return first if first is not None and self.ids[first] <= as_of else None
        existing = (position for position in self._several[key] if self.ids[position] <= as_of)
        return max(existing, key=lambda position: (self._rank[position], position), default=None)

    def standing(self, position: int) -> int:
        is_users = self._rank[position] // 2 == self._ranks[USER]
        return BY_USER if is_users else DOUBTFUL if self.doubts[position] else SURE

    def by_model(self, key: bytes) -> Reading | None:
        """The best judgement that is not the user's."""
        own = (position for position in self._positions(key) if self.standing(position) != BY_USER)
        best = max(own, key=lambda position: (self._rank[position], position), default=None)
        return None if best is None else (self.values[best], bool(self.doubts[best]))

    def by(self, model: str, key: bytes) -> str | None:
        rank = self._ranks[model]
        return next(
            (self.values[p] for p in reversed(self._positions(key)) if self._rank[p] // 2 == rank), None
        )

    def count_by(self, other_model: str, keys: set[bytes]) -> int:
        """How many of these texts a model has judged whose work this run does not read."""
        query = f"SELECT DISTINCT text_hash FROM judgements WHERE definition = :definition AND {UNLESS_FRESH}"
        rows = self._store.stream(f"{query} AND model = :model", self._scope | {"model": other_model})
        return sum(key in keys for (key,) in rows)

    def has_superseded(self, call: Judged) -> bool:
        """Whether another judgement now outranks any that this call read."""
        # Reading them all is slow, and needless unless one is newer, or a fresh run may have ignored one.
        if not self._store.scalar(
            "SELECT EXISTS (SELECT 1 FROM judgements WHERE definition = :definition AND id > :as_of) "
            "OR EXISTS (SELECT 1 FROM runs WHERE input = :input AND json_extract(settings, '$.fresh'))",
            self._scope | {"as_of": call.as_of},
        ):
            return False
        outranked = [
            self.ids[position]
            for key, positions in self.caught_up()._several.items()
            for position in positions
            if position != self.best(key, self.newest)
        ]
        return bool(np.isin(outranked, call.judgements).any())

    def add(self, model: str, judged: Iterable[tuple[Row, Reading]]) -> None:
        fixed = (self._scope["definition"], model, self._scope["run"], self._scope["workspace"])
        with self._store.transaction() as db:
            db.executemany(
                "INSERT INTO judgements (definition, model, run, workspace, text_hash, text, value, doubt) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(*fixed, *row, value, doubt) for row, (value, doubt) in judged],
            )
        self.caught_up()

    def take_over(self, earlier: "Judgements", keys: Iterable[bytes]) -> None:
        """These texts keep the judgement that they have under another definition."""
        self.caught_up()
        best = (earlier.best(key, earlier.newest) for key in keys if key not in self)
        self._store.run(
            "INSERT INTO judgements (definition, run, workspace, model, text_hash, text, value, doubt) "
            "SELECT :definition, :run, :workspace, model, text_hash, text, j.value, doubt "
            "FROM json_each(:ids) a JOIN judgements j ON j.id = a.value",
            self._scope | {"ids": json.dumps([earlier.ids[at] for at in best if at is not None])},
        )
