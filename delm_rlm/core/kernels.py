"""What a provider of kernels does, and the provider that runs them on this machine."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from delm_sandbox import Outcome, Sandbox, SandboxError, SandboxUnavailable, SharedTable
from delm_sandbox.calls import Handler

from delm_rlm.errors import InputError
from delm_rlm.inputs import Input

_INPUT = "delm_rlm.core.in_kernel.input"


class NodeLost(SandboxError):
    """A kernel went with its machine. Its calls to the host have ended, and a new kernel may do the work."""


class Kernel(Protocol):
    async def run(self, code: str, *, echo: bool = True, trusted: bool = False) -> Outcome:
        """If this raises, because it was cancelled, `on_call` failed or the node was lost, it is closed."""

    async def close(self) -> None: ...


class Kernels(Protocol):
    """A supply of kernels that hold one input."""

    input: Input
    has_context: bool
    """Whether new kernels start with the input's text already built."""

    async def load(self) -> None:
        """Raises InputError if kernels cannot run. Call it before paying for anything."""

    async def start(
        self, on_call: Handler, with_context: bool, on_placed: Callable[[str], None] | None = None
    ) -> Kernel:
        """`on_placed` is told the node, if the kernel is on a cluster."""

    async def close(self) -> None: ...


class LocalKernels:
    """Nothing is started, and no jail is needed, until `load`."""

    def __init__(self, start_sandbox: Callable[[], Sandbox], input: Input) -> None:
        self._start_sandbox, self.input = start_sandbox, input
        self._sandbox: Sandbox | None = None
        self._tables: list[SharedTable] = []
        self.has_context = False
        self._loaded = False
        self._preparing = asyncio.Lock()

    async def load(self) -> None:
        async with self._preparing:
            if self._loaded:
                return
            self._sandbox = self._sandbox or self._start_sandbox()
            try:
                if not self._tables:
                    self._share()
            except SandboxError as error:
                raise InputError(f"Cannot run here: {error}.") from None
            try:
                for table, shared in zip(self.input.each_table, self._tables, strict=True):
                    about = {"name": table.name, "is_text": table.is_text, "ambiguous": list(table.ambiguous)}
                    about |= {"ends": [stop for _, stop in table.spans]}
                    await self._sandbox.prepare(f"{_INPUT}:load", about, shared)
            except SandboxUnavailable as error:
                advice = "--unsafe-no-jail runs the model's code anyway, with full access to this machine."
                raise InputError(f"Kernels cannot be jailed here: {error}. {advice}") from None
            self._loaded = True

    def _share(self) -> None:
        """The host then reads the same copy."""
        self._tables = [SharedTable(table.rows) for table in self.input.each_table]
        mapped = [
            replace(t, rows=shared.table)
            for t, shared in zip(self.input.each_table, self._tables, strict=True)
        ]
        self.input = (
            replace(self.input, tables={t.name: t for t in mapped}) if self.input.tables else mapped[0]
        )

    async def start(
        self, on_call: Handler, with_context: bool, on_placed: Callable[[str], None] | None = None
    ) -> Kernel:
        """A large input's text is built when first named, and in the template, so that forks share it."""
        await self.load()
        assert self._sandbox
        async with self._preparing:
            if with_context and not self.has_context:
                await self._sandbox.prepare(f"{_INPUT}:build_context")
                self.has_context = True
        return await self._sandbox.kernel(on_call)

    async def close(self) -> None:
        if self._sandbox:
            await self._sandbox.close()
        for table in self._tables:
            table.close()
