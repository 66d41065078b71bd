"""A kernel together with the statements that it has run, from which it can be rebuilt."""

import ast
import asyncio
import re
import warnings
from contextlib import suppress
from typing import Self

from delm_rlm.board.queue import Task
from delm_rlm.host import Host
from delm_rlm.host.calls import Calls, Mode
from delm_rlm.host.kernels import Kernel, NodeLost
from delm_rlm.host.trace import Readings, Step
from delm_rlm.kernel import no_code

EAGER_CONTEXT_BYTES = 8 * 2**20
MAX_LOST_NODES = 3
"""For one statement, which may be what kills them."""
_NAMES = "__import__('sys').modules['delm_rlm.kernel.names']"


def syntax_tree(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # a model's "\d" is not for the user's terminal
        return ast.parse(code)


def statements(code: str) -> list[str]:
    """Raises SyntaxError."""
    lines, found = code.replace("\r\n", "\n").replace("\r", "\n").encode().split(b"\n"), []
    for node in syntax_tree(code).body:
        decorators = getattr(node, "decorator_list", None)
        first, column = (decorators[0].lineno, 0) if decorators else (node.lineno, node.col_offset)
        own = lines[first - 1 : node.end_lineno]
        own[-1] = own[-1][: node.end_col_offset]
        found.append(b"\n".join(own)[column:].decode())
    return found


class Notebook:
    def __init__(self, host: Host, task: Task, mode: Mode = "live", readings: Readings | None = None) -> None:
        self.calls = Calls(host, task, mode, readings or Readings())
        self.steps: list[Step] = []
        self._kernels, self._allows_code = host.kernels, host.run.settings["code"]
        self._starting: asyncio.Task[Kernel] | None = None
        self._has_context = False
        self._cells: list[list[str]] = []
        self._record = host.board.record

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
        kernel = await self._kernels.start(self.calls.handle, with_context, self._placed)
        try:
            await self._trusted(kernel, "start(globals())")
            await self._rebuild(kernel)
        except BaseException:
            await kernel.close()
            raise
        return kernel

    def _placed(self, node: str) -> None:
        self._record.event("placed", self.calls.task.peer, node=node)

    async def _rebuild(self, kernel: Kernel) -> None:
        """Run again what had worked, from the store, so that a new kernel has the old one's variables."""
        mode, self.calls.mode, cell = self.calls.mode, "replay", None
        try:
            for step in (step for step in self.steps if not step.error):
                if cell != (cell := step.cell):
                    await self._begin_cell(kernel, self._cells[cell - 1])
                self.calls.step = Step(cell, step.code)
                await kernel.run(step.code, echo=False)
        finally:
            self.calls.mode = mode

    async def _stop(self) -> None:
        if starting := self._starting:
            self._starting = None
            starting.cancel()
            await asyncio.wait([starting])
            with suppress(Exception, asyncio.CancelledError):
                await starting.result().close()

    async def _trusted(self, kernel: Kernel, call: str) -> None:
        await kernel.run(f"{_NAMES}.{call}", echo=False, trusted=True)

    async def _begin_cell(self, kernel: Kernel, cell: list[str]) -> None:
        await self._trusted(kernel, f"begin_cell(globals(), {_names_context(cell)})")

    async def select(self, task: Task) -> None:
        """Turn to another slice."""
        self.calls.task = task
        try:
            await self._trusted(await self.warm(), "start(globals())")
        except NodeLost:
            await self._stop()  # the next kernel starts on this slice

    async def run(self, code: str) -> list[Step]:
        try:
            cell = statements(code)
            if not self._allows_code:
                no_code.check(syntax_tree(code))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return [Step(len(self._cells), "", error=f"{type(error).__name__}: {error}")]
        return await self.run_statements(cell)

    async def run_statements(self, cell: list[str]) -> list[Step]:
        """Stops at the first statement that fails."""
        wants_context = (
            _names_context(cell)
            and self._kernels.input.rows.nbytes > EAGER_CONTEXT_BYTES
            and self.calls.task.rows is None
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
        lost_nodes, echo = 0, position == len(cell) - 1 and self.calls.mode == "live"
        while True:
            try:
                kernel = await self.warm(wants_context)
                if position == 0:
                    await self._begin_cell(kernel, cell)
                step = self.calls.step = Step(len(self._cells), cell[position])
                outcome = await kernel.run(step.code, echo=echo)
                break
            except NodeLost:
                await self._stop()
                if (lost_nodes := lost_nodes + 1) == MAX_LOST_NODES:
                    raise
        step.output, step.error = outcome.output, outcome.error
        if outcome.lost:
            await self._stop()
        return step


def _names_context(cell: list[str]) -> bool:
    suspects = (syntax_tree(code) for code in cell if re.search(r"\bcontext\b", code))
    return any(
        isinstance(node, ast.Name) and node.id == "context" for tree in suspects for node in ast.walk(tree)
    )
