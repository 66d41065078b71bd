"""delm-rlm check"""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from delm_rlm.cli.options import AsJson, RunName, with_settings
from delm_rlm.cli.printing import complain, print_json, say, store_option
from delm_rlm.cli.store import opened
from delm_rlm.errors import InputError
from delm_rlm.report.wording import counted, sentence

if TYPE_CHECKING:
    from delm_rlm.checking import Checking


@with_settings("store")
def check(
    settings: dict[str, Any],
    run: RunName = None,
    sample: Annotated[
        Path | None, Option(metavar="FILE", help="Write the rows to label, and do not ask for them here.")
    ] = None,
    rows: Annotated[int, Option(help="How many rows to draw.")] = 100,
    labelled: Annotated[
        Path | None, Option(metavar="FILE", help="That file, filled in; or any file of texts and labels.")
    ] = None,
    corrections: Annotated[
        Path | None, Option(metavar="FILE", help="Only keep the labels changed on the page, or in --out.")
    ] = None,
    definition: Annotated[
        str, Option(metavar="NAME", help="Which labels, if the run has several sets.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Label a random sample of a run's rows yourself, and get counts corrected for the model's mistakes."""
    if sum(each is not None for each in (sample, labelled, corrections)) > 1:
        raise InputError("Give only one of --sample, --labelled and --corrections.")
    with opened(settings) as store:
        from delm_rlm.checking import Checking
        from delm_rlm.toolkits.semantic.label_files import LabelFile

        file = LabelFile.read(given) if (given := labelled or corrections) else None
        checking = (
            Checking.for_file(store, run, definition, file) if file else Checking.of(store, run, definition)
        )
        if sample:
            return _write_sample(checking, rows, sample, settings, as_json)
        if file and corrections:
            done = checking.correct(file)
            complain(
                f"{sentence(done)} Run the first command again for the new counts; it makes no new call."
            )
            return print_json({"run": checking.run.id, "corrections": done}) if as_json else None
        if not file and sys.stdin.isatty():
            from delm_rlm.cli.keying import ask_for_labels

            ask_for_labels(checking, rows)
        found = checking.take(file) if file else checking.summary()
    if not found:
        raise InputError(
            "No rows have been checked yet. Label them in a terminal, or write them out with --sample FILE."
        )
    from delm_rlm.report.tables import check_lines

    print_json(found) if as_json else say("\n".join(check_lines(found)))
    return complain(
        f"Your labels are kept, and outrank the model's in later runs. Checked run {checking.run.id}."
    )


def _write_sample(
    checking: "Checking", rows: int, path: Path, settings: dict[str, Any], as_json: bool
) -> None:
    size, labels = len(checking.sample(rows, path)), checking.labels
    if as_json:
        print_json({"run": checking.run.id, "rows": size, "labels": labels})
    command = shlex.join(
        ["delm-rlm", "check", checking.run.id, *store_option(settings), "--labelled", str(path)]
    )
    complain(
        f"Wrote {counted(size, 'row')} to {path}. From the top down, fill in `label` with one of: "
        f"{', '.join(labels)}.\nThen: {command}"
        if size
        else "You have labelled every row of this run already."
    )
