"""What each peer did and when, as shares of the run's working time."""

from collections import defaultdict
from dataclasses import dataclass

from delm_rlm.core.board.record import Event
from delm_rlm.report.progress import verdict

MOST_SPANS = 3000


@dataclass
class Span:
    kind: str
    title: str
    start: float
    end: float


class Timeline:
    """Times are in seconds. The pause before a run was resumed is left out."""

    def __init__(self, events: list[Event]) -> None:
        self.lanes: dict[str, list[Span]] = defaultdict(list)
        self.length, self.left_out = 0.0, 0
        working: dict[str, Span] = {}
        origin, drawn = 0.0, 0
        for event in events:
            if event.kind == "started":
                origin, working = event.time - self.length, {}
            now = self.length = event.time - origin
            for open_span in working.values():
                open_span.end = now
            if not event.peer:
                continue
            if event.kind == "ended":
                working.pop(event.peer, None)
                continue
            if event.kind in ("admitted", "rejected"):
                span = Span(event.kind, verdict(event), now, now)
            elif event.kind in ("claimed", "thinking", "running"):
                span = working[event.peer] = Span(event.kind, event.data["task"], now, now)
            else:
                continue
            if (drawn := drawn + 1) <= MOST_SPANS:
                self.lanes[event.peer].append(span)
            else:
                self.left_out += 1
        self.lanes = dict(sorted(self.lanes.items(), key=lambda lane: (len(lane[0]), lane[0])))
