"""An event loop in a thread of its own, so that calls work the same inside and outside another loop."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from delm_rlm.errors import InputError

T = TypeVar("T")
OTHER_PROCESS = (
    "A Workspace belongs to the process that made it, which has its kernels and its connections. "
    "Make one in each worker: they share the store, so no row is paid for twice."
)


def _cancel(task: asyncio.Task[Any], again: bool) -> None:
    if again or not task.cancelling():
        task.cancel()


class Background:
    """Work that is cancelled first stores what it has in flight. Cancelled again, it ends at once."""

    def __init__(self) -> None:
        self._loop, self._owner = asyncio.new_event_loop(), os.getpid()
        self._submitted: set[asyncio.Task[Any]] = set()
        self._closing: asyncio.Task[Any] | None = None
        self._thread = threading.Thread(target=self._loop.run_forever, name="delm-rlm", daemon=True)
        self._thread.start()

    def _submit(self, work: Coroutine[Any, Any, T]) -> tuple[Future[T], Callable[[bool], None]]:
        """A future that ends only when the work has, and the way to cancel the work."""
        if os.getpid() != self._owner or self._loop.is_closed():
            work.close()
            raise InputError(OTHER_PROCESS if os.getpid() != self._owner else "This workspace is closed.")
        ended, tasks = Future[T](), list[asyncio.Task[T]]()
        ended.set_running_or_notify_cancel()

        def start() -> None:
            tasks.append(task := self._loop.create_task(work))
            self._submitted.add(task)
            task.add_done_callback(end)

        def end(task: asyncio.Task[T]) -> None:
            self._submitted.discard(task)
            if error := InputError("This workspace is closed.") if task.cancelled() else task.exception():
                ended.set_exception(error)
            else:
                ended.set_result(task.result())

        def cancel(again: bool) -> None:
            if not ended.done():
                self._loop.call_soon_threadsafe(lambda: _cancel(tasks[0], again))

        self._loop.call_soon_threadsafe(start)
        return ended, cancel

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        ended, cancel = self._submit(work)
        try:
            return ended.result()
        except KeyboardInterrupt:
            cancel(False)
            ended.exception()
            raise
        finally:
            cancel(True)  # after a second Ctrl-C

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread:
            return await work
        ended, cancel = self._submit(work)
        try:
            return await asyncio.wrap_future(ended)
        finally:
            cancel(False)

    def abandon(self) -> None:
        """End all work at once, without what it has in flight."""

        def cancel_all() -> None:
            for task in self._submitted - {self._closing}:
                task.cancel()

        with suppress(RuntimeError):  # it is closed already
            self._loop.call_soon_threadsafe(cancel_all)

    def close(self, *cleanups: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def wind_up() -> None:
            self._closing = asyncio.current_task()
            for tasks in (self._submitted.copy, asyncio.all_tasks):
                others = [task for task in tasks() if task is not self._closing]
                for task in others:
                    _cancel(task, again=False)
                await asyncio.gather(*others, return_exceptions=True)
            for cleanup in cleanups:
                await cleanup()

        if os.getpid() == self._owner and not self._loop.is_closed():
            self.wait(wind_up())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
