"""delm-rlm ask"""

from pathlib import Path
from typing import Annotated, Any

import typer

from delm_rlm.cli.options import AsJson, Corrections, Examples, Inputs, as_source, with_settings
from delm_rlm.cli.printing import RESUME, print_answers, print_closing, print_json
from delm_rlm.errors import InputError
from delm_rlm.interrupts import winding_up
from delm_rlm.settings import Settings
from delm_rlm.workspace import QuestionsWorkspace


@with_settings(without=["embedder"])
def ask(
    settings: dict[str, Any],
    inputs: Inputs,
    question: Annotated[list[str] | None, typer.Option("--question", "-q", help="May be repeated.")] = None,
    questions: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A text file with a question on each line."),
    ] = None,
    codebook: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Labels to judge the rows by. May be repeated.")
    ] = None,
    examples: Examples = None,
    corrections: Corrections = None,
    as_json: AsJson = False,
) -> None:
    """Answer questions about the input."""
    Settings(**settings).require_planning_model()
    asked = [*(question or []), *(_read_questions(questions) if questions else [])]
    if not asked:
        raise InputError("Give a question with -q, or a file of them with --questions.")
    with QuestionsWorkspace(as_source(inputs), progress=True, **settings) as workspace, winding_up(RESUME):
        answers = workspace.ask_many(asked, codebook=codebook, examples=examples, corrections=corrections)
    if as_json:
        print_json(
            {
                "run": answers[0].run,
                "answers": [each.to_json() for each in answers],
                "usage": answers[0].usage,
            }
        )
    else:
        print_answers(answers)
    print_closing(answers, settings)
    if any(answer.status in ("unverified", "failed") for answer in answers):
        raise typer.Exit(1)


def _read_questions(path: Path) -> list[str]:
    from delm_rlm.inputs.text import open_text, to_utf8

    return [line for line in open_text(to_utf8(path.read_bytes(), path.name)) if line.strip()]
