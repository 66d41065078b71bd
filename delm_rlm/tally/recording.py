"""A count as a run: found in the store, or made and admitted; and made again to verify it."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from delm_rlm import values
from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import PASSED, Entry
from delm_rlm.core.board.premises import UNKNOWN, broken
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.run import Run
from delm_rlm.dtypes import to_pandas, to_text
from delm_rlm.tally.counting import ROWS, count, select
from delm_rlm.tally.plan import Plan
from delm_rlm.toolkits.semantic.definition import flatten
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.semantic.job import Progress
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.labellers import Labeller
from delm_rlm.toolkits.semantic.labellers.corrections import Corrections, FileRow
from delm_rlm.toolkits.semantic.labelling import Labelled, Labelling
from delm_rlm.toolkits.semantic.operators import operator_for
from delm_rlm.toolkits.semantic.stored_definitions import store_definition
from delm_rlm.toolkits.semantic.texts import example_of


def labelling_for(run: Run, plan: Plan, labeller: Labeller | None = None) -> Labelling | None:
    if not plan.definition:
        return None
    judgements = Judgements(run.board, plan.definition.id)
    return Labelling(run, operator_for(plan.definition), judgements, Progress(run.board), labeller)


def texts_of(column: pd.Series) -> Iterator[str]:
    return map(flatten, to_text(column).fillna(""))


async def correct(run: Run, plan: Plan, labelling: Labelling, rows: list[FileRow]) -> None:
    def input_texts() -> Iterator[str]:
        if plan.text and plan.text in run.input.rows.column_names:
            yield from texts_of(to_pandas(run.input.rows.select([plan.text]))[plan.text])

    corrections = Corrections(rows, labelling.operator.definition, labelling.judgements.caught_up())
    await labelling.overrule(corrections, corrections.rows(run.board.store, input_texts()))


async def answer(gate: Gate, plan: Plan, labelling: Labelling | None, seconds: float) -> None:
    run, board, name = gate.run, gate.run.board, gate.run.stored.answer_name(0)
    selected = await select(run.input, plan, seconds) if plan.where else None
    premises = selected.premises if selected else {}
    if (stored := board.context.named(name, premises)) and stored.status in PASSED:
        calls = board.context.basis(stored).of(Judged)
        if not (labelling and any(map(labelling.judgements.has_superseded, calls))):
            return board.record.conclude(0, 0, stored.id)

    async def judge(texts: pa.ChunkedArray) -> Labelled:
        assert labelling
        store_definition(board, labelling.operator.definition, example_of(texts), borrowed=[])
        return await labelling.judge(texts)

    counted = await count(
        selected or await select(run.input, plan, seconds), plan, judge, run.settings.tolerance
    )
    gist, evidence = values.preview(counted.value, 240), counted.evidence
    entry = Entry(
        name,
        "ANSWER",
        gist,
        shape=values.shape(counted.value),
        missing=counted.missing[-1:],
        listed=False,
        premises=premises,
    )
    if counted.rows is not None:
        shape = values.shape(counted.rows)
        rows = replace(entry, name="the rows counted", kind="VALUE", gist=shape, shape=shape)
        rows = gate.admit(rows, values.encode(counted.rows), evidence)
        entry, evidence = replace(entry, reads={rows.name: rows.id}), []
    entry = gate.admit(replace(entry, task="count"), values.encode(counted.value), evidence, title="answer")
    return board.record.conclude(0, 0, entry.id)


def rows_of(board: Board, entry: Entry) -> pd.DataFrame:
    """A value for each selected row, on positions in the input."""
    frame: pd.DataFrame = values.decode(board.context.value(next(iter(entry.reads.values()), entry.id)))
    return frame


async def problem(run: Run, plan: Plan, entry: Entry, seconds: float) -> str | None:
    """What differs when the count is made again, from the judgements that existed then."""
    context, labelling = run.board.context, labelling_for(run, plan)
    as_of = max((call.as_of for call in context.basis(entry).of(Judged)), default=0)

    async def judge(texts: pa.ChunkedArray) -> Labelled:
        assert labelling
        return labelling.read(texts, as_of)

    selected = await select(run.input, plan, seconds)
    if entry.premises.get("selection") != UNKNOWN and broken(entry.premises, selected.premises):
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
