"""A run in progress, as its events tell it, and how a terminal or a pipe shows that."""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from delm_rlm.core.board.record import Event
from delm_rlm.report.wording import counted, duration, money, one_line

Listener = Callable[[Event], None]
MOST_PEERS_SHOWN, MOST_REJECTIONS_PIPED, SECONDS_BETWEEN_LINES = 8, 5, 15
_SECONDS_A_WAIT_IS_SHOWN = 3


def verdict(event: Event) -> str:
    data = event.data
    if event.kind == "rejected":
        return f"{data['task']}: the {data['check']} check rejected its {data['proposal']}: {data['reason']}"
    return f"{data['task']}: the gate admitted its {data['proposal']} as {data['status']}"


class Progress:
    def __init__(self) -> None:
        self.started = time.time()
        self.done = self.needed = 0
        self.peers: dict[str, str] = {}
        self.verdicts: deque[Event] = deque(maxlen=3)
        self.seen: Counter[str] = Counter()
        self._spent = {"calls": 0, "cost": None}
        self._first: Event | None = None
        self._left: float | None = None
        self._waiting: Event | None = None

    def update(self, event: Event) -> None:
        data = event.data
        self.seen[event.kind] += 1
        self._spent = data["spent"]
        doing = {
            "claimed": "starting",
            "thinking": f"waiting for the model, turn {data.get('turn')}",
            "running": "running code",
        }
        if event.peer and event.kind in doing:
            self.peers[event.peer] = f"{data['task']}: {doing[event.kind]}"
        elif event.peer and event.kind == "ended":
            self.peers[event.peer] = "idle"
        elif event.kind in ("admitted", "rejected"):
            self.verdicts.append(event)
        elif event.kind == "waiting":
            self._waiting = event
        elif event.kind == "progress":
            self.done, self.needed = data["done"], data["needed"]
            first = self._first = self._first or event
            if (gained := self.done - first.data["done"]) > 0:
                self._left = (self.needed - self.done) * (event.time - first.time) / gained

    def summary(self) -> str:
        parts = [f"{self.done:,} of {self.needed:,} rows judged" if self.needed else "working"]
        if self._left:
            parts.append(f"about {duration(self._left)} left")
        if calls := self._spent["calls"]:
            parts.append(f"{counted(calls, 'call')}, {money(self._spent)}")
        if self._waiting and time.time() < self._waiting.time + _SECONDS_A_WAIT_IS_SHOWN:
            parts.append(f"waiting: {one_line(self._waiting.data['reason'])}")
        return " | ".join([duration(time.time() - self.started), *parts])

    def __rich__(self) -> Group:
        def line(text: str, style: str = "") -> Text:
            return Text(one_line(text), style, no_wrap=True, overflow="ellipsis")

        peers = sorted(self.peers.copy().items(), key=lambda peer: (peer[1] == "idle", len(peer[0]), peer[0]))
        hidden = len(peers) - MOST_PEERS_SHOWN
        bar = ProgressBar(self.needed or None, self.done, width=60, complete_style="blue", pulse_style="blue")
        return Group(
            bar,
            Text(),  # the bar does not end its line
            Text(self.summary(), "bold"),
            *(
                line(f"{name}: {doing}", "dim" * (doing == "idle"))
                for name, doing in peers[:MOST_PEERS_SHOWN]
            ),
            *([line(f"and {counted(hidden, 'more peer')}", "dim")] if hidden > 0 else []),
            *(
                [line(f"gate: {self.seen['admitted']:,} admitted, {self.seen['rejected']:,} rejected")]
                if peers
                else []
            ),
            *(line(verdict(e), "red" if e.kind == "rejected" else "green") for e in self.verdicts.copy()),
        )


@contextmanager
def on_stderr() -> Iterator[Listener]:
    progress, console, printed = Progress(), Console(stderr=True), 0.0
    causes: set[str] = set()

    def print_some(event: Event) -> None:
        nonlocal printed
        progress.update(event)
        if event.kind == "rejected" and progress.seen["rejected"] <= MOST_REJECTIONS_PIPED:
            print(one_line(verdict(event), 300), file=sys.stderr)
        elif (event.kind == "waiting" and event.data["cause"] not in causes) or (
            event.kind in ("thinking", "progress", "waiting") and event.time > printed + SECONDS_BETWEEN_LINES
        ):
            printed = event.time
            causes.add(event.data.get("cause", ""))
            doing = [one_line(progress.peers[event.peer])] if event.peer in progress.peers else []
            print(" | ".join([progress.summary(), *doing]), file=sys.stderr)

    if console.is_interactive:
        with Live(progress, console=console, transient=True, redirect_stdout=False):
            yield progress.update
    else:
        yield print_some
