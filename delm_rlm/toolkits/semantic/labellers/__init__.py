"""A labeller judges rows: a model at an endpoint, or the embedded model. For the user, see `corrections.py`.

To add one, write a class like these, give it to `Labelling`, and make its name the run's sub-model. Stored
rows never reach it, and what it hands to `keep` is stored under its name.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from delm_rlm.llm.budget import Amount
from delm_rlm.toolkits.semantic.definition import Reading
from delm_rlm.toolkits.semantic.job import Job
from delm_rlm.toolkits.semantic.texts import Row


@dataclass(frozen=True)
class Order:
    rows: Iterable[Row]
    """Each is looked up as it is taken, since another order may have had it judged meanwhile."""
    size: int
    """About how many there are."""
    is_done: Callable[[bytes], bool]
    keep: Callable[[Sequence[tuple[Row, Reading]]], None]


class Labeller(Protocol):
    @property
    def name(self) -> str: ...

    async def judge(self, order: Order) -> None: ...

    def price(self, job: Job) -> Amount:
        return Amount()

    def try_again(self) -> None:
        """Rows that it has given up on get one more chance, since bad luck looks like a refusal."""
        return

    def why_not(self, key: bytes) -> str:
        """Why this row has no judgement."""
        return "not stored"
