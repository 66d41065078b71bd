"""`themes`: a tally that finds its own labels, and keeps them in a codebook."""

from dataclasses import replace
from os import PathLike

import numpy as np

from delm_rlm.core.board import Board, runs
from delm_rlm.core.board.runs import Question
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.replies import NoReply
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError, NoAnswer, Stopped
from delm_rlm.inputs.user_index import UserIndex
from delm_rlm.llm.config import NO_MODEL
from delm_rlm.settings import LOCAL
from delm_rlm.tally import recording, running
from delm_rlm.tally.counting import LABEL
from delm_rlm.tally.order import Order
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.result import Tally
from delm_rlm.toolkits.semantic import themes as finding
from delm_rlm.toolkits.semantic import versions
from delm_rlm.toolkits.semantic.codebook import Codebook, check_target
from delm_rlm.toolkits.semantic.definition import flatten
from delm_rlm.toolkits.semantic.evidence import BLANK, DOUBTFUL, scopes
from delm_rlm.toolkits.semantic.judgements import by_id
from delm_rlm.toolkits.semantic.labelling import Labellings

EXAMPLES = 3
UNKNOWN = Codebook(["themes", finding.OTHER])
"""Stands in a plan until they have been found."""


async def themes(
    engine: Engine,
    plan: Plan,
    about: str,
    save: str | PathLike[str] | None,
    index: UserIndex | None,
    out: str | PathLike[str] | None,
) -> Tally:
    """A codebook that exists is used as it is, so that tomorrow's counts have today's names.

    With no `save`, so are the themes that were last found at this location.
    """
    if LOCAL in (engine.settings.model, engine.settings.sub_model):
        raise InputError(f"The local model cannot name themes.\n{NO_MODEL}")
    running.check_out(engine, plan, out)
    path = None if save is None else check_target(save)
    book = Codebook.read(path) if path and path.exists() else None
    if book and (book.kind != "labels" or flatten(about) not in ("", book.definition.instruction)):
        raise InputError(f"{path} holds a codebook about something else. Name another file.")
    question = f"Themes in {' and '.join(plan.texts)}" + f": {flatten(about)}" * bool(about)
    new = engine.new_run([Question(question + plan.grouping)], engine.model_names(), plan.spec)
    home = path or f"{engine.location} {question} {plan.where}"
    if not path and (earlier := versions.current(Board(engine.store, new), home)):
        book = Codebook.of(earlier, sorted(earlier.terms, key=finding.OTHER.__eq__))
    order, suggested = None, dict[str, str]()

    async def work(gate: Gate) -> None:
        nonlocal order
        run, selected = gate.run, await running.selector(engine).select(plan)
        asked, labelling_for = selected.asked(selected.texts), Labellings(run)
        try:
            found = book or await finding.find(run, labelling_for, asked, about)
            order = _order(plan, found.save(path) if path else found)
            versions.note_use(run.board, home, found.definition)
            run.board.run = runs.replanned(engine.store, run.stored, order.plan.spec)
            await running.count(engine, gate, order, labelling := labelling_for(found.definition), None, out)
            if book and run.board.context.get(run.board.record.outcomes(0)[0]).findings:  # `other` has grown
                suggested.update(await finding.missed(run, labelling, asked.texts(), book))
        except NoReply as error:
            raise Stopped(f"No themes were proposed: {error}") from None

    (answer,), board = await engine.run(new, work)
    if not (answer.entry and order):
        raise NoAnswer(answer)
    result = await running.finish(engine, board, answer, order, index, out)
    result.suggested, result.examples = suggested, _examples(board, result)
    return result


def _order(plan: Plan, book: Codebook) -> Order:
    return Order(replace(plan, definition=book.definition, order=book.order), book)


def _examples(board: Board, tally: Tally) -> dict[str, list[str]]:
    """Rows that the model was sure of, at random."""
    assert tally.answer.entry
    (scope,) = scopes(board.context.basis(tally.answer.entry))
    labels = recording.rows_of(board, tally.answer.entry)[LABEL].to_numpy()
    is_sure = (scope.judgements > BLANK) & (scope.standings != DOUBTFUL)
    random, found = np.random.default_rng(0), {}
    for name in tally.plan.order:
        ids = random.permutation(np.unique(scope.judgements[is_sure & (labels == name)]))[:EXAMPLES]
        found[name] = [row["text"] for row in by_id(board.store, ids)]
    return found
