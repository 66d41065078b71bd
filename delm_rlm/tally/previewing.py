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
from delm_rlm.toolkits.semantic import edits, versions
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.judgements import USER, Judgements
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
    home = order.codebook.path if order.codebook else None
    others = [each.definition for each in versions.others(board, definition, home)]
    truth = edits.users_labels(board, [definition, *others])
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
    before = versions.replaced(board, definition, home)
    then = Judgements(board, before.definition.id).caught_up() if before else None
    names = {each.id: edits.Edit.of(board, each, definition, now).names for each in others}

    def as_now(label: str | None, under: Definition | None) -> str | None:
        """A label that has been renamed is no difference."""
        return names.get(under.id, {}).get(label, label) if label and under else label

    table = [
        {
            "text": text,
            "yours": as_now(truth[key].label, truth[key].definition) if rows else None,
            "was": as_now(_label(then, key), before.definition if before else None),
            "now": _label(now, key),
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


def _label(stored: Judgements | None, key: bytes) -> str | None:
    """The model's. If it never saw the row, the user's label stood."""
    if not stored or key not in stored:
        return None
    return (stored.by_model(key) or [stored.by(USER, key)])[0]
