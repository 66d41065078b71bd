"""Starts Ray's driver, and keeps it for as long as anything uses it.

It is a child process because Ray reads its settings and token once in a process, prints to standard output,
and hands its environment, with any keys, to all that it starts.
"""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path

from delm_rlm.errors import InputError
from delm_rlm.settings import LOCAL

_MAIN = "from delm_rlm.cluster.driver import main; main()"
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # it has this effect on every system
_NO_UPLOAD = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}  # under `uv run`, Ray would upload the working folder

_changing = threading.Lock()
_drivers: dict[str, tuple[Path, ExitStack]] = {}
_users: Counter[str] = Counter()


@contextmanager
def connected(address: str) -> Iterator[Path]:
    """Gives the driver's socket. Blocks while Ray starts or stops."""
    with _changing:
        if address not in _drivers:
            with ExitStack() as stack:
                _drivers[address] = _start_driver(address, stack), stack.pop_all()
        _users[address] += 1
    try:
        yield _drivers[address][0]
    finally:
        with _changing:
            _users[address] -= 1
            if not _users[address]:
                _drivers.pop(address)[1].close()


def _start_driver(address: str, stack: ExitStack) -> Path:
    # Only this user can enter the folder. It is in /tmp because a socket's path must be short.
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="delm-ray-", dir="/tmp")))
    path, log = home / "driver", stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
    control, theirs = socket.socketpair()
    with control, theirs:
        if (ray := sys.modules.get("ray")) and ray.is_initialized():
            from delm_rlm.cluster.driver import serve

            thread = threading.Thread(target=asyncio.run, args=[serve(path, theirs.dup())], daemon=True)
            thread.start()
            stack.callback(thread.join)
        else:
            (empty := home / "empty").mkdir()  # Ray adds the working folder to its workers' import path
            child = subprocess.Popen(
                [sys.executable, "-Pc", _MAIN, address, str(path)],
                env=local_environment(home) if address == LOCAL else _joining_environment(address),
                cwd=empty,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for this process to handle
            )
            stack.callback(child.wait)
        held = stack.enter_context(control.dup())
    if not held.recv(1):
        log.seek(0)
        cause = log.read().strip().rpartition("\n")[2]
        raise InputError(
            f"Ray could not start here: {cause}"
            if address == LOCAL
            else f"Cannot join the Ray cluster at {address}: {cause}\nThis machine must be one of its nodes."
        )
    return path


def local_environment(home: Path) -> dict[str, str]:
    """For a node that listens on loopback only, and contacts nothing else."""
    # Without this file, Ray asks three clouds' metadata services where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(("HOME", "RAY_TMPDIR", "TMPDIR"), str(home)),
        **_LOOPBACK,
        **_NO_UPLOAD,
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code through the cluster
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or Ray may report that statistics are off
    }


def _joining_environment(address: str) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in (*_INHERITED, "HOME", "TMPDIR") or name.startswith("RAY_")
    }
    kept.pop("RAY_RUNTIME_ENV_HOOK", None)  # it too may upload files
    # Ray would otherwise swap a loopback address for the one by which this machine reaches the internet.
    return kept | _NO_UPLOAD | (_LOOPBACK if address != "auto" and _is_loopback(address) else {})


def _is_loopback(address: str) -> bool:
    """Raises InputError if nothing listens there, which Ray takes minutes to say."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise InputError(f"--cluster takes HOST:PORT, `auto` or `local`, not {address!r}.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=10) as probe:
            return ip_address(probe.getpeername()[0]).is_loopback
    except (OSError, UnicodeError) as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from None
