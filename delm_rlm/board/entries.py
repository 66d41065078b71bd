"""What the shared context is made of."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from delm_rlm.board.queue import Ranges

Status = Literal["verified", "supported", "estimate", "unverified", "failed"]
PASSED = ("verified", "supported", "estimate")
NOTE_KINDS = ("FACT", "FAIL", "CONSTRAINT")
_NEIGHBOURS = 200
BLANK, REFUSED = 0, -1
"""What stands in a scope's pins, in place of a judgement's id, for a row that has none."""


def weakest(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=get_args(Status).index)


@dataclass(frozen=True)
class Scope:
    """One call of `label` or `extract`, as the host recorded it."""

    definition: str
    texts: str
    """A hash of them."""
    as_of: int
    """The newest judgement that existed. Replay reads none that is newer."""
    located: bool
    """The texts came with their positions in the input."""
    sampled: bool


@dataclass(frozen=True)
class Pins:
    """A scope's rows: their index (-1 if they had none), and the judgement that each one read."""

    rows: NDArray[np.int64]
    judgements: NDArray[np.int64]


@dataclass(frozen=True)
class Parse:
    pattern: str
    matched: int
    left_out: int
    """Lines that are not blank and did not match."""
    sample: list[str]


@dataclass(frozen=True)
class Quote:
    text: str
    where: str
    row: int | None = None
    before: str = ""
    after: str = ""

    @staticmethod
    def of(text: str, span: tuple[int, int], where: str, row: int | None = None) -> "Quote":
        start, stop = span
        before, after = text[max(0, start - _NEIGHBOURS) : start], text[stop : stop + _NEIGHBOURS]
        return Quote(text[start:stop], where, row, before, after)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    """`VALUE`, `ANSWER`, `SUMMARY`, `GISTS`, `OUTLINE`, or one of the kinds of note."""
    gist: str
    status: Status
    shape: str = ""
    cells: list[list[str]] = field(default_factory=list)
    """The statements that make the value, by cell. Empty for prose, and for joined slices."""
    proposal: int = 0
    """Which of the last statement's proposals this is."""
    rows: Ranges | None = None
    planned: bool = False
    reads: dict[str, int] = field(default_factory=dict)
    joins: bool = False
    """The value is its reads, joined in order."""
    scopes: list[Scope] = field(default_factory=list)
    parses: list[Parse] = field(default_factory=list)
    free_replies: int = 0
    quotes: list[Quote] = field(default_factory=list)
    ties: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Why it is only `unverified`."""
    listed: bool = True
    """Shown to peers. Answers and single slices are not."""
    audience: str = ""
    """Who may read it: anyone, runs with the same models, or one run."""
    question: str = ""
    """Set if it was written with one question in view, and would mislead any other."""
    task: str = ""
    family: str = ""
    peer: str = ""
    run: str = ""
    id: int = 0
    time: float = 0.0

    @property
    def code(self) -> str:
        between = (
            "\n# A new cell: `rows` and `context` are the input again, but for columns added to `rows`.\n"
        )
        return between.join("\n".join(cell) for cell in self.cells)

    @staticmethod
    def from_json(spec: dict[str, Any]) -> "Entry":
        parts = {"scopes": Scope, "parses": Parse, "quotes": Quote}
        built: dict[str, Any] = {key: [kind(**part) for part in spec[key]] for key, kind in parts.items()}
        return Entry(**spec | built)


@dataclass(frozen=True)
class Listing:
    """A definition, under the name that peers know it by."""

    id: str
    name: str
    spec: dict[str, Any]
    example: str
    time: float
    borrowed: list[str]
    """Its phrases that stood in an earlier version of the input."""
