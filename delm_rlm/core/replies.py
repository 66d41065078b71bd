"""Free-form calls to a model, each stored before it is used and never paid for twice."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from delm_rlm.concurrency import all_of
from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import Basis, Evidence, Status
from delm_rlm.errors import DelmError
from delm_rlm.llm import Models, Overflow, Refused, Reply, Role, count_tokens
from delm_rlm.llm.tokens import Messages
from delm_rlm.values import digest

TRIES = 4
FIRST_CALLS = 4
"""At once, to a model whose habits are not known yet."""


class NoReply(DelmError):
    """The model gave no whole, usable reply to this prompt."""


@dataclass(frozen=True)
class FreeReplies(Evidence, kind="free replies"):
    """Code has read so many texts that a model wrote."""

    count: int
    position = 90

    @property
    def premises(self) -> list[str]:
        return ["models"]

    @property
    def status(self) -> Status:
        return "estimate"

    @classmethod
    def describe(cls, basis: Basis) -> list[str]:
        count = sum(each.count for each in basis.of(cls))
        return [f"used {count:,} free-form model replies, which no check counts rows in"] if count else []


class StoredReplies:
    def __init__(self, models: Models, board: Board) -> None:
        self._models, self._record = models, board.record
        self._names: dict[Role, str] = {"root": board.run.settings.root, "sub": board.run.settings.sub}
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._first_calls = asyncio.Semaphore(FIRST_CALLS)

    def stored(self, role: Role, messages: Messages) -> str | None:
        return self._record.reply(digest(self._names[role], messages))

    async def ask(
        self,
        role: Role,
        messages: Messages,
        room: int = 1000,
        usable: Callable[[str], object] = bool,
        tries: int = TRIES,
    ) -> str:
        """A reply that is cut off, empty or not `usable` is asked for again, with more room."""
        key = digest(self._names[role], messages)
        async with self._asking[key]:
            if (text := self._record.reply(key)) is not None and usable(text.strip()):
                return text
            for number in range(1, tries + 1):
                again = f"\n\n(Try {number}: the last reply was cut off, or not in the form asked for.)"
                last = messages[-1] | {"content": messages[-1]["content"] + (again if number > 1 else "")}
                try:
                    reply = await self._complete(role, [*messages[:-1], last], room * number)
                except (Overflow, Refused) as error:
                    raise NoReply(str(error)) from None
                if not reply.cut_off and usable(reply.text.strip()):
                    self._record.add_reply(key, reply.text)
                    return reply.text
        raise NoReply(
            f"{self._models.name(role)} gave no whole, usable reply in {tries} tries: it {reply.said}"
        )

    async def _complete(self, role: Role, messages: Messages, room: int) -> Reply:
        async with self._first_calls:
            if not self._models.model(role).habits.is_known:
                return await self._models.complete(role, messages, expected_output=room)
        return await self._models.complete(role, messages, expected_output=room)

    async def ask_reviewer(self, messages: Messages, usable: Callable[[str], object]) -> str:
        """The sub-model reviews, unless it is too weak to keep count of a few rows, or to give a verdict."""
        if self._names["root"] == self._names["sub"]:
            return await self.ask("sub", messages, 300, usable)
        if not self._models.model("sub").habits.is_weak:
            with suppress(NoReply):
                return await self.ask("sub", messages, 300, usable, tries=TRIES // 2)
        return await self.ask("root", messages, 300, usable, tries=TRIES // 2)

    async def ask_each(self, prompts: list[str]) -> list[str]:
        conversations = [[{"role": "user", "content": prompt}] for prompt in prompts]
        new = {each[0]["content"] for each in conversations if self.stored("sub", each) is None}
        tokens = sum(map(count_tokens, new))
        self._models.require(
            "sub", calls=len(new), tokens_in=tokens, tokens_out=len(new), what=f"Sending {len(new):,} prompts"
        )
        return await all_of(*(self.ask("sub", conversation, room=2000) for conversation in conversations))
