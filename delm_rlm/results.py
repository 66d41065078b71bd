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
from delm_rlm.toolkits.semantic.evidence import scopes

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
    findings: list[str] = field(default_factory=list)
    """What its code was seen to do that may matter: "… puts 29 of 249 rows in no group"."""
    audits: list[dict[str, Any]] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)
    attempts: list[dict[str, Any]] = field(default_factory=list)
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
    basis = board.context.basis(entry)
    answer.entry, answer.status = entry, entry.status
    answer.best_effort = values.decode(board.context.value(entry.id))
    answer.reason = "; ".join(filter(None, [answer.reason, *entry.missing]))
    answer.scope = basis.describe() + board.run.request.notices
    answer.findings = basis.findings()
    answer.quotes = list(dict.fromkeys(quote for each in basis.entries for quote in each.quotes))
    judged = scopes(basis)
    answer.audits = [audit for each in judged for audit in Audits(board, each.definition).behind(each)]
    return [scope.judgements for scope in judged]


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
