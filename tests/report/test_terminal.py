import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pandas as pd
import pytest
from rich.console import Console
from scripted import COUNT_BILLING, LABELS, numbered, rows_of, tickets
from typer.testing import CliRunner

from delm_rlm.cli import app
from delm_rlm.report import wording
from delm_rlm.report.tables import Tables

COMMAND = [sys.executable, "-m", "delm_rlm"]
HOSTILE = "\x1b[2J[red]x[/red]"


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def drawn(tally, **console):
    lines = Tables(tally, Console(file=io.StringIO(), **console)).lines()
    return [" ".join(line.plain.split()) for line in lines]


def test_ask_prints_only_the_answer_and_show_tells_the_rest(model, tickets_csv, tmp_path):
    model.plan("billing", "answer(41)", COUNT_BILLING)
    store = ["--store", tmp_path / "my store"]
    asked = invoke("ask", tickets_csv, "-q", "How many billing?", *store)
    assert (asked.exit_code, asked.stdout) == (0, "40\n")
    (run,) = json.loads(invoke("runs", "--json", *store).stdout)
    for words in [
        "check rejected its answer",
        "Verified: ",
        "Judged 120 of 120 rows",
        "A model (sub) chose the labels. Nobody has checked",
        "120 newly judged, 0 reused",
        "sub price unknown",
        f"delm-rlm show {run['run']} --store '{store[1]}' --html",
    ]:
        assert words in asked.stderr
    assert len(asked.stderr.splitlines()) < 12
    assert "How many billing?" in invoke("runs", *store).stdout
    shown = invoke("show", *store).stdout
    assert COUNT_BILLING in shown and "question 1  done" in shown and "Rejections" in shown
    (answer,) = json.loads(invoke("show", run["run"][:4], "--json", *store).stdout)["answers"]
    assert (answer["value"], answer["code"]) == (40, COUNT_BILLING)


def test_a_best_effort_is_marked_on_standard_output(model, tickets_csv):
    model.plan("rows", "answer(len(rows))")
    model.plan("guess", "answer(41)")
    model.plan("nothing", lambda _: "I cannot.")
    questions = ["-q", "How many rows?", "-q", f"A guess {HOSTILE}?", "-q", "And nothing?"]
    asked = invoke("ask", tickets_csv, *questions, "--max-turns", 1)
    assert asked.exit_code == 1
    assert asked.stdout.split("\n\n") == [
        "1. How many rows?\n120",
        "2. A guess \\x1b[2J[red]x[/red]?\nUNVERIFIED best effort: 41",
        "3. And nothing?\nFAILED: no answer\n",
    ]
    assert "\x1b" not in asked.stderr + invoke("show").output


def test_a_tally_shows_every_row_at_any_width(model, workspace):
    table = tickets(12).assign(region=[HOSTILE] * 9 + [None] * 3)
    table.loc[0, "body"] = " "
    tally = workspace(table).tally("body", LABELS, by="region")
    wide = drawn(tally)
    assert wide[1].startswith("billing 3 25.0% ■") and wide[4].startswith("(blank) 1 8.3% ■")
    assert wide[7] == "region billing bug other (blank) total"
    assert wide[8].startswith("\\x1b[2J[red]x[/red] 2 3 3 1 9 ■")
    assert wide[-1] == "(none): 3 rows with no value to group by."
    assert any(line.startswith("(none) bug 1 ■") for line in drawn(tally, width=40, force_terminal=True))


def test_a_sample_shows_its_ranges_and_a_poor_audit_warns(model, workspace):
    sample = workspace(tickets(3000), tolerance=0.1, sub_model="root").tally("body", LABELS)
    lines = drawn(sample)
    assert "{:,} to {:,}".format(*sample.ranges["billing"]) in lines[1] and "sampling only" in lines[-1]
    assert "random sample" in wording.status(sample.answer)

    honest = model.label
    model.label = lambda r: numbered("bug" for _ in rows_of(r)) if r.model == "root" else honest(r)
    disputed = workspace(tickets(240), fresh=True).tally("body", LABELS)
    _, audit, warning = wording.grounds(disputed.answer)
    assert f"agreed on {disputed.answer.audits[0]['agreed']} of 50" in audit
    assert warning.startswith("Warning")


def test_a_callback_that_raises_is_reported_once_and_the_run_goes_on(model, workspace, caplog):
    events = []

    def broken(event):
        events.append(event)
        raise RuntimeError("my own bug")

    assert workspace(on_event=broken).tally("body", LABELS).counts["bug"] == 40
    assert [str(record.exc_info[1]) for record in caplog.records] == ["my own bug"]
    assert (events[0].kind, events[-1].kind) == ("started", "finished")
    assert events[-1].data["spent"] == {"calls": len(model.requests), "cost": None}


def test_a_terminal_is_live_and_a_second_ctrl_c_ends_in_one_line(model, tickets_csv):
    release = threading.Event()
    model.plan("", lambda _: release.wait(30) and "late")
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "ask", tickets_csv, "-q", "Why?"], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    seen = b""
    while b"question 1: waiting for the model" not in seen or not model.requests:
        seen += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    while b"Ctrl-C again" not in seen:
        seen += os.read(screen, 4096)
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    with suppress(OSError):
        while more := os.read(screen, 4096):
            seen += more
    release.set()
    os.close(screen)
    assert process.wait() == 130
    assert b"Interrupted." in seen.splitlines()[-1] and b"Traceback" not in seen


def test_a_closed_pipe_gives_no_traceback(workspace):
    workspace(pd.DataFrame({"a": [1]})).tally(by="a")
    process = subprocess.Popen([*COMMAND, "show"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert process.stderr.read() == b"" and process.wait() == 1


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from delm_rlm.cli import app; app(['ask', '--help'], standalone_mode=False);"
        "print({'pandas', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


@pytest.mark.parametrize(
    ("calls", "cost", "words"),
    [(0, None, "$0"), (1, None, "price unknown"), (1, 2e-6, "under $0.0001"), (1, 0.0123, "$0.0123")],
)
def test_no_paid_call_looks_free(calls, cost, words):
    assert wording.money({"calls": calls, "cost": cost}) == words
