"""Which rows a result had judged, and which judgement each one read."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from delm_rlm.core.board.entries import Basis, Evidence, Status
from delm_rlm.toolkits.tables.evidence import Parsed

BLANK, REFUSED = 0, -1
"""What stands in place of a judgement's id, for a row that has none."""
SURE, DOUBTFUL, BY_USER = 0, 1, 2
"""A label's standing."""


@dataclass(frozen=True, eq=False)
class Judged(Evidence, kind="judged"):
    """One call of an operator."""

    definition: str
    texts: str
    """A hash of them."""
    as_of: int
    """The newest judgement that existed. Replay reads none that is newer."""
    rows: np.ndarray
    """Their index, or -1 if they had none."""
    judgements: np.ndarray
    located: bool
    """The index gives positions in the input."""
    sampled: bool
    embedded: bool
    marks: np.ndarray | None = None
    """Each row's part in an audit: see `audits.py`. Format 1 had none."""
    table_name: str = ""
    """If the input has several, and the texts were found in one."""
    neighbours: int = 0
    standings: np.ndarray | None = None
    """Each row's. Format 1 had none."""
    position = 20

    @property
    def needs_order(self) -> bool:
        return self.neighbours > 0

    @property
    def premises(self) -> list[str]:
        return ["models", "tolerance"] if self.sampled else ["models"]

    @property
    def status(self) -> Status:
        return "estimate" if self.sampled or self.embedded else "verified"

    @classmethod
    def describe(cls, basis: Basis) -> list[str]:
        lines = []
        for scope in scopes(basis):
            size = basis.size_of(scope.table_name)
            parsed = (each.matched for each in Parsed.totals(basis) if each.table_name == scope.table_name)
            records = max(parsed, default=size)
            passed = len(scope.judgements)
            others = {"blank": passed - scope.judged - scope.refused, "refused": scope.refused}
            rest = "".join(f", {count:,} {why}" for why, count in others.items() if count)
            whole = f" of {max(records, passed):,} rows" if passed <= size else " texts"
            whole += f" of {scope.table_name}" * bool(scope.table_name)
            rest += f", each with {scope.neighbours} before and after it" * bool(scope.neighbours)
            lines.append(f"judged {scope.judged:,}{whole}{rest}{' (a random sample)' * scope.sampled}")
            if scope.repeats:
                lines.append(f"used {scope.repeats:,} of those rows again, in another call")
        return lines


@dataclass(frozen=True)
class Chosen(Evidence, kind="chosen"):
    """Why an answer had only some of the rows judged."""

    why: str


@dataclass(frozen=True)
class Scope:
    """All the rows that a result had judged under one definition, in one table."""

    definition: str
    rows: np.ndarray
    """Positions in the input, or -1 where they are not known."""
    judgements: np.ndarray
    sampled: bool
    repeats: int = 0
    """How many times a row was passed again, with other rows than before."""
    marks: np.ndarray | None = None
    table_name: str = ""
    neighbours: int = 0
    standings: np.ndarray | None = None

    @property
    def judged(self) -> int:
        return int(np.count_nonzero(self.judgements > BLANK))

    @property
    def refused(self) -> int:
        return int(np.count_nonzero(self.judgements == REFUSED))


def scopes(basis: Basis) -> list[Scope]:
    """A row that several calls read counts once."""
    groups: dict[tuple[str, str, int], dict[object, Judged]] = defaultdict(dict)
    for call in basis.of(Judged):
        groups[call.definition, call.table_name, call.neighbours][call.texts, call.rows.tobytes()] = call
    found = []
    for (definition, table, neighbours), calls in groups.items():
        rows = np.concatenate([c.rows if c.located else np.full(len(c.rows), -1) for c in calls.values()])
        judgements = np.concatenate([call.judgements for call in calls.values()])
        keep = rows < 0
        keep[np.unique(rows, return_index=True)[1]] = True
        sampled = any(call.sampled for call in calls.values())
        marks, standings = (
            None if any(each is None for each in parts) else np.concatenate(parts)[keep]
            for parts in ([getattr(call, name) for call in calls.values()] for name in ("marks", "standings"))
        )
        repeats = int(np.count_nonzero(~keep))
        found.append(
            Scope(
                definition,
                rows[keep],
                judgements[keep],
                sampled,
                repeats,
                marks,
                table,
                neighbours,
                standings,
            )
        )
    return found
