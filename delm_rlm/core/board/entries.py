"""What the shared context is made of: entries, and the evidence that they rest on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar, get_args

import numpy as np
import pyarrow as pa
from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.core.board.premises import Premises
from delm_rlm.core.board.tagged import Tagged
from delm_rlm.core.board.tasks import Ranges

Status = Literal["verified", "supported", "estimate", "unverified", "failed"]
PASSED = ("verified", "supported", "estimate")
NOTE_KINDS = ("FACT", "FAIL", "CONSTRAINT")
_NEIGHBOURS = 200


def weakest(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=get_args(Status).index)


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
    """`VALUE`, `ANSWER`, a kind of note, or a toolkit's kind of prose."""
    gist: str
    status: Status = "verified"
    """The gate lowers it to what the entry rests on."""
    shape: str = ""
    cells: list[list[str]] = field(default_factory=list)
    """The statements that make the value, by cell. Empty if no model wrote code for it."""
    proposal: int = 0
    """Which of the last statement's proposals this is."""
    rows: Ranges | None = None
    reads: dict[str, int] = field(default_factory=dict)
    joins: bool = False
    """The value is its reads, joined in order."""
    quotes: list[Quote] = field(default_factory=list)
    ties: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    """What else its code was seen to do that a reader should know, in plain words."""
    code_findings: list[str] = field(default_factory=list)
    """Those that hold whatever the labels are, and so stay when the value is computed again."""
    missing: list[str] = field(default_factory=list)
    """Why it is only `unverified`."""
    listed: bool = True
    """Shown to peers. Answers and single slices are not."""
    premises: Premises = field(default_factory=dict)
    """What must hold for it to be read. The gate adds those of all that it rests on."""
    is_pinned: bool = False
    """Peers see its gist whole, and under no title."""
    is_of_format_1: bool = False
    """It is made again as that release made it: a record is one line, and a list is one value."""
    task: str = ""
    root_task: str = ""
    peer: str = ""
    run: str = ""
    id: int = 0
    time: float = 0.0

    @property
    def code(self) -> str:
        between = "\n# A new cell: `rows` and `context` are the input again. Columns added to `rows` stay.\n"
        return between.join("\n".join(cell) for cell in self.cells)

    @property
    def all_findings(self) -> list[str]:
        return [*self.ties, *self.findings, *self.code_findings]

    @staticmethod
    def from_json(spec: dict[str, Any]) -> "Entry":
        built: dict[str, Any] = {"quotes": [Quote(**quote) for quote in spec["quotes"]]}
        return Entry(**spec | built)


class Evidence(Tagged):
    """What the host saw of one call. Its numpy arrays, all of one length, are stored as a table."""

    position: ClassVar[int] = 100
    """Of its lines among those of other kinds."""

    @property
    def premises(self) -> Sequence[str]:
        """Their names."""
        return ()

    @property
    def needs_order(self) -> bool:
        """It holds only for the input's rows as they stand, so no probe can change them."""
        return False

    @property
    def status(self) -> Status:
        """The best that a value can be if it rests on this."""
        return "verified"

    @classmethod
    def describe(cls, basis: "Basis") -> list[str]:
        """All the evidence of this kind, in figures. The reviewer and the user see the same ones."""
        return []


E = TypeVar("E", bound=Evidence)


@dataclass(frozen=True)
class Basis:
    """An entry, last, after all the entries that it rests on, with the evidence of them all."""

    entries: Sequence[Entry]
    evidence: Sequence[Evidence]
    input_rows: int
    tables: Mapping[str, int] = field(default_factory=dict)
    """The rows of each, if the input has several."""

    def size_of(self, table: str) -> int:
        return self.tables.get(table, self.input_rows)

    def of(self, kind: type[E]) -> list[E]:
        return [each for each in self.evidence if isinstance(each, kind)]

    def scope(self) -> list[str]:
        kinds = sorted({type(each) for each in self.evidence}, key=lambda kind: kind.position)
        return [line for kind in kinds for line in kind.describe(self)]

    def describe(self) -> list[str]:
        return self.scope() + [tie for entry in self.entries for tie in entry.ties]

    def findings(self) -> list[str]:
        return list(dict.fromkeys(line for each in self.entries[::-1] for line in each.all_findings))


def evidence_to_bytes(evidence: Iterable[Evidence]) -> bytes:
    items: list[dict[str, Any]] = []
    tables: list[pa.Table] = []
    for stored in (each.stored() for each in evidence):
        if arrays := {
            name: stored.pop(name) for name in list(stored) if isinstance(stored[name], np.ndarray)
        }:
            stored["table"] = len(tables)
            tables.append(pa.table(arrays))
        items.append(stored)
    return values.to_bytes(Message(items, tables))


def evidence_from_bytes(data: bytes) -> list[Evidence]:
    message = values.from_bytes(data)
    for stored in (each for each in message.data if "table" in each):
        table = message.tables[stored.pop("table")]
        stored |= {name: table[name].to_numpy() for name in table.column_names}
    return list(map(Evidence.restored, message.data))
