"""A task, and the kinds that the core works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from delm_rlm.core.board.tagged import Tagged

Ranges = list[list[int]]
"""Row positions, as `[start, stop)` pairs."""
State = Literal["queued", "running", "waiting", "done", "failed", "stopped"]


class Payload(Tagged):
    """What a task is to do. Its class is the task's kind."""


@dataclass(frozen=True)
class Questions(Payload, kind="questions"):
    """Answer the task's questions."""


@dataclass(frozen=True)
class Attempts(Payload, kind="attempts"):
    """Have several peers answer the task's question, and compare what they say."""


@dataclass(frozen=True)
class Brief(Payload, kind="brief"):
    brief: str
    same_as: str | None = None
    """A task with the same brief, on other rows. Code that passed there runs here, with no turn."""


@dataclass(frozen=True)
class Cell(Payload, kind="cell"):
    """Run this code as it is."""

    cell: str


@dataclass(frozen=True)
class Task:
    name: str
    payload: Payload
    questions: Sequence[int] = ()
    """The questions that it answers, or serves."""
    attempt: int = 0
    rows: Ranges | None = None
    """The part of the input that it sees, if not all."""
    root_task: str = ""
    depth: int = 0
    parent: str | None = None
    after: Sequence[str] = ()
    held_back_by: str | None = None
    """Not claimable until that task ends, or `Queue.stop_holding_back` is called."""
    state: State = "queued"
    round: int = 0
    claims: int = 0
    peer: str | None = None
    reason: str = ""
    entry: int | None = None

    @property
    def answers(self) -> bool:
        return isinstance(self.payload, Questions | Attempts)

    @property
    def brief(self) -> str | None:
        return getattr(self.payload, "brief", None)

    def child(self, name: str, payload: Payload, **fields: Any) -> "Task":
        child = Task(name, payload, self.questions, self.attempt, root_task=self.root_task, depth=self.depth)
        return replace(child, parent=self.name, **fields)


@dataclass(frozen=True)
class Ending:
    state: State
    reason: str = ""
    entry: int | None = None


DELEGATED = Ending("waiting")
