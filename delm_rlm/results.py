"""What a run gives back, read from its record."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from delm_rlm import values
from delm_rlm.core import attempts
from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import PASSED, Entry, Quote, Status
from delm_rlm.core.board.model_names import plain_name
from delm_rlm.core.board.record import COUNTERS, GUESS
from delm_rlm.errors import NoAnswer
from delm_rlm.toolkits import installed  # noqa: F401
from delm_rlm.toolkits.semantic.audits import Audits
from delm_rlm.toolkits.semantic.checked import Checks
from delm_rlm.toolkits.semantic.codebook import Codebook
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import BY_USER, DOUBTFUL, Chosen, Scope, scopes
from delm_rlm.toolkits.semantic.operators import picks_a_term
from delm_rlm.toolkits.semantic.stored_definitions import with_id
from delm_rlm.toolkits.semantic.sway import Sway
from delm_rlm.toolkits.tables.evidence import Figures

T = TypeVar("T")


@dataclass
class Answer(Generic[T]):
    question: str
    status: Status
    best_effort: Any = None
    """The value, whatever its status. None if there is none."""
    reason: str = ""
    """What is missing, or why it failed."""
    scope: list[str] = field(default_factory=list)
    """What it rests on, as the reviewer saw it: "judged 787 of 787 rows"."""
    why_these_rows: list[str] = field(default_factory=list)
    """If it rests on only some of them: "took only the rows where region == 'North'"."""
    findings: list[str] = field(default_factory=list)
    """What its code was seen to do that may matter: "… puts 29 of 249 rows in no group"."""
    audits: list[dict[str, Any]] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)
    attempts: list[dict[str, Any]] = field(default_factory=list)
    range: tuple[float, float] | dict[str, tuple[float, float]] | None = None
    """How far doubtful rows could move its number, or each of its numbers. It is no confidence interval."""
    close_call: bool | None = None
    """They could turn its winner or comparison. None if it rests on no labels, or that could not be tried."""
    could_be: list[str] = field(default_factory=list)
    labels: list[dict[str, Any]] = field(default_factory=list)
    """For each set of labels: its model, and its rows in all, in doubt, and labelled by the user."""
    checks: list[dict[str, Any]] = field(default_factory=list)
    """What the user's checks of those labels show."""
    codebooks: list[Codebook] = field(default_factory=list, repr=False)
    figures: list[Figures] = field(default_factory=list, repr=False)
    run: str = ""
    usage: dict[str, Any] = field(default_factory=dict, repr=False)
    """Of the whole run, which may have answered several questions."""
    entry: Entry | None = field(default=None, repr=False)

    @property
    def value(self) -> T:
        if self.status not in PASSED:
            raise NoAnswer(self)
        value: T = self.best_effort
        return value

    @property
    def named_ranges(self) -> dict[str, tuple[float, float]]:
        """`range`, where a single number has the name ""."""
        return self.range if isinstance(self.range, dict) else {"": self.range} if self.range else {}

    @property
    def text(self) -> str:
        return values.as_text(self.best_effort) if self.entry else ""

    def to_json(self) -> dict[str, Any]:
        """`value` is null unless the answer passed, so that no pipeline takes a guess for it."""
        slot = "value" if self.status in PASSED else "best_effort"
        return {
            "question": self.question,
            "status": self.status,
            "value": None,
            slot: values.plain(self.best_effort),
            "text": self.text,
            **{name: getattr(self, name) for name in ("reason", "scope", "findings", "audits", "attempts")},
            **{name: getattr(self, name) for name in ("range", "close_call", "could_be", "labels", "checks")},
            "quotes": [{"text": quote.text, "where": quote.where} for quote in self.quotes],
        }

    def __str__(self) -> str:
        return self.text if self.status in PASSED else f"{self.status}: {self.reason}"


def read_answers(
    board: Board, stopped: str = "", paid_before: int = 0
) -> tuple[list[Answer[Any]], dict[str, Any]]:
    """The answers, and the usage since the run was last started.

    `stopped` is why it ended early. Judgements up to `paid_before` count as reused.
    """
    run = board.run
    answers, read = [], [np.arange(0)]
    tasks = board.queue.tasks()
    for number, question in enumerate(run.questions):
        outcomes = board.record.outcomes(number)
        troubles = [
            t.reason for t in tasks if t.answers and number in t.questions and t.reason and not t.attempt
        ]
        answer: Answer[Any] = Answer(question.text, "failed", run=run.id)
        if 0 not in outcomes:
            answer.reason = stopped or (troubles[-1] if troubles else "the run has not finished")
        if entry := outcomes.get(0) or outcomes.get(GUESS):
            read += _fill(answer, board, board.context.get(entry))
        answer.attempts = _attempts(board, number, answer.entry)
        answers.append(answer)
    judgements = np.unique(np.concatenate(read))
    usage = _usage(board, int(np.count_nonzero((judgements > 0) & (judgements <= paid_before))))
    for answer in answers:
        answer.usage = usage
    return answers, usage


def _fill(answer: Answer[Any], board: Board, entry: Entry) -> list[np.ndarray]:
    evidence = board.context.evidence([entry])
    basis, own = board.context.basis(entry, evidence), board.context.basis_of([entry], evidence)
    answer.entry, answer.status = entry, entry.status
    answer.best_effort = values.decode(board.context.value(entry.id))
    answer.reason = "; ".join(filter(None, [answer.reason, *entry.missing]))
    answer.scope = basis.describe() + board.run.request.notices
    answer.findings = basis.findings()
    answer.quotes = list(dict.fromkeys(quote for each in basis.entries for quote in each.quotes))
    judged = scopes(basis)
    answer.audits = [audit for each in judged for audit in Audits(board, each.definition).behind(each)]
    for scope in judged:
        if definition := with_id(board.store, scope.definition):
            _add_labels(answer, board, definition, scope)
    answer.figures = own.of(Figures)
    answer.why_these_rows = [each.why for each in own.of(Chosen)]
    for sway in own.of(Sway):
        ranges = {name: (low, high) for name, (low, high) in sway.ranges.items()}
        answer.range, answer.close_call, answer.could_be = (
            ranges.get("", ranges or None),
            sway.is_close_call,
            sway.others,
        )
    return [scope.judgements for scope in judged]


def _add_labels(answer: Answer[Any], board: Board, definition: Definition, scope: Scope) -> None:
    plan = board.run.request.plan or {}
    whole = Definition(**plan["codebook"]) if plan.get("codebook") else definition
    if (codebook := Codebook.of(whole, plan.get("order", ()))) not in answer.codebooks:
        answer.codebooks.append(codebook)
    if not picks_a_term(definition) or not scope.judged:
        return
    counts = None if scope.standings is None else np.bincount(scope.standings, minlength=3).tolist()
    model = "small, and local" if board.run.settings.local else plain_name(board.run.settings.sub)
    marked = {"doubtful": counts and counts[DOUBTFUL], "by_user": counts and counts[BY_USER]}
    answer.labels.append({"definition": definition.name, "model": model, "rows": scope.judged} | marked)
    if not plan and (checks := Checks(board, definition, scope)).exist():  # a tally reads its own, by group
        answer.checks += filter(None, [checks.summary()])


def _attempts(board: Board, question: int, final: Entry | None) -> list[dict[str, Any]]:
    return [
        {
            "attempt": number,
            "status": entry.status,
            "value": values.plain(values.decode(board.context.value(entry.id))),
            "agrees": final is not None and attempts.agree(board, entry, final),
        }
        for number, entry in attempts.finished(board, question).items()
    ]


def _usage(board: Board, reused: int) -> dict[str, Any]:
    sub_name, models = plain_name(board.run.settings.sub), board.record.usage()
    if reused and sub_name not in models:
        models[sub_name] = dict.fromkeys(COUNTERS, 0) | {"cost": 0.0}
    for name, used in models.items():
        used["rows_reused"] = reused if name == sub_name else 0
    totals: dict[str, Any] = {
        name: sum(used[name] for used in models.values()) for name in (*COUNTERS, "rows_reused")
    }
    sub = models.get(sub_name, dict.fromkeys(COUNTERS, 0))
    if sub["tokens_in"] or not sub["calls"]:  # or else it was gone, and the root model read the rows
        totals["rows_judged"] = sub["rows_judged"]  # not the audit's
    costs = [used["cost"] for used in models.values() if used["tokens_in"]]
    return totals | {"cost": None if None in costs else sum(costs), "models": models}
