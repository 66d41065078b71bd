"""Before a tally is paid for: what it would cost, and how its labels do on a few rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delm_rlm.core.board import Board
from delm_rlm.core.board.runs import Question
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError
from delm_rlm.tally import recording, running
from delm_rlm.tally.order import Order
from delm_rlm.toolkits.semantic import edits
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.texts import Row, Texts

TRIAL_ROWS = 100
"""If the user has labelled none."""


@dataclass
class Preview:
    rows: int
    to_judge: int
    """Distinct texts with no stored judgement."""
    calls: int
    cost: float | None
    """None if the price is unknown."""
    trial: dict[str, Any] | None = None


async def preview(engine: Engine, order: Order, trial: bool) -> Preview:
    """Only a trial makes a call, or leaves a run."""
    plan = order.plan
    selected = await running.selector(engine).select(plan)
    run = engine.open(engine.new_run([Question(plan.question)], order.models(engine), plan.spec)).run
    if not (plan.definition and (labelling := recording.labelling_for(run, plan, order.local))):
        if trial:
            raise InputError("--trial needs labels, or a codebook.")
        return Preview(len(selected.table), 0, 0, 0.0)
    texts, tried = selected.asked(selected.texts).texts(), None
    if trial:
        tried = await _tried(
            engine, order, run.board, plan.definition, texts, selected.table.index.to_numpy()
        )
    to_judge, amount = labelling.price(texts)
    return Preview(
        len(selected.table),
        to_judge,
        int(amount.calls),
        None if amount.unpriced_tokens else amount.cost,
        tried,
    )


async def _tried(
    engine: Engine, order: Order, board: Board, definition: Definition, texts: Texts, positions: np.ndarray
) -> dict[str, Any]:
    """On the rows that the user has labelled under any version. Its own examples would flatter it."""
    versions = [
        each.definition
        for each in edits.earlier_versions(board, definition, order.codebook.path if order.codebook else None)
    ]
    truth = {
        key: label
        for each in [*versions[::-1], definition]
        for key, label in edits.users_labels(board, each).items()
    }
    own = order.codebook.definition.examples if order.codebook else {}
    examples = {text for shown in own.values() for text in shown}
    rows: dict[bytes, str] = {key: text for key, text in texts if key in truth and text not in examples}
    chosen: list[Row] = list(rows.items()) or texts.sample(texts.numbers > 0, TRIAL_ROWS)
    wanted = dict(chosen)
    is_wanted = np.array([key in wanted for key in texts.keys()], bool)  # noqa: SIM118
    places, firsts = np.unique(texts.positions, return_index=True)
    plan = replace(
        order.plan, only=sorted(positions[firsts[is_wanted[places]]].tolist()), by=[], sampled=False
    )
    answer, _ = await running.run(engine, replace(order, plan=plan))
    now = Judgements(board, definition.id).caught_up()
    earlier = (Judgements(board, each.id).caught_up() for each in versions)
    then = next((each for each in earlier if 2 * sum(key in each for key in wanted) > len(wanted)), None)

    def label(stored: Judgements | None, key: bytes) -> str | None:
        return ((stored and stored.by_model(key)) or [None])[0]

    table = [
        {
            "text": text,
            "yours": truth.get(key) if rows else None,
            "was": label(then, key),
            "now": label(now, key),
        }
        for key, text in chosen
    ]
    right = {
        name: sum(row[name] == row["yours"] for row in table) if rows and stored else None
        for name, stored in (("was", then), ("now", now))
    }
    differing = [row for row in table if len({row["yours"], row["was"], row["now"]} - {None}) > 1]
    scores = {"right_before": right["was"], "right_now": right["now"]}
    return {"run": answer.run, "rows": len(table), **scores, "differences": differing, "usage": answer.usage}
