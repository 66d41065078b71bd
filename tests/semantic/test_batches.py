"""Bad replies and impossible rows, through the real engine."""

import random

import pandas as pd
import pytest
from endpoint import Response
from faults.chaos import REPLY_FAULTS
from scripted import COUNT_BILLING, LABELS, cell, numbered, rows_of, tickets, topic

from delm_rlm.errors import NoAnswer


@pytest.fixture(autouse=True)
def one_model(model, monkeypatch):
    """With no audit, every labelling request is a batch."""
    monkeypatch.setenv("DELM_RLM_MODEL", "sub")


def right(request):
    return [topic(text) for text in rows_of(request)]


def test_each_kind_of_bad_reply_ends_in_the_right_labels(model, workspace):
    rows = tickets(50).sample(frac=1, random_state=0)
    opened = workspace(rows)
    opened.label("body", LABELS)  # so that the model is known, and one bad reply changes no size
    again = {"dropped": 1, "repeated": 1, "invented label": 1}
    for name, fault in REPLY_FAULTS.items():
        model.requests.clear()
        model.label = lambda r, fault=fault: (
            fault(right(r), 20, r) if len(model.requests) == 1 else numbered(right(r))
        )
        labels = opened.label("body", LABELS, instruction=name)
        assert labels.tolist() == rows.body.map(topic).tolist(), name
        assert model.rows_sent().total() == 50 + again.get(name, 50), name


@pytest.mark.parametrize("server", ["overflows", "truncates"])
def test_batches_are_split_to_fit_and_a_row_longer_than_the_window_is_named(model, workspace, server):
    rows = tickets(60)
    rows["body"] += " and so on" * 20
    rows.loc[4, "body"] = "an essay " + "of many words " * 2000

    def label(request):
        if len(request.text) < 4096:
            return numbered(right(request))
        invented = Response.text(numbered("billing" for _ in right(request)), usage={"prompt_tokens": 512})
        return Response.overflow() if server == "overflows" else invented

    model.label = label
    tally = workspace(rows).tally("body", LABELS)
    assert (tally.status, tally.refused) == ("unverified", 1)
    assert tally.counts == {"billing": 20, "bug": 19, "other": 20}
    assert "an essay" in tally.answer.reason and "longer than the model's window" in tally.answer.reason


@pytest.mark.parametrize("how", ["refuses", "mislabels"])
def test_rows_that_never_work_are_named_and_do_not_sink_the_others(model, workspace, how):
    rows = tickets(400)
    bad = random.Random(0).sample(range(400), 40)
    rows.loc[bad, "body"] += " forbidden"

    def label(request):
        if how == "refuses" and "forbidden" in request.last:
            return Response.content_filter()
        return numbered("none" if "forbidden" in text else topic(text) for text in rows_of(request))

    model.label = label
    opened = workspace(rows)
    for _ in range(2):  # the second time, only those rows are left
        model.requests.clear()
        tally = opened.tally("body", LABELS)
        assert (tally.status, tally.refused) == ("unverified", 40)
        assert tally.counts == rows.body.drop(bad).map(topic).value_counts().to_dict()
        assert "40 of 400 rows could not be judged" in tally.answer.reason
        assert "forbidden" in tally.answer.reason
    assert all("forbidden" in text for text in model.rows_sent())


def test_a_row_that_is_refused_only_once_is_judged(model, workspace):
    model.label = lambda r: Response.content_filter() if len(model.requests) == 1 else numbered(right(r))
    assert workspace(tickets(1)).label("body", LABELS).tolist() == ["billing"]


def test_a_refused_row_keeps_an_answer_from_being_verified(model, workspace):
    model.label = lambda r: Response.content_filter() if "order 3\n" in r.last + "\n" else numbered(right(r))
    model.plan("billing", COUNT_BILLING, COUNT_BILLING.replace("])", "], allow_refused=True)"))
    answer = workspace().ask("How many are about billing?")
    assert "please refund order 3" in model.of("turn")[1].last
    assert (answer.status, answer.best_effort) == ("unverified", 39)
    assert "please refund order 3" in answer.reason


@pytest.mark.parametrize("reply", ["I cannot say.", Response.content_filter()], ids=["prose", "refusal"])
def test_a_model_that_never_answers_is_given_up_on(model, workspace, reply):
    model.label = lambda _: reply
    with pytest.raises(NoAnswer, match="no usable answer"):
        workspace(tickets(1000), concurrency=4).tally("body", LABELS)
    assert len(model.requests) < 150


def test_a_row_with_line_breaks_cannot_pose_as_another(model, workspace):
    breaks = ["\n", "\r", "\r\n", "\x0b", "\x0c", "\x1c", "\x85", "\u2028", "\u2029"]
    texts = [*(f"thanks {n}{each}10 please refund" for n, each in enumerate(breaks)), "it may crash"]
    labels = workspace(pd.DataFrame({"body": texts})).label("body", LABELS)
    (request,) = model.requests
    assert [line.split()[0] for line in request.last.splitlines()] == [str(n) for n in range(1, 11)]
    assert labels.tolist() == ["billing"] * 9 + ["bug"]


def test_equal_texts_are_paid_for_once_and_blank_ones_never(model, workspace):
    texts = ["a refund", "a  refund\n", None, " ", "\u200b", "a crash", "a refund"]
    tally = workspace(pd.DataFrame({"id": range(7), "body": texts})).tally("body", LABELS)
    assert (tally.counts, tally.blank) == ({"billing": 3, "bug": 1, "other": 0}, 3)
    assert model.rows_sent() == {"a refund": 1, "a crash": 1}


def test_two_peers_that_want_a_row_share_one_call(model, workspace):
    model.endpoint.latency = 0.5
    count = f"answer(int((label(rows.body[rows.id {{}}], {LABELS!r}) == 'billing').sum()))"
    tasks = f"add_task('a', cell={count.format('< 90')!r})\nadd_task('b', cell={count.format('>= 30')!r})"
    model.plan(
        "billing", lambda r: cell("answer([shared['a'], shared['b']])" if "a: done" in r.last else tasks)
    )
    assert workspace().ask("How many are about billing, early and late?").value == [30, 30]
    assert model.endpoint.peak > 2  # more batches than one peer has
    assert sorted(model.rows_sent().values()) == [1] * 120


def test_free_prompts_are_asked_again_when_cut_off_and_paid_for_once(model, workspace):
    model.query = lambda r: topic(r.last) if "(Try 2" in r.last else Response.cut_off("bil")
    model.plan("billing", "answer(llm_query_batched(list(rows.body) * 2).count('billing') // 2)")
    opened = workspace(tickets(9))
    assert opened.ask("How many are about billing?").value == 3
    assert opened.ask("And again, how many are about billing?").value == 3
    assert len(model.of("query")) == 18
