"""Probes: the code again on changed input, from stored judgements. A probe that errs says nothing."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from delm_sandbox import SandboxError

from delm_rlm import values
from delm_rlm.core.in_kernel import PROBED_ROWS
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Outcome, Probed, Step, by_cell

MOST_BYTES, MOST_SECONDS = 2**21, 10
TOSSES = 12
_HALVES = ("one half", "other half")


class Probes:
    """In the kernel of the replay. Each probe runs when it is first asked for, and serves all proposals."""

    def __init__(self, run: Run, replayed: Notebook) -> None:
        self._notebook, self._steps = replayed, list(replayed.steps)
        rows = max((table.rows for table in run.input.each_table), key=len)
        self._size = max(1, min(PROBED_ROWS, MOST_BYTES * len(rows) // max(1, rows.nbytes)))
        self.is_whole = len(rows) <= self._size
        # An entry that was read stays as it is, so rows must keep the index that pairs them with it.
        self._reads = any(step.reads for step in self._steps)
        self._is_on = (
            len(rows) > 1 and replayed.trace.task.rows is None and (self.is_whole or not self._reads)
        )
        self._is_on &= not any(each.needs_order for step in self._steps for each in step.evidence)
        self._results: dict[tuple[str, int], Probed] = {}

    async def run(self, change: str, seed: int = 0) -> Probed:
        if (change, seed) not in self._results:
            self._results[change, seed] = Probed()
            if self._is_on:
                self._is_on = False  # unless the kernel lives through it
                with suppress(TimeoutError, SandboxError):
                    async with asyncio.timeout(MOST_SECONDS):
                        self._results[change, seed] = await self._notebook.probe(
                            by_cell(self._steps), change, self._size, self._reads, seed
                        )
                    self._is_on = True
        return self._results[change, seed]

    def of(self, step: Step, position: int) -> "ProbedValue":
        return ProbedValue(self, self._steps.index(step), position)


class ProbedValue:
    """What becomes of one proposal's value."""

    def __init__(self, probes: Probes, statement: int, position: int) -> None:
        self._probes, self._statement, self._position = probes, statement, position

    async def outcome(self, change: str, seed: int = 0) -> Outcome | None:
        made = (await self._probes.run(change, seed)).outcomes[self._statement :]
        return made[0][self._position] if made and self._position < len(made[0]) else None

    async def moves(self, *changes: str, seed: int = 0, start: str = "same") -> bool | None:
        """Whether any of these changes gives another value. None if none of them could be run."""
        verdict, base = None, await self.outcome(start)
        for change in changes:
            if base and not verdict and (outcome := await self.outcome(change, seed)):
                verdict = outcome.digest != base.digest
        return verdict

    async def halves(self) -> list[Outcome]:
        return [outcome for half in _HALVES if (outcome := await self.outcome(half))]

    async def ignores_rows(self, value: Any) -> bool:
        for part in (*_HALVES, "a few", "one"):
            if await self.moves(part) is not False:
                return False
        base = await self.outcome("same")  # of a sample, if the input is large
        return base is not None and base.leaves == values.leaves(value)

    async def check_chance(self) -> None:
        """A coin comes up the same in half of all replays."""
        for seed in range(1, TOSSES):
            if await self.moves("same", seed=seed):
                raise Rejection("replay", "the value depends on chance. Compute it from all the rows.")

    async def findings(self, expected_to_move: Sequence[tuple[Sequence[str], str]]) -> list[str]:
        """`expected_to_move` are the toolkits' changes, each with the finding if the value stays."""
        found = [finding for changes, finding in expected_to_move if await self.moves(*changes) is False]
        if await self.moves("shuffled", "reversed"):
            found.append("the value changes when the same rows come in another order")
        if await self.moves("tidied"):
            spellings = (await self._probes.run("tidied")).about
            found.append(f"the value changes when spellings of one name are made alike: {spellings}")
        return found

    async def on_bare_dates(self) -> list[str]:
        if not await self.moves("past midnight", start="at midnight"):
            return []
        columns = (await self._probes.run("at midnight")).about
        return [f"the code takes a date as its midnight, and the rest of that day as after it: {columns}"]
