"""Replay: a clean kernel reproduces the value from its statements, with no new call."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.tasks import Cell, Task
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Readings, Step, Trace, by_cell


async def _run_cells(clean: Notebook, cells: list[list[str]]) -> None:
    for cell in cells:
        if (await clean.run_statements(cell))[-1].error:
            break


@asynccontextmanager
async def replayed(
    run: Run, trace: Trace, drafts: list[Draft], everything: list[Step]
) -> AsyncIterator[tuple[Notebook, dict[Step, Step]]]:
    """The clean kernel, which serves all the drafts, and each step's twin in it."""
    needed = [step for step in everything if any(step in draft.steps for draft in drafts)]
    while True:
        async with Notebook(run, trace.task, "replay", trace.readings) as clean:
            await _run_cells(clean, by_cell(needed))
            again = dict(zip(needed, clean.steps, strict=False))
            for draft in drafts:
                draft.rejection = _difference(draft, again)
            if needed == everything or not any(draft.rejection for draft in drafts):
                yield clean, again
                return
        needed = everything  # a dependency may have been missed
        for draft in drafts:
            draft.steps = everything[: everything.index(draft.step) + 1]


def _difference(draft: Draft, again: dict[Step, Step]) -> Rejection | None:
    if draft.step not in again or again[draft.step].error:
        error = next((each.error for each in again.values() if each.error), "")
        return Rejection(
            "replay", f"in a clean kernel, its code fails ({error}). Compute it again in one cell."
        )
    proposals = again[draft.step].proposals[draft.position :]
    if proposals and values.same(draft.proposal.value, proposals[0].value):
        return None
    return Rejection("replay", "in a clean kernel, its code gives another value. Use no chance and no clock.")


@asynccontextmanager
async def reproduced(
    run: Run, entry: Entry, readings: Readings, watched: bool = False
) -> AsyncIterator[tuple[Message, Notebook]]:
    """An entry's value, made again from its code. Raises Rejection if the code no longer runs."""
    async with Notebook(
        run, Task(entry.task, Cell(entry.code), rows=entry.rows), "replay", readings
    ) as clean:
        if entry.joins:
            yield (
                values.join([run.board.context.value(readings.entries[name]) for name in entry.reads]),
                clean,
            )
            return
        clean.trace.is_watched, clean.trace.is_of_format_1 = watched, entry.is_of_format_1
        await _run_cells(clean, entry.cells)
        if (last := clean.steps[-1]).error or entry.proposal >= len(last.proposals):
            raise Rejection(
                "replay", f"its code no longer gives a value: {last.error or 'it takes another path'}"
            )
        yield last.proposals[entry.proposal].value, clean
