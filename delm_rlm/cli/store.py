"""delm-rlm verify, and forget"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from delm_rlm.cli.options import AsJson, RunName, as_source, with_settings
from delm_rlm.cli.printing import complain, print_json
from delm_rlm.errors import InputError
from delm_rlm.settings import Settings
from delm_rlm.workspace import QuestionsWorkspace, Workspace

if TYPE_CHECKING:
    from delm_rlm.core.board.store import Store


@contextmanager
def opened(settings: dict[str, Any]) -> Iterator["Store"]:
    from delm_rlm.core.board.store import Store

    with closing(Store(Settings(**settings).store)) as store:
        yield store


@with_settings("store", "cell_timeout", "unsafe_no_jail")
def verify(
    settings: dict[str, Any],
    run: RunName = None,
    input: Annotated[list[str] | None, typer.Option(help="Where the input is now, if it has moved.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compute a run's answers again, from stored judgements and with no endpoint."""
    from delm_rlm.core.board import runs
    from delm_rlm.report.own_columns import reading_of

    with opened(settings) as store:
        found = runs.find(store, run)
    if not (paths := input or found.request.paths):
        raise InputError(
            f"Run {found.id} did not read a file. Use Workspace.verify on the same data; "
            "for standard input, add --input -."
        )
    reading = reading_of(found)
    reading |= {"dayfirst": None, "yearfirst": True} if reading["dayfirst"] == "year" else {}
    opening = Workspace if found.request.plan else QuestionsWorkspace
    with opening(as_source(paths), **settings, **reading) as workspace:
        problems = workspace.verify(found.id)
    if as_json:
        print_json({"run": found.id, "reproduced": not problems, "problems": problems})
    elif not problems:
        print(
            f"Run {found.id} is reproduced: the same input and the stored judgements give the same answers."
        )
    if problems:
        complain("\n".join(problems))
        raise typer.Exit(1)


@with_settings("store")
def forget(
    settings: dict[str, Any],
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT]...", help="They need not exist any more.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(help="Forget the input of this run, such as a DataFrame.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Forget every input.")] = False,
) -> None:
    """Delete what is kept about an input: its runs, entries, definitions and judgements."""
    from delm_rlm import forgetting
    from delm_rlm.core.board import runs

    if not (inputs or run or everything):
        raise InputError("Name the input to forget, or use --run or --all.")
    with opened(settings) as store:
        doomed = runs.latest_first(store) if everything else [runs.find(store, run)] if run else []
        for path in inputs or []:
            if not (found := forgetting.runs_on(store, path)):
                raise InputError(
                    f"No run read {path}. If it came as a DataFrame or through `eval`, find it with "
                    "`delm-rlm runs`, and use --run or --all."
                )
            doomed += found
        count = forgetting.forget(store, doomed)
    print(
        f"Forgot {count} run{'s' * (count != 1)}, and all that was kept for {'it' if count == 1 else 'them'}."
    )
