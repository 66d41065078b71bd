"""The provider of kernels on a cluster: the user's end of what node.py serves."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from delm_sandbox import CallError, Message, Outcome
from delm_sandbox.calls import Handler
from delm_sandbox.kernel import DIED

from delm_rlm.cluster.connection import connected
from delm_rlm.cluster.node import Call, Close, Load, Reply, Run, Start, frame, frames
from delm_rlm.core.kernels import Kernel, NodeLost
from delm_rlm.errors import InputError, Stopped
from delm_rlm.inputs import Input
from delm_rlm.llm.config import ModelSettings
from delm_rlm.settings import Settings

PATIENCE_SECONDS = 120
_SLICE_BYTES = 2**22


def _for_kernels(input: Input) -> Input:
    tables = {name: _for_kernels(table) for name, table in input.tables.items()}
    return replace(input, paths=(), originals={}, spellings={}, tables=tables)


class RayKernels:
    """Keeps an actor on each node, up to one for each peer. Use it from one event loop."""

    def __init__(self, address: str, settings: Settings, input: Input) -> None:
        self.input, self.has_context = input, False
        self._address, self._most_nodes = address, settings.peers
        self._load = Load(
            _for_kernels(input),
            settings.model_dump(exclude={*ModelSettings.model_fields, "store"}),
        )
        self._nodes: list[_RemoteNode] = []
        self._numbers = itertools.count(1)
        self._held, self._holding = ExitStack(), threading.Lock()
        self._driver: Path | None = None
        self._adding = asyncio.Lock()
        self._deadline: float | None = None

    async def load(self) -> None:
        """Raises InputError unless every node can run a jailed kernel."""
        self._deadline = None
        await self._ready_nodes(wait_for_all=True)

    async def start(
        self, on_call: Handler, with_context: bool, on_placed: Callable[[str], None] | None = None
    ) -> Kernel:
        self.has_context |= with_context
        node = min(await self._ready_nodes(), key=lambda node: len(node.kernels))
        kernel = _RemoteKernel(node, next(self._numbers), on_call)
        await kernel.request(Start(self.has_context))
        if on_placed:
            on_placed(node.id)
        return kernel

    async def close(self) -> None:
        await asyncio.gather(*(node.close() for node in self._nodes))
        await asyncio.to_thread(self._disconnect)

    async def _ready_nodes(self, wait_for_all: bool = False) -> list["_RemoteNode"]:
        while True:
            await self._add_nodes()
            ready = [node for node in self._nodes if node.is_ready]
            if ready and (len(ready) == len(self._nodes) or not wait_for_all):
                self._deadline = None
                return ready
            refusals = [node.refusal for node in self._nodes if node.refusal]
            if refusals and (len(refusals) == len(self._nodes) or wait_for_all):
                self._nodes = [node for node in self._nodes if not node.refusal]  # the next run tries again
                raise InputError(refusals[0])
            # Shared, so that the tasks still queued do not each wait as long again.
            self._deadline = self._deadline or time.monotonic() + PATIENCE_SECONDS
            if time.monotonic() > self._deadline:
                raise Stopped("The cluster has no node for kernels. Run the same command to go on.")
            await asyncio.sleep(0.1)

    async def _add_nodes(self) -> None:
        async with self._adding:
            driver, load = self._driver or await asyncio.to_thread(self._connect), b""
            self._nodes = [node for node in self._nodes if node.refusal or not node.life.done()]
            with suppress(OSError):  # a driver that has lost its cluster exits
                while len(self._nodes) < self._most_nodes:
                    reader, writer = await asyncio.open_unix_connection(driver)
                    with ExitStack() as on_failure:
                        on_failure.callback(writer.close)
                        writer.write(f"{' '.join(node.id for node in self._nodes)}\n".encode())
                        if not (name := (await reader.readline()).decode().strip()):
                            return
                        load = load or await asyncio.to_thread(frame, 0, self._load)
                        self._nodes.append(_RemoteNode(name, reader, writer, load))
                        on_failure.pop_all()

    def _connect(self) -> Path:
        with self._holding:  # a cancelled caller leaves this running
            self._driver = self._driver or self._held.enter_context(connected(self._address))
            return self._driver

    def _disconnect(self) -> None:
        with self._holding:
            self._held.close()


class _RemoteNode:
    def __init__(
        self, id: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, load: bytes
    ) -> None:
        self.id, self._reader, self._writer = id, reader, writer
        self.kernels: dict[int, _RemoteKernel] = {}
        self.is_ready = False
        self.refusal: str | None = None
        self._unsent = memoryview(load)
        self.life = asyncio.create_task(self._live())

    def send(self, kernel: int, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame(kernel, message))

    async def close(self) -> None:
        self.life.cancel()
        self._writer.transport.abort()
        await asyncio.wait([self.life])

    async def _live(self) -> None:
        try:
            with closing(self._writer), suppress(OSError):
                if await self._load():
                    self.is_ready = True
                    async for number, message in frames(self._reader):
                        if kernel := self.kernels.get(number):
                            kernel.receive(message)
        finally:
            self.is_ready = False
            for kernel in self.kernels.values():
                kernel.receive(
                    NodeLost(f"Node {self.id[:8]} of the cluster was lost while running a kernel.")
                )

    async def _load(self) -> bool:
        unsent, self._unsent = self._unsent, memoryview(b"")
        if lacking := (await self._reader.readline()).decode().strip():
            self.refusal = (
                f"Node {self.id[:8]} of the cluster cannot run kernels: {lacking}\n"
                f"Every node needs delm-rlm {version('delm-rlm')}, with the `ray` extra."
            )
            return False
        for start in range(0, len(unsent), _SLICE_BYTES):  # or the writer would copy it all
            self._writer.write(unsent[start : start + _SLICE_BYTES])
            await self._writer.drain()
        async for _, error in frames(self._reader):
            self.refusal = error and f"On node {self.id[:8]} of the cluster: {error}"
            return not error
        return False


class _RemoteKernel:
    def __init__(self, node: _RemoteNode, number: int, on_call: Handler) -> None:
        self._node, self._number, self._on_call = node, number, on_call
        self._results: asyncio.Queue[Outcome | Exception | None] = asyncio.Queue()
        self._calls: set[asyncio.Task[None]] = set()
        node.kernels[number] = self

    async def run(self, code: str, *, echo: bool = True, trusted: bool = False) -> Outcome:
        return await self.request(Run(code, echo, trusted)) if self._number in self._node.kernels else DIED

    async def close(self) -> None:
        if self._node.kernels.pop(self._number, None):
            self._node.send(self._number, Close())
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def request(self, request: Start | Run) -> Any:
        """If this raises, the kernel is closed."""
        try:
            self._node.send(self._number, request)
            if isinstance(result := await self._results.get(), NodeLost):
                await asyncio.gather(*self._calls)  # what they are paying for gets stored
            if isinstance(result, Exception):
                raise result
        except BaseException:
            await self.close()
            raise
        if result and result.lost:
            await self.close()
        return result

    def receive(self, message: Call | Outcome | Exception | None) -> None:
        if isinstance(message, Call):
            self._calls.add(task := asyncio.create_task(self._answer(message)))
            task.add_done_callback(self._calls.discard)
        else:
            self._results.put_nowait(message)

    async def _answer(self, call: Call) -> None:
        result: Message | CallError
        try:
            try:
                result = await self._on_call(call.name, call.message)
            except CallError as error:
                result = CallError(str(error))
            self._node.send(self._number, Reply(call.number, result))
        except Exception as error:  # it might hold a request with its key, so it stays here
            self._results.put_nowait(error)
