"""A kernel together with the statements that it has run, from which it can be rebuilt."""

import ast
import asyncio
import re
from contextlib import suppress
from functools import partial
from typing import Any, Self

from delm_sandbox import Message

from delm_rlm.core import calls, in_kernel
from delm_rlm.core.board.tasks import Task
from delm_rlm.core.gate.flow import Flow
from delm_rlm.core.kernels import Kernel, NodeLost
from delm_rlm.core.run import Run
from delm_rlm.core.syntax import UNREADABLE, statements, syntax_tree
from delm_rlm.core.trace import Mode, Probed, Readings, Step, Trace

EAGER_CONTEXT_BYTES = 8 * 2**20
MAX_LOST_NODES = 3
"""For one statement, which may be what kills them."""


class Notebook:
    def __init__(self, run: Run, task: Task, mode: Mode = "live", readings: Readings | None = None) -> None:
        self.trace = Trace(task, mode, readings or Readings())
        self.steps: list[Step] = []
        self._run, self._kernels = run, run.kernels
        self._starting: asyncio.Task[Kernel] | None = None
        self._has_context = False
        self._cells: list[list[str]] = []
        self._record = run.board.record

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    def warm(self, with_context: bool = False) -> "asyncio.Task[Kernel]":
        """Start the kernel now, while the model is still writing."""
        if self._starting is None:
            self._has_context = with_context or self._kernels.has_context
            self._starting = asyncio.create_task(self._start(with_context))
        return self._starting

    async def _start(self, with_context: bool) -> Kernel:
        kernel = await self._kernels.start(
            partial(calls.serve, self._run, self.trace), with_context, self._placed
        )
        try:
            await self._trusted(kernel, "start(globals())")
            await self._rebuild(kernel)
        except BaseException:
            await kernel.close()
            raise
        return kernel

    def _placed(self, node: str) -> None:
        self._record.event("placed", self.trace.task.peer, node=node)

    async def _rebuild(self, kernel: Kernel) -> None:
        """Run again what had worked, from the store, so that a new kernel has the old one's variables."""
        mode, self.trace.mode, cell = self.trace.mode, "replay", None
        try:
            for step in (step for step in self.steps if not step.error):
                if cell != (cell := step.cell):
                    await self._begin_cell(kernel, self._cells[cell - 1])
                self.trace.step = Step(cell, step.code)
                await kernel.run(step.code, echo=False)
        finally:
            self.trace.mode = mode

    async def _stop(self) -> None:
        if starting := self._starting:
            self._starting = None
            starting.cancel()
            await asyncio.wait([starting])
            with suppress(Exception, asyncio.CancelledError):
                await starting.result().close()

    async def _trusted(self, kernel: Kernel, call: str, module: str = f"{in_kernel.__name__}.names") -> None:
        await kernel.run(f"__import__('sys').modules['{module}'].{call}", echo=False, trusted=True)

    async def _begin_cell(self, kernel: Kernel, cell: list[str]) -> None:
        await self._trusted(kernel, f"begin_cell(globals(), {_names_context(cell)})")

    async def select(self, task: Task) -> None:
        """Turn to another slice."""
        self.trace.task = task
        try:
            await self._trusted(await self.warm(), "start(globals())")
        except NodeLost:
            await self._stop()  # the next kernel starts on this slice

    async def probe(
        self, cells: list[list[str]], change: str, size: int, keeps_index: bool, seed: int
    ) -> Probed:
        """Afterwards the kernel is fit only for more probes."""
        self.trace.step, self.trace.probed = Step(0, ""), Probed()
        call = f"run{cells, change, size, keeps_index, seed!r}"
        await self._trusted(await self.warm(), call, f"{in_kernel.__name__}.probes")
        return self.trace.probed

    async def rerun(self, module: str, entries: list[dict[str, Any]], digest: str) -> Message | None:
        """What that module's `run` reports of an answer. The kernel is then fit only for more reruns."""
        self.trace.step, self.trace.probed, self.trace.reported = Step(0, ""), Probed(), None
        await self._trusted(await self.warm(), "release_tables(globals())")
        await self._trusted(await self.warm(), f"run{entries, digest!r}", module)
        return self.trace.reported

    async def run(self, code: str) -> list[Step]:
        try:
            cell = statements(code)
            self._run.check_cell(syntax_tree(code))
        except UNREADABLE as error:
            return [Step(len(self._cells), "", error=f"{type(error).__name__}: {error}")]
        return await self.run_statements(cell)

    async def run_statements(self, cell: list[str]) -> list[Step]:
        """Stops at the first statement that fails."""
        if self.trace.mode == "live":
            self._record.event("running", self.trace.task.peer, task=self.trace.task.name)
        wants_context = (
            _names_context(cell)
            and sum(table.rows.nbytes for table in self._kernels.input.each_table) > EAGER_CONTEXT_BYTES
            and self.trace.task.rows is None
        )
        if wants_context and not self._has_context:
            await self._stop()
        self._cells.append(cell)
        ran: list[Step] = []
        for position in range(len(cell)):
            ran.append(step := await self._run_statement(cell, position, wants_context))
            self.steps.append(step)
            if step.error:
                break
        return ran

    async def _run_statement(self, cell: list[str], position: int, wants_context: bool) -> Step:
        """If its node is lost, it runs again on a rebuilt kernel, and finds its calls' results stored."""
        lost_nodes, echo = 0, position == len(cell) - 1 and self.trace.mode == "live"
        while True:
            try:
                kernel = await self.warm(wants_context)
                if position == 0:
                    await self._begin_cell(kernel, cell)
                step = self.trace.step = Step(len(self._cells), cell[position])
                outcome = await kernel.run(step.code, echo=echo)
                break
            except NodeLost:
                await self._stop()
                if (lost_nodes := lost_nodes + 1) == MAX_LOST_NODES:
                    raise
        step.output, step.error = outcome.output, outcome.error
        if step.output and self._follows_from_clock(step):
            step.shows_time = True
            self._record.rest_on(self._run.stored.premises("clock"))
        if outcome.lost:
            await self._stop()
        return step

    def _follows_from_clock(self, step: Step) -> bool:
        steps = [*self.steps, step]
        if step.error or not self.trace.has_model or not any(each.has_read_clock for each in steps):
            return False
        needed = Flow(steps, self._run.reserved_names(), set()).needed(step)
        return any(each.has_read_clock for each in needed)


def _names_context(cell: list[str]) -> bool:
    suspects = (syntax_tree(code) for code in cell if re.search(r"\bcontext\b", code))
    return any(
        isinstance(node, ast.Name) and node.id == "context" for tree in suspects for node in ast.walk(tree)
    )
