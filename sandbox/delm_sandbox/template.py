"""The process that kernels are forked from. It runs no cell, and it cleans up when the host is gone.

A request is one byte with descriptors, of which the first is a socket for that request alone. For a kernel,
that socket is its lease: when the host's end closes, for whatever reason, the kernel and its files go.
"""

import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from textwrap import shorten

from delm_sandbox import jail, launch, wire
from delm_sandbox.errors import SandboxUnavailable

PREPARE, KERNEL = b"p", b"k"


class Template:
    def __init__(self, control: socket.socket, folder: Path, recipe: launch.Recipe) -> None:
        self._control, self._folder, self._recipe = control, folder, recipe
        self._kernels: dict[socket.socket, tuple[int, Path]] = {}
        self._selector = selectors.PollSelector()  # it has no descriptor for kernels to inherit
        self._failure: Exception | None = None

    def serve(self) -> None:
        try:
            # The jail is tried first, so that a run is refused before it has spent anything.
            if not self._recipe.unsafe and not self._recipe.cold:
                self._probe_fork()
            launch.load(self._recipe)
            self._snapshot()
            if not self._recipe.unsafe and self._recipe.cold:
                self._probe_cold_start()
        except Exception as error:
            self._failure = error
        self._selector.register(self._control, selectors.EVENT_READ)
        while True:
            for key, _ in self._selector.select():
                if key.fileobj in self._kernels:
                    self._remove(key.fileobj)
                    continue
                kind, descriptors, _, _ = socket.recv_fds(self._control, 1, 3)
                if not kind:
                    return
                self._handle(kind, socket.socket(fileno=descriptors[0]), descriptors[1:])

    def close(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for pid, _ in self._kernels.values():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            while self._kernels:
                os.waitpid(self._kernels.popitem()[1][0], 0)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _probe_fork(self) -> None:
        import delm_sandbox.jail.linux  # noqa: F401

        reader, writer = os.pipe()
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch, os.fdopen(reader) as verdict:
            if not (pid := os.fork()):
                try:
                    jail.enter([], Path(scratch))
                    os._exit(0)
                except Exception as error:
                    os.write(writer, str(error).encode())
                finally:
                    os._exit(1)
            os.close(writer)
            reason = verdict.read()
            if os.waitpid(pid, 0)[1]:
                raise SandboxUnavailable(reason or "the system killed a process for entering the jail")

    def _probe_cold_start(self) -> None:
        """A cold kernel loads Python and its libraries inside the jail, so that is tried too."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            command = launch.cold_command("cold_probe", self._recipe, Path(scratch))
            done = subprocess.run(
                command,
                input=self._recipe.to_json(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=scratch,
                errors="replace",
            )
        if done.returncode:
            reason = shorten(done.stdout, 600)
            raise SandboxUnavailable(reason or f"a jailed Python ended with status {done.returncode}")

    def _snapshot(self) -> None:
        self._recipe.readable = jail.readable_paths()
        launch.freeze()

    def _handle(self, kind: bytes, request: socket.socket, descriptors: list[int]) -> None:
        try:
            if kind == KERNEL:
                self._start(request, *descriptors)
            else:
                self._prepare(request, *descriptors)
        except Exception as error:
            launch.report(request, error)
        if request not in self._kernels:
            request.close()
        for descriptor in descriptors:
            os.close(descriptor)

    def _require_ready(self) -> None:
        if self._failure:
            raise self._failure

    def _prepare(self, request: socket.socket, table: int | None = None) -> None:
        with request.makefile("rb") as file:
            function, message = wire.decode(*wire.receive(file)[1:])
        # Only now: closing on a request that is still unread breaks the line, and the reply is lost with it.
        self._require_ready()
        launch.prepare(function, message.data, table)
        if table is not None:
            self._recipe.input_bytes += os.fstat(table).st_size
        if self._recipe.cold:
            self._recipe.steps.append((function, message.data, None if table is None else os.dup(table)))
        self._snapshot()
        launch.report(request)

    def _start(self, lease: socket.socket, listener: int, host: int) -> None:
        self._require_ready()
        scratch = Path(tempfile.mkdtemp(dir=self._folder))
        if self._recipe.cold:
            pid = self._spawn(scratch, listener, host)
        else:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()  # libraries' idle threads stay behind, which Python warns of
            if not pid:
                for inherited in (self._control, lease, *self._kernels):
                    inherited.close()
                sockets = socket.socket(fileno=listener), socket.socket(fileno=host)
                launch.become_kernel(self._recipe, scratch, *sockets)
        self._kernels[lease] = pid, scratch
        self._selector.register(lease, selectors.EVENT_READ)
        memory = self._recipe.limits.memory_for(self._recipe.input_bytes)
        launch.report(lease, data=[pid, str(scratch), memory])

    def _spawn(self, scratch: Path, listener: int, host: int) -> int:
        tables = [table for _, _, table in self._recipe.steps if table is not None]
        command = launch.cold_command("cold_start", self._recipe, scratch, listener, host)
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[listener, host, *tables], cwd=scratch
        )
        process.returncode = 0  # it is reaped with its lease, so that its id is not reused before then
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(self._recipe.to_json().encode())
        return process.pid

    def _remove(self, lease: socket.socket) -> None:
        pid, scratch = self._kernels.pop(lease)
        self._selector.unregister(lease)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        shutil.rmtree(scratch, ignore_errors=True)
        lease.close()


def main() -> None:
    control, folder, recipe = sys.argv[1:]
    template = Template(socket.socket(fileno=int(control)), Path(folder), launch.Recipe.from_json(recipe))

    def leave(*_: object) -> None:
        template.close()
        os._exit(0)  # tearing down the interpreter would only keep the host waiting

    # What the host ignores or blocks is inherited, and would break reaping and interrupts.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, leave)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        template.serve()
    finally:
        template.close()
    os._exit(0)
