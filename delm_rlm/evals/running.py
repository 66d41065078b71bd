"""An evaluation: ask what is not yet answered, a few windows at a time, and score it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from delm_rlm import values
from delm_rlm.asking import MAX_QUESTIONS
from delm_rlm.concurrency import side_by_side
from delm_rlm.errors import InputError
from delm_rlm.evals.benchmarks import Benchmark, Case
from delm_rlm.evals.ledger import Ledger, Line, open_ledger
from delm_rlm.evals.loading import Windows
from delm_rlm.evals.methods import STOPPED, Answerer, Method, Outcome, Result
from delm_rlm.evals.summary import SPENDING, summarise, total
from delm_rlm.llm import Client


async def evaluate(
    benchmark: Benchmark,
    windows: Windows,
    method: Method,
    out: Path,
    at_once: int = 4,
    on_line: Callable[[Line], None] = lambda line: None,
) -> dict[str, Any]:
    """Returns the summary. `on_line` hears of each question once, also of those answered earlier."""
    settings = {"benchmark": benchmark.name} | method.describe()
    client = Client(method.settings)
    with open_ledger(out, settings) as ledger, ExitStack() as held:
        if method.settings.cluster:
            from delm_rlm.cluster.connection import connected

            held.enter_context(connected(method.settings.cluster))  # or Ray would restart between windows
        evaluation = _Evaluation(benchmark, windows, method, ledger, on_line)
        try:
            await evaluation.run(Answerer(method, client, benchmark.output), at_once)
        finally:
            await client.close()
        lines = [ledger.lines[str(case.id)] for cases in windows.values() for case in cases]
        ledger.summarise(summary := summarise(lines, settings))
    return summary


class _Evaluation:
    def __init__(
        self,
        benchmark: Benchmark,
        windows: Windows,
        method: Method,
        ledger: Ledger,
        on_line: Callable[[Line], None],
    ) -> None:
        self._benchmark, self._windows, self._method = benchmark, windows, method
        self._ledger, self._on_line = ledger, on_line
        self._stop: str | None = None
        self._digests: dict[int | str, str] = {}
        for window, cases in windows.items():
            text = values.digest(window)
            self._digests |= {case.id: values.digest(text, case.question, case.gold) for case in cases}

    def _earlier(self, case: Case) -> Line:
        return self._ledger.lines.get(str(case.id), {})

    def _is_open(self, case: Case) -> bool:
        return self._earlier(case).get("status", STOPPED) == STOPPED

    async def run(self, answerer: Answerer, at_once: int) -> None:
        for case in (case for cases in self._windows.values() for case in cases):
            if (line := self._earlier(case)) and line["digest"] != self._digests[case.id]:
                raise InputError(
                    f"--out holds a result for another question with the id {case.id}. Name another folder."
                )
            if not self._is_open(case):
                self._on_line(line)
        groups = iter(list(self._groups()))
        await side_by_side(self._work(answerer, groups) for _ in range(at_once))

    def _groups(self) -> Iterator[tuple[str, list[Case]]]:
        """The questions to ask together. A stopped run is asked whole, so that the engine resumes it."""
        size = 1 if self._method.settings.fresh else MAX_QUESTIONS
        for window, cases in self._windows.items():
            unfinished = {self._earlier(case).get("run") for case in cases if self._is_open(case)} - {None}
            asked = [c for c in cases if self._is_open(c) or self._earlier(c)["run"] in unfinished]
            for start in range(0, len(asked), size):
                yield window, asked[start : start + size]

    async def _work(self, answerer: Answerer, groups: Iterator[tuple[str, list[Case]]]) -> None:
        for window, cases in groups:
            if self._stop is None:
                result = await answerer.answer(window, [case.question for case in cases])
            else:
                result = Result([Outcome(STOPPED, reason=self._stop)] * len(cases))
            if stops := [outcome.reason for outcome in result.outcomes if outcome.status == STOPPED]:
                self._stop = stops[0]
            news = [self._is_open(case) for case in cases]
            lines = [self._line(case, number, result) for number, case in enumerate(cases)]
            self._ledger.add(lines)
            for line, is_new in zip(lines, news, strict=True):
                if is_new:
                    self._on_line(line)

    def _line(self, case: Case, number: int, result: Result) -> Line:
        def score(output: str | None) -> float:
            return 0.0 if output is None else self._benchmark.score(output, case.gold, case.kind)

        outcome, earlier = result.outcomes[number], self._earlier(case)
        line = {
            "id": case.id,
            "score": score(outcome.output),
            "run": result.run,
            "question": number if result.run else None,
            **{name: getattr(outcome, name) for name in ("status", "reason", "output", "reused")},
            **{name: getattr(case, name) for name in ("gold", "dataset", "task", "length")},
            "digest": self._digests[case.id],
        }
        if (attempts := self._method.settings.attempts) > 1:
            line["attempts"] = [score(output) for output in outcome.attempts or [None] * attempts]
        # A settled question gets no second try, and one that was not reached keeps its run, to resume it.
        kept = not self._is_open(case) or (earlier and not result.run and not result.usage)
        return (earlier if kept else line) | _spending(result, earlier)


def _spending(result: Result, earlier: Line) -> Line:
    """An equal share of the run, added to what earlier runs spent on this question."""
    count, spent = len(result.outcomes), dict(earlier.get("spent", {}))
    billed = [used for used in result.usage if used["tokens_in"]]
    sums = {
        name: total(used[name] for used in (billed if name == "cost" else result.usage)) for name in SPENDING
    }
    if result.usage:  # a resumed run reports all that it ever spent, and so replaces its own share
        spent[result.run or str(len(spent))] = {name: whole and whole / count for name, whole in sums.items()}
    return {name: total(share[name] for share in spent.values()) for name in SPENDING} | {
        "seconds": round(earlier.get("seconds", 0) + result.seconds / count, 3),
        "rows_reused": earlier["rows_reused"] if earlier.get("spent") else result.rows_reused / count,
        "spent": spent,
    }
