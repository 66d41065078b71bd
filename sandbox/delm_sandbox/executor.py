"""The Jupyter kernel that runs inside the jail."""

import ast
import asyncio
import builtins
import logging
import mmap
import random
import signal
import socket
import sys
import types
import warnings
from contextlib import nullcontext
from typing import Any

import zmq
from ipykernel.kernelbase import Kernel
from jupyter_client.session import Session
from zmq.eventloop.zmqstream import ZMQStream

from delm_sandbox import guest, policy
from delm_sandbox.limits import MIB, Limits
from delm_sandbox.output import ERROR_CHARS, OUT_OF_MEMORY, Capped, cap
from delm_sandbox.wire import SESSION_KEY


class PlainPython(Kernel):
    """An ipykernel without IPython's shell: no magics, no history, and output that rides on the reply."""

    implementation = "delm_sandbox"

    def __init__(self, output_chars: int, **options: Any) -> None:
        super().__init__(_execute_sleep=0, **options)
        main = sys.modules["__main__"] = types.ModuleType("__main__")  # dataclasses look their module up
        self._variables = vars(main)
        self._variables["__builtins__"] = builtins
        self._output = sys.stdout = sys.stderr = Capped(output_chars)

    async def do_execute(self, code: str, *_: Any, **__: Any) -> dict[str, Any]:
        cell_meta = self.get_parent("shell")["metadata"]
        reply = {"status": "ok"}
        try:
            around = None if cell_meta["trusted"] else guest.around_cells
            if not cell_meta["trusted"]:
                policy.check(code, self._variables)
            tree = ast.parse(code, "<cell>")
            with _reserve(), around(tree, self._variables) if around else nullcontext():
                self._run(tree, cell_meta["echo"])
        except BaseException as error:
            reply = {"status": "error", "ename": type(error).__name__, "evalue": _describe(error)}
        return {**reply, "output": self._output.take().encode(errors="replace").decode()}

    def _run(self, tree: ast.Module, echo: bool) -> None:
        last = None
        if echo and tree.body and isinstance(final := tree.body[-1], ast.Expr):
            last = compile(ast.Expression(final.value), "<cell>", "eval")
            tree.body.pop()
        exec(compile(tree, "<cell>", "exec"), self._variables)
        if last and (value := eval(last, self._variables)) is not None:
            print(repr(value), file=self._output)


def _reserve() -> mmap.mmap:
    """Memory held back while a cell runs, so that one which takes all the rest can still be reported."""
    try:
        return mmap.mmap(-1, 16 * MIB, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None


def _describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    try:
        detail = str(error)
    except Exception:
        detail = ""
    if isinstance(error, ImportError) and error.path:
        detail = detail.replace(f" ({error.path})", "")
    text = f"{type(error).__name__}: {detail}" if detail else type(error).__name__
    return cap(text, ERROR_CHARS).encode(errors="replace").decode()


def serve(listener: socket.socket, host: socket.socket, limits: Limits) -> None:
    """Run cells until killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # ipykernel lets it through while a cell runs
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"
    guest.connect(host)
    asyncio.run(_serve(listener, limits))


async def _serve(listener: socket.socket, limits: Limits) -> None:
    context = zmq.Context()
    shell = context.socket(zmq.ROUTER)
    shell.handshake_ivl = 0  # the host may be busy for long
    shell.setsockopt(zmq.USE_FD, listener.detach())
    shell.bind("ipc://shell")  # only a label: the socket is already connected
    kernel = PlainPython(
        limits.output_chars,
        session=Session(key=SESSION_KEY, username="kernel"),
        shell_stream=ZMQStream(shell),
        control_stream=ZMQStream(context.socket(zmq.ROUTER)),  # never bound, but ipykernel 6 needs one
        iopub_socket=context.socket(zmq.PUB),
        log=logging.Logger("kernel", logging.CRITICAL),
    )
    kernel.start()
    await asyncio.Future()
