import json

import pytest
from endpoint import Response
from scripted import LABELS, cell, task_of

from delm_rlm import inputs
from delm_rlm.core.board import runs
from delm_rlm.core.board.store import Store
from delm_rlm.errors import InputError

BILLING = f"int((label(rows.text, {LABELS!r}) == 'billing').sum())"
PRICES = {"price": "1,1", "sub_price": "1,1"}


@pytest.fixture
def model(model):
    model.plan("", f"answer({BILLING})")
    return model


def test_a_windows_questions_share_a_run_and_its_cost(model, run, row):
    model.plan("hopeless", "1 / 0")
    rows = [row(1), row(2, "Billing, again?", "[4]"), row(3, "A hopeless one?", task_group="user")]
    summary, lines = run(rows, max_turns=2, **PRICES)
    assert [(line["score"], line["status"], line["question"]) for line in lines] == [
        (1, "verified", 0),
        (0.75, "verified", 1),
        (0, "failed", 2),
    ]
    assert len({(line["run"], line["cost"]) for line in lines}) == 1
    assert (summary["score"], summary["calls"]) == (58.33, pytest.approx(len(model.requests)))
    assert summary["cost"] == pytest.approx((summary["tokens_in"] + summary["tokens_out"]) / 1e6)
    assert summary["by_task"]["counting/numeric_one_class"]["score"] == 87.5
    assert set(model.rows_sent().values()) == {1}

    model.requests.clear()
    assert run(rows, max_turns=2, **PRICES) == (summary, lines)
    assert not model.requests


@pytest.mark.parametrize(
    ("options", "status"), [({"fresh": True}, "verified"), ({"method": "rlm"}, "unverified")]
)
def test_questions_that_run_alone_each_pay_for_their_rows(model, run, row, options, status):
    summary, lines = run([row(1), row(2, "Billing, again?")], at_once=1, **options)
    assert (summary["score"], summary["statuses"], summary["cost"]) == (100, {status: 2}, None)
    assert lines[0]["run"] != lines[1]["run"]
    assert set(model.rows_sent().values()) == {2}
    assert bool(model.of("review")) == (status == "verified")


def test_without_sharing_a_peer_sees_nothing_of_anothers(model, run, row, tmp_path):
    model.plan("How many", f"share('sizes', rows.text.str.len(), 'Length of each line')\nanswer({BILLING})")
    for sharing in (False, True):
        summary, _ = run(
            [row(1), row(2, "Again?")],
            out=f"out {sharing}",
            sharing=sharing,
            peers=1,
            store=tmp_path / str(sharing),
        )
        assert summary["score"] == 100
        assert ("Length of each line" in model.of("turn")[-1].text) == sharing


def test_stopped_questions_count_as_zero_and_are_resumed(model, run, row):
    model.plan("again", lambda request: Response.no_quota())
    rows = [row(1), row(2, "Billing, again?"), row(3, answer="[1]", context_window_text="one refund")]
    summary, before = run(rows, at_once=1)
    assert [line["status"] for line in before] == ["verified", "stopped", "stopped"]
    assert summary["score"] == 33.33

    model.plan("again", f"answer({BILLING})")
    summary, after = run(rows, at_once=1)
    assert (summary["score"], summary["calls"]) == (100, len(model.requests))
    assert (after[1]["run"], after[1]["question"]) == (before[1]["run"], 1)
    assert set(model.rows_sent().values()) == {1}


def test_one_budget_covers_all_windows(model, run, row):
    model.query = lambda request: "Answer: 3"
    rows = [row(n, context_window_text=f"window {n}") for n in range(5)]
    summary, _ = run(rows, method="direct", max_calls=2)
    assert summary["statuses"] == {"unverified": 2, "stopped": 3}
    summary, _ = run(rows, method="direct")
    assert (summary["score"], summary["calls"], len(model.requests)) == (100, 5, 5)


def test_a_window_too_long_for_one_prompt_fails(model, run, row):
    model.query = lambda request: Response.overflow()
    summary, _ = run([row(1)], method="direct")
    assert (summary["score"], summary["statuses"]) == (0, {"failed": 1})


def test_a_folder_never_mixes_results(model, run, row, tmp_path):
    model.query = lambda request: "Answer: 3"
    _, lines = run([row(1)], method="direct")
    with pytest.raises(InputError, match="made with method=direct"):
        run([row(1)])
    with pytest.raises(InputError, match="made with model=root"):
        run([row(1)], method="direct", model="another")
    with pytest.raises(InputError, match="another question with the id 1"):
        run([row(1, context_window_text="another window")], method="direct")
    with (tmp_path / "out" / "results.jsonl").open("a") as file:
        file.write('{"id": 2, "sco')
    _, later = run([row(1), row(2)], method="direct")
    assert (later[0], later[1]["score"]) == (lines[0], 1)


def test_attempts_are_scored_one_by_one_also_when_the_answer_is_stored(model, run, row):
    model.plan("attempt 2 of", "1 / 0")
    model.plan("attempt 3 of", "answer(len(rows))")
    model.plan(
        "disagree", f"note('FACT', 'Not all are billing', quotes=['the app may crash'])\nanswer({BILLING})"
    )
    for out, reused in (("first", 0), ("second", 1)):
        summary, (line,) = run([row(1)], out=out, attempts=3, max_turns=2)
        assert (line["attempts"], summary["avg@1"], summary["pass@3"]) == ([1, 0, 0.5625], 52.08, 100)
        assert summary["answers_reused"] == reused


def test_a_window_is_plain_text_like_the_same_file(model, run, row, tmp_path):
    model.plan("", "answer(len(rows.text))")
    text, table = "A line.\r\nAnother one\n\n", "a,b\n1,2\n3,4"
    rows = [row(1, answer="[2]", context_window_text=text), row(2, context_window_text=table)]
    summary, lines = run(rows)
    (path := tmp_path / "window.txt").write_bytes(text.encode())
    store = Store(tmp_path / "store")
    assert (summary["score"], runs.find(store, lines[0]["run"]).input) == (100, inputs.read(path).digest)
    store.close()


@pytest.mark.parametrize("method", ["hybrid", "rlm", "direct"])
def test_gold_and_labelled_text_reach_no_kernel_and_no_prompt(model, run, row, tmp_path, method):
    model.query = lambda request: "Answer: 3"
    model.plan("", "print('SEEN', context, rows.to_csv(), dict(shared))", f"answer({BILLING})")
    _, (line,) = run([row(1, answer="[987654321]")], method=method)
    assert (line["gold"], line["output"]) == (987654321, "Answer: 3")
    assert method == "direct" or "SEEN please refund order 1" in model.of("turn")[-1].last
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").glob("store.sqlite*"))
    for text in (stored.decode(errors="replace"), *(request.text for request in model.requests)):
        assert "987654321" not in text
        assert "LABELLED" not in text


def test_pairs_come_from_a_variable(model, run, tmp_path):
    (tmp_path / "users.txt").write_text("\n".join(map(str, range(100))))
    model.plan("", "answer([(a, b) for a in rows.text for b in rows.text if int(a) < int(b)])")
    gold = [[a, b] for b in range(100) for a in range(b)]
    rows = [{"id": "p", "question": "All pairs?", "context_file": "users.txt", "gold_pairs": gold}]
    summary, _ = run(rows, "oolong-pairs")
    assert summary["score"] == 100
    assert max(len(request.text) for request in model.requests) < 20_000


@pytest.mark.parametrize("method", ["hybrid", "delm"])
def test_longbench_takes_a_cited_letter(model, run, method):
    quote = "The bridge over the river was painted blue in spring."
    model.turn = lambda request: cell(f"answer('B', cites=[{quote!r}])")
    sample = {"_id": "x", "domain": "QA", "sub_domain": "News", "length": "short", "answer": "B"}
    choices = {f"choice_{x}": c for x, c in zip("ABCD", ["red", "blue", "green", "grey"], strict=True)}
    rows = [sample | choices | {"question": "What colour is the bridge?", "context": f"News\n{quote}"}]
    summary, (line,) = run(rows, "longbench", method)
    assert (summary["score"], line["status"]) == (100, "supported")
    assert "(B) blue" in task_of(model.of("turn")[0])
    assert ("label(texts" in model.of("turn")[0].text) == (method == "hybrid")


def test_the_command_reports_and_says_how_to_resume(model, cli, row, jsonl, tmp_path):
    command = [
        "eval",
        "oolong",
        "--data",
        jsonl([row(1), row(2), row(3)]),
        "--ids",
        "1,2",
        "--out",
        tmp_path / "out",
    ]
    stopped = cli(*command, "--max-calls", 0)
    assert (stopped.returncode, "shared a context" in stopped.stdout) == (1, True)
    assert "Resume with --out" in stopped.stderr
    done = cli(*command, "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["questions"], summary["score"]) == (0, 2, 100)
    assert summary == json.loads((tmp_path / "out" / "summary.json").read_text())
