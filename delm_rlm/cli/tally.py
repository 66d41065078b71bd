"""delm-rlm tally, and themes"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from delm_rlm.cli.options import AsJson, Corrections, Examples, Inputs, as_source, with_settings
from delm_rlm.cli.printing import RESUME, complain, print_closing, print_json, print_tally, say
from delm_rlm.errors import InputError, NoAnswer
from delm_rlm.interrupts import winding_up
from delm_rlm.report import listings, wording
from delm_rlm.workspace import Workspace

if TYPE_CHECKING:
    from delm_rlm.tally.result import Tally

Text = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to label. Repeat it for several.")]
Pattern = Annotated[str | None, Option(metavar="REGEX", help="For logs: named groups become columns.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="PANDAS_QUERY", help="Keep only these rows, before labelling. May be repeated."),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN[:month]", help="Group by it; dates by hour, day, week, month, quarter or year."),
]
Out = Annotated[Path | None, Option(help="Write the labelled rows: .csv, .tsv, .parquet or .jsonl.")]
_FOR_QUESTIONS, _FOR_KERNELS = ["attempts", "max_turns", "max_depth"], ["peers", "cluster", "unsafe_no_jail"]


@with_settings(without=_FOR_QUESTIONS, unused=_FOR_KERNELS)
def tally(
    settings: dict[str, Any],
    inputs: Inputs,
    labels: Annotated[list[str] | None, Option(metavar="A,B,C", help="The labels to choose from.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=DESCRIPTION", help="One label. Repeat it for each.")
    ] = None,
    instruction: Annotated[str, Option(help="What the model should keep in mind for every row.")] = "",
    codebook: Annotated[Path | None, Option(metavar="FILE", help="All of those, from a TOML file.")] = None,
    text: Text = None,
    pattern: Pattern = None,
    where: Where = None,
    neighbours: Annotated[
        int, Option(metavar="N", help="Judge each row with the N before and after it.")
    ] = 0,
    by: By = None,
    examples: Examples = None,
    corrections: Corrections = None,
    out: Out = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would cost.")] = False,
    trial: Annotated[
        bool, Option("--trial", help="Only judge the rows that you have labelled, and compare.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Label the rows and count them. Without labels, only group and count."""
    chosen = _labels(",".join(labels) if labels else None, label or [])
    if dry_run and trial:
        raise InputError("--trial makes calls, and --dry-run makes none. Leave one out.")
    options: dict[str, Any] = {"instruction": instruction, "codebook": codebook, "examples": examples}
    options |= {"by": by or [], "where": where, "pattern": pattern, "neighbours": neighbours}
    with _at_work(inputs, settings, as_json) as workspace:
        if not (dry_run or trial):
            result = workspace.tally(text, chosen, corrections=corrections, out=out, **options)
        else:
            found = workspace.preview(text, chosen, trial=trial, **options)
            is_sampled = bool(workspace.settings.tolerance)
            print_json(asdict(found)) if as_json else say("\n".join(listings.preview(found, is_sampled)))
            return complain("\n".join(wording.spending(found.trial["usage"]))) if found.trial else None
    return _print(result, settings, out, as_json)


@with_settings(without=[*_FOR_QUESTIONS, *_FOR_KERNELS, "embedder", "tolerance"])
def themes(
    settings: dict[str, Any],
    inputs: Inputs,
    about: Annotated[
        str, Option(metavar="TEXT", help="What to sort the rows by, as in 'why they leave'.")
    ] = "",
    save: Annotated[
        Path | None,
        Option(metavar="CODEBOOK", help="A .toml file for them. If it exists, its themes are used."),
    ] = None,
    text: Text = None,
    pattern: Pattern = None,
    where: Where = None,
    by: By = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Find what the rows are about, and count each theme."""
    existed = save and save.expanduser().exists()
    with _at_work(inputs, settings, as_json) as workspace:
        result = workspace.themes(
            text, about=about, save=save, by=by or [], where=where, pattern=pattern, out=out
        )
    if save:
        complain(
            f"Used the themes in {save}, as they stand."
            if existed
            else f"The themes are in {save}, for you to edit."
        )
    _print(result, settings, out, as_json)


@contextmanager
def _at_work(inputs: list[str], settings: dict[str, Any], as_json: bool) -> Iterator[Workspace]:
    with Workspace(as_source(inputs), progress=True, **settings) as workspace, winding_up(RESUME):
        try:
            yield workspace
        except NoAnswer as error:
            if as_json:
                print_json(
                    {name: getattr(error.answer, name) for name in ("run", "status", "reason", "usage")}
                )
            print_closing([error.answer], settings)
            raise typer.Exit(1) from None


def _print(result: "Tally", settings: dict[str, Any], out: Path | None, as_json: bool) -> None:
    print_json(result.summary()) if as_json else print_tally(result)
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
