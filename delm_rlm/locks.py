"""Locks that processes share through files."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout


def try_lock(path: Path) -> ExitStack | None:
    """Held until the result is closed, from any thread, or its process dies. None if it is held already."""
    lock, held = FileLock(path, thread_local=False), ExitStack()
    try:
        held.enter_context(lock.acquire(blocking=False))
    except Timeout:
        return None
    return held
