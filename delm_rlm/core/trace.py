"""What the host records while a kernel runs. The gate relies on this, not on what a cell says of itself."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from delm_sandbox import CallError, Message

from delm_rlm.core.board.entries import Evidence, Quote
from delm_rlm.core.board.tasks import Task
from delm_rlm.core.in_kernel.ledger.seen import Remark
from delm_rlm.core.rejection import Warnings

MAX_PROPOSALS = 200
ProposalKind = Literal["VALUE", "ANSWER", "FACT", "FAIL", "CONSTRAINT"]
Mode = Literal["live", "replay", "dry run"]
"""A replay pays for nothing. A dry run stops at the first call that would cost, and notes the cost."""


@dataclass(frozen=True)
class Proposal:
    """A call of `share`, `answer` or `note`."""

    kind: ProposalKind
    value: Message
    name: str
    text: str
    cites: list[str | Quote]
    """A quote stands for a cite that a toolkit has looked up already."""
    question: int | None


@dataclass(eq=False)
class Step:
    """One top-level statement. The host runs them one at a time, so it knows which one made each call."""

    cell: int
    code: str
    output: str = ""
    error: str | None = None
    evidence: list[Evidence] = field(default_factory=list)
    reads: dict[str, int] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    """Paid calls that raised, which the code must not step over."""
    missing: list[str] = field(default_factory=list)
    """What a call could not deliver. The code may go on without it, unverified."""
    passages: list[tuple[str, str]] = field(default_factory=list)
    """Texts from outside the input that may be quoted, each after where it is from."""
    remarks: list[Remark] = field(default_factory=list)
    """Its part of the ledger. They come from the kernel, so they can only count against a value."""
    shows_time: bool = False
    """Its output may tell a model the time."""
    given_up: str = ""
    """Why the peer will not answer."""
    proposals: list[Proposal] = field(default_factory=list)
    new_tasks: list[Callable[[], Task]] = field(default_factory=list)
    """Each is made when the cell has ended, and may raise Rejection then."""

    @property
    def has_read_clock(self) -> bool:
        return any(remark.kind == "clock" for remark in self.remarks)

    def propose(self, proposal: Proposal | Callable[[], Task]) -> None:
        if len(self.proposals) + len(self.new_tasks) >= MAX_PROPOSALS:
            raise CallError(f"a statement may make at most {MAX_PROPOSALS} proposals")
        if isinstance(proposal, Proposal):
            self.proposals.append(proposal)
        else:
            self.new_tasks.append(proposal)


def by_cell(steps: list[Step]) -> list[list[str]]:
    cells: dict[int, list[str]] = {}
    for step in steps:
        cells.setdefault(step.cell, []).append(step.code)
    return list(cells.values())


@dataclass(frozen=True)
class Outcome:
    """A value, as a probe reports it."""

    digest: str
    leaves: list[Any]


@dataclass(frozen=True)
class Probed:
    outcomes: list[list[Outcome]] = field(default_factory=list)
    """For each statement that it reached, those of its proposals."""
    about: str = ""


@dataclass
class Readings:
    """What a kernel has read, so that a replay reads the same."""

    entries: dict[str, int] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)


class Trace:
    """One kernel's work on one task. Every handler of a call gets it."""

    def __init__(self, task: Task, mode: Mode, readings: Readings) -> None:
        self.task, self.mode, self.readings = task, mode, readings
        self.step = Step(0, "")
        """The statement that is running."""
        self.is_watched = mode == "live"
        self.is_of_format_1 = False
        self.probed: Probed | None = None
        """Set from the start of the first probe."""
        self.reported: Message | None = None
        """What a rerun has found."""
        self.has_model = False
        """A model writes the cells, and so can be told things."""
        self.shown: dict[str, str] = {}
        """What it has been told of the shared context, by name."""
        self.warnings = Warnings()
        self.approvals: dict[str, Callable[[], Awaitable[None]]] = {}
        """From a dry run: checks that the work which it found can be paid for."""
