"""What `tally`, `label` and `extract` do, from their orders to their results."""

import asyncio
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.entries import PASSED
from delm_rlm.core.board.runs import Question
from delm_rlm.core.gate.gate import Gate
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError, NoAnswer
from delm_rlm.inputs import Source, output
from delm_rlm.inputs.dates import zone_of
from delm_rlm.inputs.user_index import MOVED, UserIndex
from delm_rlm.results import Answer
from delm_rlm.tally import recording
from delm_rlm.tally.counting import LABEL
from delm_rlm.tally.exporting import export
from delm_rlm.tally.order import Order
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.reading import read_tally
from delm_rlm.tally.result import Tally
from delm_rlm.tally.selecting import Selector
from delm_rlm.toolkits.semantic import versions
from delm_rlm.toolkits.semantic.label_files import LabelFile
from delm_rlm.toolkits.semantic.labellers.corrections import protect_edits
from delm_rlm.toolkits.semantic.labelling import Labelling

Out = str | PathLike[str] | None


def selector(engine: Engine) -> Selector:
    return Selector(engine.input, engine.settings.cell_timeout, engine.settings.decimal)


async def count(
    engine: Engine,
    gate: Gate,
    order: Order,
    labelling: Labelling | None,
    corrections: LabelFile | None,
    out: Out,
) -> str:
    """The work of a run. Returns what it made of the corrections."""
    board, plan, applied = gate.run.board, order.plan, ""
    if order.notice:
        board.record.notify(order.notice)
    if order.codebook and plan.definition:
        held = order.codebook.definition, plan.definition  # the local model's has no instruction or examples
        versions.note_use(board, order.codebook.path, *held, is_trial=plan.only is not None)
    if corrections:
        if not labelling:
            raise InputError("--corrections needs the same labels as the tally that wrote the file.")
        applied = await recording.correct(gate.run, plan, labelling, corrections, selector(engine))
    if out:
        protect_edits(Path(out), board)
    await recording.answer(gate, plan, labelling, selector(engine))
    return applied


async def run(
    engine: Engine, order: Order, corrections: LabelFile | None = None, out: Out = None
) -> tuple[Answer[Any], Board]:
    plan, applied = order.plan, []

    async def work(gate: Gate) -> None:
        labelling = recording.labelling_for(gate.run, plan, order.local)
        applied.append(await count(engine, gate, order, labelling, corrections, out))

    new = engine.new_run([Question(plan.question)], order.models(engine), plan.spec, bool(order.local))
    (answer,), board = await engine.run(new, work)
    if not answer.entry:
        raise NoAnswer(answer)
    answer.scope += filter(None, applied)
    return answer, board


def _has_moved(engine: Engine, plan: Plan, index: UserIndex | None) -> bool:
    return bool(
        index and index.has_moved(engine.input.as_given(), [*plan.texts, *filter(None, [plan.lines])])
    )


async def by_row(engine: Engine, order: Order, index: UserIndex | None) -> pd.DataFrame:
    if not order.plan.definition:
        raise InputError("Say what to judge the rows by, or give a codebook.")
    if _has_moved(engine, order.plan, index):
        raise InputError(MOVED)
    answer, board = await run(engine, order)
    if answer.status not in PASSED or not answer.entry:
        raise NoAnswer(answer)
    for finding in answer.findings:  # a Series has no place for one
        board.record.notify(f"Finding: {finding}.")
    frame = recording.rows_of(board, answer.entry)
    frame = frame[LABEL].to_frame("label") if LABEL in frame else frame[order.plan.order]
    return frame if index is None else frame.set_axis(index.index)


def check_out(engine: Engine, plan: Plan, out: Out) -> None:
    if out is not None:
        output.check_target(out, engine.input.paths, engine.input.inodes)
        if plan.definition and engine.settings.tolerance:
            raise InputError(
                "--out needs every row labelled, and --tolerance labels a sample. Leave one out."
            )


async def tally(
    engine: Engine, order: Order, index: UserIndex | None, corrections: Source | None, out: Out
) -> Tally:
    check_out(engine, order.plan, out)
    answer, board = await run(
        engine, order, None if corrections is None else LabelFile.read(corrections), out
    )
    return await finish(engine, board, answer, order, index, out)


async def finish(
    engine: Engine, board: Board, answer: Answer[Any], order: Order, index: UserIndex | None, out: Out
) -> Tally:
    assert answer.entry
    plan, local = order.plan, order.local
    result = read_tally(board, answer, plan)
    result.codebook = order.codebook
    if not plan.sampled:
        rows = recording.rows_of(board, answer.entry)
        for _, column, unit in plan.by:
            if unit and (zone := zone_of(rows[column])):
                answer.scope.append(f"took each {unit} of {column} in {zone}")
        if plan.definition:
            labels = rows[LABEL].rename("label")
            labels = labels if index is None else labels.set_axis(index.index[rows.index])
            result.row_labels = InputError(MOVED) if _has_moved(engine, plan, index) else labels
        if out is not None:
            protect_edits(Path(out), board)  # they may have been made meanwhile
            await export(selector(engine), plan, rows, result.moved, out)
    if index is not None and result.moved is not None:
        result.moved = result.moved.set_axis(index.index[result.moved.index])
    if local and (calibration := await asyncio.to_thread(local.calibration, result.counts, result.unsure)):
        result.accuracy, result.ranges = calibration.accuracy, calibration.ranges
        board.record.event("calibrated", **vars(calibration))
    return result
