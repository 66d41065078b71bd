"""Ctrl-C in a command. This is loaded before any library, so that it is heard from the start."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_ECHO_SECONDS = 0.05  # `timeout` and the like pass one signal on twice
_SHOW_CURSOR = "\x1b[?25h"


def leave(message: str = "Interrupted.") -> None:
    """An exception could be swallowed, by an import or a finaliser. The store is safe from a sudden end."""
    with suppress(OSError):
        os.write(2, f"{_SHOW_CURSOR * os.isatty(2)}{message}\n".encode())
    os._exit(130)


def leave_at_once() -> None:
    signal.signal(signal.SIGINT, lambda *_: leave())


@contextmanager
def winding_up(advice: str) -> Iterator[None]:
    """Meanwhile the first Ctrl-C is a KeyboardInterrupt, on which work in flight is stored."""
    first = 0.0

    def heard(*_: object) -> None:
        nonlocal first
        if not first:
            first = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() > first + _ECHO_SECONDS:
            leave(f"Interrupted. Calls in flight are lost, and may be billed. All else is kept. {advice}")

    before = signal.signal(signal.SIGINT, heard)
    try:
        yield
    except KeyboardInterrupt:
        leave(f"Interrupted. What was paid for is kept. {advice}")
    finally:
        signal.signal(signal.SIGINT, before)
