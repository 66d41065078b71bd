"""One prompt, from its first request to a reply or a named failure."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from delm_rlm.errors import DelmError

from . import quirks
from .budget import Amount, Budget
from .config import ModelSettings
from .model import LEAST_CAP, MOST_ROOM, Model
from .quirks import Fault
from .results import Call, Delay, EndpointError, ModelGone, Overflow, Refused, Reply
from .tokens import Messages, most_tokens, prompt_tokens, was_truncated
from .wire import Completion, Failure

# The first and the longest pause before a retry, in seconds. Those for 429s outlast a per-minute quota.
_PAUSES = {
    Fault.PASSING: (0.05, 5.0),
    Fault.NO_CONTENT: (0.02, 0.2),
    Fault.STALLED: (0.05, 1.0),
    Fault.NO_SERVER: (0.1, 2.0),
    Fault.THROTTLED: (0.2, 30.0),
}
# Give up sooner after this many in a row, if the endpoint has answered nobody meanwhile.
_IN_SILENCE = {Fault.STALLED: 4, Fault.NO_SERVER: 8}
_LONGEST_RETRY_AFTER = 300
_NOTICEABLE_SECONDS, _STALL_SECONDS = 0.5, 10
_FIRST_ROOM = 4096  # for a model that turns out to think


class Exchange:
    def __init__(
        self,
        model: Model,
        settings: ModelSettings,
        budget: Budget,
        on_call: Callable[[Call], None],
        messages: Messages,
        expected: int | Callable[[], int],
        is_batch: bool,
    ) -> None:
        self._model, self._settings, self._budget, self._on_call = model, settings, budget, on_call
        # A lone surrogate cannot be sent as UTF-8.
        self._messages = [m | {"content": m["content"].encode(errors="replace").decode()} for m in messages]
        self._prompt = prompt_tokens(self._messages)
        self._expect, self._is_batch = expected if callable(expected) else lambda: expected, is_batch
        self._expected = self._least = 0  # set when it is this request's turn
        self._room: int | None = None  # for reasoning; None follows the model's
        self._cap = 0
        self._body: dict[str, Any] = {}
        self._failures = 0
        self._in_silence: Counter[Fault] = Counter()
        self._replies_at_start = self._replies_seen = model.limit.replies
        self._squeezed = False
        self._short_of_money = False
        self._waiting: asyncio.Timeout | None = None
        self._abandoned: DelmError | None = None
        self.is_in_flight = False
        self._started = time.monotonic()
        self._setback: tuple[Failure, float] | None = None  # the latest, and when the first came

    async def run(self) -> Reply:
        target = self._model.target
        if target.key is None and quirks.is_openai(target.url):
            raise EndpointError(
                "OpenAI needs a key: set OPENAI_API_KEY, or name another endpoint with --base-url."
            )
        pause = 0.0
        while True:
            outcome = await self._request(pause)
            if isinstance(outcome, Failure):
                pause = 0 if self._mend(outcome) else self._pause(outcome)
            elif self._accept(outcome):
                reply = outcome.reply
                return replace(reply, used_its_room=reply.cut_off and reply.tokens >= 0.8 * self._expected)

    def abandon(self, error: DelmError) -> None:
        """Send nothing more. A request in flight is paid for, so it is left to finish."""
        if self._waiting and not self._abandoned:
            self._waiting.reschedule(0)
        self._abandoned = error

    def delay(self) -> Delay | None:
        """What holds this exchange up, once that has lasted long enough to be worth a word."""
        name, limit, now = self._model.target.name, self._model.limit, time.monotonic()
        if self._setback and now - self._setback[1] > _NOTICEABLE_SECONDS and self._waiting:
            failure = self._setback[0]
            if failure.fault is Fault.THROTTLED:
                asked = f", and asks for a wait of {failure.retry_after:,.0f} s" * (failure.retry_after >= 1)
                return Delay("throttled", f"{name} is rate limited by its endpoint{asked}")
            return Delay("retrying", f"trying {name} again after {self._said(failure)[:100]}")
        silence = limit.silence
        if silence > _STALL_SECONDS or (
            silence and self._setback and self._setback[0].fault is Fault.STALLED
        ):
            return Delay("stalled", f"no reply from {name} for {silence:,.0f} s")
        if self._waiting and limit.is_pacing and now - self._started > _NOTICEABLE_SECONDS:
            return Delay("paced", f"keeping {name} to its rate limit")
        return None

    def _wanted_cap(self) -> int:
        room = self._model.room(self._is_batch) if self._room is None else self._room
        return self._model.cap(self._prompt, self._expected, room)

    def _worst(self, cap: int) -> Amount:
        return self._model.worst(most_tokens(self._messages), cap)

    async def _admit(self, pause: float, held: AsyncExitStack) -> Amount:
        """Wait for a slot and a reservation, unless the exchange is abandoned first."""
        with suppress(TimeoutError):
            try:
                async with asyncio.timeout(None) as self._waiting:
                    if not self._abandoned:
                        await asyncio.sleep(pause)
                        await held.enter_async_context(self._model.limit.slot())
                    if not self._abandoned:
                        self._expected = max(1, self._expect())
                        self._least = min(self._expected, LEAST_CAP)
                        wanted = self._wanted_cap()
                        self._model.limit.count(self._prompt + wanted)  # quotas count the cap
                        least = min(wanted, self._expected)
                        self._cap, reserved = await self._budget.reserve(self._worst, wanted, least)
                        self._short_of_money = self._cap < wanted
                        return reserved
            finally:
                self._waiting = None
        assert self._abandoned
        raise type(self._abandoned)(str(self._abandoned))

    async def _request(self, pause: float) -> Completion | Failure:
        model, limit = self._model, self._model.limit
        connection = model.connection or await asyncio.to_thread(model.connect)
        async with AsyncExitStack() as held:
            reserved = await self._admit(pause, held)
            self._body = model.body(self._messages, self._cap, self._is_batch)
            outcome: Completion | Failure = Failure(
                Fault.STALLED, f"no reply in {self._settings.request_timeout:g} s (see --request-timeout)"
            )
            self.is_in_flight = True
            try:
                async with limit.deadline() as flight:
                    outcome = await connection.send(self._body)
            except TimeoutError:
                pass
            finally:
                self.is_in_flight = False
                call = self._settle(outcome, reserved)
            if isinstance(outcome, Completion):
                limit.succeeded()
                limit.count(max(0, call.tokens_in + call.tokens_out - self._prompt - self._cap))
            elif outcome.fault is Fault.THROTTLED and outcome.retry_after <= _LONGEST_RETRY_AFTER:
                limit.throttled(flight, outcome.retry_after)
            return outcome

    def _settle(self, outcome: Completion | Failure, reserved: Amount) -> Call:
        call = self._model.bill(outcome, self._prompt)
        used = Amount.of(1, call.tokens_in + call.tokens_out, call.cost)
        # A request that timed out or was cancelled may still be billed, so its money stays set aside.
        if isinstance(outcome, Failure) and outcome.fault is Fault.STALLED:
            used = Amount(1, reserved.cost)
        self._budget.settle(reserved, used)
        self._on_call(call)
        return call

    def _accept(self, completion: Completion) -> bool:
        model, kept = self._model, completion.usage.tokens_in
        if was_truncated(self._messages, kept):
            model.truncated(kept, self._prompt)
            raise Overflow(
                f"The server read only {kept:,} of a prompt's {self._prompt:,} or so tokens. "
                f"Give {model.target.name} a larger context window (on Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
        reply = completion.reply
        model.replied(completion, self._body, self._is_batch)
        crowded_out = self._is_batch and completion.thought > self._cap - self._expected
        if not reply.cut_off or (reply.text.strip() and not crowded_out):
            return True
        # Thinking used up the cap.
        if self._short_of_money:
            raise self._budget.exhausted(self._worst(self._wanted_cap()))
        self._room = min(MOST_ROOM, max(4 * self._cap, _FIRST_ROOM))
        return self._squeezed or self._wanted_cap() <= self._cap

    def _mend(self, failure: Failure) -> bool:
        """Whether the request has been changed so that it may pass. Raises if it never can."""
        model, target = self._model, self._model.target
        match failure.fault:
            case Fault.OVERFLOW:
                model.overflowed(failure.detail, self._prompt)
                if self._squeeze(failure):
                    return True
                raise Overflow(f"The prompt is too long for {target.name}: {self._said(failure)}")
            case Fault.REFUSED:
                raise Refused(f"{target.name} refused the content: {self._said(failure)}")
            case Fault.CAP_TOO_HIGH | Fault.CAP_TOO_DEAR if model.lower_cap(
                self._cap, failure.detail, self._least
            ):
                return True
            case Fault.NO_SYSTEM_ROLE if model.drop_system_role(self._body):
                return True
            case Fault.REJECTED if model.adapt(self._body, failure.detail):
                return True
            case Fault.NO_SERVER if not model.limit.replies:
                raise self._error(failure)
        if failure.fault not in _PAUSES:
            raise self._error(failure)
        return False

    def _squeeze(self, failure: Failure) -> bool:
        """Give up room for reasoning, if that is what overflowed."""
        fits = self._prompt + self._least < self._model.window
        if not fits or not quirks.matches(quirks.CAP_IN_OVERFLOW, failure.detail):
            return False
        if self._wanted_cap() >= self._cap:
            self._room, self._squeezed = 0, True
        return self._wanted_cap() < self._cap

    def _pause(self, failure: Failure) -> float:
        """Seconds until the next attempt. Raises if there is to be none."""
        fault, replies = failure.fault, self._model.limit.replies
        alive, self._replies_seen = replies > self._replies_seen, replies
        if alive:
            self._in_silence.clear()
        self._in_silence[fault] += 1
        self._failures += 1
        self._setback = failure, self._setback[1] if self._setback else time.monotonic()
        if failure.retry_after > _LONGEST_RETRY_AFTER:
            raise self._error(failure, f"asks for a wait of {failure.retry_after:,.0f} s")
        if self._failures > self._settings.request_retries or self._in_silence[fault] == _IN_SILENCE.get(
            fault
        ):
            if fault is Fault.NO_CONTENT and replies > self._replies_at_start:
                raise Refused(f"{self._model.target.name} answers other prompts, but never this one.")
            raise self._error(failure, f"failed on attempt {self._failures}")
        first, longest = _PAUSES[fault]
        pause = min(longest, first * 1.6 ** min(self._failures - 1, 30)) * random.uniform(0.5, 1)
        if alive and fault in (Fault.THROTTLED, Fault.NO_SERVER):
            self._failures -= 1  # waiting for a turn at a busy endpoint is no failure
        return max(pause, failure.retry_after)

    def _error(self, failure: Failure, gave_up: str = "rejected the request") -> EndpointError:
        target, said = self._model.target, self._said(failure)
        url = target.url.partition("?")[0]
        own = target.role == "sub" and (
            self._settings.sub_api_key or target.url != self._settings.url("root")
        )
        variable = "DELM_RLM_SUB_API_KEY" if own else "DELM_RLM_API_KEY"
        # What a server says of a bad key may quote part of it.
        bad_key = f"{url} needs a key: set {variable}."
        if target.key:
            bad_key = f"{url} rejected the API key: check {variable}{'' if own else ' or OPENAI_API_KEY'}."
        no_credit = f"The quota or credit at {url} is used up: {said}"
        return (ModelGone if failure.fault is Fault.NO_MODEL else EndpointError)(
            {
                Fault.BAD_KEY: bad_key,
                Fault.NO_QUOTA: no_credit,
                Fault.CAP_TOO_DEAR: no_credit,
                Fault.NO_MODEL: f"{url} has no model {target.name!r}, or is not the API's base URL: {said}",
                Fault.NO_SERVER: f"Cannot connect to {url}. Is the server running? {said}",
            }.get(failure.fault, f"{target.name} at {url} {gave_up}: {said}")
        )

    def _said(self, failure: Failure) -> str:
        """The server's words as one short, printable line with no secret in it."""
        target, text = self._model.target, failure.message
        secrets = [value for _, value in parse_qsl(urlsplit(target.url).query)]
        for secret in [target.key.get_secret_value() if target.key else "", *secrets]:
            if len(secret) > 3:  # shorter ones are placeholders, and occur in any text
                text = text.replace(secret, "***")
        return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split())
