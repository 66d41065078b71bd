"""Sending rows to a model in batches, until each is judged or known to be impossible."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

from delm_rlm import prompts
from delm_rlm.board.judgements import AWAITING_LOOK, DOUBTFUL, SURE, Judgements
from delm_rlm.errors import Stopped
from delm_rlm.llm import Models, Overflow, Refused, Reply, Role, count_tokens
from delm_rlm.llm.habits import BATCH_ROWS
from delm_rlm.llm.tokens import Messages
from delm_rlm.semantic.batch_size import BatchSize
from delm_rlm.semantic.definition import Definition
from delm_rlm.semantic.label_reader import Reading
from delm_rlm.semantic.replies import read_reply, rows_reached
from delm_rlm.together import all_of

BATCH_TOKENS = 4000
ROOT_BATCH_ROWS = 25
MAX_TRIES = 6
MAX_USELESS_REPLIES = 12

Row = tuple[bytes, str]
"""A text's key, and the text."""


@dataclass
class Sender:
    """All of one run's calls to one model about one definition, so that no two ask for the same row."""

    definition: Definition
    judgements: Judgements
    models: Models
    role: Role
    on_judged: Callable[[list[bytes]], None]
    refused: dict[bytes, str] = field(default_factory=dict)
    _in_flight: dict[bytes, asyncio.Event] = field(default_factory=dict)
    _refused_once: set[bytes] = field(default_factory=set)
    _useless: int = 0
    _last_useless: str = ""
    _trying: asyncio.Lock = field(default_factory=asyncio.Lock)
    _size: BatchSize | None = None

    @property
    def size(self) -> BatchSize:
        habits = self.models.model(self.role).habits
        if not self._size or self._size.habits is not habits:  # another model has taken the role
            most = ROOT_BATCH_ROWS if self.role == "root" else BATCH_ROWS
            self._size = BatchSize(habits, self.definition.row_tokens, most)
        return self._size

    async def send(self, rows: Iterable[Row], has: Callable[[bytes], bool], width: int, job: int) -> None:
        """Judge the rows for which `has` is false, about `job` of them, up to `width` batches at once."""
        while rows:
            later: list[Row] = []
            wanted = _Wanted(row for row in rows if not has(row[0]))
            take = partial(self._take, wanted, has, later)
            async with self._trying:
                # Second opinions are few, and their model has planned the job.
                while self.role == "sub" and (size := self.size.trial_rows(job)) and (batch := take(size)):
                    await self._work(batch, later)
            try:
                await self._wave(take, later, width)
            finally:
                if self.size.has_worked:
                    self.models.remember(self.role)
            for ended in {self._in_flight[key] for key, _ in later if key in self._in_flight}:
                await ended.wait()
            rows = later

    async def _wave(self, take: Callable[[int], list[Row]], later: list[Row], width: int) -> None:
        errors: list[Exception] = []

        async def work(batch: list[Row]) -> None:
            while batch:
                try:
                    await self._work(batch, later)
                except Exception as error:  # calls in flight are paid for, so the others finish theirs
                    errors.append(error)
                batch = [] if errors else take(self.size.next_rows())

        first = list(takewhile(bool, (take(self.size.next_rows()) for _ in range(width))))
        try:
            await asyncio.gather(*map(work, first))
        except asyncio.CancelledError:
            for batch in first:  # a worker that was cancelled before it began has not let go
                self._release(batch)
            raise
        if errors:
            raise errors[0]

    async def _work(self, batch: list[Row], later: list[Row]) -> None:
        try:
            await self._ask(batch, later)
        finally:
            self._release(batch)

    def _release(self, batch: list[Row]) -> None:
        for key, _ in batch:
            if ended := self._in_flight.pop(key, None):
                ended.set()

    def _take(
        self, wanted: "_Wanted", has: Callable[[bytes], bool], later: list[Row], size: int
    ) -> list[Row]:
        """Each batch is made when a worker is ready for it, from what is still wanted then."""
        room = min(BATCH_TOKENS, self.models.window(self.role) // 3)
        batch: list[Row] = []
        ended = asyncio.Event()
        while len(batch) < size and (row := wanted.next()):
            key, text = row
            if key in self._in_flight:
                later.append(row)
            elif key not in self.refused and (batch or not has(key)):
                if (room := room - count_tokens(text)) < 0 and batch:
                    wanted.put_back(row)
                    break
                self._in_flight[key] = ended
                batch.append(row)
        return batch

    async def _ask(self, batch: list[Row], later: list[Row], tries: int = 0, cut_offs: int = 0) -> None:
        """What is left of a batch that has become too large for this model goes to `later`."""
        # Once a model has judged some rows, a retry that fails tells of those rows, not of the model.
        tells_of_model = not tries or not self.judgements.ids
        # Bad replies are often the quickest, so a wide wave may bring many before its first good one.
        if tells_of_model and self._useless >= MAX_USELESS_REPLIES + len(self._in_flight) // self.size.rows:
            raise Stopped(
                f"{self.models.name(self.role)} gave no usable answer to {self._useless} requests in a row: "
                f"it refuses them, or cannot follow the reply format. {self._last_useless} Try another model."
            )
        room = self.size.room(len(batch), cut_offs)
        try:
            reply = await self.models.complete(
                self.role, self._messages(batch, tries), expected_output=room, routine=True
            )
        except (Overflow, Refused) as error:
            if len(batch) > 1:
                return await self._ask_halves(batch, later, tries, cut_offs)
            return await self._after_refusal(batch[0], error, tries)
        answers = self._read(reply, batch, room, is_first_try=not tries)
        if answers:
            self._useless = 0
            self._keep(batch, answers)
        elif tells_of_model:
            self._useless += len(batch) == 1 or len(batch) <= self.size.rows
            self._last_useless = f"It {reply.said}."
        if not (rest := [row for position, row in enumerate(batch) if position not in answers]):
            return None
        if len(rest) > self.size.rows:
            return later.extend(rest)
        if tries + 1 == MAX_TRIES:
            reason = f"no valid answer in {MAX_TRIES} tries; the model {reply.said}"
            return self.refused.update({key: reason for key, _ in rest})
        # A batch that fails twice may be more than this model can keep count of.
        again = self._ask_halves if tries and len(rest) > 1 else self._ask
        return await again(rest, later, tries + 1, cut_offs + reply.cut_off)

    def _messages(self, batch: list[Row], tries: int) -> Messages:
        is_plain = len(batch) == 1 and (self.size.rows == 1 or tries > 1)
        system = self.definition.plain_prompt if is_plain else self.definition.system_prompt
        if tries:
            system += "\n\n" + prompts.render("rows_again", number=tries + 1, size=len(batch))
        numbered = "\n".join(f"{number} {text}" for number, (_, text) in enumerate(batch, 1))
        return [{"role": "system", "content": system}, {"role": "user", "content": numbered}]

    def _read(self, reply: Reply, batch: list[Row], room: int, is_first_try: bool) -> dict[int, Reading]:
        """Nothing of a cut-off reply is believed: without its last number, a dropped row does not show."""

        def read(position: int, said: Any) -> Reading | None:
            return self.definition.read(said, batch[position][1])

        fields, size = self.definition.fields, self.size
        answers = {} if reply.cut_off else read_reply(reply.text, len(batch), read, fields)
        if 2 * len(answers) > len(batch):
            size.heard(len(batch), reply.tokens)
            size.passed(len(batch))
            return answers
        reached = rows_reached(reply.text, len(batch), read, fields)
        if reply.cut_off and 0 < reached < len(batch) and reply.tokens >= 0.8 * room and is_first_try:
            size.heard(reached, reply.tokens)  # it was on its way, and only needs more room
        elif is_first_try or len(batch) >= size.rows:
            size.failed(len(batch), was_legible=2 * reached > len(batch) or (reply.cut_off and reached > 0))
        # A model that gets most rows wrong has lost its place, whatever its numbers say.
        return answers if size.habits.proven_rows >= len(batch) else {}

    async def _after_refusal(self, row: Row, error: Overflow | Refused, tries: int) -> None:
        (key, text), too_long = row, isinstance(error, Overflow)
        if not too_long and not self.judgements.ids:
            self._useless += 1
            self._last_useless = str(error)
        # A filter is a model too, and it wavers; and a short row that overflows is the server's slip.
        is_long = count_tokens(text) > self.models.window(self.role) // 4
        if not (too_long and is_long) and key not in self._refused_once:
            self._refused_once.add(key)
            return await self._ask([row], [], tries)
        self.refused[key] = "longer than the model's window" if too_long else "refused by the provider"
        return None

    def _keep(self, batch: list[Row], answers: dict[int, Reading]) -> None:
        doubt = AWAITING_LOOK if self.role == "sub" else DOUBTFUL
        judged = [
            (batch[at][1], value, doubt if doubtful else SURE)
            for at, (value, doubtful) in sorted(answers.items())
        ]
        self.judgements.add(self.models.name(self.role), judged)
        self.on_judged([batch[at][0] for at in answers])

    async def _ask_halves(self, batch: list[Row], later: list[Row], tries: int, cut_offs: int) -> None:
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        if self.judgements.ids:
            await all_of(*(self._ask(half, later, tries, cut_offs) for half in halves))
        else:  # in turn, which finds out sooner whether the model takes any row at all
            for half in halves:
                await self._ask(half, later, tries, cut_offs)


class _Wanted:
    def __init__(self, rows: Iterator[Row]) -> None:
        self._rows, self._held = rows, list[Row]()

    def next(self) -> Row | None:
        return self._held.pop() if self._held else next(self._rows, None)

    def put_back(self, row: Row) -> None:
        self._held.append(row)
