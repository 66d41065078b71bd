"""The ways to answer questions about a window. They are given its text and the questions, never the gold."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from delm_rlm import asking, values
from delm_rlm.core.board import Board, runs
from delm_rlm.core.board.entries import PASSED
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError, Stopped
from delm_rlm.inputs.assemble import assemble
from delm_rlm.inputs.text import read_lines
from delm_rlm.llm import Budget, Call, Client, Overflow, Refused
from delm_rlm.results import Answer, read_answers
from delm_rlm.settings import Settings

STOPPED = "stopped"
"""The status of a question that a budget or an endpoint cut short. It is asked again on resuming."""
_DIRECT_OUTPUT_TOKENS = 16_000
_DECISIVE = ("fresh", "peers", "attempts", "tolerance", "max_turns", "max_depth", "extra", "sub_extra")


@dataclass(frozen=True)
class Method:
    name: str
    settings: Settings
    gate: bool = True
    sharing: bool = True

    @classmethod
    def named(cls, name: str, settings: Settings, gate: bool = True, sharing: bool = True) -> "Method":
        settings.require_planning_model()
        if name == "direct" and settings.attempts > 1:
            raise InputError("--attempts needs peers, and --method direct has none.")
        if name in ("rlm", "direct"):
            return cls(name, settings.model_copy(update={"peers": 1, "fresh": True}), False, False)
        return cls(name, settings, gate, sharing)

    def describe(self) -> dict[str, Any]:
        """All that makes two sets of results unfit to be mixed."""
        self.settings.require_planning_model()
        root, sub = self.settings.name("root"), self.settings.name("sub")
        named = {"method": self.name, "model": root, "sub_model": sub}
        switches = {"gate": self.gate, "sharing": self.sharing}
        return named | switches | {name: getattr(self.settings, name) for name in _DECISIVE}


@dataclass(frozen=True)
class Outcome:
    status: str
    output: str | None = None
    reason: str = ""
    attempts: list[str | None] = field(default_factory=list)
    reused: bool = False


@dataclass(frozen=True)
class Result:
    """Of the questions that were asked together."""

    outcomes: list[Outcome]
    run: str | None = None
    usage: list[dict[str, Any]] = field(default_factory=list)
    """By model, or by call."""
    seconds: float = 0
    rows_reused: int = 0


class Answerer:
    def __init__(self, method: Method, client: Client, to_output: Callable[[str, Any], str]) -> None:
        self._method, self._client, self._to_output = method, client, to_output
        self._budget = Budget(method.settings)

    async def answer(self, window: str, questions: list[str]) -> Result:
        if self._method.name == "direct":
            return await self._in_one_prompt(window, *questions)
        return await self._with_engine(window, questions)

    async def _in_one_prompt(self, window: str, question: str) -> Result:
        calls: list[Call] = []
        models, started = self._client.metered(self._budget, calls.append), time.monotonic()
        messages = [{"role": "user", "content": f"{window}\n\n{question}"}]
        try:
            reply = await models.complete("root", messages, expected_output=_DIRECT_OUTPUT_TOKENS)
            outcome = Outcome("unverified", reply.text, "the reply was cut off" * reply.cut_off)
        except (Overflow, Refused, Stopped) as error:
            outcome = Outcome(STOPPED if isinstance(error, Stopped) else "failed", reason=str(error))
        return Result(
            [outcome], None, [vars(call) | {"calls": 1} for call in calls], time.monotonic() - started
        )

    async def _with_engine(self, window: str, questions: list[str]) -> Result:
        method, started = self._method, time.monotonic()
        # Not `inputs.read`, which would take a window that looks like CSV or JSON for a table.
        input = assemble([read_lines(window.encode(errors="replace"), "input")], None, None)
        switches = {"gate": method.gate, "sharing": method.sharing, "code": method.name != "delm"}
        engine = Engine(input, method.settings, self._client, budget=self._budget, switches=switches)
        try:
            answers = await asking.ask(engine, questions)
            run = runs.find(engine.store, answers[0].run)
            outcomes = [self._outcome(engine.store, run, *each) for each in enumerate(answers)]
            usage = list(Board(engine.store, run).record.usage(all_starts=True).values())
            return Result(
                outcomes, run.id, usage, time.monotonic() - started, answers[0].usage["rows_reused"]
            )
        finally:
            await engine.close()

    def _outcome(self, store: Store, run: StoredRun, number: int, answer: Answer[Any]) -> Outcome:
        board, count = Board(store, run), self._method.settings.attempts
        tasks = [task for task in board.queue.tasks() if number in task.questions]
        settled = 0 in board.record.outcomes(number)
        stops = [task.reason for task in tasks if task.state == "stopped" and not settled]
        reused = settled and not tasks
        attempts = _stored_attempts(store, run, number) if reused and count > 1 else answer.attempts
        tried = {each["attempt"]: self._to_output(answer.question, each["value"]) for each in attempts}
        return Outcome(
            STOPPED if stops else answer.status,
            self._to_output(answer.question, values.plain(answer.best_effort)) if answer.entry else None,
            stops[0] if stops else answer.reason,
            [tried.get(attempt + 1) for attempt in range(count)],
            reused,
        )


def _stored_attempts(store: Store, run: StoredRun, number: int) -> list[dict[str, Any]]:
    """An answer from the store had its attempts in an earlier run."""
    question = run.questions[number]
    for earlier in runs.latest_first(store):
        alike = (earlier.input, earlier.models) == (run.input, run.models)
        if alike and earlier.settings.attempts == run.settings.attempts and question in earlier.questions:
            answer = read_answers(Board(store, earlier))[0][earlier.questions.index(question)]
            if answer.attempts and answer.status in PASSED:
                return answer.attempts
    return []
