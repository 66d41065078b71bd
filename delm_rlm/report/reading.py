"""A stored run, read back: its answers, tasks, entries and cost."""

from functools import cached_property
from pathlib import Path
from typing import Any

from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.results import Answer, read_answers
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.reading import read_tally
from delm_rlm.tally.result import Tally
from delm_rlm.toolkits.semantic.operators import picks_a_term
from delm_rlm.toolkits.semantic.stored_definitions import stored_definitions


class Report:
    def __init__(self, store: Store, run: StoredRun) -> None:
        self.store, self.run, self.board = store, run, Board(store, run)
        self.answers, usage = read_answers(
            self.board, run.result.get("reason", "") if run.result and run.ended else ""
        )
        self.usage: dict[str, Any] = run.result["usage"] if run.result and run.ended else usage
        for answer in self.answers:
            answer.usage = self.usage
        self.tasks = self.board.queue.tasks()
        self.events = self.board.record.events()
        self.tally = self._tally()
        self.rejections = [event for event in self.events if event.kind == "rejected"]

    @property
    def inputs(self) -> list[str]:
        return [Path(path).name for path in self.run.request.paths]

    def backing(self, answer: Answer[Any]) -> list[Entry]:
        return [*self.board.context.beneath(answer.entry), answer.entry] if answer.entry else []

    def code(self, answer: Answer[Any]) -> str:
        """In the order that it ran. Code that ran on every slice stands once."""
        return "\n\n".join(dict.fromkeys(entry.code for entry in self.backing(answer) if entry.code))

    @cached_property
    def entries(self) -> list[Entry]:
        """Those that the run admitted, and those of earlier runs that its answers rest on."""
        reused = [entry for answer in self.answers for entry in self.backing(answer)]
        found = {entry.id: entry for entry in [*reused, *self.board.context.of_run()]}
        return [found[number] for number in sorted(found)]

    @property
    def whole_entries(self) -> list[Entry]:
        """Without the values of single slices, which their joined value stands for."""
        return [entry for entry in self.entries if not (entry.kind == "VALUE" and entry.rows)]

    def _tally(self) -> Tally | None:
        spec, answer = self.run.request.plan, self.answers[0]
        if not spec or not answer.entry:
            return None
        plan = Plan.from_spec(spec)
        if plan.definition and not picks_a_term(plan.definition):
            return None
        tally = read_tally(self.board, answer, plan)
        for event in self.events:
            if event.kind == "calibrated":
                tally.accuracy, tally.ranges = event.data["accuracy"], event.data["ranges"]
        return tally

    def to_json(self) -> dict[str, Any]:
        def fields(item: Any, names: str) -> dict[str, Any]:
            return {name: getattr(item, name) for name in names.split()}

        return listing(self.run) | {
            "answers": [answer.to_json() | {"code": self.code(answer)} for answer in self.answers],
            "tally": None if self.tally is None else self.tally.summary(),
            "tasks": [fields(task, "name parent state peer brief reason entry") for task in self.tasks],
            "entries": [fields(entry, "id name kind status gist task run code") for entry in self.entries],
            "definitions": [
                fields(each.definition, "id name spec") | fields(each, "example time")
                for each in stored_definitions(self.board).values()
            ],
            "rejections": [fields(event, "time peer data") for event in self.rejections],
            "usage": self.usage,
        }


def listing(run: StoredRun) -> dict[str, Any]:
    """A run in brief, without reading its record."""
    result = run.result if run.result and run.ended else {"answers": [], "usage": None}
    return {
        "run": run.id,
        "command": run.request.command,
        "started": run.started,
        "finished": bool(run.finished),
        "inputs": run.request.paths,
        "questions": [question.text for question in run.questions],
        "statuses": [answer["status"] for answer in result["answers"]],
        "usage": result["usage"],
    }
