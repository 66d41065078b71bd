"""What the core asks of a toolkit.

A toolkit that subclasses this gets defaults for what it has no use for.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from delm_sandbox import Message

from delm_rlm.core.board.entries import Basis, Evidence, Quote
from delm_rlm.core.board.premises import Premises
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.tasks import Ending, Payload, Task
from delm_rlm.core.board.view import Line
from delm_rlm.core.trace import Step, Trace

Handler = Callable[..., Awaitable[Message]]
"""Takes the trace, the call's tables, and its data as keywords, which are checked against its annotations."""
Worker = Callable[[Task, Any, list[Task]], Awaitable[Ending]]
"""Takes a claimed task, its payload, and the tasks that it has added so far."""


@dataclass(frozen=True)
class KernelNames:
    """What a toolkit puts in a kernel. The names are put back before every cell."""

    module: str
    names: Sequence[str]
    sources: Sequence[str] = ()
    """Those that give data, so that a value which uses one is not merely typed in."""
    paid: Sequence[str] = ()
    """Those that cost money. A call of that name which fails cannot be caught and forgotten."""


@dataclass(frozen=True)
class Examined:
    """An answer that has passed the hard rules."""

    basis: Basis
    value: Any
    steps: Sequence[Step]
    rerun: Callable[[str], Awaitable[Message | None]]
    """Has a module in the kernel run its code again: see `in_kernel/rerun.py`. None if that fails."""
    found: list[Evidence] = field(default_factory=list)
    """What earlier toolkits have added."""


class Toolkit(Protocol):
    @staticmethod
    def prompt(run: StoredRun, may_delegate: bool) -> str:
        """Its paragraph of a peer's system message."""

    def kernel_names(self) -> KernelNames: ...

    def handlers(self) -> Mapping[str, Handler]:
        """The host's side of those names."""

    def workers(self) -> Mapping[type[Payload], Worker]:
        """Its kinds of task."""
        return {}

    def news(self, trace: Trace) -> list[Line]:
        """What it adds to the shared context that this peer has not been shown."""
        return []

    def cite(self, trace: Trace, cite: str) -> Quote | None:
        """The words behind a cite, if it is one of this toolkit's names for a passage."""
        return None

    def check(self, trace: Trace, steps: Sequence[Step], basis: Basis) -> list[str]:
        """Raise Rejection, or give its findings on a computed value."""
        return []

    async def examine(self, answer: Examined) -> Sequence[Evidence]:
        """More evidence, which helps a reader and decides nothing."""
        return []

    def for_reviewer(self, basis: Basis) -> list[str]:
        return []

    def probes(self, steps: Sequence[Step]) -> list[tuple[Sequence[str], str]]:
        """Changes that its side of the kernel can make, with the finding if none of them moves the value."""
        return []

    def closed_sets(self, trace: Trace) -> list[Sequence[str]]:
        """Sets of names that this kernel may hold. To look among them for any other name is an error."""
        return []

    async def facts(self, premises: Premises) -> Premises:
        """Those of a stopped run's premises that are this toolkit's, as they are now."""
        return {}

    def is_stale(self, evidence: Evidence) -> bool:
        """Whether a value that rests on this has to be computed again."""
        return False
