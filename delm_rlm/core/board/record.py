"""The one record of a run: its turns, replies, events, usage and outcomes."""

import json
import logging
import time
from dataclasses import dataclass
from typing import Any

from delm_rlm.core.board.premises import UNLESS_FRESH, Premises
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store

GUESS = -1
"""The attempt under which a question's best rejected answer is kept."""
COUNTERS = ("calls", "tokens_in", "tokens_out", "cached_tokens", "reasoning_tokens", "rows_judged")


@dataclass(frozen=True)
class Turn:
    task: str
    round: int
    number: int
    peer: str
    prompt: str
    """The user message before the reply: the task at first, then an observation."""
    reply: str
    time: float


@dataclass(frozen=True)
class Event:
    id: int
    run: str
    time: float
    kind: str
    """Listed in docs/runs.md."""
    peer: str | None
    data: dict[str, Any]


class Record:
    def __init__(self, store: Store, run: StoredRun) -> None:
        self._store, self._run = store, run

    def add_turn(self, turn: Turn) -> None:
        self._store.insert("turns", run=self._run.id, **vars(turn))

    def turns(self, task: str | None = None) -> list[Turn]:
        rows = self._store.run(
            "SELECT task, round, number, peer, prompt, reply, time FROM turns "
            "WHERE run = ? AND task = coalesce(?, task) ORDER BY rowid",
            [self._run.id, task],
        )
        return [Turn(*row) for row in rows]

    def reply(self, key: str) -> str | None:
        """This run's own reply if it has one, or else the newest on this input or an earlier version."""
        return self._store.scalar(
            f"SELECT text FROM replies WHERE prompt_hash = :key AND {UNLESS_FRESH} "
            "AND (input = :input OR run IN (SELECT id FROM runs WHERE location = :location)) "
            "ORDER BY run = :run DESC, rowid DESC LIMIT 1",
            self._run.scope | {"key": key},
        )

    def add_reply(self, key: str, text: str) -> None:
        run = self._run
        self._store.insert(
            "replies", run=run.id, workspace=run.workspace, input=run.input, prompt_hash=key, text=text
        )

    def event(self, kind: str, peer: str | None = None, /, **data: Any) -> None:
        self._store.insert(
            "events", run=self._run.id, time=time.time(), kind=kind, peer=peer, data=json.dumps(data)
        )

    def notify(self, text: str) -> None:
        """Tell the user now, whether or not progress is shown."""
        logging.getLogger("delm_rlm").warning("%s", text)
        self.event("notice", text=text)

    def rest_on(self, premises: Premises) -> None:
        for name, value in premises.items():
            self._store.run("INSERT INTO run_premises VALUES (?, ?, ?)", [self._run.id, name, value])

    def premises(self) -> Premises:
        rows = self._store.run(
            "SELECT name, value FROM run_premises WHERE run = ? ORDER BY rowid", [self._run.id]
        )
        return {row["name"]: row["value"] for row in rows}

    def events(self, after: int = 0) -> list[Event]:
        rows = self._store.run(
            "SELECT * FROM events WHERE run = ? AND id > ? ORDER BY id", [self._run.id, after]
        )
        return [Event(**dict(row) | {"data": json.loads(row["data"])}) for row in rows]

    def spend(self, model: str, cost: float | None = None, **counts: int) -> None:
        sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in COUNTERS)
        self._store.run(
            f"INSERT INTO usage (run, start, model, cost, {', '.join(COUNTERS)}) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
            f"ON CONFLICT DO UPDATE SET {sums}, cost = coalesce(cost + excluded.cost, cost, excluded.cost)",
            [self._run.id, self._run.starts, model, cost, *(counts.get(name, 0) for name in COUNTERS)],
        )

    def usage(self, all_starts: bool = False) -> dict[str, dict[str, Any]]:
        """By model. `cost` is None where the price is unknown."""
        sums = ", ".join(f"sum({name}) AS {name}" for name in (*COUNTERS, "cost"))
        rows = self._store.run(
            f"SELECT model, {sums} FROM usage WHERE run = ? AND (? OR start = ?) GROUP BY model",
            [self._run.id, all_starts, self._run.starts],
        )
        return {row["model"]: {name: row[name] for name in (*COUNTERS, "cost")} for row in rows}

    def conclude(self, question: int, attempt: int, entry: int) -> None:
        self._store.insert("outcomes", run=self._run.id, question=question, attempt=attempt, entry=entry)

    def outcomes(self, question: int) -> dict[int, int]:
        """Entry ids by attempt. Attempt 0 is what the user is told."""
        query = "SELECT attempt, entry FROM outcomes WHERE run = ? AND question = ? ORDER BY attempt"
        return {row["attempt"]: row["entry"] for row in self._store.run(query, [self._run.id, question])}
