"""Training data from the record: trajectories that passed the gate, and labelled rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from delm_rlm.assembly import system_prompt
from delm_rlm.core.board.entries import PASSED, Basis
from delm_rlm.core.board.record import Turn
from delm_rlm.core.board.tasks import Task
from delm_rlm.core.cells import spoken
from delm_rlm.report.reading import Report
from delm_rlm.toolkits.semantic.evidence import BLANK, scopes
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.operators import operator_for
from delm_rlm.toolkits.semantic.stored_definitions import stored_definitions


def trajectories(report: Report, questions: Collection[int] | None = None) -> Iterator[dict[str, Any]]:
    """One chat for each round of a task. With `questions`, only tasks that served none but those."""
    rounds: dict[tuple[str, int], list[Turn]] = defaultdict(list)
    for turn in report.board.record.turns():
        rounds[turn.task, turn.round].append(turn)
    tasks = {task.name: task for task in report.tasks}
    for (name, number), turns in rounds.items():
        task = tasks[name]
        wanted = questions is None or set(task.questions) <= set(questions)
        if wanted and _passed(report, task) and (number == task.round or _plan_held(report, task)):
            messages = [{"role": "system", "content": system_prompt(report.run, task)}]
            for turn in sorted(turns, key=lambda turn: turn.number):
                messages.append({"role": "user", "content": turn.prompt})
                messages.append({"role": "assistant", "content": spoken(turn.reply)})
            yield {"messages": messages}


def _passed(report: Report, task: Task) -> bool:
    """Its own result passed, and so did every answer that it served. An attempt must not have lost."""
    if task.state != "done" or not task.entry or report.board.context.get(task.entry).status not in PASSED:
        return False
    return all(
        answer.status in PASSED
        and (not task.attempt or any(a["attempt"] == task.attempt and a["agrees"] for a in answer.attempts))
        for answer in (report.answers[number] for number in task.questions)
    )


def _plan_held(report: Report, task: Task) -> bool:
    """Whether its earlier rounds ended in tasks that all got done, and none in a failure and a retry."""
    retried = any(
        event.kind == "ended" and (event.data["task"], event.data["state"]) == (task.name, "queued")
        for event in report.events
    )
    return not retried and all(child.state == "done" for child in report.board.queue.children(task))


def judgements(reports: Iterable[Report]) -> Iterator[dict[str, Any]]:
    """Each text that the answers read, once for each definition, with the judgement that now ranks first."""
    seen: dict[str, set[bytes]] = defaultdict(set)
    for report in reports:
        store, definitions = report.store, stored_definitions(report.board)
        for scope in scopes(Basis(report.entries, report.board.context.evidence(report.entries), 0)):
            operator = operator_for(definitions[scope.definition].definition)
            stored = Judgements(report.board, scope.definition).caught_up()
            best = []
            for row in by_id(store, sorted(set(scope.judgements[scope.judgements > BLANK].tolist()))):
                if row["text_hash"] not in seen[scope.definition]:
                    seen[scope.definition].add(row["text_hash"])
                    place = stored.best(row["text_hash"], stored.newest)
                    best.append(row["id"] if place is None else stored.ids[place])
            for row in by_id(store, best):
                yield {
                    "text": row["text"],
                    **operator.exported(row["value"]),
                    "source": "user-corrected" if row["model"] == USER else "model-labelled",
                    "model": None if row["model"] == USER else row["model"],
                    "doubtful": bool(row["doubt"]),
                    "definition": scope.definition,
                }
