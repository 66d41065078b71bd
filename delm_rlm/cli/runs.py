"""delm-rlm runs, and show"""

import time
from collections import Counter
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from delm_rlm.cli import printing
from delm_rlm.cli.options import AsJson, RunName, with_settings
from delm_rlm.cli.printing import complain, print_json, say
from delm_rlm.cli.store import opened
from delm_rlm.errors import InputError
from delm_rlm.report import trust, wording
from delm_rlm.report.wording import counted, one_line

if TYPE_CHECKING:
    from delm_rlm.report.reading import Report


@with_settings("store")
def runs(settings: dict[str, Any], as_json: AsJson = False) -> None:
    """List the runs in the store, latest first."""
    with opened(settings) as store:
        from delm_rlm.core.board.runs import latest_first
        from delm_rlm.report.reading import listing

        found = [listing(run) for run in latest_first(store)]
    if as_json:
        print_json(found)
    elif found:
        _table([["run", "started", "status", "cost", "input", "question"], *map(_cells, found)])
    else:
        complain(f"There are no runs in the store at {store.folder}.")


def _cells(run: dict[str, Any]) -> list[str]:
    def first(names: list[str], limit: int) -> str:
        return one_line(names[0], limit) + f" (+{len(names) - 1})" * (len(names) > 1) if names else "-"

    several = len(run["statuses"]) > 1
    statuses = ", ".join(f"{count} " * several + name for name, count in Counter(run["statuses"]).items())
    return [
        run["run"],
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run["started"])),
        statuses if run["finished"] else "unfinished",
        wording.money(run["usage"]) if run["usage"] else "-",
        first([Path(path).name for path in run["inputs"]], 24),
        first(run["questions"], 60),
    ]


def _table(rows: list[list[str]], margin: str = "") -> None:
    from delm_rlm.report.tables import plain_table

    say(indent("\n".join(plain_table(rows, names=len(rows[0]))), margin))


@with_settings("store")
def show(
    settings: dict[str, Any],
    run: RunName = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the run as one page that works offline.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep only this column of the input in the page. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a run: its answers, the code behind them, its tasks and its entries."""
    if column and not html:
        raise InputError("--column chooses what the page holds, so it needs --html FILE.")
    with opened(settings) as store:
        from delm_rlm.core.board.runs import find
        from delm_rlm.report.reading import Report

        report = Report(store, find(store, run))
        if html:
            _write_page(report, html, column or [])
        if as_json:
            print_json(report.to_json())
        elif not html:
            _print(report)


def _write_page(report: "Report", path: Path, chosen: list[str]) -> None:
    from delm_rlm.inputs.paths import would_read
    from delm_rlm.report.own_columns import OwnColumns
    from delm_rlm.report.page import page
    from delm_rlm.report.row_lists import RowLists

    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {path}: the name must end in .html.")
    for named in report.run.request.paths:
        if path.resolve() == Path(named).resolve() or would_read(named, path.absolute()):
            raise InputError(f"{path} is the run's input, or would be read with it. Write it somewhere else.")
    columns = OwnColumns(report.store, report.run, chosen)
    lists = RowLists(report.store, columns)
    try:
        path.write_text(page(report, lists), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    complain(f"Wrote {path}. It holds text from the input, so share it as you would share that.")
    if held := lists.held_columns:
        advice = "" if chosen else " To send fewer, name each with --column."
        complain(f"Its rows have the column{'s' * (len(held) > 1)} {one_line(', '.join(held))}.{advice}")
    elif columns.why_absent:
        complain(f"Its rows lack the input's own columns: {columns.why_absent}.")


def _print(report: "Report") -> None:
    from delm_rlm.report.progress import verdict

    run = report.run
    about = [f"Run {run.id}", *report.inputs, counted(run.request.rows, "row")]
    say(", ".join(about + ["unfinished"] * (not run.finished)))
    for answer in report.answers:
        say(f"\n{one_line(answer.question)}\n")
        if report.tally is None:
            printing.print_answers([answer])
        else:
            printing.print_tally(report.tally)
        say(
            "\n".join(
                [
                    "",
                    wording.status(answer),
                    *wording.grounds(answer),
                    *trust.of_labels(answer),
                    *map(wording.quoted, answer.quotes),
                ]
            )
        )
        if code := report.code(answer):
            say(f"\nCode\n{indent(code, '  ')}")
    slices = Counter(task.parent for task in report.tasks if task.rows and task.state == "done")
    tasks = [
        [
            t.name,
            t.state,
            t.peer or "",
            t.reason or (f"{counted(slices[t.name], 'slice')} done" if slices[t.name] else ""),
        ]
        for t in report.tasks
        if not (t.rows and t.state == "done")
    ]
    entries = [
        [
            e.kind,
            "answer" if e.kind == "ANSWER" else e.name,
            e.status,
            one_line(e.shape if run.request.plan else e.gist, 100),
        ]
        for e in report.whole_entries
    ]
    for title, rows in [
        ("Tasks", tasks),
        ("Entries", entries),
        ("Rejections", [[verdict(event)] for event in report.rejections]),
    ]:
        if rows:
            say(f"\n{title}")
            _table(rows, "  ")
    say("\n".join(["", *wording.spending(report.usage)]))
