"""Answering questions: from the store where it can, and by peers where it cannot."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from delm_rlm import values
from delm_rlm.concurrency import side_by_side
from delm_rlm.core.board import model_names, runs
from delm_rlm.core.board.entries import PASSED
from delm_rlm.core.board.follow_ups import asked_before
from delm_rlm.core.board.runs import Question
from delm_rlm.core.board.tasks import Attempts, Questions, Task
from delm_rlm.core.gate.checks import check_by_user
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.gate.stale import Refresher
from delm_rlm.core.peer import Peer
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Check, Run
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError
from delm_rlm.results import Answer
from delm_rlm.toolkits.semantic.guidance import Guidance, Preferred
from delm_rlm.toolkits.semantic.stored_definitions import stored_definitions

MAX_QUESTIONS, MAX_QUESTION_CHARS, QUESTIONS_A_TURN = 1000, 20_000, 8


def _adapter(output: Any) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(output)
        return adapter, adapter.json_schema()
    except PydanticUserError as error:
        raise InputError(f"`output` must be a type that pydantic can describe: {error.message}") from None


async def ask(
    engine: Engine,
    questions: Sequence[str],
    output: Any = None,
    checks: Sequence[Check] = (),
    guidance: Guidance | None = None,
) -> list[Answer[Any]]:
    engine.settings.require_planning_model()
    if isinstance(questions, str) or not 0 < len(questions) <= MAX_QUESTIONS:
        raise InputError(f"Give a list of 1 to {MAX_QUESTIONS:,} questions.")
    if not all(isinstance(text, str) and 0 < len(text.strip()) <= MAX_QUESTION_CHARS for text in questions):
        raise InputError(f"A question is a text of 1 to {MAX_QUESTION_CHARS:,} characters.")
    adapter, schema = (None, None) if output is None else _adapter(output)

    def fits_output(_: str, value: Any) -> str | None:
        try:
            if adapter:
                adapter.validate_python(values.plain(value))
            return None
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors()[:5]
            )
            return f"the value does not fit the schema. {'; '.join(problems)}"

    applied: list[str] = []

    async def work(gate: Gate) -> None:
        run, refresher = gate.run, Refresher(gate)
        applied.extend(guidance.give(run) if guidance else [])
        if run.view.shows_work_of_others():
            await _reuse_answers(run, refresher)
        if unanswered := [n for n in range(len(questions)) if 0 not in run.board.record.outcomes(n)]:
            _tell_of_namesakes(run, unanswered)
            engine.client.warm()
            await run.kernels.load()  # no jail, no paid call
            run.board.queue.start(_first_tasks(run, unanswered, engine.settings.peers))
            await side_by_side(Peer(run, gate, f"peer {n + 1}").work() for n in range(engine.settings.peers))
            refresher.look_anew()
        await _refresh_answers(gate, refresher)

    earlier = [each.text for run in runs.asked_at(engine.store, engine.location) for each in run.questions]
    asked = []
    for text in map(str.strip, questions):
        asked.append(Question(text, schema, asked_before(text, earlier)))
        earlier.append(text)
    new = engine.new_run(asked, engine.model_names())
    new = replace(new, request=replace(new.request, codebooks=guidance.ids if guidance else []))
    answers, _ = await engine.run(new, work, [fits_output, *checks] if adapter else checks)
    for answer in answers:
        answer.scope += applied
        if adapter and answer.status in PASSED:
            answer.best_effort = adapter.validate_python(values.plain(answer.best_effort))
    return answers


async def _reuse_answers(run: Run, refresher: Refresher) -> None:
    """Bring stale entries up to date, and answer what has been answered before."""
    context, preferred = run.board.context, Preferred(run.board)
    await refresher.refresh_listed()
    for number in range(len(run.questions)) if not run.tools else ():
        stored = context.named(run.stored.answer_name(number))
        if (
            stored
            and stored.status in PASSED
            and preferred.allows(stored)
            and (current := await refresher.current(stored))
        ):
            with suppress(Rejection):
                await check_by_user(run, number, values.decode(context.value(current.id)))
                run.board.record.conclude(number, 0, current.id)


def _tell_of_namesakes(run: Run, unanswered: list[int]) -> None:
    """If it is for the models' sake that a question is answered again."""
    store, now = run.board.store, (run.settings.root, run.settings.sub)
    namesakes = {name: list(model_names.namesakes(store, name)) for name in now}
    found = []
    for earlier in runs.asked_at(store, run.stored.location) if any(namesakes.values()) else ():
        then = earlier.settings.root, earlier.settings.sub
        others = {new: old for new, old in zip(now, then, strict=True) if new != old}
        is_repeat = earlier.input == run.stored.input and any(
            run.questions[n] in earlier.questions for n in unanswered
        )
        if (
            earlier.finished
            and is_repeat
            and others
            and all(old in namesakes[new] for new, old in others.items())
        ):
            found.append(others)
    if found and not run.settings.fresh:
        likeliest = min(
            found, key=lambda others: sum(namesakes[new].index(old) for new, old in others.items())
        )
        run.board.record.notify(model_names.why_not_reused(store, "A stored answer", likeliest))


def _first_tasks(run: Run, numbers: list[int], peers: int) -> list[Task]:
    """The first question runs alone until the input has a definition, so that the rest can agree on it.

    Questions that would have to wait for a peer anyway share a turn.
    """
    (first, *rest), together = numbers, run.view.shows_work_of_others()
    payload = Attempts() if run.settings.attempts > 1 else Questions()
    size = (
        min(QUESTIONS_A_TURN, math.ceil(len(rest) / max(peers, 4)))
        if together and payload == Questions()
        else 1
    )
    waits = together and not stored_definitions(run.board)
    tasks: list[Task] = []
    for group in [[first], *(rest[start : start + size] for start in range(0, len(rest), size or 1))]:
        name = (
            f"question {group[0] + 1}" if len(group) == 1 else f"questions {group[0] + 1} to {group[-1] + 1}"
        )
        tasks.append(
            Task(
                name, payload, group, root_task=name, held_back_by=tasks[0].name if tasks and waits else None
            )
        )
    return tasks


async def _refresh_answers(gate: Gate, refresher: Refresher) -> None:
    """An audit for one question may have changed a label that another had read, or time has passed."""
    board = gate.run.board
    for number in range(len(gate.run.questions)):
        outcome = board.record.outcomes(number).get(0)
        if outcome and (entry := board.context.get(outcome)).status in PASSED:
            current = await refresher.current(entry) or gate.weaken(entry, "what it rests on has changed")
            board.record.conclude(number, 0, current.id)
