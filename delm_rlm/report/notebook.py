"""In a notebook: results drawn as charts, and a progress bar that needs no widgets."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.display import display

from delm_rlm.core.board.record import Event
from delm_rlm.report.page import fragment
from delm_rlm.report.progress import Listener, Progress
from delm_rlm.results import Answer
from delm_rlm.tally.result import Tally

SECONDS_BETWEEN_FRAMES = 0.2


def draw_results(shell: Any) -> None:
    formatter = shell.display_formatter.formatters["text/html"]
    formatter.for_type(Answer, lambda answer: fragment("answer", answer))
    formatter.for_type(Tally, lambda tally: fragment("tally", tally))


@contextmanager
def in_cell() -> Iterator[Listener]:
    progress, drawn = Progress(), 0.0

    def frame() -> dict[str, str]:
        return {"text/html": fragment("progress", progress), "text/plain": progress.summary()}

    def redraw(event: Event) -> None:
        nonlocal drawn
        progress.update(event)
        # A peer that waits for the model sends nothing for a while, so that frame is never skipped.
        if event.kind in ("thinking", "progress") or time.monotonic() > drawn + SECONDS_BETWEEN_FRAMES:
            drawn = time.monotonic()
            handle.update(frame(), raw=True)

    handle = display(frame(), raw=True, display_id=True)
    try:
        yield redraw
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)
