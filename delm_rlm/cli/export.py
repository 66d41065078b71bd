"""delm-rlm export"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel, ValidationError

from delm_rlm.cli.options import RunName, with_settings
from delm_rlm.cli.printing import complain, print_json
from delm_rlm.cli.store import opened
from delm_rlm.errors import InputError
from delm_rlm.report.wording import counted, one_line


class Scored(BaseModel):
    run: str | None
    question: int | None
    score: float | None


@with_settings("store")
def export(
    settings: dict[str, Any],
    run: RunName = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run in the store.")] = False,
    scored: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="An eval's .jsonl: keep only what it scored right."),
    ] = None,
    judgements: Annotated[
        bool, typer.Option("--judgements", help="Write the labelled rows, and not the trajectories.")
    ] = False,
    codebook: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the run's labels as a codebook, in a .toml file."),
    ] = None,
) -> None:
    """Save a run's labels as a codebook, or write its trajectories as chat JSONL for fine-tuning."""
    if codebook and (everything or scored or judgements):
        raise InputError("--codebook saves the labels of one run, and goes with no other option.")
    if codebook:
        return _save_codebooks(settings, run, codebook)
    if run and everything:
        raise InputError("Name a run or use --all, not both.")
    if scored and judgements:
        raise InputError("--scored picks trajectories, so it does not go with --judgements.")
    with opened(settings) as store:
        from delm_rlm.core.board import runs
        from delm_rlm.report import training
        from delm_rlm.report.reading import Report

        chosen = runs.latest_first(store) if everything or (scored and not run) else [runs.find(store, run)]
        right = _right_questions(scored) if scored else None
        if right is not None and not (chosen := [each for each in chosen if each.id in right]):
            raise InputError(f"{scored} scores none of these runs. Name the eval's store with --store.")
        reports = (Report(store, each) for each in chosen)
        lines = (
            training.judgements(reports)
            if judgements
            else (
                line
                for report in reports
                for line in training.trajectories(report, None if right is None else right[report.run.id])
            )
        )
        written = 0
        for line in lines:
            print_json(line)
            written += 1
    hint = "" if written or judgements else " No model turn led to an answer that passed; a tally has none."
    return complain(f"Exported {counted(written, 'line')} from {counted(len(chosen), 'run')}.{hint}")


def _save_codebooks(settings: dict[str, Any], run: str | None, path: Path) -> None:
    """Any after the first get a number."""
    with opened(settings) as store:
        from delm_rlm.core.board.runs import find
        from delm_rlm.report.reading import Report
        from delm_rlm.toolkits.semantic.versions import note_use

        report = Report(store, find(store, run))
        books = {book.definition.id: book for answer in report.answers for book in answer.codebooks}
        if not books:
            raise InputError(f"Run {report.run.id} had no rows judged, so it has no labels to save.")
        for number, book in enumerate(books.values(), 1):
            saved = book.save(path if number == 1 else path.with_stem(f"{path.stem}-{number}"))
            planned = [] if report.tally is None else [report.tally.plan.definition]
            note_use(report.board, saved.path, book.definition, *filter(None, planned))
            complain(f"Wrote {saved.path}: {one_line(', '.join(book.order), 200)}")


def _right_questions(path: Path) -> dict[str | None, set[int]]:
    right: dict[str | None, set[int]] = defaultdict(set)
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            result = Scored.model_validate_json(line)
        except ValidationError:
            raise InputError(
                f'Line {number} of {path} is not JSON with "run", "question" and "score".'
            ) from None
        right[result.run] |= {result.question} if result.score == 1 and result.question is not None else set()
    return right
