"""Audits, budgets and reuse, through the real engine."""

import random
import threading
import time

import pytest
from endpoint import Response
from faults.launching import stored
from scripted import COUNT_BILLING, LABELS, kind, numbered, rows_of, tickets, topic

from delm_rlm.errors import NoAnswer
from delm_rlm.toolkits.semantic.texts import AUDIT_ROWS

SHARPER = COUNT_BILLING.replace("])", "], 'Money is billing.')")


def unclear_until_sharpened(request):
    vague = request.model == "sub" and "Money" not in request.text
    return numbered("other" if vague else topic(text) for text in rows_of(request))


def test_an_audit_reports_agreement_and_is_paid_for_once(model, workspace):
    model.plan("billing", COUNT_BILLING)
    opened = workspace(tickets(600))
    (audit,) = opened.tally("body", LABELS).answer.audits
    assert (audit["sampled"], audit["agreed"]) == (AUDIT_ROWS, AUDIT_ROWS)
    assert opened.ask("How many are about billing?").audits == [audit]
    assert (model.rows_sent("root").total(), model.rows_sent().total()) == (AUDIT_ROWS, 600)


def test_an_audit_is_whole_when_the_root_replies_first(model, workspace):
    by_keyword, root_was_asked = model.label, threading.Event()

    def after_the_root(request):
        if request.model == "root":
            root_was_asked.set()
        elif root_was_asked.wait(30):
            time.sleep(0.3)
        return by_keyword(request)

    model.label = after_the_root
    (audit,) = workspace(tickets(1000)).tally("body", LABELS).answer.audits
    assert (audit["sampled"], model.rows_sent().total()) == (AUDIT_ROWS, 1000)


def test_low_agreement_goes_back_to_the_peer_before_the_rest_is_paid(model, workspace):
    model.label = unclear_until_sharpened
    model.plan("billing", COUNT_BILLING, SHARPER)
    assert workspace(tickets(6000)).ask("How many are about billing?").value == 2000
    assert "two models agreed on only" in model.of("turn")[1].last
    assert model.rows_sent().total() == AUDIT_ROWS + 6000


def test_a_resumed_run_does_not_go_on_with_labels_that_the_peer_gave_up(model, workspace):
    model.label = lambda r: Response.no_quota() if "Money" in r.text else unclear_until_sharpened(r)
    model.plan("billing", COUNT_BILLING, SHARPER)
    opened = workspace(tickets(600))
    assert opened.ask("How many are about billing?").status == "failed"
    model.label = unclear_until_sharpened
    assert opened.ask("How many are about billing?").value == 200
    assert len(model.of("turn")) == 2


def test_doubtful_rows_are_not_sent_to_the_root_model(model, workspace):
    model.label = lambda request: numbered(f"{topic(text)}?" for text in rows_of(request))
    assert workspace(tickets(900)).tally("body", LABELS).counts["billing"] == 300
    assert model.rows_sent("root").total() == AUDIT_ROWS


def test_a_job_over_budget_is_refused_before_it_starts_counting_all_slices(model, workspace):
    task = f"add_task('each', cell={f'answer(label(rows.body, {LABELS!r}))'!r}, over=200)"
    model.plan("billing", task)
    answer = workspace(tickets(1000), max_calls=15).ask("How many are about billing?")
    assert answer.status == "failed"
    assert "1,000 new rows" in answer.reason and "--max-calls" in answer.reason
    assert not model.of("label")


def test_the_default_budget_refuses_a_large_tally(model, workspace):
    with pytest.raises(NoAnswer, match=r"260,000 new rows.*default budget.*--max-calls"):
        workspace(tickets(260_000)).tally("body", LABELS)
    assert not model.requests


@pytest.mark.parametrize("cap", [{"max_calls": 30}, {"max_cost": 0.03}], ids=["calls", "cost"])
def test_a_cap_is_never_exceeded_and_a_higher_one_pays_only_for_the_rest(model, workspace, tmp_path, cap):
    chance, billed = random.Random(0), []

    def wasteful(request):
        text = numbered(map(topic, rows_of(request))) if chance.random() < 0.4 else "Hmm. " * 100
        billed.append((len(request.text) // 3, min(request.cap, len(text))))
        return Response.text(text, usage={"prompt_tokens": billed[-1][0], "completion_tokens": billed[-1][1]})

    model.label = wasteful
    model.plan("billing", COUNT_BILLING)
    prices = {"price": "1,1", "sub_price": "1,1"}
    stopped = workspace(tickets(1000), **prices, **cap).ask("How many are about billing?")
    assert stopped.status == "failed" and "pass a higher --max-" in stopped.reason
    assert len(model.requests) == stopped.usage["calls"] <= cap.get("max_calls", 1000)
    assert sum(map(sum, billed)) / 1e6 <= stopped.usage["cost"] <= cap.get("max_cost", 1)
    kept = {text for _, text, _ in stored(tmp_path / "store")}
    assert kept
    del model.label
    model.requests.clear()
    assert workspace(tickets(1000), **prices).ask("How many are about billing?").value == 334
    assert model.rows_sent().total() == 1000 - len(kept)
    assert "turn" not in map(kind, model.requests)


def test_appended_rows_are_the_only_ones_paid_for(model, workspace, tmp_path):
    tickets(2000).to_csv(path := tmp_path / "growing.csv", index=False)
    workspace(path).tally("body", LABELS)
    model.requests.clear()
    tickets(2020).to_csv(path, index=False)
    tally = workspace(path).tally("body", LABELS)
    assert tally.counts == {"billing": 674, "bug": 673, "other": 673}
    assert [rows_of(request) for request in model.requests] == [tickets(2020).body[2000:].tolist()]
    assert (tally.usage["rows_judged"], tally.usage["rows_reused"]) == (20, 2000)
