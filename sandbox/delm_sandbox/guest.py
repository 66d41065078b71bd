"""Calls to the host, for code that runs inside a kernel."""

import ast
import itertools
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any

from delm_sandbox import wire
from delm_sandbox.errors import CallError
from delm_sandbox.wire import Message


class _Line:
    """Threads of its own do the I/O, so an interrupt in a cell never cuts a message in two."""

    def __init__(self, host: socket.socket) -> None:
        self._host = host
        self._replies = host.makefile("rb")
        self._numbers = itertools.count(1)
        self._outbox: SimpleQueue[list[bytes]] = SimpleQueue()
        self._waiting: dict[int, Future[list[bytes]]] = {}
        for step in (self._send, self._receive):
            threading.Thread(target=_repeat, args=[step], daemon=True).start()

    def call(self, name: str, message: Message) -> Message:
        number = next(self._numbers)
        parts = wire.encode(name, message, number)
        if wire.too_large(parts[0]):
            raise CallError(wire.TOO_LARGE)
        reply = self._waiting[number] = Future()
        self._outbox.put(parts)
        kind, answer = wire.decode(*reply.result())
        if kind == "error":
            raise CallError(answer.data)
        return answer

    def _send(self) -> None:
        for part in self._outbox.get():
            self._host.sendall(part)

    def _receive(self) -> None:
        number, *body = wire.receive(self._replies)
        self._waiting.pop(number).set_result(body)


def _repeat(step: Callable[[], None]) -> None:
    try:
        while True:
            step()
    finally:
        os._exit(1)  # with the line broken, callers would wait for ever


_line: _Line | None = None

around_cells: Callable[[ast.Module, dict[str, Any]], AbstractContextManager[None]] | None = None
"""Each cell that is not trusted runs inside this. It gets the cell's tree, to change, and the variables."""


def connect(host: socket.socket) -> None:
    """Called once, as the kernel starts."""
    global _line
    _line = _Line(host)


def call(name: str, message: Message) -> Message:
    """Send a message to the host's handler and wait for its reply. Any thread may call."""
    if _line is None:
        raise CallError("calls to the host work only inside a kernel")
    return _line.call(name, message)
