"""Runs: starting, resuming and finding them."""

import json
import secrets
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from delm_rlm.core.board.premises import Premises
from delm_rlm.core.board.store import Store
from delm_rlm.errors import InputError
from delm_rlm.values import digest

_LATEST_FIRST = "ORDER BY coalesce(ended, started) DESC"
_NEW_FIELDS = ("after", "tables", "header", "footer", "codebooks")


@dataclass(frozen=True)
class Question:
    text: str
    schema: dict[str, Any] | None = None
    after: list[str] = field(default_factory=list)
    """What a follow-up may refer to. After other questions, the same words ask something else."""


def _spec(stored: Any) -> dict[str, Any]:
    """Keys are made from this, so a field that format 1 lacked is left out while it has no value."""
    return asdict(
        stored, dict_factory=lambda items: {k: v for k, v in items if v or v == 0 or k not in _NEW_FIELDS}
    )


@dataclass(frozen=True)
class Request:
    """What a run was asked for. Its fields, and those of the settings, make the key by which it resumes."""

    command: str
    questions: list[Question]
    plan: dict[str, Any] | None
    """A tally's options."""
    tools: dict[str, str]
    paths: list[str]
    rows: int
    is_text: bool
    notices: list[str]
    tables: dict[str, int] = field(default_factory=dict)
    """The rows of each, if the input has several."""
    codebooks: list[str] = field(default_factory=list)
    """The ids of the definitions that the user gave with the questions."""


@dataclass(frozen=True)
class RunSettings:
    """The settings that decide results."""

    root: str
    sub: str
    """Each model's name in the store: see `model_names.py`."""
    fresh: bool = False
    tolerance: float | None = None
    attempts: int = 1
    max_turns: int = 10
    max_depth: int = 2
    dayfirst: bool | Literal["year"] | None = None
    decimal: str | None = None
    header: str | None = None
    footer: int | None = None
    local: bool = False
    """The embedded model labels the rows."""
    # An evaluation's switches. `assembly.py` acts on them.
    gate: bool = True
    sharing: bool = True
    code: bool = True


@dataclass(frozen=True)
class StoredRun:
    input: str
    """A hash of its content."""
    location: str
    """A hash of where the input lay, by which a changed file is recognised."""
    workspace: str
    request: Request
    settings: RunSettings
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    starts: int = 1
    """More than one if it was resumed."""
    finished: bool = False
    started: float = field(default_factory=time.time)
    ended: float | None = None
    result: dict[str, Any] | None = None

    @property
    def questions(self) -> list[Question]:
        return self.request.questions

    @property
    def models(self) -> str:
        return json.dumps([self.settings.root, self.settings.sub])

    @property
    def facts(self) -> Premises:
        """What premises are compared with, and made from."""
        settings = {"models": self.models, "tolerance": str(self.settings.tolerance)}
        return settings | {"run": self.id, "clock": f"{self.id} {self.starts}"}

    def premises(self, *names: str) -> Premises:
        return {name: self.facts[name] for name in names}

    def asked(self, questions: Sequence[int]) -> Premises:
        return {"question": "\n".join(self.questions[number].text for number in questions)}

    def answer_name(self, question: int) -> str:
        """What a later run looks for, to answer the same question with no call."""
        asked, settings = (_spec(self.questions[question]), self.request.plan), self.settings
        return f"answer {digest(*asked, settings.attempts, self.models, settings.tolerance, settings.code)}"

    @property
    def scope(self) -> dict[str, Any]:
        """The named parameters that most queries need."""
        own = {name: getattr(self, name) for name in ("input", "location", "workspace")}
        return own | {"run": self.id, "fresh": self.settings.fresh}


def _from_row(row: sqlite3.Row) -> StoredRun:
    columns: dict[str, Any] = {name: row[name] for name in StoredRun.__dataclass_fields__}
    request, settings, result = (
        json.loads(row[name] or "null") for name in ("request", "settings", "result")
    )
    request["questions"] = [Question(**question) for question in request["questions"]]
    columns |= {"request": Request(**request), "settings": RunSettings(**settings), "result": result}
    return StoredRun(**columns)


@asynccontextmanager
async def begin(
    store: Store, run: StoredRun, still_holds: Callable[[StoredRun], Awaitable[bool]]
) -> AsyncIterator[StoredRun]:
    """Resume the same unfinished run if it `still_holds` and no process has it, or else start this one."""
    request, settings = _spec(run.request), _spec(run.settings)
    key = digest(run.input, request, settings, run.settings.fresh and run.workspace)
    with ExitStack() as held:
        if lock := store.try_lock(key):
            held.enter_context(lock)
            for row in store.run("SELECT * FROM runs WHERE resume_key = ? AND NOT finished", [key]):
                if await still_holds(
                    resumed := replace(_from_row(row), starts=row["starts"] + 1, ended=None)
                ):
                    store.run("UPDATE runs SET starts = starts + 1, ended = NULL WHERE id = ?", [resumed.id])
                    yield resumed
                    return
                store.run("UPDATE runs SET resume_key = NULL WHERE id = ?", [resumed.id])
        store.insert(
            "runs",
            id=run.id,
            resume_key=key if lock else None,
            input=run.input,
            location=run.location,
            workspace=run.workspace,
            request=json.dumps(request),
            settings=json.dumps(settings),
            started=run.started,
        )
        yield run


def replanned(store: Store, run: StoredRun, plan: dict[str, Any]) -> StoredRun:
    """For a run that has found part of its plan itself. It resumes by what it was first asked for."""
    run = replace(run, request=replace(run.request, plan=plan))
    store.run("UPDATE runs SET request = ? WHERE id = ?", [json.dumps(_spec(run.request)), run.id])
    return run


def is_live(store: Store, run: StoredRun) -> bool:
    """Whether a process is at work on it now."""
    key = store.scalar("SELECT resume_key FROM runs WHERE id = ? AND NOT finished", [run.id])
    return bool(key) and store.is_locked(key)


def beside(store: Store, run: StoredRun) -> list[StoredRun]:
    """The others that are at work, or have been since this one started."""
    rows = store.run(
        "SELECT * FROM runs WHERE id != ? AND (ended IS NULL OR ended >= ?)", [run.id, run.started]
    )
    return [other for other in map(_from_row, rows) if other.ended or is_live(store, other)]


def asked_at(store: Store, location: str) -> list[StoredRun]:
    """The latest runs that put questions to the input there, oldest first."""
    query = "SELECT * FROM runs WHERE location = ? AND json_extract(request, '$.command') = 'ask'"
    return [_from_row(row) for row in store.run(f"{query} {_LATEST_FIRST} LIMIT 20", [location])][::-1]


def end(store: Store, run: StoredRun, result: dict[str, Any], finished: bool) -> None:
    store.run(
        "UPDATE runs SET result = ?, finished = ?, ended = ? WHERE id = ?",
        [json.dumps(result), finished, time.time(), run.id],
    )


def latest_first(store: Store) -> list[StoredRun]:
    return [_from_row(row) for row in store.run(f"SELECT * FROM runs {_LATEST_FIRST}")]


def find(store: Store, prefix: str | None = None) -> StoredRun:
    query = f"SELECT * FROM runs WHERE instr(id, ?) = 1 {_LATEST_FIRST} LIMIT ?"
    found = [_from_row(row) for row in store.run(query, [prefix or "", -1 if prefix else 1])]
    if not found:
        raise InputError(f"There is no run{f' {prefix}' if prefix else ''} in the store at {store.folder}.")
    if prefix and len(found) > 1:
        raise InputError(f"{len(found)} runs start with {prefix}. Give more of the name.")
    return found[0]
