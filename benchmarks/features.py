"""Times every feature through the command line and through Python, on a small and a large input.

    python benchmarks/features.py [--rows 1000 100000]

The endpoint is an instant stand-in, so these are the engine's own seconds. A command's time runs from launch
to exit. Python's is for a new Workspace in a process that has already run one, as in a notebook. Documents
have a paragraph for each 50 rows, and one label in 100 is doubtful. Needs the `documents` and `test` extras.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, closing
from pathlib import Path
from typing import Any

from harness import COMMAND, environment, header, measure, row

LABELS = ["billing", "bug", "other"]
COUNT, SECOND, PROSE = "How many are about billing?", "How many billing tickets?", "What did the bridge cost?"
FINDING = "The audit found that the bridge cost 4,730,250 euros in all."
TABLES, TEXTS = ["csv", "csv.gz", "tsv", "jsonl", "json", "parquet", "xlsx"], ["log", "pdf", "docx", "html"]


def write_inputs(size: int) -> None:
    import docx
    from fpdf import FPDF
    from scripted import tickets, topic

    from delm_rlm.evals.generator import generate

    table = tickets(size)
    for suffix, separator in {"csv": ",", "csv.gz": ",", "tsv": "\t"}.items():
        table.to_csv(f"in.{suffix}", sep=separator, index=False)
    table[:100].assign(label=table.body.map(topic)).to_csv("gold.csv", index=False)
    table.to_json("in.jsonl", orient="records", lines=True)
    table.to_json("in.json", orient="records")
    table.to_parquet("in.parquet")
    table.to_excel("in.xlsx", index=False)
    Path("in.log").write_text("\n".join(table.body))
    filler = "The committee met again and went through its usual business at length. " * 6
    paragraphs = [FINDING, *(f"Minute {n} opens. {filler}That closes minute {n}." for n in range(size // 50))]
    Path("in.md").write_text("\n\n".join(paragraphs))
    Path("in.html").write_text("".join(f"<p>{each}</p>" for each in paragraphs))
    word, pdf = docx.Document(), FPDF()
    pdf.add_page()
    pdf.set_font("helvetica", size=10)
    for each in paragraphs:
        word.add_paragraph(each)
        for start in range(0, len(each), 100):
            pdf.cell(text=each[start : start + 100], new_x="LMARGIN", new_y="NEXT")
    word.save("in.docx")
    pdf.output("in.pdf")
    generate({text: topic(text) for text in table.body}, "tickets", Path("windows.parquet"), [size * 10])


def stand_in() -> Any:
    from scripted import COUNT_BILLING, Model, cell, numbered, rows_of, topic

    def read(request: Any) -> str:
        if statement := re.search(r"Statements:\n- (.*)", request.last):
            return statement[1][:200]
        text = request.last.partition("<text>\n")[2].rpartition("\n</text>")[0]
        paragraphs = [each.split() for each in text.split("\n\n") if len(each) > 15]
        return "\n".join(f"{' '.join(w[:6])} || {' '.join(w[:6])} … {' '.join(w[-6:])}" for w in paragraphs)

    def every_question(request: Any) -> str:
        numbers = re.findall(r"^Question (\d+):", request.last, re.MULTILINE) or [None]
        labelled = f"labels = label(parse(r'Instance: (?P<text>.*)').text, {LABELS!r})"
        return cell("\n".join([labelled, *(f"answer(labels.mode()[0], question={n})" for n in numbers)]))

    model, cited = Model(), f"answer('4,730,250 euros', cites=[{FINDING!r}])"
    model.query = read
    model.label = lambda request: numbered(
        topic(text) + "?" * text.endswith("50") for text in rows_of(request)
    )
    model.plan("", every_question)
    model.plan(PROSE, lambda request: cell(cited if "- OUTLINE" in request.text else "summarise()"))
    for question in (COUNT, SECOND):
        model.plan(question, COUNT_BILLING)
    return model


def using(path: str, store: str, call: Callable[[Any], object]) -> tuple[str, Callable[[], object]]:
    from delm_rlm import Workspace

    def run() -> None:
        with Workspace(path, store=f"python-{store}") as workspace:
            call(workspace)

    return store, run


def report() -> None:
    from delm_rlm.core.board import runs
    from delm_rlm.core.board.store import Store
    from delm_rlm.report.page import page
    from delm_rlm.report.reading import Report

    with closing(Store(Path("python-ask"))) as store:
        page(Report(store, runs.find(store)))


def evaluation() -> None:
    from delm_rlm.evals import benchmarks, loading, methods, running
    from delm_rlm.settings import Settings

    oolong, method = (
        benchmarks.BENCHMARKS["oolong"],
        methods.Method.named("hybrid", Settings(store="python-eval")),
    )
    windows = loading.load(oolong, Path("windows.parquet"), loading.Filters())
    summary = asyncio.run(running.evaluate(oolong, windows, method, Path("python-scores")))
    assert set(summary["statuses"]) == {"verified"}, summary


def features() -> dict[str, tuple[list[str], str, Callable[[], object]]]:
    """In order: the command, the store that it shares with others, and the same in Python."""
    labelling = ["tally", "in.csv", "--text", "body", "--labels", ",".join(LABELS), "--by", "created:month"]

    def tally(store: str, **options: Any) -> tuple[str, Callable[[], object]]:
        return using("in.csv", store, lambda w: w.tally("body", LABELS, by="created:month", **options))

    def ask(path: str, question: str, store: str) -> tuple[list[str], str, Callable[[], object]]:
        return ["ask", path, "-q", question], *using(path, store, lambda w: w.ask(question).value)

    return {
        **{
            f"Read and count .{suffix}": (
                ["tally", f"in.{suffix}"],
                *using(f"in.{suffix}", suffix, lambda w: w.tally()),
            )
            for suffix in TABLES + TEXTS
        },
        "`tally`": (labelling, *tally("tally")),
        "`tally --out`, stored labels": ([*labelling, "--out", "a.csv"], *tally("tally", out="b.csv")),
        "`check --sample`": (
            ["check", "--sample", "c.csv"],
            *using("in.csv", "tally", lambda w: w.sample(out="d.csv")),
        ),
        "`check --labelled`": (
            ["check", "--labelled", "gold.csv"],
            *using("in.csv", "tally", lambda w: w.check("gold.csv")),
        ),
        "`themes`": (["themes", "in.csv"], *using("in.csv", "themes", lambda w: w.themes())),
        "`ask`": ask("in.csv", COUNT, "ask"),
        "The same question again": ask("in.csv", COUNT, "ask"),
        "A new question, stored labels": ask("in.csv", SECOND, "ask"),
        "`verify`": (["verify"], *using("in.csv", "ask", lambda w: w.verify())),
        "The report": (["show", "--html", "report.html"], "ask", report),
        "Documents: summarise and cite": ask("in.md", PROSE, "documents"),
        "`eval`, one window": (["eval", "oolong", "--data", "windows.parquet"], "eval", evaluation),
    }


def python_trial() -> None:
    using("in.csv", "warm", lambda w: w.tally("body", LABELS, where="id < 3"))[1]()
    using("in.csv", "warm", lambda w: w.ask(COUNT))[1]()
    seconds = []
    for _, _, call in features().values():
        since = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - since)
    print(json.dumps(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--trial", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.trial:
        return python_trial()
    from endpoint import Endpoint

    columns: dict[str, list[float]] = {}
    with Endpoint(stand_in()) as endpoint:

        def run(command: list[str], store: str = "unused") -> Any:
            return measure(command, environment(endpoint.url, Path(store))).checked()

        header("Start-up", "Seconds")
        row("`delm-rlm --help`", f"{run([*COMMAND, '--help']).seconds:.2f}")
        for code in ("import delm_rlm", "from delm_rlm import Workspace"):
            row(f"`{code}`", f"{run([sys.executable, '-c', code]).seconds:.2f}")
        for size in arguments.rows:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                write_inputs(size)
                columns[f"Command, {size:,} rows"] = [
                    run([*COMMAND, *command], store).seconds for command, store, _ in features().values()
                ]
                columns[f"Python, {size:,} rows"] = json.loads(
                    run([sys.executable, __file__, "--trial"]).output
                )
    header("Seconds", *columns)
    for name, *seconds in zip(features(), *columns.values(), strict=True):
        row(name, *(f"{each:.2f}" for each in seconds))
    return None


if __name__ == "__main__":
    main()
