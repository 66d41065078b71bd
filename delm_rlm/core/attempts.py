"""Several attempts at one question: start them, compare their answers, and settle a difference."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from delm_rlm import values
from delm_rlm.core.agreement import alike
from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import NOTE_KINDS, PASSED, Entry
from delm_rlm.core.board.tasks import Ending, Questions, Task
from delm_rlm.core.gate import numbers
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run

Converse = Callable[[Task, Sequence[Task], Sequence[Entry]], Awaitable[Ending]]


def finished(board: Board, question: int) -> dict[int, Entry]:
    """Each attempt's answer, by its number."""
    return {n: board.context.get(entry) for n, entry in board.record.outcomes(question).items() if n > 0}


def agree(board: Board, first: Entry, second: Entry) -> bool:
    a, b = (values.plain(values.decode(board.context.value(entry.id))) for entry in (first, second))
    return alike(a, b, first.code, second.code)


async def advance(run: Run, gate: Gate, task: Task, children: list[Task], converse: Converse) -> Ending:
    board, (question,) = run.board, task.questions
    if not children:
        numbers = range(1, run.settings.attempts + 1)
        tasks = [task.child(f"{task.name}, attempt {n}", Questions(), attempt=n) for n in numbers]
        return board.queue.delegate_or_fail(task, tasks)
    answers = list(finished(board, question).values())
    if not (answers := [entry for entry in answers if entry.status in PASSED] or answers[:1]):
        return Ending("failed", f"every attempt failed. The first: {children[0].reason}")
    if all(agree(board, answers[0], other) for other in answers[1:]):
        # Under the question's own name, a later run finds it.
        name = run.stored.answer_name(question)
        verdict = gate.admit_again(replace(answers[0], name=name))
    else:
        ending = await converse(task, [child for child in children if not child.answers], answers)
        if ending.state == "waiting":
            return ending
        verdict = await _settled(
            gate, task, answers, board.context.get(ending.entry) if ending.entry else None
        )
    board.record.conclude(question, 0, verdict.id)
    return Ending("done", entry=verdict.id)


async def _settled(gate: Gate, task: Task, answers: list[Entry], verdict: Entry | None) -> Entry:
    """By an answer that has passed the gate, with a note that a reviewer takes to explain the difference."""
    run = gate.run
    notes = [e.gist for e in run.board.context.of_run() if e.kind in NOTE_KINDS and e.task == task.name]
    if verdict and (notes := [note for note in notes if _bears_on(note, answers)]):
        with suppress(Rejection):
            asked = run.questions[task.questions[0]].text
            await gate.review(
                "dispute", asked=asked, answers=[*answers, verdict], notes=notes, shorten=values.shorten
            )
            return verdict
    listed = "; ".join(entry.gist for entry in [*answers, *filter(None, [verdict])])
    return gate.weaken(verdict or answers[0], f"the attempts disagree, and nothing settled it: {listed}")


def _bears_on(note: str, answers: list[Entry]) -> bool:
    """It speaks of the attempts, of the gap between their figures, or of what only some of them use."""
    used = [_stems(f"{entry.code} {entry.gist}") for entry in answers]
    figures = [float(figure) for entry in answers for figure in list(numbers.stated(entry.gist))[:20]]
    gaps = {f"{abs(a - b):g}" for a in figures for b in figures if a != b}
    return bool(_stems(note) & ({"attempt", "route"} | gaps | (set.union(*used) - set.intersection(*used))))


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.casefold())}
