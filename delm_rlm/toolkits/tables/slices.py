"""A task over slices: cut the rows, size the work up, queue a task for each slice, and join their results."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from delm_rlm import values
from delm_rlm.core.board.entries import Basis, Entry, Evidence
from delm_rlm.core.board.tasks import Brief, Cell, Ending, Payload, Ranges, Task
from delm_rlm.core.gate.gate import Gate, made_in
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.ranges import positions, size_of, to_ranges

SLICE_ROWS = 50_000
USUAL_SLICES, MAX_SLICES = 64, 1000


@dataclass(frozen=True)
class Slices(Payload, kind="slices"):
    slices: list[Ranges]
    brief: str | None
    cell: str | None


@dataclass(frozen=True)
class Sliced(Evidence, kind="sliced"):
    name: str
    rows: int
    slices: int
    position = 30

    @classmethod
    def describe(cls, basis: Basis) -> list[str]:
        return [
            f"ran {each.name!r} on {each.rows:,} of {basis.input_rows:,} rows, in {each.slices} slices"
            for each in basis.of(cls)
        ]


def cut(rows: Ranges, size: int | None = None) -> list[Ranges]:
    chosen = positions(rows)
    size = (
        max(size, -(-len(chosen) // MAX_SLICES)) if size else max(SLICE_ROWS, -(-len(chosen) // USUAL_SLICES))
    )
    return [to_ranges(chosen[start : start + size]) for start in range(0, len(chosen), size)]


def checked_slices(
    rows: int, over: Ranges | None, size: int | None, slices: list[Ranges] | None
) -> list[Ranges]:
    """A cell's own `slices` must cover the input. Rows to go `over` may be any, and are cut here."""
    given = [ranges for ranges in slices or [over or []] if ranges]
    spans = [span for ranges in given for span in ranges]
    if (
        not given
        or len(given) > MAX_SLICES
        or not all(len(s) == 2 and 0 <= s[0] < s[1] <= rows for s in spans)
    ):
        raise Rejection(
            "coverage", f"`over` must hold some of the input's {rows} rows, in at most {MAX_SLICES} slices."
        )
    if slices:
        check_ranges([*spans, (0, 0), (rows, rows)])
        return given
    check_ranges(spans, gaps_allowed=True)
    return cut(spans, size)


def check_ranges(ranges: Iterable[Sequence[int]], gaps_allowed: bool = False) -> None:
    """`[start, stop)` pairs must follow each other."""
    for (_, stop), (start, next_stop) in itertools.pairwise(sorted(map(tuple, ranges))):
        if start < stop:
            raise Rejection("coverage", describe_overlap(np.arange(start, min(stop, next_stop))))
        if start > stop and not gaps_allowed:
            raise Rejection("coverage", describe_gap(np.arange(stop, start)))


def describe_overlap(rows: np.ndarray) -> str:
    return f"the slices overlap: {len(rows)} rows count twice, from row {rows[0]}."


def describe_gap(rows: np.ndarray) -> str:
    return f"the slices leave a gap: {len(rows)} rows are missed, from row {rows[0]}."


class Slicing:
    def __init__(self, run: Run, gate: Gate) -> None:
        self._run, self._gate = run, gate

    async def advance(self, task: Task, work: Slices, children: list[Task]) -> Ending:
        if children:
            return self._join(task, children)
        first, parts = f"{task.name} [1]", []
        for number, rows in enumerate(work.slices, 1):
            earlier = [first] if number > 1 else []
            payload = Cell(work.cell) if work.cell else Brief(work.brief or "", *earlier)
            parts.append(task.child(f"{task.name} [{number}]", payload, rows=rows, after=earlier))
        paid = [name for each in self._run.kernel_names() for name in each.paid]
        if len(parts) > 1 and work.cell and any(name in work.cell for name in paid):
            try:
                await self._approve(work.cell, parts)
            except InputError as error:
                return Ending("failed", str(error))
        return self._run.board.queue.delegate_or_fail(task, parts)

    async def _approve(self, cell: str, parts: list[Task]) -> None:
        """A dry run of the cell on every slice, so that a job that cannot be paid for never starts."""
        async with Notebook(self._run, parts[0], "dry run") as notebook:
            for part in parts:
                await notebook.select(part)
                await notebook.run(cell)
                notebook.steps.clear()
        for approve in notebook.trace.approvals.values():
            await approve()

    def _join(self, task: Task, parts: list[Task]) -> Ending:
        if unfinished := [part for part in parts if part.state != "done" or not part.entry]:
            return Ending("failed", f"on slice {unfinished[0].name}: {unfinished[0].reason}")
        reads = {part.name: part.entry for part in parts if part.entry}
        try:
            value = values.join([self._run.board.context.value(number) for number in reads.values()])
        except (TypeError, ValueError) as error:
            return Ending("failed", f"the results of its slices do not fit together: {error}")
        gist, shape = "the results of its slices, in order", values.shape(values.decode(value))
        entry = Entry(task.name, "VALUE", gist, shape=shape, reads=reads, joins=True)
        rows = sum(size_of(part.rows or []) for part in parts)
        entry = self._gate.admit(made_in(task, entry), value, [Sliced(task.name, rows, len(parts))], "join")
        return Ending("done", entry=entry.id)
