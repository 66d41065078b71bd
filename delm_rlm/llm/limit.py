"""How much to ask of one endpoint: an adaptive limit on requests in flight, their pace, and their timeout."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from .config import ModelSettings

# The endpoint is overloaded when it turns away this many of so many requests in a row.
_BURST, _BURST_SPAN = 12, 16
_STEADY, _STEADY_SPAN = 58, 128
_SHRINK = 0.9
_CAUTION = 32
_CATCH_UP = 0.05  # seconds


@dataclass(eq=False)
class Flight:
    number: int  # in order of sending
    heard: float  # when it was sent, or when the queue that it may be in last moved
    turns: int  # how many more replies to other requests count as the queue moving


class Limit:
    """Dense 429s lower the limit to what the endpoint is taking. Stray ones only undo its latest growth.

    So a server that takes eight at once gets eight, and one that fails at random is not slowed further.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.width = float(settings.concurrency)
        self.replies = 0
        self._settled = self.width  # the width after the last overload
        self._sent = 0
        self._turned_away: deque[int] = deque(maxlen=_STEADY_SPAN)
        self._streak = 0
        self._held = 0
        self._flights: set[Flight] = set()
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()
        self._not_before = 0.0
        self._tokens_due = 0.0
        self._quiet_since = 0.0

    @property
    def is_pacing(self) -> bool:
        return self._turn.locked() and self._held < int(self.width)

    @property
    def silence(self) -> float:
        """Seconds for which requests have been in flight with none answered."""
        return time.monotonic() - self._quiet_since if self._flights else 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait, first come first served, until a request may go. Then `count` its tokens at once."""
        async with self._turn:
            while True:
                if self._held >= int(self.width):
                    self._freed.clear()
                    await self._freed.wait()
                elif (wait := max(self._not_before, self._tokens_due) - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                else:
                    break
            if rate := self._settings.requests_per_minute:
                self._not_before = time.monotonic() + 60 / rate
            self._held += 1
        try:
            yield
        finally:
            self._held -= 1
            self._freed.set()

    def count(self, tokens: int) -> None:
        if rate := self._settings.tokens_per_minute:
            # A timer wakes late, and the lost moments would add up.
            self._tokens_due = max(self._tokens_due, time.monotonic() - _CATCH_UP) + 60 * tokens / rate

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[Flight]:
        """A timeout that starts again while the server is answering the requests that may be ahead."""
        loop, seconds = asyncio.get_running_loop(), self._settings.request_timeout
        self._sent += 1
        flight = Flight(self._sent, time.monotonic(), turns=2 * self._settings.concurrency)
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (left := flight.heard + seconds - time.monotonic()) > 0:
                timer = loop.call_later(left, check)
            else:
                timeout.reschedule(loop.time())

        async with asyncio.timeout(None) as timeout:
            timer = loop.call_later(seconds, check)
            if not self._flights:
                self._quiet_since = flight.heard
            self._flights.add(flight)
            try:
                yield flight
            finally:
                timer.cancel()
                self._flights.remove(flight)

    def succeeded(self) -> None:
        now = self._quiet_since = time.monotonic()
        for flight in self._flights:
            if flight.turns:
                flight.heard, flight.turns = now, flight.turns - 1
        self.replies += 1
        self._streak += 1
        # Growth is slow just after a 429, and quickens for as long as there is no other.
        growth = min(1, self._streak / (_CAUTION * self.width))
        self.width = min(self._settings.concurrency, self.width + growth)

    def throttled(self, flight: Flight, retry_after: float) -> None:
        self._streak = 0
        self._turned_away.append(flight.number)
        # By order of sending: 429s come back faster than replies, so even random ones arrive in a bunch.
        gaps = [flight.number - number for number in self._turned_away if number <= flight.number]
        if sum(gap < _BURST_SPAN for gap in gaps) >= _BURST:
            taken = max(1, len(self._flights), int(self.width * _SHRINK))
            self._settled = self.width = min(self.width, taken)
            if not self._flights:  # nothing gets through, so everyone waits
                self._not_before = max(self._not_before, time.monotonic() + retry_after)
        elif sum(gap < _STEADY_SPAN for gap in gaps) >= _STEADY:
            self._settled = self.width = max(1, self.width * _SHRINK)
            self._turned_away.clear()
        else:
            self.width = max(self._settled, int(self.width) - 1)
