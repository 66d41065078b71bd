"""delm-rlm eval"""

import asyncio
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from delm_rlm.cli.options import AsJson, Command, with_settings
from delm_rlm.cli.printing import complain, inert, print_json
from delm_rlm.errors import InputError, Stopped
from delm_rlm.interrupts import winding_up
from delm_rlm.settings import Settings

app = typer.Typer(help="Score the engine on a benchmark.", no_args_is_help=True, rich_markup_mode=None)
_BENCHMARKS = {
    "oolong": "OOLONG-synth: counts over labelled rows.",
    "oolong-real": "OOLONG-real: counts over game transcripts.",
    "oolong-pairs": "OOLONG-Pairs: all pairs of users that meet a condition.",
    "longbench": "LongBench-v2: multiple choice over long documents.",
}


def _filter(help: str) -> Any:
    return typer.Option(help=f"{help} May be repeated, or a list with commas.")


def _listed(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for names in given or () for name in names.split(","))


def _command(name: str) -> Callable[..., None]:
    @with_settings(without=["embedder", "dayfirst", "decimal"])
    def command(
        settings: dict[str, Any],
        data: Annotated[
            Path | None,
            typer.Option(exists=True, dir_okay=False, help="A Parquet or JSONL file. Default: the hub."),
        ] = None,
        out: Annotated[
            Path | None,
            typer.Option(help="The folder for results; name it again to resume. Default: a new one."),
        ] = None,
        method: Annotated[
            Literal["hybrid", "rlm", "delm", "direct"],
            typer.Option(help="rlm: one peer, no gate, no sharing. delm: no code. direct: one prompt."),
        ] = "hybrid",
        no_gate: Annotated[bool, typer.Option("--no-gate", help="Admit results unchecked.")] = False,
        no_sharing: Annotated[bool, typer.Option("--no-sharing", help="Hide the shared context.")] = False,
        ids: Annotated[list[str] | None, _filter("Only these questions.")] = None,
        dataset: Annotated[list[str] | None, _filter("Only this data set or domain.")] = None,
        length: Annotated[list[str] | None, _filter("Only this length, as the benchmark gives it.")] = None,
        task: Annotated[list[str] | None, _filter("Only this task, or group of tasks.")] = None,
        split: Annotated[str, typer.Option(help="Only this split of the hub's: validation or test.")] = "",
        limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many questions.")] = None,
        at_once: Annotated[int, typer.Option(min=1, max=256, help="How many runs are open at once.")] = 4,
        as_json: AsJson = False,
    ) -> None:
        from delm_rlm.evals.benchmarks import BENCHMARKS
        from delm_rlm.evals.loading import Filters, load
        from delm_rlm.evals.methods import STOPPED, Method
        from delm_rlm.evals.running import evaluate

        if method == "delm" and name != "longbench":
            raise InputError("--method delm reads documents and cannot count, so it is only for longbench.")
        chosen = Method.named(method, Settings(**settings), not no_gate, not no_sharing)
        filters = Filters(_listed(ids), _listed(dataset), _listed(length), _listed(task), limit, split)
        windows = load(BENCHMARKS[name], data, filters)
        folder = out or Path(tempfile.mkdtemp(prefix=f"eval-{name}-", dir="."))
        count, lines, started = sum(map(len, windows.values())), [], time.monotonic()
        complain(f"Questions: {count}. Windows: {len(windows)}. Results go to {folder}.")

        def show(line: dict[str, Any]) -> None:
            lines.append(line)
            complain(f"[{len(lines)}/{count}] {line['id']}: {line['score']:.2f}, {line['status']}")

        with winding_up(f"Resume with --out {folder}."):
            summary = asyncio.run(evaluate(BENCHMARKS[name], windows, chosen, folder, at_once, show))
        complain(f"Took {time.monotonic() - started:.1f} s.")
        if as_json:
            print_json(summary)
        else:
            print(inert(_report(summary)))
        if stops := [line["reason"] for line in lines if line["status"] == STOPPED]:
            raise Stopped(
                f"Stopped with {len(stops)} of {count} left. {stops[0]}\n"
                f"Resume with --out {folder}, or name a new folder if you change a model."
            )

    return command


def _report(summary: dict[str, Any]) -> str:
    import pandas as pd

    def row(figures: dict[str, Any]) -> dict[str, Any]:
        return {
            "questions": figures["questions"],
            "score": f"{figures['score']:.1f}",
            "95% interval": "{:.1f} to {:.1f}".format(*figures["interval"]),
            **{name: f"{value:.1f}" for name, value in figures.items() if "@" in name},
            "cost": "unknown" if figures["cost"] is None else f"${figures['cost']:.4f}",
            "tokens": f"{figures['tokens_in'] + figures['tokens_out']:,.0f}",
            "seconds": f"{figures['seconds']:.1f}",
        }

    settings, lengths = summary["settings"], summary["by_length"].items()
    rows = {"all": summary, **summary["by_task"], **{f"length {name}": each for name, each in lengths}}
    together = "a window's questions ran together" + " and shared a context" * settings["sharing"]
    notes = [
        "{benchmark}, {method}, {model} with {sub_model}, peers: {peers}".format(**settings)
        + "".join(f", no {name}" for name in ("gate", "sharing") if not settings[name])
        + f"; {'each question ran alone' if settings['fresh'] else together}.",
        pd.DataFrame({name: row(figures) for name, figures in rows.items()}).T.to_string(),
        ", ".join(f"{count} {status}" for status, count in summary["statuses"].items()) + ".",
    ]
    if summary["answers_reused"] or summary["rows_reused"]:
        reused = "{answers_reused:,} answers and {rows_reused:,} judged rows".format(**summary)
        notes.append(f"{reused} came from the store, unpaid. To measure from nothing, name an empty --store.")
    return "\n".join(notes)


for _name, _help in _BENCHMARKS.items():
    app.command(_name, help=_help, cls=Command)(_command(_name))


@app.command(cls=Command)
def generate(
    table: Annotated[Path, typer.Argument(metavar="CSV", help="Texts with their labels.")],
    out: Annotated[Path, typer.Option(help="A new .parquet file, for `eval oolong --data`.")],
    length: Annotated[list[int], typer.Option(help="A window's tokens, roughly. May be repeated.")],
    windows: Annotated[int, typer.Option(min=1, max=1000, help="How many windows of each length.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same file.")] = 0,
    text: Annotated[str, typer.Option(help="The column of texts.")] = "text",
    label: Annotated[str, typer.Option(help="The column of labels.")] = "label",
) -> None:
    """Make OOLONG-style windows and questions from a labelled table."""
    from delm_rlm.evals import generator

    labelled = generator.read_labelled(table, text, label)
    count = generator.generate(labelled, table.stem, out, length, windows, seed)
    complain(f"Wrote {count} questions to {out}.")
