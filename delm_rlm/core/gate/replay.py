"""Replay: a clean kernel reproduces the value from its statements, with no new call."""

import ast
from collections.abc import Iterable

from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.tasks import Cell, Task
from delm_rlm.core.gate import ties
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.gate.flow import root_name
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Readings, Step, Trace, by_cell

_CHANCE = {
    "sample",
    "shuffle",
    "choice",
    "choices",
    "random",
    "randint",
    "randrange",
    "uniform",
    "permutation",
}
_SEEDS = {"seed", "random_state", "Random", "RandomState", "default_rng"}


async def run_again(run: Run, task: Task, cells: list[list[str]], readings: Readings) -> list[Step]:
    """The new steps, up to the first that fails."""
    async with Notebook(run, task, "replay", readings) as clean:
        for cell in cells:
            if (await clean.run_statements([ties.watched(code) for code in cell]))[-1].error:
                break
        return clean.steps


async def check_drafts(
    run: Run, trace: Trace, drafts: list[Draft], everything: list[Step]
) -> dict[Step, Step]:
    """Each step's twin in the replay. One clean kernel serves all the drafts."""
    needed = [step for step in everything if any(step in draft.steps for draft in drafts)]
    while needed:
        steps = await run_again(run, trace.task, by_cell(needed), trace.readings)
        again = dict(zip(needed, steps, strict=False))
        for draft in drafts:
            draft.rejection = _difference(draft, again)
        if needed == everything or not any(draft.rejection for draft in drafts):
            return again
        needed = everything  # a dependency may have been missed
        for draft in drafts:
            draft.steps = everything[: everything.index(draft.step) + 1]
    return {}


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


def check_chance(trees: Iterable[ast.AST]) -> None:
    """A coin comes up the same in half of all replays, so unseeded chance is refused on sight."""
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    names = {call: getattr(call.func, "attr", None) or root_name(call) for call in calls}
    seeded = any(
        (names[c] in _SEEDS and (c.args or c.keywords)) or _SEEDS & {k.arg for k in c.keywords} for c in calls
    )
    for call, name in names.items():
        drawn = (name in _CHANCE and isinstance(call.func, ast.Attribute)) or "random." in ast.unparse(
            call.func
        )[:10]
        if drawn and not seeded:
            raise Rejection("replay", f"the value depends on chance ({name}). Compute it from all the rows.")


async def reproduce(run: Run, entry: Entry, readings: Readings) -> tuple[Message, list[Step]]:
    """An entry's value, made again from its code. Raises Rejection if the code no longer runs."""
    if entry.joins:
        return values.join([run.board.context.value(readings.entries[name]) for name in entry.reads]), []
    steps = await run_again(run, Task(entry.task, Cell(entry.code), rows=entry.rows), entry.cells, readings)
    if steps[-1].error or entry.proposal >= len(steps[-1].proposals):
        raise Rejection(
            "replay", f"its code no longer gives a value: {steps[-1].error or 'it takes another path'}"
        )
    return steps[-1].proposals[entry.proposal].value, steps
