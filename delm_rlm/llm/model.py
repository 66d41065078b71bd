"""One model on one endpoint, and what its replies have taught: window, room to think, fields it takes."""

import re
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import quirks
from .budget import Amount
from .config import Target
from .habits import BATCH_ROWS, Habits
from .limit import Limit
from .prices import Prices
from .results import Call
from .tokens import Messages, count_tokens
from .wire import Completion, Failure

if TYPE_CHECKING:
    from .connection import Connection

MOST_ROOM = 32_768
LEAST_CAP = 256  # below this, a cap is not lowered to fit: the request is given up
_PLAIN_ROOM, _ROOM, _LOW_EFFORT_ROOM, _THINKING_ROOM = 128, 1024, 2048, 8192
_USUAL_THOUGHT = 500
_SMALLEST_WINDOW = 1024


class Model:
    """A request that `is_batch`, of rows, gets the least reasoning, and no spare room."""

    def __init__(self, target: Target, limit: Limit) -> None:
        self.target = target
        self.limit = limit
        self.prices = Prices(target)
        self.connection: Connection | None = None
        self._connecting = threading.Lock()
        self._profile = quirks.profile(target.url, target.name, target.role, target.extra)
        is_proven = quirks.matches(quirks.PROVEN, target.name)
        self.habits = Habits(is_known=True, proven_rows=BATCH_ROWS) if is_proven else Habits()
        self.has_replied = False
        """To this process, or to one that the store remembers."""
        self._own_cap: int | None = None
        for field in target.extra.keys() & quirks.CAP_FIELDS:
            self._own_cap = target.extra[field]
        self._highest_cap: int | None = None
        self._stated_window = target.window
        self._inferred_window: int | None = None
        self._longest = 0  # the most tokens that the model is seen to have held
        self._markup = 1.0  # a router may pick a provider that charges more than the list price
        self._thought = self._replies = self._batch_replies = 0
        self._room = _THINKING_ROOM if self._profile.thinks else _ROOM

    def connect(self) -> "Connection":
        """Slow the first time, so it is called in a thread."""
        with self._connecting:
            if self.connection is None:
                from .connection import Connection

                self.prices.cost(0, 0)
                self.connection = Connection(self.target)
            return self.connection

    @cached_property
    def _listed_window(self) -> int | None:
        return self.prices.listing.model.context_window if self.prices.listing else None

    @property
    def window(self) -> int:
        window = self._stated_window or self._listed_window or max(self._profile.window, self._longest)
        return min(window, max(self._inferred_window or window, self._longest))

    @property
    def _least_reasoning(self) -> dict[str, Any]:
        ways, step = self._profile.least_reasoning, self.habits.effort_step
        return ways[step] if step < len(ways) else {}

    def _thinks(self, is_batch: bool) -> bool:
        if is_batch and self._least_reasoning:
            return not quirks.switches_thinking_off(self._least_reasoning)
        return self._profile.thinks

    def usual_thought(self, is_batch: bool) -> int:
        if is_batch and (self._batch_replies or self.habits.thinking_tokens):
            return self.habits.thinking_tokens
        if self._replies and not is_batch:
            return self._thought // self._replies
        return _USUAL_THOUGHT * self._thinks(is_batch)

    def room(self, is_batch: bool) -> int:
        """Output tokens for thinking. Quotas count the cap, so a batch gets what batches have needed."""
        if not is_batch:
            return self._room
        if self.habits.thinking_tokens:  # the first replies are the quickest, so they are trusted least
            return min(MOST_ROOM, int(self.habits.thinking_tokens * (1.5 + 3 / (1 + self._batch_replies))))
        if not self._thinks(is_batch):
            return 0
        if self._batch_replies:
            return _PLAIN_ROOM
        return _LOW_EFFORT_ROOM if self._least_reasoning else _THINKING_ROOM

    def cap(self, prompt: int, expected: int, room: int) -> int:
        """The output cap to send. Some servers refuse one that would pass the end of the window."""
        cap = self._own_cap or expected + room
        if window := self._stated_window or self._listed_window:
            cap = min(cap, max(min(expected, LEAST_CAP), window - int(prompt * 1.1)))
        return min(cap, self._highest_cap or cap)

    def body(self, messages: Messages, cap: int, is_batch: bool) -> dict[str, Any]:
        habits = self.habits
        if not habits.takes_system and messages[0]["role"] == "system" and len(messages) > 1:
            system, first, *rest = messages
            messages = [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]
        fields = self._profile.optional | dict.fromkeys(habits.refused_fields)
        fields |= (self._least_reasoning if is_batch else {}) | self.target.extra
        fields |= dict.fromkeys(quirks.CAP_FIELDS) | {habits.cap_field or self._profile.cap_field: cap}
        fields |= {"model": self.target.name, "messages": messages}
        return {name: value for name, value in fields.items() if value is not None}

    def worst(self, tokens_in: int, cap: int) -> Amount:
        cost = self.prices.most(tokens_in, cap)
        return Amount.of(1, tokens_in + cap, cost and cost * self._markup)

    def bill(self, outcome: Completion | Failure, prompt: int) -> Call:
        usage, thought = outcome.usage, outcome.usage.reasoning
        tokens_in, tokens_out = usage.tokens_in, usage.tokens_out
        if isinstance(outcome, Completion):
            thought = outcome.thought
            tokens_in = tokens_in or prompt
            tokens_out = tokens_out or count_tokens(outcome.reply.text) + thought
        cost = self.prices.cost(tokens_in, tokens_out, usage.cached, usage.written)
        if usage.cost is not None and self.target.price is None:
            if cost:
                self._markup = max(self._markup, usage.cost / cost)
            cost = usage.cost
        return Call(self.target.name, tokens_in, tokens_out, usage.cached, min(thought, tokens_out), cost)

    def replied(self, completion: Completion, sent: dict[str, Any], is_batch: bool) -> None:
        reply, habits = completion.reply, self.habits
        self._longest = max(self._longest, completion.usage.tokens_in)
        thought = max(completion.thought, completion.usage.tokens_out * (reply.cut_off and not reply.text))
        habits.is_known = self.has_replied = True
        habits.may_be_small = completion.is_self_hosted or quirks.matches(quirks.SMALL_NAME, self.target.name)
        if not is_batch:
            self._replies += 1
            self._thought += completion.thought
            if reply.cut_off and reply.text and not (self._thought or self._profile.thinks):
                self._room = _PLAIN_ROOM  # it does not think, and has rambled into the room meant for that
            self._room = min(MOST_ROOM, max(self._room, 4 * thought))
        elif self._asked_as_now(sent):
            if thought and not self._thinks(is_batch) and self._step_effort():
                habits.is_known = False  # not yet in the new form
            else:
                self._batch_replies += not reply.cut_off
                habits.thinking_tokens = max(habits.thinking_tokens, thought)

    def _reasoning_in(self, sent: dict[str, Any]) -> dict[str, Any]:
        """The fields of our own by which a request asked for the least reasoning."""
        ours = {name for way in self._profile.least_reasoning for name in way}
        return {name: sent[name] for name in ours & sent.keys()}

    def _asked_as_now(self, sent: dict[str, Any]) -> bool:
        return self._reasoning_in(sent) == self._least_reasoning

    def _step_effort(self) -> bool:
        if self.habits.effort_step >= len(self._profile.least_reasoning):
            return False
        self.habits.effort_step += 1
        self.habits.thinking_tokens = self._batch_replies = 0
        return True

    def overflowed(self, detail: str, prompt: int) -> None:
        if stated := re.search(quirks.STATED_WINDOW, detail, re.IGNORECASE):
            window = int(stated[1].replace(",", ""))
            self._stated_window = min(window, self._stated_window or window)
        else:
            self._infer_window(prompt * 3 // 4)

    def truncated(self, kept: int, prompt: int) -> None:
        """A server keeps all of its window, or half of it."""
        self._infer_window(max(kept, min(2 * kept, prompt * 9 // 10)))

    def _infer_window(self, window: int) -> None:
        if window >= _SMALLEST_WINDOW:
            self._inferred_window = min(window, self._inferred_window or window)

    def lower_cap(self, rejected: int, detail: str, least: int) -> bool:
        """False if the endpoint allows less than `least`."""
        numbers = re.findall(quirks.STATED_CAP, detail) or re.findall(r"\b\d{4,7}\b", detail)
        highest = max((number for number in map(int, numbers) if number < rejected), default=rejected // 2)
        if highest >= least:
            self._highest_cap = min(highest, self._highest_cap or highest)
        return highest >= least

    def drop_system_role(self, sent: dict[str, Any]) -> bool:
        if had_one := len(sent["messages"]) > 1 and sent["messages"][0]["role"] == "system":
            self.habits.takes_system = False
        return had_one

    def adapt(self, sent: dict[str, Any], detail: str) -> bool:
        """Stop sending a field of our own that the endpoint named in a rejection."""
        first, habits = self._profile.cap_field, self.habits
        if first in sent and first in detail:
            (habits.cap_field,) = set(quirks.CAP_FIELDS) - {first}
            return True
        ours = (self._profile.optional.keys() & sent.keys()) - self.target.extra.keys()
        if named := [name for name in ours if name in detail]:
            habits.refused_fields = sorted({*habits.refused_fields, *named})
            return True
        if self._reasoning_in(sent) and quirks.matches(quirks.REASONING_FIELD, detail):
            return not self._asked_as_now(sent) or self._step_effort()
        return False
