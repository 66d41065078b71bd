"""`check`: the user's sample, and what it says. The script's keywords stand in for the user."""

import json
import os
import pty
import subprocess
import sys
import termios
import time

import pandas as pd
import pytest
from scripted import COUNT_BILLING, LABELS, numbered, rows_of, tickets, topic

from delm_rlm import InputError


def said(text):
    """It takes a third of the refunds for bugs, and doubts a few of those."""
    number = int(text.split()[-1])
    return ("bug?" if number % 45 == 0 else "bug") if number % 9 == 0 else topic(text)


@pytest.fixture
def model(model):
    model.label = lambda request: numbered(map(said, rows_of(request)))
    return model


def filled(sample):
    return sample.assign(label=sample.text.map(topic))


def holds(counts, truth):
    return counts["low"] <= truth <= counts["high"]


def test_a_blind_sample_corrects_the_counts_and_later_runs_show_them(model, workspace, cli, tmp_path):
    tickets(900).to_csv(source := tmp_path / "in.csv", index=False)
    assert workspace(source).tally("body", LABELS, by="region").counts["billing"] == 200
    model.requests.clear()
    cli("check", "--sample", path := tmp_path / "sample.csv")
    sample = pd.read_csv(path)
    assert list(sample) == ["row_id", "text", "label"] and len(sample) == 100 and sample.label.isna().all()
    assert sample.row_id.str[-6:].nunique() == 1
    assert sample.text.map(said).eq("bug?").mean() > 20 / 900
    filled(sample).to_csv(path, index=False)
    workspace(tickets(30)).tally("body", LABELS)  # a later run, which the sample is not of
    assert "--labelled" in cli("check", "--sample", path).stderr, "it is not written over"

    found = json.loads(cli("check", "--labelled", path, "--json").stdout)
    billing = found["counts"]["billing"]
    assert found["checked"] == 100 and found["accuracy"] == pytest.approx(8 / 9, abs=0.05)
    assert 200 < billing["low"] <= 300 <= billing["high"] and list(found["confusion"]) == ["bug"]
    assert "refund" in found["examples"]["bug"]["billing"][0]
    assert [holds(g["counts"]["billing"], n) for g, n in zip(found["groups"], (75, 225), strict=True)] == [
        True
    ] * 2

    later = workspace(source).tally("body", LABELS)
    assert later.counts["billing"] == 200 + found["confusion"]["bug"]["billing"] and not model.requests
    assert later.check["counts"]["billing"] == billing
    assert f"{billing['low']} to {billing['high']}" in cli("show").stdout
    model.plan("billing", COUNT_BILLING)
    tickets(910).to_csv(source, index=False)
    (check,) = workspace(source).ask("How many are about billing?").checks
    assert check["newer_rows"] == 10 and holds(check["counts"]["billing"], 304)


def test_a_second_sample_adds_to_the_first_and_all_rows_give_the_truth(model, workspace):
    ws = workspace(pd.concat([tickets(), tickets(30)]))
    ws.tally("body", LABELS)
    first = ws.sample(rows=40)
    assert ws.check(filled(first)[:25])["checked"] == 25
    rest = ws.sample(rows=500)
    assert len(rest) == 95 and rest.text[0] == first.text[25]
    assert ws.check(filled(rest))["counts"]["billing"] == {"estimate": 50, "low": 50, "high": 50}


def test_a_file_that_was_not_drawn_gives_accuracy_only(model, workspace, tmp_path):
    ws = workspace()
    ws.tally("body", LABELS, out=tmp_path / "out.csv")
    ws.sample()
    gold = pd.DataFrame({"message": tickets().body, "intent": tickets().body.map(topic)})
    gold.to_csv(path := tmp_path / "gold.csv", index=False)
    with pytest.raises(InputError, match="not written over"):
        ws.sample(out=path)
    found = ws.check(path)
    assert (found["checked"], found["accuracy"], found["counts"]) == (120, 106 / 120, None)
    assert ws.tally("body", LABELS).counts["billing"] == 40
    with pytest.raises(InputError, match="shows the model's labels"):
        ws.check(tmp_path / "out.csv")


def test_rows_that_the_user_had_labelled_before_say_nothing_of_the_model(model, workspace):
    ws = workspace(tickets(450))
    ws.tally("body", LABELS)
    ws.check(filled(ws.sample(rows=200)))
    other = workspace(tickets(450), model="another", sub_model="another")
    model.label = lambda request: numbered(topic(text).replace("bug", "other") for text in rows_of(request))
    other.tally("body", LABELS)
    found = other.check(filled(other.sample(rows=60)))
    assert found["checked"] == 60 and found["accuracy"] == pytest.approx(2 / 3, abs=0.12)
    assert holds(found["counts"]["bug"], 150)


def test_a_count_that_the_user_has_put_right_stays_right(model, workspace):
    ws, rows = workspace(tickets(450)), tickets(450).rename(columns={"body": "text"})
    ws.tally("body", LABELS, corrections=filled(rows[::9]))
    assert ws.check(filled(ws.sample()))["counts"]["billing"]["estimate"] == 150


def test_a_sample_has_the_neighbours_and_must_keep_its_rows_whole(model, workspace):
    model.label = lambda request: numbered("other" for line in request.last.split("\n") if line[0] != ">")
    ws, body = workspace(tickets(30)), tickets(30).body.tolist()
    ws.tally("body", LABELS, neighbours=1)
    sample = ws.sample(rows=30)
    assert sample.set_index("text").loc[body[5], ["before", "after"]].tolist() == [body[4], body[6]]
    with pytest.raises(InputError, match="text of another row_id"):
        ws.check(filled(sample.assign(text=sorted(sample.text))))


def test_with_a_tolerance_the_interval_covers_both_errors(model, workspace):
    ws = workspace(tickets(6000), tolerance=0.08)
    tally = ws.tally("body", LABELS, by="region")
    assert tally.ranges["billing"][1] < 2000 and ws.verify() == []
    found = ws.check(filled(ws.sample(rows=200)))
    assert holds(found["counts"]["billing"], 2000) and holds(found["groups"][0]["counts"]["billing"], 500)


def test_rows_are_labelled_key_by_key(model, workspace):
    workspace().tally("body", LABELS)
    keys = [str(1 + LABELS.index(topic(text))) for text in workspace().sample(rows=10).text]
    near, far = pty.openpty()
    command = [sys.executable, "-m", "delm_rlm", "check", "--rows", "10", "--json"]
    with subprocess.Popen(
        command, stdin=far, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        for key in ["3" if keys[0] != "3" else "1", "\x7f", keys[0], " ", *keys[2:8], "q"]:
            while "Space skips" not in (line := process.stderr.readline()):
                assert line
            while termios.tcgetattr(far)[3] & termios.ICANON:  # a key that comes sooner is dropped
                time.sleep(0.01)
            os.write(near, key.encode())
        found = json.loads(process.communicate()[0])
    assert (found["checked"], found["skipped"], found["random"]) == (7, 1, True)
    assert set(found["confusion"]) <= {"bug"}
