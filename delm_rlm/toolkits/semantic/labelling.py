"""Gets every text its judgement under one definition, paying only for what is not stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from delm_rlm.concurrency import all_of
from delm_rlm.core.board.model_names import namesakes, why_not_reused
from delm_rlm.core.run import Run
from delm_rlm.dtypes import to_pandas
from delm_rlm.llm import OverBudget, count_tokens
from delm_rlm.llm.budget import Amount
from delm_rlm.toolkits.semantic import edits, versions
from delm_rlm.toolkits.semantic.auditor import Auditor
from delm_rlm.toolkits.semantic.claims import Claims, Others
from delm_rlm.toolkits.semantic.definition import Definition, Reading
from delm_rlm.toolkits.semantic.evidence import BLANK, REFUSED, Judged
from delm_rlm.toolkits.semantic.job import Job, Progress
from delm_rlm.toolkits.semantic.judgements import USER, Judgements
from delm_rlm.toolkits.semantic.labellers import Labeller, Order
from delm_rlm.toolkits.semantic.labellers.endpoint import EndpointLabeller
from delm_rlm.toolkits.semantic.operators import Operator, operator_for
from delm_rlm.toolkits.semantic.texts import Asked, Row, Texts
from delm_rlm.values import shorten

OVERLAPPED_CALLS = 64
"""A job this small costs cents, so it does not wait for its audit."""


@dataclass(frozen=True)
class Labelled:
    """By row: the judgement's id, and its value (null for a blank, refused or unsure row)."""

    ids: np.ndarray
    values: pa.Array
    refusal: str
    definition: str
    texts: str
    as_of: int
    embedded: bool
    marks: np.ndarray
    standings: np.ndarray

    def series(self) -> pd.Series:
        return to_pandas(pa.table({"value": self.values}))["value"]

    def evidence(self, rows: np.ndarray, located: bool = True, sampled: bool = False) -> Judged:
        return Judged(
            self.definition,
            self.texts,
            self.as_of,
            rows,
            self.ids,
            located,
            sampled,
            self.embedded,
            self.marks,
            standings=self.standings,
        )


@dataclass(frozen=True)
class _Without:
    rows: Iterable[Row]
    keys: set[bytes]

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.rows if row[0] not in self.keys)


class Labelling:
    """With no `labeller`, the run's sub-model judges the rows, and its root model audits it."""

    def __init__(
        self,
        run: Run,
        operator: Operator,
        judgements: Judgements,
        progress: Progress,
        labeller: Labeller | None = None,
    ) -> None:
        self._run, self.operator, self._progress = run, operator, progress
        self._id = operator.definition.id
        self.judgements = judgements
        self._labeller = labeller or EndpointLabeller(
            operator, run.models, "sub", run.board.store, self._has_any
        )
        self._auditor = Auditor(run, operator, self.judgements)
        self._claims = Claims(run.board, self._id)
        self._has_told_of_namesakes = self._has_told_of_losses = False
        self._latest: Labelled | None = None

    async def judge(self, asked: Asked, tell_peer: bool = False, audits: bool = True) -> Labelled:
        """With `tell_peer`, a poor audit raises LowAgreement, once."""
        texts = asked.texts()
        if tell_peer:
            self._labeller.try_again()
            self._auditor.repeat(texts)
        while (others := await self._judge_unclaimed(texts, tell_peer, audits)).claims:
            await self._claims.wait_for(others)
        self._adopt_examples(texts)
        self.keep_users_labels()
        self._latest = self._read(texts, asked.fingerprint)  # its replay comes next
        del texts
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # the second is C's own heap
            pool.release_unused()  # before the gate starts another kernel
        return self._latest

    def _adopt_examples(self, texts: Texts) -> None:
        labels = {text: label for label, own in self.operator.definition.examples.items() for text in own}
        rows = [(key, text) for key, text in (texts if labels else ()) if text in labels]
        if new := [(row, (labels[row[1]], False)) for row in rows if not self.judgements.by(USER, row[0])]:
            self.judgements.add(USER, new)

    def keep_users_labels(self) -> None:
        """Those from the codebook's other versions."""
        board, definition = self._run.board, self.operator.definition
        lost = edits.carry_over(board, definition, self.judgements)
        if lost and not self._has_told_of_losses and versions.replaced(board, definition):
            self._has_told_of_losses = True
            board.record.notify(
                f"{lost:,} of your own labels are from another version of these labels, and are not used, "
                "since they may not hold now. To keep them, pass their texts and labels to --corrections."
            )

    def read(self, asked: Asked, as_of: int | None = None) -> Labelled:
        """From the store alone, as it stood at `as_of`."""
        hashed = asked.fingerprint
        if (
            self._latest
            and asked.wanted is None
            and (self._latest.texts, self._latest.as_of) == (hashed, as_of)
        ):
            return self._latest
        return self._read(asked.texts(), hashed, as_of)

    def add_to(self, job: Job, texts: Texts) -> bool:
        """For a job that will come in parts. False if all of these are stored."""
        if is_needed := job.add(texts, self.judgements.caught_up()):
            self._auditor.draw(job, texts)
        return is_needed

    async def approve(self, job: Job) -> None:
        """Check the budget and audit the labels for a job that will come in parts."""
        async with self._claims.exclusive():
            await self._carry_out(job, [], tell_peer=True)

    def price(self, texts: Texts) -> tuple[int, Amount]:
        """How many of these have no judgement, and what judging them would take, with its audit."""
        self.add_to(job := Job(), texts)
        return len(job.missing), self._price_of(job)

    def _price_of(self, job: Job) -> Amount:
        amount = self._labeller.price(job)
        if amount.calls and self._auditor.is_due(job):
            tokens = sum(count_tokens(text) for _, text in job.sample)
            amount += self._root.price(Job({key for key, _ in job.sample}, tokens))
        return amount

    async def audit(self, texts: Texts) -> None:
        """For texts that were judged with no audit."""
        self._auditor.draw(job := Job(), texts)
        await self._audit_after(job)

    async def _audit_after(self, job: Job) -> None:
        if self._auditor.is_due(job):
            self._auditor.has_begun = True
            await self._ask_root(job.sample)
            self._auditor.conclude(job, tell_peer=False)

    async def _judge_unclaimed(self, texts: Texts, tell_peer: bool, audits: bool) -> Others:
        job = Job()
        job.add(texts, self.judgements.caught_up())
        with self._claims.claim(job.missing) as others:
            job.leave_out(others.keys)
            if job.missing:
                if audits:
                    self._auditor.draw(job, texts, others.keys)
                await self._carry_out(job, _Without(texts, others.keys), tell_peer)
        return others

    def _tell_of_namesakes(self, missing: set[bytes]) -> None:
        store, settings = self._run.board.store, self._run.settings
        origins = {} if self._has_told_of_namesakes else namesakes(store, settings.sub)
        counts = {name: self.judgements.count_by(name, missing) for name in origins}
        if any(counts.values()):
            self._has_told_of_namesakes, best = True, max(counts, key=counts.__getitem__)
            roots = [
                name for name, origin in namesakes(store, settings.root).items() if origin == origins[best]
            ]
            others = ({settings.root: roots[0]} if roots else {}) | {settings.sub: best}
            what = f"{counts[best]:,} stored row{'s' * (counts[best] > 1)}"
            self._run.board.record.notify(why_not_reused(store, what, others))

    async def _carry_out(self, job: Job, texts: Iterable[Row], tell_peer: bool) -> None:
        size, is_audited = len(job.missing), self._auditor.is_due(job)
        self._tell_of_namesakes(job.missing)
        self._run.models.afford(self._price_of(job), f"Judging {size:,} new rows")
        overlaps = texts and job.calls() <= min(OVERLAPPED_CALLS, self._run.models.width)
        is_done = partial(self._is_done_for_audit, job.missing.intersection(key for key, _ in job.sample))
        with self._progress.expecting(self._id, job.missing):
            if is_audited:
                self._auditor.has_begun = True
                first = self._ask(self._labeller, texts if overlaps else job.sample, size, is_done)
                if self._run.models.may_be_gone("sub"):  # the root may have to stand in, and be paid twice
                    await first
                    await self._ask_root(job.sample)
                else:
                    await all_of(first, self._ask_root(job.sample))
                self._auditor.conclude(job, tell_peer)
            await self._ask(self._labeller, texts, size)
        if texts:  # the model may have turned out to be weak
            await self._audit_after(job)

    def _is_done_for_audit(self, sampled: set[bytes], key: bytes) -> bool:
        """A sampled row needs both opinions, whichever comes first."""
        stored = self.judgements
        return bool(stored.by(self._labeller.name, key)) if key in sampled else key in stored

    async def _ask(
        self,
        labeller: Labeller,
        rows: Iterable[Row],
        size: int,
        is_done: Callable[[bytes], bool] | None = None,
    ) -> None:
        is_first = labeller is self._labeller

        def keep(judged: Sequence[tuple[Row, Reading]]) -> None:
            self.judgements.add(labeller.name, judged)
            self._progress.count(self._id, labeller.name, [key for (key, _), _ in judged], is_first)

        is_done = is_done or self.judgements.caught_up().__contains__
        await labeller.judge(Order((row for row in rows if not is_done(row[0])), size, is_done, keep))

    @cached_property
    def _root(self) -> Labeller:
        return EndpointLabeller(self.operator, self._run.models, "root", self._run.board.store, self._has_any)

    async def _ask_root(self, rows: Sequence[Row]) -> None:
        with suppress(OverBudget):  # the rows have their judgement without it
            await self._ask(
                self._root, rows, len(rows), lambda key: bool(self.judgements.by(self._root.name, key))
            )

    def _has_any(self) -> bool:
        return bool(self.judgements.ids)

    def _read(self, texts: Texts, hashed: str, as_of: int | None = None) -> Labelled:
        stored, embedded = self.judgements.caught_up(), self._run.settings.local
        as_of = stored.newest if as_of is None else as_of
        ids, standings = np.full(len(texts), BLANK, np.int64), np.zeros(len(texts), np.uint8)
        found: list[str | None] = [None] * len(ids)
        for at, key in enumerate(texts.keys()):
            if key and (best := stored.best(key, as_of)) is not None:
                ids[at], standings[at] = stored.ids[best], stored.standing(best)
                found[at] = None if embedded and stored.doubts[best] else stored.values[best]
            elif key:
                ids[at] = REFUSED
        by_row, refusal = ids[texts.positions], ""
        if len(refused := np.flatnonzero(ids == REFUSED)):
            named = (
                f"{shorten(text, 90)!r} ({self._labeller.why_not(key)})"
                for key, text in map(texts.row, refused[:5])
            )
            count = np.count_nonzero(by_row == REFUSED)
            refusal = f"{count:,} of {len(by_row):,} rows could not be judged: {'; '.join(named)}"
        values = pa.array(found, pa.large_string()).take(texts.positions)
        marks = self._auditor.marks(texts)[texts.positions]
        return Labelled(
            by_row, values, refusal, self._id, hashed, as_of, embedded, marks, standings[texts.positions]
        )


class Labellings:
    """One for each definition that a run uses."""

    def __init__(self, run: Run) -> None:
        self._run, self._progress, self._made = run, Progress(run.board), dict[str, Labelling]()
        self.judgements = cache(partial(Judgements, run.board))

    def __call__(self, definition: Definition, labeller: Labeller | None = None) -> Labelling:
        if definition.id not in self._made:
            parts = operator_for(definition), self.judgements(definition.id), self._progress, labeller
            self._made[definition.id] = Labelling(self._run, *parts)
        return self._made[definition.id]
