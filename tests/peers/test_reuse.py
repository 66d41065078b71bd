"""What one run leaves for the next, and what it must not."""

import json
import sqlite3

import pytest
from scripted import COUNT_BILLING, DEFINED, LABELS, numbered, rows_of, tickets

BY_NAME = f"answer(int((label(rows.body, {DEFINED!r}) == 'bug').sum()))"
SHARING = f"share('topics', label(rows.body, {LABELS!r}), 'Topics')\nanswer(len(rows))"
FROM_SHARED = "answer((shared['topics'] == 'billing').sum())"


def test_a_new_process_sends_no_row_again(model, cli, tickets_csv):
    model.plan("billing", COUNT_BILLING)
    model.plan("bugs", BY_NAME)
    first, second = (
        json.loads(cli("ask", tickets_csv, "-q", q, "--json").stdout) for q in ("billing?", "bugs?")
    )
    assert [run["answers"][0]["value"] for run in (first, second)] == [40, 40]
    assert (second["usage"]["rows_judged"], second["usage"]["rows_reused"]) == (0, 120)
    assert set(model.rows_sent().values()) == {1}


def test_the_same_question_costs_nothing_unless_fresh(model, workspace):
    model.plan("Q", COUNT_BILLING)
    calls = [workspace(**options).ask("Q").usage["calls"] for options in ({}, {}, {"fresh": True})]
    assert calls == [5, 0, 5]


@pytest.mark.parametrize("change", ["instruction", "model", "input"])
def test_nothing_stale_is_served(model, workspace, tickets_csv, change):
    model.plan("first", SHARING)
    workspace().ask("first")
    model.label = lambda request: numbered("billing" for _ in rows_of(request))
    instructed = COUNT_BILLING.replace("])", "], 'All is billing.')", 1)
    model.plan("second", instructed if change == "instruction" else COUNT_BILLING)
    if change == "input":
        tickets().assign(body=lambda table: table.body + "!").to_csv(tickets_csv, index=False)
    assert workspace(sub_model="other" if change == "model" else "sub").ask("second").value == 120
    assert ('shared["topics"]' in model.of("turn")[-1].last) == (change == "instruction")


def test_definitions_carry_over_to_a_changed_file(model, workspace, tickets_csv):
    model.plan("billing", COUNT_BILLING)
    model.plan("bugs", BY_NAME)
    workspace().ask("billing?")
    tickets(126).to_csv(tickets_csv, index=False)
    answer = workspace().ask("bugs?")
    assert (answer.value, answer.usage["rows_judged"]) == (42, 6)


def test_corrections_outrank_the_model_and_stale_entries_are_recomputed(model, workspace, tmp_path):
    model.plan("first", SHARING)
    model.plan("billing", FROM_SHARED)
    ws, out = workspace(), tmp_path / "out.csv"
    ws.ask("first")
    before = ws.ask("billing?")
    ws.tally("body", LABELS, out=out)
    out.write_text(out.read_text().replace("release 2,other", "release 2,Billing"))
    calls = len(model.requests)
    assert ws.tally("body", LABELS, corrections=out, out=out).counts == {
        "billing": 41,
        "bug": 40,
        "other": 39,
    }
    assert "release 2,billing,corrected" in out.read_text()
    assert (before.value, workspace().ask("billing?").value, len(model.requests)) == (40, 41, calls)
    assert ws.verify(before.run) == []


@pytest.mark.parametrize(
    ("tampering", "cause"),
    [
        (None, None),
        (
            "UPDATE judgements SET value = 'bug' "
            "WHERE id = (SELECT min(id) FROM judgements WHERE value = 'billing')",
            "judgements have changed",
        ),
        ("UPDATE entries SET value = CAST('41' AS BLOB)", "stored value"),
        ("DELETE FROM judgements WHERE id = 1", "could not be judged"),
        ("input", "input has changed"),
    ],
)
def test_verify_needs_no_endpoint_and_names_what_changed(
    model, workspace, cli, tickets_csv, tmp_path, tampering, cause
):
    model.plan("Q", COUNT_BILLING)
    workspace().ask("Q")
    if tampering == "input":
        tickets(121).to_csv(tickets_csv, index=False)
    elif tampering:
        with sqlite3.connect(tmp_path / "store" / "store.sqlite") as db:
            db.execute(tampering)
    calls, done = len(model.requests), cli("verify")
    assert (done.returncode, len(model.requests)) == (int(bool(cause)), calls)
    assert cause in done.stderr if cause else "reproduced" in done.stdout


def test_corrections_leave_no_gist_and_no_prose_with_its_old_words(model, workspace, tmp_path):
    counts = f"n = label(rows.body, {LABELS!r}).value_counts()\n"
    level = "share('level', bool(n.nunique() == 1), 'All topics are equally common')\n"
    model.plan(
        "first",
        counts + level + "answer(f'Billing, at {n.billing}, is just as common as every other topic.')",
    )
    model.plan("second", "answer(len(rows))")
    ws, out = workspace(), tmp_path / "out.csv"
    assert ws.ask("first").status == "supported"
    ws.tally("body", LABELS, out=out)
    out.write_text(out.read_text().replace("release 2,other", "release 2,billing"))
    ws.tally("body", LABELS, corrections=out)
    ws.ask("second")
    assert 'shared["level"] (bool): computed again: false' in model.of("turn")[-1].last
    model.plan("first", counts + "answer(n.billing)")
    assert ws.ask("first").value == 41


def test_findings_outlive_a_correction(model, workspace, tmp_path):
    model.plan("Q", f"answer(label(rows.body, {LABELS!r}).str.contains('biling|bug').sum())")
    ws, out = workspace(), tmp_path / "out.csv"
    before = ws.ask("Q")
    ws.tally("body", LABELS, out=out)
    out.write_text(out.read_text().replace("release 2,other", "release 2,bug"))
    ws.tally("body", LABELS, corrections=out)
    after = ws.ask("Q")
    assert (before.value, after.value) == (40, 41)
    assert before.findings == after.findings == ["the code has 'biling', but the label is 'billing'"]
