"""What `tally`, `label` and `extract` do, from their options to their results."""

import asyncio
from collections.abc import Mapping, Sequence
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
from delm_rlm.settings import LOCAL
from delm_rlm.tally import recording
from delm_rlm.tally.counting import LABEL
from delm_rlm.tally.exporting import export
from delm_rlm.tally.plan import Plan
from delm_rlm.tally.result import Tally
from delm_rlm.tally.selecting import Selector
from delm_rlm.toolkits.semantic.labellers import corrections as correcting
from delm_rlm.toolkits.semantic.labellers.embedded import EmbeddedLabeller, read_examples


def _local_labeller(engine: Engine, plan: Plan, examples: Source | None) -> EmbeddedLabeller | None:
    settings = engine.settings
    if not plan.definition or LOCAL not in (settings.model, settings.sub_model):
        if examples is not None:
            raise InputError("--examples fit the local model, so they need labels and --model local.")
        return None
    if plan.definition.kind != "labels" or plan.definition.instruction or plan.sampled or plan.neighbours:
        raise InputError(
            "The local model only matches rows to the labels' descriptions or examples. "
            "It cannot extract, follow an instruction or take --tolerance or --neighbours: "
            "name a language model."
        )
    pairs = [] if examples is None else read_examples(examples, plan.texts, plan.order)
    return EmbeddedLabeller(plan.definition.terms, embedder=settings.embedder, examples=pairs)


def _selector(engine: Engine) -> Selector:
    return Selector(engine.input, engine.settings.cell_timeout, engine.settings.decimal)


async def _run(
    engine: Engine,
    plan: Plan,
    local: EmbeddedLabeller | None,
    corrections: list[correcting.FileRow] | None = None,
    out: Path | None = None,
) -> tuple[Answer[Any], Board]:
    models = ("", "")
    if local:
        models = (local.name, local.name)
    elif plan.definition:
        models = engine.model_names()

    async def work(gate: Gate) -> None:
        labelling = recording.labelling_for(gate.run, plan, local)
        if corrections and not labelling:
            raise InputError("--corrections needs the same labels as the tally that wrote the file.")
        if corrections and labelling:
            await recording.correct(gate.run, plan, labelling, corrections, _selector(engine))
        if out:
            correcting.protect_edits(out, gate.run.board)
        await recording.answer(gate, plan, labelling, _selector(engine))

    (answer,), board = await engine.run(
        engine.new_run([Question(plan.question)], models, plan.spec, bool(local)), work
    )
    if not answer.entry:
        raise NoAnswer(answer)
    return answer, board


def _has_moved(engine: Engine, plan: Plan, index: UserIndex | None) -> bool:
    return bool(
        index and index.has_moved(engine.input.as_given(), [*plan.texts, *filter(None, [plan.lines])])
    )


async def by_row(
    engine: Engine,
    text: str | Sequence[str] | None,
    kind: str,
    terms: Sequence[str] | Mapping[str, Any],
    instruction: str,
    neighbours: int,
    index: UserIndex | None,
    examples: Source | None = None,
) -> pd.DataFrame:
    plan = Plan.checked(engine.input, engine.settings, text, kind, terms, instruction, neighbours=neighbours)
    if _has_moved(engine, plan, index):
        raise InputError(MOVED)
    answer, board = await _run(engine, plan, _local_labeller(engine, plan, examples))
    if answer.status not in PASSED or not answer.entry:
        raise NoAnswer(answer)
    frame = recording.rows_of(board, answer.entry)
    frame = frame[LABEL].to_frame("label") if LABEL in frame else frame[plan.order]
    return frame if index is None else frame.set_axis(index.index)


async def tally(
    engine: Engine,
    plan: Plan,
    index: UserIndex | None,
    examples: Source | None,
    corrections: Source | None,
    out: str | PathLike[str] | None,
) -> Tally:
    if out is not None:
        output.check_target(out, engine.input)
        if plan.definition and engine.settings.tolerance:
            raise InputError(
                "--out needs every row labelled, and --tolerance labels a sample. Leave one out."
            )
    local = _local_labeller(engine, plan, examples)
    given = None if corrections is None else correcting.read(corrections)
    answer, board = await _run(engine, plan, local, given, None if out is None else Path(out))
    if given is not None:
        answer.scope.append(
            f"applied {sum(row.is_changed or row.is_corrected for row in given):,} of your corrections"
        )
    assert answer.entry
    result = Tally.of(answer, plan, board.context.basis(answer.entry))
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
            correcting.protect_edits(Path(out), board)  # they may have been made meanwhile
            await export(_selector(engine), board, answer.entry, plan, rows, out)
    if local and (calibration := await asyncio.to_thread(local.calibration, result.counts, result.unsure)):
        result.accuracy, result.ranges = calibration.accuracy, calibration.ranges
        board.record.event("calibrated", **vars(calibration))
    return result
