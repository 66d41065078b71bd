"""One input's kernels on one node, and the messages by which the user's process works them.

Each message is about one kernel. `Load`, `Start` and `Run` are each answered by a result or an exception.
"""

import asyncio
import itertools
import pickle
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from delm_sandbox import CallError, Message, Outcome

from delm_rlm.core.kernels import Kernel, LocalKernels
from delm_rlm.inputs import Input
from delm_rlm.settings import Settings


@dataclass(frozen=True)
class Load:
    input: Input
    settings: dict[str, Any]


@dataclass(frozen=True)
class Start:
    with_context: bool


@dataclass(frozen=True)
class Run:
    code: str
    echo: bool
    trusted: bool


class Close:
    pass


@dataclass(frozen=True)
class Call:
    """From a kernel to the host. Many may be unanswered at once."""

    number: int
    name: str
    message: Message


@dataclass(frozen=True)
class Reply:
    number: int
    result: Message | CallError


def frame(kernel: int, message: object) -> bytes:
    body = pickle.dumps((kernel, message), protocol=5)
    return len(body).to_bytes(8) + body


async def frames(reader: asyncio.StreamReader) -> AsyncIterator[tuple[int, Any]]:
    with suppress(EOFError, OSError):
        while True:
            yield pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(8))))


class Node:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._provider: LocalKernels | None = None
        self._kernels: dict[int, Kernel] = {}
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._replies: dict[int, asyncio.Future[Message | CallError]] = {}
        self._call_numbers = itertools.count()

    async def serve(self, reader: asyncio.StreamReader) -> None:
        try:
            async for kernel, message in frames(reader):
                if not isinstance(message, Reply):
                    self._begin(kernel, message)
                elif (reply := self._replies.get(message.number)) and not reply.done():
                    reply.set_result(message.result)
                del message  # it may hold a second copy of the input
        finally:
            if self._provider:
                await self._provider.close()

    def _begin(self, kernel: int, request: Load | Start | Run | Close) -> None:
        if earlier := self._requests.get(kernel):  # only `Close` comes before the last request is answered
            earlier.cancel()
        self._requests[kernel] = asyncio.create_task(self._answer(kernel, request))

    async def _answer(self, kernel: int, request: Load | Start | Run | Close) -> None:
        try:
            self._write(frame(kernel, await self._do(kernel, request)))
        except Exception as error:
            self._write(frame(kernel, error))
        del self._requests[kernel]

    async def _do(self, kernel: int, request: Load | Start | Run | Close) -> Outcome | None:
        match request:
            case Load(input, settings):
                self._provider = LocalKernels(Settings.model_construct(**settings).sandbox, input)
                await self._provider.load()
            case Start(with_context):
                assert self._provider
                self._kernels[kernel] = await self._provider.start(partial(self._call, kernel), with_context)
            case Run(code, echo, trusted):
                return await self._kernels[kernel].run(code, echo=echo, trusted=trusted)
            case Close() if kernel in self._kernels:
                await self._kernels.pop(kernel).close()
        return None

    async def _call(self, kernel: int, name: str, message: Message) -> Message:
        number = next(self._call_numbers)
        reply = self._replies[number] = asyncio.Future()
        try:
            self._write(frame(kernel, Call(number, name, message)))
            if isinstance(result := await reply, CallError):
                raise result
            return result
        finally:
            del self._replies[number]
