"""delm-rlm tally"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from delm_rlm.cli.options import AsJson, Inputs, as_source, with_settings
from delm_rlm.cli.printing import RESUME, complain, print_closing, print_json, print_tally
from delm_rlm.errors import InputError, NoAnswer
from delm_rlm.interrupts import winding_up
from delm_rlm.report import wording
from delm_rlm.workspace import Workspace


@with_settings(
    without=["attempts", "max_turns", "max_depth"],
    unused=["peers", "cluster", "unsafe_no_jail"],
)
def tally(
    settings: dict[str, Any],
    inputs: Inputs,
    labels: Annotated[list[str] | None, Option(metavar="A,B,C", help="The labels to choose from.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=DESCRIPTION", help="One label. Repeat it for each.")
    ] = None,
    instruction: Annotated[str, Option(help="What the model should keep in mind for every row.")] = "",
    text: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to label. Repeat it for several.")
    ] = None,
    pattern: Annotated[
        str | None, Option(metavar="REGEX", help="For logs: named groups become columns.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="PANDAS_QUERY", help="Keep only these rows, before labelling. May be repeated."),
    ] = None,
    neighbours: Annotated[
        int, Option(metavar="N", help="Judge each row with the N before and after it.")
    ] = 0,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN[:month]", help="Group by it; dates by hour, day, week, month, quarter or year."
        ),
    ] = None,
    examples: Annotated[
        Path | None, Option(help="For --model local: a table of texts and their `label`.")
    ] = None,
    corrections: Annotated[Path | None, Option(help="A file from --out, with some labels changed.")] = None,
    out: Annotated[
        Path | None, Option(help="Write the labelled rows: .csv, .tsv, .parquet or .jsonl.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Label the rows and count them. Without labels, only group and count."""
    chosen = _labels(",".join(labels) if labels else None, label or [])
    with Workspace(as_source(inputs), progress=True, **settings) as workspace, winding_up(RESUME):
        try:
            result = workspace.tally(
                text,
                chosen,
                instruction=instruction,
                by=by or [],
                where=where,
                pattern=pattern,
                neighbours=neighbours,
                examples=examples,
                corrections=corrections,
                out=out,
            )
        except NoAnswer as error:
            if as_json:
                failed = error.answer
                print_json(
                    {
                        "run": failed.run,
                        "status": failed.status,
                        "reason": failed.reason,
                        "usage": failed.usage,
                    }
                )
            print_closing([error.answer], settings)
            raise typer.Exit(1) from None
    if as_json:
        print_json(result.summary())
    else:
        print_tally(result)
    if result.text:
        complain(wording.labelled(result))
    print_closing([result.answer], settings)
    if out:
        complain(f"The rows are in {out}.")
    if result.status == "unverified":
        raise typer.Exit(1)


def _labels(listed: str | None, described: list[str]) -> dict[str, str] | None:
    pairs = [(name, "") for name in (listed or "").split(",") if name.strip()]
    pairs += [(name, description) for name, _, description in (each.partition("=") for each in described)]
    labels = {name.strip(): description for name, description in pairs}
    if len(labels) < len(pairs):
        raise InputError(f"A label is given twice: {', '.join(name.strip() for name, _ in pairs)}.")
    return labels if pairs or listed is not None else None
