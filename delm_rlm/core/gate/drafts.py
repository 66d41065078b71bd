"""A proposal on its way to becoming an entry."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from delm_rlm import values
from delm_rlm.core.board.entries import Entry, Evidence
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.trace import Proposal, Step


@dataclass(eq=False)
class Draft:
    step: Step
    position: int
    entry: Entry
    asked: str
    """The question or brief that it serves."""
    question: int | None = None
    """Set if it answers one of the run's questions."""
    is_result: bool = False
    """It is what its task was asked for."""
    steps: list[Step] = field(default_factory=list)
    """The statements that it depends on. Empty for prose."""
    is_prose: bool = False
    """Code made it, but it holds words of the model's own."""
    evidence: list[Evidence] = field(default_factory=list)
    rejection: Rejection | None = None

    @property
    def proposal(self) -> Proposal:
        return self.step.proposals[self.position]

    @cached_property
    def value(self) -> Any:
        return values.decode(self.proposal.value)

    @property
    def title(self) -> str:
        verb = {"VALUE": f"share {self.proposal.name!r}", "ANSWER": "answer"}.get(self.proposal.kind, "note")
        return verb if self.proposal.question is None else f"{verb} to question {self.proposal.question}"

    def rest_on(self, steps: Sequence[Step]) -> None:
        """Take what the host recorded while these statements ran."""
        reads = {name: number for step in steps for name, number in step.reads.items()}
        self.entry = replace(self.entry, reads=reads, shape=values.shape(self.value))
        self.evidence = [each for step in steps for each in step.evidence]

    @contextmanager
    def checking(self) -> Iterator[None]:
        try:
            yield
        except Rejection as rejection:
            self.rejection = rejection
        except RecursionError:
            self.rejection = Rejection(
                "derived", "the code is nested too deeply to be checked. Write it more plainly."
            )
