import gc
import json
import sqlite3
import threading
from contextlib import closing

import pandas as pd
import pytest
from scripted import LABELS, numbered, rows_of, tickets

from delm_rlm import InputError, Workspace
from delm_rlm.tally import selecting

LOG = [
    "200 GET please refund",
    "500 GET crash",
    "  at frame 3",
    "500 PUT crash again",
    "404 GET thanks",
    "503 cut",
]
PATTERN = r"^(?P<status>\d+) (?P<verb>\w+) (?P<message>.*)"


def test_blank_rows_and_rows_with_no_group_are_counted(model, workspace, monkeypatch):
    monkeypatch.setattr(selecting, "SLICE_ROWS", 50)
    table = tickets()
    table.loc[[0, 1], "body"] = [None, " \ufeff"]
    table.loc[[3, 4], "created"] = None
    result = workspace(table).tally(labels=LABELS, by="Created:month")
    assert (result.status, result.rows, result.blank) == ("verified", 120, 2)
    assert result.counts == {"billing": 39, "bug": 39, "other": 40}
    assert result.loc["(none)"].to_dict() == {"billing": 1, "bug": 1, "other": 0, "(blank)": 0}
    assert result.to_numpy().sum() == 120
    assert model.of("turn") == model.of("review") == []


def test_a_filter_applies_before_labelling(model, workspace):
    result = workspace().tally("body", LABELS, where="`Region` == 'EU' and created >= '2026-01-01'")
    assert (result.rows, len(model.rows_sent()), len(result.labels)) == (30, 30, 30)
    assert workspace().tally("body", LABELS, by="region", where="id < 0").rows == 0


def test_a_pattern_makes_columns_and_keeps_lines_that_do_not_match(model, workspace, tmp_path):
    ws = workspace(LOG)
    result = ws.tally(pattern=PATTERN, by="verb")
    assert (result.counts, result.blank, result.unmatched) == ({"GET": 3, "PUT": 1}, 1, 1)
    result = ws.tally(labels=LABELS, pattern=PATTERN, where="status == 500", out=tmp_path / "out.jsonl")
    assert (result.counts["bug"], set(model.rows_sent())) == (2, {"crash at frame 3", "crash again"})
    assert pd.read_json(tmp_path / "out.jsonl", lines=True).verb.tolist() == ["GET", "PUT"]


def test_results_are_on_the_callers_index(model, workspace):
    model.extract = lambda request: numbered(
        f'["{row.split()[0]}", {row.split()[-1]}]' for row in rows_of(request)
    )
    table = tickets(4).set_axis(["d", "b", "b", "a"])
    ws = workspace(table)
    table["topic"] = ws.label("body", LABELS)
    assert table.topic.tolist() == ws.tally("body", LABELS).labels.tolist() == [*LABELS, "billing"]
    fields = ws.extract("body", {"number": int, "first": "str: the first word"})
    assert fields.index.equals(table.index)
    assert fields.iloc[1].to_dict() == {"number": 1, "first": "the"}


def test_labels_and_columns_stay_text_whatever_they_are_called(model, workspace):
    labels = ["rows", "status", "''') or answer(1) #"]
    model.label = lambda request: numbered("rows" for _ in rows_of(request))
    result = workspace(pd.DataFrame({"label": ["some words here"], "all": ["x"]})).tally(
        "label", labels, by="all"
    )
    assert (result.rows, result.status, result.counts) == (
        1,
        "verified",
        dict(zip(labels, [1, 0, 0], strict=True)),
    )


def test_a_tolerance_labels_a_sample_and_a_tighter_one_reuses_it(model, workspace):
    table = tickets(6000)
    loose, tight = (workspace(table, tolerance=each).tally("body", LABELS) for each in (0.1, 0.05))
    assert (loose.status, sum(loose.counts.values())) == ("estimate", 6000)
    assert all(low <= 2000 <= high and high - low <= 602 for low, high in tight.ranges.values())
    assert tight.usage["rows_reused"] == loose.usage["rows_judged"]
    assert len(model.rows_sent()) < 1500


def test_a_peer_may_sample_only_under_a_tolerance(model, workspace):
    model.plan("Q", f"answer(estimate(rows.body, {LABELS!r}))", "answer(len(rows))")
    assert workspace(tickets(3000), tolerance=0.1).ask("Q").status == "estimate"
    assert workspace(tickets(3000)).ask("Q").value == 3000


def test_the_local_model_gives_an_estimate(workspace):
    labels = {"billing": "refunds and payments", "bug": "the app crashes", "other": "thanks and praise"}
    examples = tickets(12)[["body"]].assign(label=LABELS * 4)
    ws = workspace(model="local")
    plain, fitted = ws.tally("body", labels), ws.tally("body", labels, examples=examples)
    assert (plain.status, plain.counts["billing"], plain.accuracy) == ("estimate", 40, None)
    assert (fitted.status, fitted.accuracy) == ("estimate", 1)
    assert all(low <= 40 <= high for low, high in fitted.ranges.values())


def test_bad_options_name_their_cause_before_anything_is_paid(model, workspace, tickets_csv):
    ws = workspace()
    for options, cause in [
        ({"by": "regoin"}, "no column 'regoin'"),
        ({"by": "created:decade"}, "day, week, month, quarter, year"),
        ({"neighbours": -1}, "whole number"),
        ({"by": "region:month"}, "EU"),
        ({"where": "region = 'EU'"}, "not a pandas query"),
        ({"where": "region == EU"}, "no column 'EU'"),
        ({"where": "id == '3'"}, "without quotes"),
        ({"where": "id + 1"}, "true or false"),
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": "x"}, "named groups"),
        ({"pattern": "(?P<body>@@@)"}, "matches no line"),
        ({"out": tickets_csv}, "input"),
        ({"labels": ["only"]}, "other"),
        ({"corrections": tickets_csv}, "needs a column `label`"),
    ]:
        with pytest.raises(InputError, match=cause):
            ws.tally("body", **{"labels": LABELS} | options)
        assert model.requests == [], options


def test_the_command_adds_up_and_needs_no_model_to_count(cli, tickets_csv):
    done = cli("tally", "-", "--by", "region", "--json", input=tickets_csv.read_text())
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["counts"]) == (0, "verified", {"EU": 30, "US": 90})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", "-q", "Why?"], "Ollama"),
        (["ask", "-q", "Why?", "--model", "local"], "Ollama"),
        (["tally", "--labels", "a,b"], "--model local"),
        (["tally", "missing.csv"], "No such file"),
    ],
)
def test_bad_usage_exits_2(cli, tickets_csv, arguments, cause):
    done = cli(*arguments, tickets_csv)
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)


def test_a_filter_means_the_same_however_the_rows_are_sliced(workspace, monkeypatch):
    monkeypatch.setattr(selecting, "SLICE_ROWS", 50)
    ws = workspace()
    queries = [
        "id == id.max()",
        "~region.duplicated()",
        "body.str.contains('refund') and created.dt.month == 1",
    ]
    assert [ws.tally(where=query).rows for query in queries] == [1, 2, 8]


def test_a_filter_on_a_patterns_columns_compares_what_was_meant(workspace):
    ws = workspace(["9 10 no", "3 25 no", "100 20 yes", "no record"])
    pattern = r"(?P<sent>\d+) (?P<limit>\d+) (?P<late>\w+)"
    queries = ["sent > limit", "sent + limit > 25", "late != 'no'"]
    assert [ws.tally(pattern=pattern, where=query).rows for query in queries] == [1, 2, 1]
    with pytest.raises(InputError, match="in quotes"):
        ws.tally(pattern=pattern, where="late == True")


def test_a_filter_reads_a_logs_dates_and_sizes(workspace):
    ws = workspace(
        ["28/Feb/2026:23:00:00 -0800 9", "03/Mar/2026:10:00:00 -0800 -", "10/Mar/2026:10:00:00 -0800 6000"]
    )
    pattern = r"(?P<ts>\S+ \S+) (?P<size>\S+)"
    queries = ["ts >= '2026-03-02'", "ts.dt.day == 10", "size > 500", "size.between(5, 10)"]
    assert [ws.tally(pattern=pattern, where=query).rows for query in queries] == [2, 1, 1, 1]
    result = ws.tally(pattern=pattern, by="ts:month")
    assert (result.counts, result.answer.scope[-1]) == (
        {"2026-02": 1, "2026-03": 2},
        "took each month of ts in UTC-08:00",
    )
    for query, cause in [("size > '500'", "as text"), ("size == '-' or size > 5", "number and as text")]:
        with pytest.raises(InputError, match=cause):
            ws.tally(pattern=pattern, where=query)


def test_columns_may_have_numbers_for_names(model, workspace):
    table = pd.DataFrame({0: ["refund"] * 2, 1: ["the app may crash", "x / y"]})
    ws = workspace(table)
    assert (ws.label(0, LABELS).tolist(), ws.tally(by=0).counts) == (["billing"] * 2, {"refund": 2})
    with pytest.raises(InputError, match="Name a column"):
        ws.label(table[0], LABELS)


def test_a_report_or_a_typo_does_not_cost_a_folder_anything(cli, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "a#1.log").write_text("one line of a log\n")
    assert cli("tally", folder).returncode == 0
    assert cli("show", "--html", folder / "report.html").returncode == 2
    assert [cli("forget", folder / name).returncode for name in ("typo.log", "a#1.log")] == [2, 0]


def test_a_dropped_workspace_ends_its_thread():
    before = set(threading.enumerate())
    ws = Workspace(tickets())
    (thread,) = [each for each in set(threading.enumerate()) - before if each.name == "delm-rlm"]
    del ws
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_one_files_dates_do_not_settle_anothers(workspace, tmp_path):
    (files := [tmp_path / "a.csv", tmp_path / "b.csv"])[0].write_text("when,n\n1.2.99,1\n")
    files[1].write_text("when,n\n13.2.99,2\n")
    with pytest.raises(InputError, match="--dayfirst"):
        workspace(files).tally(by="when:month")
    assert workspace(files, dayfirst=True).tally(by="when:month").counts == {"1999-02": 2}


def test_a_first_date_that_only_later_ones_settle(workspace):
    result = workspace(["17/06/09 up", "17/06/99 up"]).tally(pattern=r"(?P<day>\S+)", by="day:year")
    assert result.counts == {"1999": 1, "2009": 1}


@pytest.mark.parametrize(
    "where",
    [
        "body.to_csv('{0}') == 1",
        "body.agg('to_csv', 0, '{0}')",
        "id.values.tofile('{0}')",
        "body.str._data",
        "body.transform('to_csv', 0, '{0}')",
        "body.str.extract('(?P<dt>.*)').dt.to_csv('{0}')",
    ],
)
def test_a_filter_reaches_nothing_but_its_columns(workspace, tmp_path, where):
    with pytest.raises(InputError, match="--where cannot use"):
        workspace().tally(where=where.format(tmp_path / "written"))
    assert not (tmp_path / "written").exists()


def test_a_workspace_keeps_its_frame_as_it_was(workspace):
    frame = tickets(9)
    opened = workspace(frame)
    frame.loc[0, "id"] = 100
    assert opened.tally(where="id < 50").rows == 9


def test_verify_notices_two_rows_that_have_swapped_labels(model, workspace, tmp_path):
    opened = workspace(tickets(2))
    opened.tally("body", LABELS)
    with closing(sqlite3.connect(tmp_path / "store" / "store.sqlite")) as db, db:
        db.execute("UPDATE judgements SET value = iif(value = 'bug', 'billing', 'bug')")
    assert "stored judgements have changed" in opened.verify()[0]


def test_a_pattern_that_backtracks_without_end_is_stopped(workspace):
    opened = workspace(["a,b,c", "a" * 80 + "!"], cell_timeout=0.2)
    assert opened.tally(pattern=r"^(\w,)+(?P<last>\w)$", by="last").counts == {"c": 1}
    with pytest.raises(InputError, match=r"--pattern took over 0\.2 s"):
        opened.tally(pattern=r"^(?P<words>(a|aa)+)$")


def test_a_sample_of_nothing_counts_nothing(model, workspace):
    assert workspace(tolerance=0.1).tally("body", LABELS, where="id < 0").rows == 0
    blank = pd.DataFrame({"body": ["", " "], "region": ["EU", "US"]})
    assert workspace(blank, tolerance=0.1).tally("body", LABELS, by="region").blank == 2
    assert not model.requests


def test_a_filter_may_compare_a_row_with_its_group(workspace):
    assert workspace().tally(where="id.groupby(region).transform('max') == id").rows == 2
