"""Locks that processes share through files. A file stays only as long as its lock is held."""

from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PERMANENT = ("open", "guard")


def _guard(folder: Path) -> ExitStack:
    """Nobody may open a file that another is about to delete, or both would think that they hold it."""
    held = ExitStack()
    held.enter_context(FileLock(folder / "guard").acquire(poll_interval=0.002))
    return held


def _acquire(path: Path) -> FileLock | None:
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _release(lock: FileLock) -> None:
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)


def try_lock(path: Path) -> ExitStack | None:
    """Held until the result is closed, from any thread, or its process dies. None if it is held already."""
    with _guard(path.parent):
        if not (lock := _acquire(path)):
            return None

    def release() -> None:
        with suppress(OSError), _guard(path.parent):
            _release(lock)
        lock.release()

    held = ExitStack()
    held.callback(release)
    return held


def is_held(path: Path) -> bool:
    """The file of a holder that has died is deleted."""
    with _guard(path.parent):
        if lock := _acquire(path):
            _release(lock)
    return lock is None


def sweep(folder: Path) -> None:
    for path in folder.iterdir():
        if path.name not in _PERMANENT:
            is_held(path)
