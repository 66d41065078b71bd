"""Hands a workspace's events to the user's callback, and to the progress display of their call."""

import logging
import sys
from collections.abc import Coroutine
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

from delm_rlm.core.board import runs
from delm_rlm.core.board.record import Event, Record
from delm_rlm.core.board.store import Store
from delm_rlm.report.progress import Listener, on_stderr

T = TypeVar("T")
_display: ContextVar[Listener | None] = ContextVar("display", default=None)


def _notebook_shell() -> Any:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return shell if hasattr(shell, "kernel") else None


class Watcher:
    store: Store

    def __init__(self, callback: Listener | None, progress: bool | None) -> None:
        self._callback, self._has_raised = callback, False
        self._records: dict[str, Record] = {}
        self._showing = on_stderr if progress else None
        if shell := _notebook_shell():
            from delm_rlm.report import notebook

            notebook.draw_results(shell)
            self._showing = None if progress is False else notebook.in_cell
        self.is_wanted = bool(callback or self._showing)

    async def watch(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._showing:
            return await work
        with self._showing() as display:
            _display.set(display)
            return await work

    def __call__(self, event: Event) -> None:
        if event.kind == "started":
            self._records[event.run] = Record(self.store, runs.find(self.store, event.run))
        paid = [used for used in self._records[event.run].usage().values() if used["calls"]]
        costs = [used["cost"] for used in paid]
        spent = {"calls": sum(used["calls"] for used in paid), "cost": None if None in costs else sum(costs)}
        event = replace(event, data=event.data | {"spent": spent})
        for listener in filter(None, [_display.get(), self._callback]):
            try:
                listener(event)
            except BaseException:  # the run is being paid for, and matters more than its display
                if not self._has_raised:
                    logging.getLogger("delm_rlm").exception(
                        "An on_event callback raised. The run goes on, and later errors are not shown."
                    )
                self._has_raised = True
