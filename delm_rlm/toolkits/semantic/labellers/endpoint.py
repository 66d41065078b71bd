"""A model at an endpoint. Rows go to it in batches, until each is judged or known to be impossible."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile

from delm_rlm import prompts
from delm_rlm.concurrency import all_of
from delm_rlm.core.board.model_names import own_name, stored_name
from delm_rlm.core.board.store import Store
from delm_rlm.errors import Stopped
from delm_rlm.llm import Models, Overflow, Refused, Reply, Role, count_tokens
from delm_rlm.llm.budget import Amount
from delm_rlm.llm.habits import BATCH_ROWS
from delm_rlm.llm.tokens import Messages
from delm_rlm.toolkits.semantic.definition import Reading
from delm_rlm.toolkits.semantic.job import BATCH_TOKENS, Job
from delm_rlm.toolkits.semantic.labellers import Labeller, Order
from delm_rlm.toolkits.semantic.labellers.batch_size import CHECKED_ROWS, BatchSize
from delm_rlm.toolkits.semantic.neighbours import Placed, added_by, in_order, shown
from delm_rlm.toolkits.semantic.numbered_replies import read_reply, rows_reached
from delm_rlm.toolkits.semantic.operators import Operator
from delm_rlm.toolkits.semantic.texts import Row

ROOT_BATCH_ROWS = 25
MAX_TRIES = 6
MAX_USELESS_REPLIES = 12


class _Pass:
    """One way through an order's rows. Those that cannot go now are left for the next."""

    def __init__(self, order: Order) -> None:
        self.order, self.later = order, list[Row]()
        self._rows, self._held = iter(order.rows), list[Row]()

    def next(self) -> Row | None:
        return self._held.pop() if self._held else next(self._rows, None)

    def put_back(self, row: Row) -> None:
        self._held.append(row)


@dataclass
class EndpointLabeller(Labeller):
    """All of one run's calls to one model about one definition, so that no two ask for the same row."""

    operator: Operator
    models: Models
    role: Role
    store: Store
    has_judged_any: Callable[[], bool]
    """Whether any row has a judgement under this definition, which shows that it can be done."""
    _refused: dict[bytes, str] = field(default_factory=dict)
    _in_flight: dict[bytes, asyncio.Event] = field(default_factory=dict)
    _refused_once: set[bytes] = field(default_factory=set)
    _forgiven: set[bytes] = field(default_factory=set)
    _given_up: set[bytes] = field(default_factory=set)
    _names: dict[str, str] = field(default_factory=dict)
    _useless: int = 0
    _last_useless: str = ""
    _trying: asyncio.Lock = field(default_factory=asyncio.Lock)
    _size: BatchSize | None = None

    @property
    def size(self) -> BatchSize:
        habits = self.models.model(self.role).habits
        if not self._size or self._size.habits is not habits:  # another model has taken the role
            most = ROOT_BATCH_ROWS if self.role == "root" else BATCH_ROWS
            self._size = BatchSize(habits, self.operator.row_tokens, most, self.operator.picks_a_term)
        return self._size

    @property
    def name(self) -> str:
        role = "root" if self.models.root_stands_in else self.role
        if role not in self._names:
            target = self.models.model(role).target
            stored_name(self.store, target, ())  # a run that ended just now may have given it back
            self._names[role] = own_name(self.store, target)
        return self._names[role]

    @cached_property
    def _prompts(self) -> tuple[str, tuple[str, str]]:
        return self.operator.prompt(), self.operator.plain_question()

    def why_not(self, key: bytes) -> str:
        return self._refused.get(key, "not stored")

    def price(self, job: Job) -> Amount:
        rows, calls = len(job.missing), job.calls(self.size.rows)
        return self.models.price(
            self.role,
            calls=calls,
            tokens_in=job.tokens + 2 * rows + calls * count_tokens(self._prompts[0]),
            tokens_out=rows * self.operator.row_tokens // 2,  # most replies are well within their room
            is_batch=True,
        )

    async def judge(self, order: Order) -> None:
        rows = _Pass(order)
        async with self._trying:
            # An audit's rows are few, and its model has planned the job.
            while self.role == "sub" and (size := self.size.trial_rows(order.size)):
                if not (batch := self._take(rows, size)):
                    break
                await self._work(batch, rows)
        try:
            await self._wave(rows)
        finally:
            if self.size.has_worked:
                self.models.remember(self.role)
        if rows.later:
            for ended in {self._in_flight[key] for key, _ in rows.later if key in self._in_flight}:
                await ended.wait()
            await self.judge(replace(order, rows=(row for row in rows.later if not order.is_done(row[0]))))

    async def _wave(self, rows: _Pass) -> None:
        errors: list[Exception] = []

        async def work(batch: list[Row]) -> None:
            while batch:
                try:
                    await self._work(batch, rows)
                except Exception as error:  # calls in flight are paid for, so the others finish theirs
                    errors.append(error)
                batch = [] if errors else self._take(rows, self.size.next_rows())

        first = list(
            takewhile(bool, (self._take(rows, self.size.next_rows()) for _ in range(self.models.width)))
        )
        try:
            await asyncio.gather(*map(work, first))
        except asyncio.CancelledError:
            for batch in first:  # a worker that was cancelled before it began has not let go
                self._release(batch)
            raise
        if errors:
            raise errors[0]

    async def _work(self, batch: list[Row], rows: _Pass) -> None:
        try:
            await self._send(batch, rows)
        finally:
            self._release(batch)

    def _release(self, batch: list[Row]) -> None:
        for key, _ in batch:
            if ended := self._in_flight.pop(key, None):
                ended.set()

    def _take(self, rows: _Pass, size: int) -> list[Row]:
        """Each batch is made when a worker is ready for it, from what is still wanted then."""
        room = min(BATCH_TOKENS, self.models.window(self.role) // 3)
        batch: list[Row] = []
        ended = asyncio.Event()
        while len(batch) < size and (row := rows.next()):
            key, text = row
            if key in self._in_flight:
                rows.later.append(row)
            elif key not in self._given_up and (batch or not rows.order.is_done(key)):
                if (
                    room := room - sum(map(count_tokens, added_by(text, batch[-1][1] if batch else None)))
                ) < 0 and batch:
                    rows.put_back(row)
                    break
                self._in_flight[key] = ended
                batch.append(row)
        return batch

    async def _send(self, batch: list[Row], rows: _Pass, tries: int = 0, cut_offs: int = 0) -> None:
        """What is left of a batch that has become too large for this model is left for later."""
        batch = [batch[at] for at in in_order(text for _, text in batch)]
        # Once a model has judged some rows, a retry that fails tells of those rows, not of the model.
        tells_of_model = not tries or not self.has_judged_any()
        # Bad replies are often the quickest, so a wide wave may bring many before its first good one.
        if tells_of_model and self._useless >= MAX_USELESS_REPLIES + len(self._in_flight) // self.size.rows:
            raise Stopped(
                f"{self.models.name(self.role)} gave no usable answer to {self._useless} requests in a row: "
                f"it refuses them, or cannot follow the reply format. {self._last_useless} Try another model."
            )
        room = partial(self.size.room, len(batch), cut_offs)  # replies may settle it while this one waits
        messages = self._messages(batch, tries, is_plain=len(batch) == self.size.rows == 1)
        try:
            reply = await self.models.complete(self.role, messages, expected_output=room, is_batch=True)
        except (Overflow, Refused) as error:
            if len(batch) > 1:
                return await self._send_halves(batch, rows, tries, cut_offs)
            return await self._after_refusal(batch[0], rows, error, tries)
        answers = self._answers_in(reply, batch)
        if 2 * len(answers) <= len(batch):
            self._note_failure(reply, batch, is_first_try=not tries)
            # Unless this size has worked, a model that gets most rows wrong has lost its place.
            answers = answers if self.size.habits.proven_rows >= len(batch) else {}
        elif (alone := await self._disagreeing_alone(batch, answers)) is not None:
            self.size.guessed(len(batch))
            answers = alone
        else:
            self.size.heard(len(batch), reply.tokens)
            self.size.passed(len(batch))
        if answers:
            self._useless = 0
            rows.order.keep([(batch[at], reading) for at, reading in sorted(answers.items())])
        elif tells_of_model:
            self._useless += len(batch) == 1 or len(batch) <= self.size.rows
            self._last_useless = f"It {reply.said}."
        if not (rest := [row for position, row in enumerate(batch) if position not in answers]):
            return None
        rest = rest[1:] + rest[:1]  # the same request would tend to fail in the same way
        if len(rest) > self.size.rows:
            return rows.later.extend(rest)
        if tries + 1 == MAX_TRIES:
            reason = f"no valid answer in {MAX_TRIES} tries; the model {reply.said}"
            return self._give_up(rest, reason)
        # A batch that fails twice may be more than this model can keep count of.
        again = self._send_halves if tries and len(rest) > 1 else self._send
        return await again(rest, rows, tries + 1, cut_offs + reply.cut_off)

    def _messages(self, batch: list[Row], tries: int, is_plain: bool) -> Messages:
        system, after = self._prompts[1] if is_plain else (self._prompts[0], "")
        if tries:
            system += "\n\n" + prompts.render("rows_again", number=tries + 1, size=len(batch))
        if isinstance(batch[0][1], Placed):
            system += "\n\n" + prompts.render("neighbours")
        numbered = "\n".join(shown([text for _, text in batch]))
        numbered += f"\n\n{after}" if after else ""
        return [{"role": "system", "content": system}, {"role": "user", "content": numbered}]

    def _answers_in(self, reply: Reply, batch: list[Row]) -> dict[int, Reading]:
        """Nothing of a cut-off reply is believed: without its last number, a dropped row does not show."""
        texts = [text for _, text in batch]
        return {} if reply.cut_off else read_reply(reply.text, texts, self.operator.read, self.operator.keys)

    def _note_failure(self, reply: Reply, batch: list[Row], is_first_try: bool) -> None:
        size, texts = self.size, [text for _, text in batch]
        reached = rows_reached(reply.text, texts, self.operator.read, self.operator.keys)
        if reply.used_its_room and 0 < reached < len(batch) and is_first_try:
            size.heard(reached, reply.tokens)  # it was on its way, and only needs more room
        elif is_first_try or len(batch) >= size.rows:
            size.failed(len(batch), was_legible=2 * reached > len(batch) or (reply.cut_off and reached > 0))

    async def _disagreeing_alone(
        self, batch: list[Row], answers: dict[int, Reading]
    ) -> dict[int, Reading] | None:
        """What a small model says of some of these rows one by one, if over a quarter then differ."""
        if not self.size.needs_check(len(batch)):
            return None
        checked = sorted(answers)[:: max(1, len(answers) // CHECKED_ROWS)][-CHECKED_ROWS:]
        alone: dict[int, Reading] = {}
        for at in checked:
            messages, room = self._messages([batch[at]], 0, is_plain=True), self.size.room(1, 1)
            with suppress(Overflow, Refused):
                reply = await self.models.complete(self.role, messages, expected_output=room, is_batch=True)
                if reading := self._answers_in(reply, [batch[at]]).get(0):
                    alone[at] = reading
            if 4 * sum(value != answers[each][0] for each, (value, _) in alone.items()) > len(checked):
                return alone
        return None

    async def _after_refusal(self, row: Row, rows: _Pass, error: Overflow | Refused, tries: int) -> None:
        (key, text), too_long = row, isinstance(error, Overflow)
        if not too_long and not self.has_judged_any():
            self._useless += 1
            self._last_useless = str(error)
        # A filter is a model too, and it wavers; and a short row that overflows is the server's slip.
        is_long = count_tokens(text) > self.models.window(self.role) // 4
        if not (too_long and is_long) and key not in self._refused_once:
            self._refused_once.add(key)
            return await self._send([row], rows, tries)
        return self._give_up(
            [row], "longer than the model's window" if too_long else "refused by the provider"
        )

    def _give_up(self, rows: list[Row], reason: str) -> None:
        self._refused |= {key: reason for key, _ in rows}
        self._given_up |= {key for key, _ in rows}

    def try_again(self) -> None:
        keys = self._given_up - self._forgiven
        self._forgiven |= keys
        self._given_up -= keys
        self._refused_once -= keys

    async def _send_halves(self, batch: list[Row], rows: _Pass, tries: int, cut_offs: int) -> None:
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        if self.has_judged_any():
            await all_of(*(self._send(half, rows, tries, cut_offs) for half in halves))
        else:  # in turn, which finds out sooner whether the model takes any row at all
            for half in halves:
                await self._send(half, rows, tries, cut_offs)
