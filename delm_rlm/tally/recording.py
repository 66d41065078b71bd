"""A count as a run: found in the store, or made and admitted; and made again to verify it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd

from delm_rlm import values
from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import PASSED, Entry
from delm_rlm.core.board.premises import broken
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.run import Run
from delm_rlm.tally.counting import LABEL, ROWS, Counted, count
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.selecting import Selector
from delm_rlm.toolkits.semantic import themes, versions
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.semantic.label_files import LabelFile
from delm_rlm.toolkits.semantic.labellers import Labeller, corrections
from delm_rlm.toolkits.semantic.labelling import Labelled, Labelling, Labellings
from delm_rlm.toolkits.semantic.stored_definitions import store_definition
from delm_rlm.toolkits.semantic.texts import Asked, Row


def labelling_for(run: Run, plan: Plan, labeller: Labeller | None = None) -> Labelling | None:
    return Labellings(run)(plan.definition, labeller) if plan.definition else None


async def correct(run: Run, plan: Plan, labelling: Labelling, file: LabelFile, selector: Selector) -> str:
    definition, stored = labelling.operator.definition, labelling.judgements.caught_up()
    known: Callable[[], Iterable[Row]] = tuple
    if file.definition != definition.id[:6] or any(row.key not in stored for row in file.rows(definition)):
        selected = await selector.select(replace(plan, where=None))
        known = selected.asked(selected.texts).texts
    return corrections.apply(run.board, definition, file, known, plan.texts)


async def answer(gate: Gate, plan: Plan, labelling: Labelling | None, selector: Selector) -> None:
    run, board, name = gate.run, gate.run.board, gate.run.stored.answer_name(0)
    selected = await selector.select(plan) if plan.where else None
    premises = selected.premises if selected else {"selection": "all"}
    if (stored := board.context.named(name, premises)) and stored.status in PASSED:
        calls = board.context.basis(stored).of(Judged)
        if labelling:
            labelling.keep_users_labels()
        # Format 1 did not say which rows were in doubt.
        if not (
            labelling and (stored.is_of_format_1 or any(map(labelling.judgements.has_superseded, calls)))
        ):
            return board.record.conclude(0, 0, stored.id)

    async def judge(asked: Asked) -> Labelled:
        assert labelling
        store_definition(board, labelling.operator.definition, asked, borrowed=[])
        return await labelling.judge(asked)

    counted = await count(selected or await selector.select(plan), plan, judge, run.settings.tolerance)
    gist, evidence = values.preview(counted.value, 240), counted.evidence
    entry = Entry(
        name,
        "ANSWER",
        gist,
        shape=values.shape(counted.value),
        missing=counted.missing[-1:],
        listed=False,
        premises=premises,
        findings=_findings(board, plan, counted),
    )
    if counted.rows is not None:
        shape = values.shape(counted.rows)
        rows = replace(entry, name="the rows counted", kind="VALUE", gist=shape, shape=shape)
        rows = gate.admit(rows, values.encode(counted.rows), evidence)
        entry, evidence = replace(entry, reads={rows.name: rows.id}), []
    entry = gate.admit(replace(entry, task="count"), values.encode(counted.value), evidence, title="answer")
    return board.record.conclude(0, 0, entry.id)


def _findings(board: Board, plan: Plan, counted: Counted) -> list[str]:
    """Only a codebook says that two inputs are of one kind."""
    if counted.rows is None or plan.sampled or plan.only or themes.OTHER not in plan.order:
        return []
    if not (plan.definition and versions.is_kept(board, plan.definition)):
        return []
    is_other = (counted.rows[LABEL] == themes.OTHER).to_numpy()
    calls = (call for call in counted.evidence if isinstance(call, Judged))
    return list(filter(None, (themes.growth_of_other(board, call, is_other) for call in calls)))


def rows_of(board: Board, entry: Entry) -> pd.DataFrame:
    """A value for each selected row, on positions in the input."""
    frame: pd.DataFrame = values.decode(board.context.value(next(iter(entry.reads.values()), entry.id)))
    return frame


async def problem(run: Run, plan: Plan, entry: Entry, selector: Selector) -> str | None:
    """What differs when the count is made again, from the judgements that existed then."""
    context, labelling = run.board.context, labelling_for(run, plan)
    as_of = max((call.as_of for call in context.basis(entry).of(Judged)), default=0)

    async def judge(asked: Asked) -> Labelled:
        assert labelling
        return labelling.read(asked, as_of)

    selected = await replace(selector, is_of_format_1=entry.is_of_format_1).select(plan)
    if plan.where and not entry.is_of_format_1 and broken(entry.premises, selected.premises):
        return "--where selects other rows now."
    again = await count(selected, plan, judge, run.settings.tolerance)
    pairs = [("the answer", values.decode(context.value(entry.id)), again.value)]
    pairs += [] if again.rows is None else [("its table of rows", rows_of(run.board, entry), again.rows)]
    for title, was, now in pairs:
        if not was.equals(now) and _spelled(was) != _spelled(now):
            cause = "stored judgements have changed" if labelling else "its rows are selected otherwise"
            return f"{title} was {values.preview(was, 200)}, and is now {values.preview(now, 200)}: {cause}."
    return None


def _spelled(table: pd.DataFrame) -> list[str]:
    """Whatever its types, which vary with pandas.

    Counts may come in any order, but rows keep their places.
    """
    lines = list(map(str, values.plain(table)))
    return (
        sorted(lines)
        if ROWS in table
        else [f"{at} {line}" for at, line in zip(table.index, lines, strict=True)]
    )
