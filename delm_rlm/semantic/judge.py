"""Gets every text of a `label` or `extract` call its judgement, paying only for what is not stored."""

import asyncio
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from delm_rlm import prompts
from delm_rlm.board.entries import BLANK, REFUSED
from delm_rlm.board.judgements import AWAITING_LOOK, DOUBTFUL, SURE, Judgements
from delm_rlm.board.record import Record
from delm_rlm.board.runs import Run
from delm_rlm.board.store import Store
from delm_rlm.inputs.model import digest as table_digest
from delm_rlm.llm import Models, OverBudget, Role
from delm_rlm.semantic.audit import LOW_AGREEMENT, MIN_ROWS_TO_AUDIT, Audit, LowAgreement
from delm_rlm.semantic.batches import Row, Sender
from delm_rlm.semantic.definition import Definition
from delm_rlm.semantic.job import Job, Texts
from delm_rlm.semantic.local import LocalLabeller
from delm_rlm.together import all_of
from delm_rlm.values import digest, shorten

SECOND_LOOK_SHARE, FEWEST_SECOND_LOOKS, MOST_SECOND_LOOKS = 0.02, 10, 200
OVERLAPPED_CALLS = 64
"""A job this small costs cents, so it does not wait for its audit."""
_LOCAL_ROWS = 1000


@dataclass(frozen=True)
class Judged:
    """By row: the judgement's id, and its value (null for a blank, refused or unsure row)."""

    ids: np.ndarray
    values: pa.Array
    as_of: int
    refusal: str


def fingerprint(texts: pa.ChunkedArray) -> str:
    return table_digest(pa.table({"text": texts}), is_text=True)


class Judge:
    def __init__(
        self, store: Store, run: Run, models: Models, width: int, local: LocalLabeller | None = None
    ) -> None:
        self._store, self._run, self._record = store, run, Record(store, run)
        self._models, self._width, self._local = models, width, local
        self._judgements: dict[str, Judgements] = {}
        self._senders: dict[tuple[str, Role], Sender] = {}
        self._surveys: dict[str, Job] = {}
        self._audited: set[str] = set()
        self._looked_at: dict[str, set[bytes]] = defaultdict(set)
        self._locks: dict[str, ExitStack] = {}
        self._lock_holders: Counter[str] = Counter()
        self._wanted: dict[str, set[bytes]] = defaultdict(set)
        self._done, self._reported = 0, 0.0
        self._latest: tuple[tuple[str, str, int], Judged] | None = None

    @property
    def _names(self) -> dict[Role, str]:
        names = self._run.settings
        return {"root": names["root"], "sub": self._models.stand_in(names["sub"])}

    def _stored(self, definition: str) -> Judgements:
        if definition not in self._judgements:
            self._judgements[definition] = Judgements(self._store, self._run, definition)
        self._judgements[definition].catch_up()
        return self._judgements[definition]

    def _sender(self, definition: Definition, role: Role) -> Sender:
        if (definition.id, role) not in self._senders:
            stored = self._stored(definition.id)
            count = partial(self._count, definition, role)
            self._senders[definition.id, role] = Sender(definition, stored, self._models, role, count)
        return self._senders[definition.id, role]

    def _count(self, definition: Definition, role: Role, keys: list[bytes]) -> None:
        self._record.spend(self._names[role], rows_judged=len(keys))
        wanted = self._wanted[definition.id]
        for key in keys:
            wanted.discard(key)
        self._done += len(keys) * (role == "sub")
        left = sum(map(len, self._wanted.values()))
        if time.monotonic() > self._reported + 0.25 or not left:
            self._reported = time.monotonic()
            self._record.event("progress", done=self._done, needed=self._done + left)
        if not wanted:
            del self._wanted[definition.id]  # an emptied set keeps its size

    def read(self, definition: Definition, texts: pa.ChunkedArray, as_of: int | None = None) -> Judged:
        """From the store alone, as it stood at `as_of`."""
        if self._latest and self._latest[0] == (definition.id, fingerprint(texts), as_of):
            return self._latest[1]
        return self._read(definition, Texts(texts), as_of)

    def _read(self, definition: Definition, texts: Texts, as_of: int | None = None) -> Judged:
        stored = self._stored(definition.id)
        as_of = stored.newest if as_of is None else as_of
        ids = np.full(len(texts), BLANK, np.int64)
        found: list[str | None] = [None] * len(ids)
        for at, key in enumerate(texts.keys()):
            if key and (best := stored.best(key, as_of)) is not None:
                ids[at] = stored.ids[best]
                found[at] = (
                    None if self._run.settings["local"] and stored.doubts[best] else stored.values[best]
                )
            elif key:
                ids[at] = REFUSED
        by_row, refusal = ids[texts.positions], ""
        if len(refused := np.flatnonzero(ids == REFUSED)):
            reasons = self._sender(definition, "sub").refused
            named = (
                f"{shorten(text, 90)!r} ({reasons.get(key, 'not stored')})"
                for key, text in map(texts.row, refused[:5])
            )
            count = np.count_nonzero(by_row == REFUSED)
            refusal = f"{count:,} of {len(by_row):,} rows could not be judged: {'; '.join(named)}"
        return Judged(by_row, pa.array(found, pa.large_string()).take(texts.positions), as_of, refusal)

    async def judge(self, definition: Definition, texts: pa.ChunkedArray, consult: bool) -> Judged:
        """With `consult`, a poor audit raises LowAgreement, once."""
        distinct = Texts(texts)
        async with self._alone(definition):
            job = Job(definition)
            job.add(distinct, self._stored(definition.id))
            if consult:
                self._repeat_audit(definition, distinct)
            await self._work(job, consult, distinct)
            await self._look_again(definition, distinct)
        judged = self._read(definition, distinct)
        self._latest = (definition.id, fingerprint(texts), judged.as_of), judged  # its replay comes next
        return judged

    def survey(self, task: str, definition: Definition, texts: pa.ChunkedArray) -> bool:
        """Count one slice's texts toward its task's whole job. False if all of them are judged."""
        job = self._surveys.setdefault(f"{task}\n{definition.id}", Job(definition))
        return job.add(Texts(texts), self._stored(definition.id))

    async def approve(self, task: str, consult: bool) -> None:
        """Check the budget and audit the labels for all of a task's slices, before the first is paid for."""
        for key in [key for key in self._surveys if key.startswith(f"{task}\n")]:
            job = self._surveys.pop(key)
            async with self._alone(job.definition):
                await self._work(job, consult, [])

    async def _work(self, job: Job, consult: bool, texts: Texts | Sequence[Row]) -> None:
        audit = self._wants_audit(job)
        definition, rows, calls = job.definition, len(job.missing), job.calls()
        if rows and not self._local:
            job.require_budget(self._models, self._sender(definition, "sub").size.rows, 3 * audit)
        self._wanted[definition.id] |= job.missing
        job.missing.clear()  # so that each key is freed as its row is judged
        if audit:
            self._audited.add(definition.id)
            overlap = texts and calls <= min(OVERLAPPED_CALLS, self._width)
            first = self._pay(definition, texts if overlap else job.sample, rows)
            sub = self._models.model("sub")
            if sub.target.is_chosen_for_user and not sub.has_replied:  # the root may have to stand in for it
                await first
                await self._second_opinion(definition, job.sample)
            else:
                await all_of(first, self._second_opinion(definition, job.sample))
            self._conclude_audit(definition, job.sample, consult)
        if rows:
            await self._pay(definition, texts, rows)

    def _has_second_opinion(self, definition: Definition) -> bool:
        return definition.kind == "labels" and self._names["root"] != self._names["sub"]

    def _wants_audit(self, job: Job) -> bool:
        return (
            self._has_second_opinion(job.definition)
            and len(job.missing) >= MIN_ROWS_TO_AUDIT
            and job.definition.id not in self._audited
            and not self._record.audit(job.definition.id)
        )

    def _repeat_audit(self, definition: Definition, texts: Texts) -> None:
        """A resumed run must hear again what it was told, or it would go on with labels that it gave up."""
        own = "SELECT 1 FROM audits WHERE run = ? AND definition = ? AND agreed < sampled * ?"
        if definition.id not in self._audited and self._store.scalar(
            own, [self._run.id, definition.id, LOW_AGREEMENT]
        ):
            self._audited.add(definition.id)
            self._conclude_audit(definition, texts.sample(), consult=True)

    def _conclude_audit(self, definition: Definition, sample: Sequence[Row], consult: bool) -> None:
        if not self._has_second_opinion(definition):
            return
        stored = self._stored(definition.id)
        opinions = [(text, *(stored.by(name, key) for name in self._names.values())) for key, text in sample]
        if not (compared := [opinion for opinion in opinions if None not in opinion]):
            return
        disputed = [(shorten(text or "", 200), root, sub) for text, root, sub in compared if root != sub]
        audit = Audit(len(compared), len(compared) - len(disputed))
        self._record.add_audit(definition.id, audit.sampled, audit.agreed)
        if consult and audit.agreement < LOW_AGREEMENT:
            self._wanted.pop(definition.id, None)
            raise LowAgreement(prompts.render("low_agreement", audit=audit, disputed=disputed[:8]))

    async def _pay(self, definition: Definition, texts: Texts | Sequence[Row], job: int) -> None:
        stored = self._stored(definition.id)
        if not self._local:
            return await self._sender(definition, "sub").send(texts, stored.__contains__, self._width, job)
        wanted = (row for row in texts if row[0] not in stored)
        while chunk := dict(itertools.islice(wanted, _LOCAL_ROWS)):
            labels = await asyncio.to_thread(self._local.label, list(chunk.values()))
            labelled = zip(chunk.values(), labels, strict=True)
            stored.add(
                self._names["sub"],
                [(text, name, DOUBTFUL if close else SURE) for text, (name, close) in labelled],
            )
            self._count(definition, "sub", list(chunk))
        return None

    async def _second_opinion(self, definition: Definition, rows: Sequence[Row]) -> None:
        stored, root = self._stored(definition.id), self._sender(definition, "root")
        with suppress(OverBudget):  # the rows have their judgement without it
            await root.send(
                rows, lambda key: bool(stored.by(self._names["root"], key)), self._width, len(rows)
            )

    async def _look_again(self, definition: Definition, texts: Texts) -> None:
        stored = self._stored(definition.id)
        if not self._has_second_opinion(definition) or AWAITING_LOOK not in stored.doubts:
            return
        doubtful = sorted(
            (key, at, best)
            for at, key in enumerate(texts.keys())
            if (best := stored.best(key, stored.newest)) is not None and stored.doubts[best] == AWAITING_LOOK
        )
        looked_at = self._looked_at[definition.id]
        allowed = min(MOST_SECOND_LOOKS, max(FEWEST_SECOND_LOOKS, int(SECOND_LOOK_SHARE * len(texts))))
        looked_at.update(
            [key for key, _, _ in doubtful if key not in looked_at][: max(0, allowed - len(looked_at))]
        )
        # The others are settled first, so that a resumed run does not choose afresh among them.
        stored.settle([best for key, _, best in doubtful if key not in looked_at])
        chosen = [row for row in doubtful if row[0] in looked_at]
        await self._second_opinion(definition, [texts.row(at) for _, at, _ in chosen])
        stored.settle([best for _, _, best in chosen])

    @asynccontextmanager
    async def _alone(self, definition: Definition) -> AsyncIterator[None]:
        """Another process that wants the same rows waits, and then finds them stored."""
        name = digest(definition.id, self._run.input, self._run.settings["fresh"] and self._run.workspace)
        for tries in itertools.takewhile(lambda _: name not in self._locks, itertools.count()):
            if lock := self._store.try_lock(name):
                self._locks[name] = lock
                break
            if tries % 10 == 5:
                self._record.event("waiting", cause="locked", reason="another run is judging these rows")
            await asyncio.sleep(0.1)
        self._lock_holders[name] += 1
        try:
            yield
        finally:
            self._lock_holders[name] -= 1
            if not self._lock_holders[name]:
                self._locks.pop(name).close()

    def is_stale(self, definition: str, as_of: int, ids: np.ndarray) -> bool:
        """Whether any of these judgements has been superseded since it was read."""
        # Reading them all is slow, and needless unless one is newer, or a fresh run may have ignored one.
        may_be = self._store.scalar(
            "SELECT EXISTS (SELECT 1 FROM judgements WHERE definition = ? AND id > ?) "
            "OR EXISTS (SELECT 1 FROM runs WHERE input = ? AND json_extract(settings, '$.fresh'))",
            [definition, as_of, self._run.input],
        )
        return bool(may_be and np.isin(self._stored(definition).superseded(), ids).any())
