"""Kernels' templates that fork from one process, since their imports take longer than most tests do.

All else is as in the product. The sandbox's own tests, and every command, start theirs from nothing.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


class Templates:
    """Stands in for the `subprocess` module of `delm_sandbox.sandbox`."""

    DEVNULL, TimeoutExpired = subprocess.DEVNULL, subprocess.TimeoutExpired

    _process = None

    def Popen(self, command, env, pass_fds, **_):
        if not self._process:
            self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                own = [sys.executable, __file__, str(theirs.fileno())]
                options = {"pass_fds": [theirs.fileno()], "stdout": subprocess.DEVNULL, "cwd": "/"}
                self._process = subprocess.Popen(own, env=env, start_new_session=True, **options)
        socket.send_fds(self._line, [json.dumps([command[-2:], env]).encode()], pass_fds)
        return Forked(int(self._line.recv(20)))

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Forked:
    def __init__(self, pid):
        self.pid = pid

    def terminate(self, how=signal.SIGTERM):
        with suppress(ProcessLookupError):
            os.kill(self.pid, how)

    def wait(self, _=None):
        with suppress(ProcessLookupError):
            while os.kill(self.pid, 0) is None:
                time.sleep(0.002)


def serve(line):
    import delm_sandbox.executor  # noqa: F401
    from delm_sandbox import template

    import delm_rlm.toolkits.preload  # noqa: F401

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(line, 2**16, 1))[0]:
        request, (control,), _, _ = received
        (folder, recipe), environment = json.loads(request)
        if not (pid := os.fork()):
            line.close()
            os.chdir(Path(folder))
            os.environ.update(environment)
            sys.argv = ["template", str(control), folder, recipe]
            template.main()
        os.close(control)
        line.send(str(pid).encode())


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
