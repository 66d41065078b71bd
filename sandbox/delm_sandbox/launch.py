"""How a process becomes a kernel: forked from the template, or started cold and given the same recipe."""

import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from delm_sandbox import jail, wire
from delm_sandbox.errors import SandboxUnavailable
from delm_sandbox.limits import Limits
from delm_sandbox.table import map_table


@dataclass
class Recipe:
    preload: Sequence[str]
    limits: Limits
    unsafe: bool
    cold: bool
    readable: list[str] = field(default_factory=list)
    steps: list[tuple[str, Any, int | None]] = field(default_factory=list)
    """Each is a function, its data, and its table's descriptor."""
    input_bytes: int = 0

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        values = json.loads(text)
        return cls(**{**values, "limits": Limits(**values["limits"])})


def python_command(function: str, *arguments: object) -> list[str]:
    module, name = function.split(":")
    return [sys.executable, "-P", "-c", f"from {module} import {name}; {name}()", *map(str, arguments)]


def load(recipe: Recipe) -> None:
    for module in ("delm_sandbox.executor", *recipe.preload):
        importlib.import_module(module)


def prepare(function: str, data: Any, table: int | None) -> None:
    module, name = function.split(":")
    getattr(importlib.import_module(module), name)(data, None if table is None else map_table(table))


def freeze() -> None:
    """Keep the collector from writing to, and so copying, the pages that kernels share."""
    gc.collect()
    gc.freeze()


def report(to: socket.socket, error: BaseException | None = None, data: Any = None) -> None:
    """Tell the host how a request went. It may have stopped listening."""
    if isinstance(error, SandboxUnavailable):
        kind, data = "unavailable", str(error)
    elif error:
        kind, data = "error", f"{type(error).__name__}: {error}"
    else:
        kind = "ok"
    with suppress(ConnectionError):
        to.sendall(b"".join(wire.encode(kind, wire.Message(data))))


def become_kernel(recipe: Recipe, scratch: Path, listener: socket.socket, host: socket.socket) -> NoReturn:
    try:
        _settle(recipe, scratch)
        if recipe.cold:
            load(recipe)
            for step in recipe.steps:
                prepare(*step)
    except BaseException as error:
        report(host, error)
    else:
        from delm_sandbox import executor

        report(host)
        executor.serve(listener, host, recipe.limits)
    finally:
        os._exit(1)


def _settle(recipe: Recipe, scratch: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(1, 2)  # both are now the null device: the host's terminal is out of reach
    os.chdir(scratch)
    tempfile.tempdir = os.environ["HOME"] = os.environ["TMPDIR"] = str(scratch)
    if sys.platform == "linux":
        from delm_sandbox.jail import linux

        linux.die_first()
    jail.limit_resources(recipe.limits.memory_for(recipe.input_bytes), recipe.limits.scratch_bytes)
    if not recipe.unsafe:
        jail.enter(recipe.readable, scratch)


def cold_command(function: str, recipe: Recipe, scratch: Path, *descriptors: int) -> list[str]:
    command = python_command(f"delm_sandbox.launch:{function}", scratch, *descriptors)
    if sys.platform == "darwin" and not recipe.unsafe:
        from delm_sandbox.jail import macos

        return macos.wrap(command, recipe.readable, scratch)
    return command


def cold_probe() -> None:
    """Go as far as a cold kernel does before it has an input."""
    recipe = Recipe.from_json(sys.stdin.read())
    try:
        _settle(recipe, Path(sys.argv[1]))
        load(recipe)
    except SandboxUnavailable as error:
        sys.exit(str(error))
    except Exception as error:
        sys.exit(f"Python cannot load its libraries inside the jail ({type(error).__name__}: {error})")


def cold_start() -> NoReturn:
    scratch, listener, host = sys.argv[1:]
    recipe = Recipe.from_json(sys.stdin.read())
    become_kernel(recipe, Path(scratch), socket.socket(fileno=int(listener)), socket.socket(fileno=int(host)))
