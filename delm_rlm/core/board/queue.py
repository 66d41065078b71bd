"""The task queue: dependencies, leases, and what happens when nothing can be claimed."""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.core.board.tasks import DELEGATED, Ending, Payload, State, Task

LEASE_SECONDS = 120.0
MAX_LOST_LEASES = 3

_COLUMNS = ("name", "parent", "held_back_by", "state", "round", "claims", "peer", "reason", "entry")
_OPEN = "('queued', 'running', 'waiting')"
_DEPENDENCIES = "json_each(t.after) a LEFT JOIN tasks d ON d.run = t.run AND d.name = a.value"
_CLAIMABLE = f"""
    SELECT rowid FROM tasks t WHERE run = :run AND state = 'waiting' AND NOT EXISTS
        (SELECT 1 FROM tasks c WHERE c.run = :run AND c.parent = t.name AND +c.state IN {_OPEN})
    UNION ALL
    SELECT rowid FROM tasks t WHERE run = :run AND state = 'queued'
        AND NOT EXISTS (SELECT 1 FROM {_DEPENDENCIES} WHERE d.state IS NOT 'done')
        AND NOT EXISTS (SELECT 1 FROM tasks h
                        WHERE h.run = :run AND h.name = t.held_back_by AND h.state IN {_OPEN})
    LIMIT 1
"""
_HELD = "run = :run AND name = :name AND claims = :claims AND peer = :peer AND state = 'running'"


def _from_row(row: sqlite3.Row) -> Task:
    spec = json.loads(row["spec"])
    return Task(
        **spec | {"payload": Payload.restored(spec["payload"])},
        **{column: row[column] for column in _COLUMNS},
    )


class Queue:
    def __init__(self, store: Store, run: StoredRun, lease_seconds: float = LEASE_SECONDS) -> None:
        self._store, self._scope, self._lease_seconds = store, run.scope, lease_seconds

    def _run(self, sql: str, task: Task | None = None, **values: Any) -> list[sqlite3.Row]:
        holder = {"name": task.name, "claims": task.claims, "peer": task.peer} if task else {}
        return self._store.run(sql, self._scope | holder | values)

    def _insert(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            spec = {key: value for key, value in vars(task).items() if key not in _COLUMNS}
            spec["payload"] = task.payload.stored()
            columns = {column: getattr(task, column) for column in _COLUMNS}
            after = json.dumps(list(task.after))
            self._store.insert("tasks", run=self._scope["run"], after=after, spec=json.dumps(spec), **columns)

    def start(self, tasks: Sequence[Task]) -> None:
        """Fill a new run's queue. A resumed run has its tasks, and gets back those that were cut short."""
        with self._store.transaction():
            if not self._run("SELECT 1 FROM tasks WHERE run = :run LIMIT 1"):
                self._insert(tasks)
            self._run("UPDATE tasks SET reason = '' WHERE run = :run AND state = 'stopped'")
            self._requeue("state IN ('running', 'stopped')")
            self._run("UPDATE tasks SET claims = 0 WHERE run = :run")

    def _requeue(self, condition: str, **values: Any) -> None:
        has_children = "EXISTS (SELECT 1 FROM tasks c WHERE c.run = :run AND c.parent = tasks.name)"
        state = f"iif({has_children}, 'waiting', 'queued')"
        self._run(f"UPDATE tasks SET state = {state} WHERE run = :run AND {condition}", **values)

    def stop_holding_back(self) -> None:
        self._run("UPDATE tasks SET held_back_by = NULL WHERE run = :run AND held_back_by IS NOT NULL")

    def claim(self, peer: str) -> Task | None:
        now = time.time()
        with self._store.transaction():
            self._requeue("state = 'running' AND lease < :now", now=now)
            if not (found := self._run(_CLAIMABLE)):
                self._end_blocked()
                found = self._run(_CLAIMABLE)
            if not found:
                return None
            take = (
                "SET state = 'running', peer = ?, lease = ?, claims = claims + 1 WHERE rowid = ? RETURNING *"
            )
            return _from_row(
                self._store.run(f"UPDATE tasks {take}", [peer, now + self._lease_seconds, found[0][0]])[0]
            )

    def _end_blocked(self) -> None:
        """End the tasks that can never start. Whoever then claims their parent plans again, or answers."""
        inherit = f"""
            UPDATE tasks SET state = ended.state, reason = iif(ended.state = 'stopped', ended.reason,
                'it needs ' || ended.needed || ', which failed: ' || ended.reason)
            FROM (SELECT t.rowid AS id, d.state, d.reason, d.name AS needed FROM tasks t, {_DEPENDENCIES}
                  WHERE t.run = :run AND t.state = 'queued' AND d.state IN ('failed', 'stopped')) AS ended
            WHERE tasks.rowid = ended.id RETURNING 1
        """
        while self._run(inherit):
            pass
        if not self._run("SELECT 1 FROM tasks WHERE run = :run AND state = 'running'") and not self._run(
            _CLAIMABLE
        ):
            self._run(
                "UPDATE tasks SET state = 'failed', reason = 'its dependencies form a cycle: ' || after "
                "WHERE run = :run AND state = 'queued' AND after != '[]'"
            )

    def renew(self, task: Task) -> None:
        self._run(
            f"UPDATE tasks SET lease = :until WHERE {_HELD}", task, until=time.time() + self._lease_seconds
        )

    def end(self, task: Task, state: State, reason: str = "", entry: int | None = None) -> None:
        """`queued` asks for another round. A peer that has lost its lease changes nothing."""
        self._run(
            "UPDATE tasks SET state = :state, reason = :reason, entry = :entry, "
            f"round = round + (:state = 'queued') WHERE {_HELD}",
            task,
            state=state,
            reason=reason,
            entry=entry,
        )

    def delegate(self, task: Task, children: Sequence[Task]) -> bool:
        """Add tasks, and put this one aside until they have ended. False if a name is taken."""
        try:
            with self._store.transaction():
                wait = f"UPDATE tasks SET state = 'waiting', round = round + 1 WHERE {_HELD} RETURNING 1"
                if self._run(wait, task):
                    self._insert(children)
        except sqlite3.IntegrityError:
            return False
        return True

    def delegate_or_fail(self, task: Task, children: Sequence[Task]) -> Ending:
        if self.delegate(task, children):
            return DELEGATED
        return Ending("failed", "the name of one of its tasks is taken")

    def tasks(self) -> list[Task]:
        return [_from_row(row) for row in self._run("SELECT * FROM tasks WHERE run = :run ORDER BY rowid")]

    def children(self, task: Task) -> list[Task]:
        rows = self._run("SELECT * FROM tasks WHERE run = :run AND parent = :name ORDER BY rowid", task)
        return [_from_row(row) for row in rows]

    def get(self, name: str) -> Task | None:
        rows = self._run("SELECT * FROM tasks WHERE run = :run AND name = :name", name=name)
        return _from_row(rows[0]) if rows else None

    def is_open(self) -> bool:
        return bool(self._run(f"SELECT 1 FROM tasks WHERE run = :run AND state IN {_OPEN} LIMIT 1"))
