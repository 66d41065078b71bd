"""The command line. Commands import the engine only when they run, so that --help is quick."""

import gc
import sys

import typer

from delm_rlm.cli import ask, check, evaluate, export, runs, store, tally
from delm_rlm.cli.options import Command
from delm_rlm.cli.printing import complain
from delm_rlm.errors import DelmError, InputError, StoreError

app = typer.Typer(
    help="Verified counts and answers over inputs too long for a model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    ask.ask,
    tally.tally,
    tally.themes,
    check.check,
    runs.runs,
    runs.show,
    export.export,
    store.verify,
    store.forget,
):
    app.command(cls=Command)(command)
app.add_typer(evaluate.app, name="eval")


def main() -> None:
    # Collections while the libraries load, and at exit, would be a third of a short run.
    gc.set_threshold(50_000)
    try:
        app(prog_name="delm-rlm")
    except DelmError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError | StoreError) else 1)
    finally:
        gc.freeze()
