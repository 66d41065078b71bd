"""Has release 0.1 write format_1.sqlite.gz, and records what it reports of that store in format_1.json.gz.

From the repository's root, with the release's dependencies and its `local` extra installed:

    old=$(mktemp -d) && git archive 7042542 | tar -x -C "$old"
    PYTHONPATH="$old:$old/sandbox:$old/tests" python tests/released/write_store.py

It works in /tmp/delm-rlm-0.1, which must not exist, and downloads the local model's embedder.
"""

import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cases
from cases import COMMANDS, UNFINISHED, invoke, printed, run
from endpoint import Endpoint, Response
from scripted import Model, numbered, rows_of, topic

from delm_rlm import Workspace

HERE, ORIGIN = Path(__file__).resolve().parent, Path(cases.ORIGIN)


def latest():
    return printed("runs", "--json")[0][0]["run"]


def cut_short(request):
    """Labels ten rows a call, so that a budget that seemed enough runs out."""
    return Response.cut_off(numbered(map(topic, rows_of(request)[:10])) + "\n")


def write(model):
    """Runs every case. Gives each one's run, and its result."""
    names, results = {}, {}
    for case, command in COMMANDS.items():
        if case == "corrections":
            (ORIGIN / "edited.csv").write_text(cases.correct((ORIGIN / "labelled.csv").read_text()))
        results[case], names[case] = run(command, ORIGIN), latest()
    for case in ("label", "extract"):
        results[case], names[case] = cases.call(case), latest()
    with Workspace(tools=[cases.visit]) as workspace:
        names["tool"] = workspace.ask("When did the tunnel open?").run
    model.label = cut_short
    for case, (command, calls) in UNFINISHED.items():
        names[case] = run(command.replace(" ", f" --max-calls {calls} ", 1), ORIGIN)["run"]
    cases.script(model)
    return names, results


def verified(case, name):
    if case in ("label", "extract", "tool"):
        with Workspace(tools=[cases.visit]) if case == "tool" else Workspace(cases.frame()) as workspace:
            problems = workspace.verify(name)
        return {"run": name, "reproduced": not problems, "problems": problems}
    moved = ["--input", ORIGIN / UNFINISHED[case][0].split()[-1]] if case in UNFINISHED else []
    return json.loads(invoke("verify", name, *moved, "--json").stdout)


def packed(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,), "this is not release 0.1"
        db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return path.read_bytes()


def record(model):
    cases.write_inputs(ORIGIN)
    cases.script(model)
    names, results = write(model)
    store = packed(ORIGIN / "store" / "store.sqlite")
    recorded = {
        "names": names,
        "results": results,
        "labelled": (ORIGIN / "labelled.csv").read_text(),
        "runs": printed("runs", "--json")[0],
        "show": {case: printed("show", name, "--json")[0] for case, name in names.items()},
        "chats": printed("export", "--all"),
        "judgements": printed("export", "--judgements", "--all"),
        "verify": {case: verified(case, name) for case, name in names.items()},
        "resumed": {},
    }
    for case, (command, _) in UNFINISHED.items():
        model.requests.clear()
        result = run(command, ORIGIN)
        paid = {"rows": sorted(model.rows_sent().elements()), "turns": len(model.of("turn"))}
        recorded["resumed"][case] = {"result": result, **paid}
    for name, content in {"sqlite": store, "json": json.dumps(recorded).encode()}.items():
        (HERE / f"format_1.{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def main():
    for name in [name for name in os.environ if name.startswith(("DELM_RLM_", "OPENAI_"))]:
        del os.environ[name]
    ORIGIN.mkdir()
    try:
        with Endpoint(model := Model()) as endpoint:
            settings = {
                "BASE_URL": endpoint.url,
                "MODEL": "root",
                "SUB_MODEL": "sub",
                "STORE": ORIGIN / "store",
            }
            os.environ.update({f"DELM_RLM_{name}": str(value) for name, value in settings.items()})
            record(model)
    finally:
        shutil.rmtree(ORIGIN)


if __name__ == "__main__":
    main()
