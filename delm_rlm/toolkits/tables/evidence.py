"""Which lines a parse left out, how many rows stand in several groups, and which are behind each count."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.board.entries import Basis, Evidence
from delm_rlm.core.board.tasks import Ranges
from delm_rlm.ranges import positions
from delm_rlm.values import shorten


@dataclass(frozen=True)
class Parsed(Evidence, kind="parsed"):
    pattern: str
    matched: int
    left_out: int
    """Lines that are not blank and did not match."""
    sample: list[str]
    within: Ranges | None = None
    unmatched_rows: np.ndarray = field(default_factory=lambda: np.arange(0), compare=False)
    """The positions of all lines that did not match, blank ones too."""
    dropped: list[str] = field(default_factory=list, compare=False)
    """Lines between its matches that `skip` does not declare, the first few."""
    table_name: str = ""
    joined: int = 0
    """Lines that are not blank, and went with the record before them."""
    joined_sample: list[str] = field(default_factory=list)
    position = 10

    @staticmethod
    def of(pattern: str, column: pa.ChunkedArray, within: Ranges | None, flags: pa.Table) -> "Parsed":
        """The lines themselves are read here, from the input's own `column`."""
        rows = np.arange(len(column)) if within is None else positions(within)
        matched, undeclared = flags["matched"].to_numpy(), flags["undeclared"].to_numpy()
        left_out = rows[~matched]
        lines = _take(column, left_out)
        written = (
            pc.not_equal(pc.utf8_trim_whitespace(lines), "").fill_null(False).to_numpy(zero_copy_only=False)
        )
        is_joined = flags["joined"].to_numpy()[~matched]
        joined, written = written & is_joined, written & ~is_joined
        # What lies before a slice's first match may be in the middle of the input.
        first = rows[matched.argmax()] if rows[:1].tolist() == [0] else -1
        last = rows[-1 - matched[::-1].argmax()] if rows[-1:].tolist() == [len(column) - 1] else len(column)
        dropped = np.flatnonzero(written & undeclared[~matched] & (left_out > first) & (left_out < last))

        def shown(chosen: np.ndarray) -> list[str]:
            spread = chosen[np.unique(np.linspace(0, len(chosen) - 1, min(len(chosen), 8)).astype(int))]
            return [f"line {left_out[at] + 1}: {shorten(lines[int(at)].as_py(), 200)}" for at in spread]

        counts = int(matched.sum()), int(written.sum())
        parsed = Parsed(pattern, *counts, shown(np.flatnonzero(written)), within, left_out, shown(dropped))
        return replace(parsed, joined=int(joined.sum()), joined_sample=shown(np.flatnonzero(joined)))

    @classmethod
    def totals(cls, basis: Basis) -> list["Parsed"]:
        """One for each pattern, with the slices of a task added up."""
        slices: dict[tuple[str, str, bool], dict[str, Parsed]] = defaultdict(dict)
        for parsed in basis.of(cls):
            slices[parsed.pattern, parsed.table_name, parsed.within is None][str(parsed.within)] = parsed
        return [
            Parsed(
                pattern,
                sum(part.matched for part in parts.values()),
                sum(part.left_out for part in parts.values()),
                [line for part in parts.values() for line in part.sample][:8],
                table_name=table,
                joined=sum(part.joined for part in parts.values()),
                joined_sample=[line for part in parts.values() for line in part.joined_sample][:8],
            )
            for (pattern, table, _), parts in slices.items()
        ]

    @classmethod
    def describe(cls, basis: Basis) -> list[str]:
        return [
            f"parsed {each.matched:,} records{f' of {each.table_name}' * bool(each.table_name)}"
            + f", joined {each.joined:,} more line{'s' * (each.joined > 1)} to them," * bool(each.joined)
            + f" and left out {each.left_out:,} lines"
            for each in cls.totals(basis)
        ]


@dataclass(frozen=True)
class Repeated(Evidence, kind="repeated"):
    rows: int
    position = 40

    @classmethod
    def describe(cls, basis: Basis) -> list[str]:
        return [
            f"counted {each.rows:,} row{'s' * (each.rows > 1)} more than once, under each of several values"
            for each in basis.of(cls)
        ]


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    """The cells at these ascending positions, as text. Arrow's own `take` first joins all the chunks."""
    if not len(rows):
        return pa.chunked_array([], pa.large_string())
    wanted = np.zeros(rows[-1] + 1 - rows[0], bool)
    wanted[rows - rows[0]] = True
    return column.slice(rows[0], len(wanted)).filter(wanted).cast(pa.large_string())


@dataclass(frozen=True, eq=False)
class Figures(Evidence, kind="figures"):
    """The numbers that one expression of an answer's code made from rows: see `lineage.py`."""

    code: str
    names: list[str]
    """What they are grouped by."""
    keys: list[list[str]]
    values: list[int | float | None]
    table_name: str
    rows: np.ndarray
    """Positions in the input."""
    cells: np.ndarray
    """For each of those, which of the values it is behind."""
    __pydantic_config__ = {"arbitrary_types_allowed": True}  # noqa: RUF012
