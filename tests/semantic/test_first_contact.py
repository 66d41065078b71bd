"""Models and servers that do not behave as the first request assumes, through the real engine."""

import json
import logging

import pytest
from endpoint import Response
from scripted import COUNT_BILLING, LABELS, cell, numbered, rows_of, tickets, topic

from delm_rlm.errors import NoAnswer
from delm_rlm.llm import count_tokens, quirks


@pytest.fixture
def label(model, workspace, monkeypatch):
    """Labels new rows in a new workspace, checks them, and gives the requests that it took."""
    monkeypatch.delenv("DELM_RLM_SUB_MODEL")
    rounds = iter(range(100))

    def run(size, **options):
        model.requests.clear()
        rows = tickets(size).sample(frac=1, random_state=0)
        rows["body"] += f" in round {next(rounds)}"
        assert workspace(rows, **options).label("body", LABELS).tolist() == rows.body.map(topic).tolist()
        return list(model.requests)

    return run


def right(request):
    return numbered(map(topic, rows_of(request)))


def capped(text, request, thought=0):
    """As a server gives it: thinking comes first, and the reply ends at the cap."""
    room = max(0, request.cap - thought)
    usage = {"prompt_tokens": 5, "completion_tokens": min(request.cap, thought + count_tokens(text))}
    if count_tokens(text) <= room:
        return Response.text(text, usage=usage)
    return Response.text(text[: len(text) * room // count_tokens(text)], finish="length", usage=usage)


def test_a_reply_that_drops_a_row_and_is_cut_off_is_not_believed(model, label):
    def reply(request):
        labels = list(map(topic, rows_of(request)))
        return Response.cut_off(numbered(labels[1:])[:-1]) if len(labels) > 6 else numbered(labels)

    model.label = reply
    assert max(len(rows_of(request)) for request in label(60)[-5:]) <= 6


@pytest.mark.parametrize("most", [1, 5, 30])
def test_a_model_that_loses_count_gets_smaller_batches_and_that_is_remembered(model, label, most):
    model.label = lambda r: numbered(map(topic, rows_of(r)[: -1 if len(rows_of(r)) > most else None]))
    wasted = [len(rows_of(request)) for request in label(300) if len(rows_of(request)) > most]
    assert sum(wasted) <= 110
    sizes = [len(rows_of(request)) for request in label(60)]
    assert sum(sizes) == 60 and most // 2 <= max(sizes) <= most


def test_a_model_that_cannot_follow_the_format_gets_a_plain_question(model, label):
    def reply(request):
        is_plain = "Which label" in request.last
        return f"The label is {topic(rows_of(request)[0])}." if is_plain else request.last

    model.label = reply
    assert [len(rows_of(request)) for request in label(60)] == [12, 3, *[1] * 60]


def test_one_bad_reply_does_not_shrink_a_whole_job(model, label):
    model.label = lambda r: "Sorry?" if len(model.requests) == 1 else right(r)
    assert len(label(1000)) <= 25


def test_only_an_unknown_model_is_tried_with_one_batch_first(model, label):
    model.endpoint.latency = 1
    for options, is_tried in [({}, True), ({}, False), ({"model": "gpt-6-luna"}, False)]:
        model.endpoint.peak = 0
        label(300, **options)
        assert model.endpoint.peak == 6 - is_tried


def test_a_wordy_model_gets_the_room_that_it_needs_after_one_reply(model, label):
    def reply(request):
        rows = enumerate(rows_of(request), 1)
        return capped("\n".join(f"Row {n}: **{topic(t)}** - {'as it says ' * 12}" for n, t in rows), request)

    model.label = reply
    assert len(label(500)) == 11
    assert len(label(500)) == 10
    assert {len(rows_of(request)) for request in label(500, model="gpt-6-luna")} == {50}


@pytest.mark.parametrize(
    ("name", "takes", "sent"),
    [
        ("gpt-6-luna", ["none", "low"], {"reasoning_effort": "none"}),
        ("gpt-6.2-sol", ["low"], {"reasoning_effort": "low"}),
        ("gpt-7", ["minimal", "low"], {"reasoning_effort": "minimal"}),
        ("gemini-flash-latest", ["low"], {"reasoning_effort": "low"}),
        ("claude-sonnet-5", ["disabled"], {"thinking": {"type": "disabled"}}),
        ("deepseek-v4-pro", ["disabled"], {"thinking": {"type": "disabled"}}),
        ("claude-opus-5-5", [], {}),
        ("unheard-of", ["none"], {"reasoning_effort": "none", "temperature": 0}),
    ],
)
def test_labelling_asks_for_the_least_reasoning_that_the_model_takes(model, label, name, takes, sent):
    def reply(request):
        asked = request.body.get("reasoning_effort") or request.body.get("thinking", {}).get("type")
        if asked and asked not in takes:
            return Response.error(400, f"Unsupported value: this reasoning setting does not take {asked!r}")
        paid.append(request)
        return capped(right(request), request, {"none": 0, "disabled": 0, None: 1500}.get(asked, 200))

    model.label, paid = reply, []
    last = label(1000, model=name)[-1]
    assert {k: v for k, v in last.body.items() if k not in ("model", "messages", *quirks.CAP_FIELDS)} == sent
    assert len(paid) <= 21 and len(model.requests) <= 24
    assert len(label(200, model=name)) == 4


def test_the_users_own_reasoning_setting_wins_and_a_peers_turn_has_none(model, workspace):
    model.plan("billing", COUNT_BILLING)
    workspace(model="gpt-6.2-sol", sub_model="gpt-6-luna", sub_extra={"reasoning_effort": "high"}).ask(
        "billing?"
    )
    assert {request.body["reasoning_effort"] for request in model.of("label")} == {"high"}
    assert "reasoning_effort" not in model.of("turn")[0].body


def test_most_of_a_quota_that_counts_the_cap_is_used(model, label):
    requests = label(3000, model="gpt-6-luna", concurrency=4)
    asked = sum(count_tokens(request.text) + request.cap for request in requests)
    assert sum(count_tokens(request.text + right(request)) for request in requests) > 0.8 * asked


def test_a_chosen_sub_model_that_is_gone_gives_way_to_the_root(model, workspace, monkeypatch, caplog):
    monkeypatch.delenv("DELM_RLM_SUB_MODEL")
    monkeypatch.setattr(quirks, "OPENAI_HOST", r"^127\.0\.0\.1$")
    gone = Response.error(404, "The model does not exist", code="model_not_found")
    model.endpoint.reply = lambda request: gone if "luna" in request.model else model(request)
    model.plan("billing", COUNT_BILLING)
    options = {"model": "gpt-6.2-sol", "api_key": "key"}
    with caplog.at_level(logging.WARNING, "delm_rlm"):
        answer = workspace(tickets(300), **options).ask("How many are about billing?")
    assert (answer.value, answer.audits, answer.usage["rows_judged"]) == (100, [], 300)
    assert model.rows_sent("gpt-6.2-sol").total() == 300
    (line,) = caplog.messages
    assert "gpt-6-luna" in line and "gpt-6.2-sol" in line
    assert workspace(tickets(300), **options).tally("body", LABELS).usage["calls"] == 0
    with pytest.raises(NoAnswer, match="has no model 'gpt-6-luna'"):
        workspace(tickets(400), sub_model="gpt-6-luna", **options).tally("body", LABELS)


def test_a_model_that_is_not_understood_is_quoted(model, workspace):
    model.label = lambda _: "As a model, I would rather not."
    with pytest.raises(NoAnswer, match="I would rather not"):
        workspace().tally("body", LABELS)
    assert "I would rather not" in workspace(tickets(1)).tally("body", LABELS).answer.reason


@pytest.mark.parametrize(
    ("row", "description"),
    [
        (0, "'as in: refund Jane Roe for her'"),
        (0, "'charges, like those of Jane'"),
        (900, "'as in: refund Jane Roe for her'"),
        (900, "'as in: ' + rows.body[900][:11]"),
    ],
)
def test_no_deleted_row_reaches_a_prompt(model, workspace, tmp_path, row, description):
    rows, path = tickets(1200), tmp_path / "rows.csv"
    rows.loc[row, "body"] = "refund Jane Roe for her cancelled dialysis supplies"
    rows.to_csv(path, index=False)
    model.plan("billing", COUNT_BILLING)
    model.plan("money", COUNT_BILLING.replace(repr(LABELS), f"dict(billing={description}, bug='', other='')"))
    for word in ("billing", "money"):
        assert workspace(path).ask(f"How many are about {word}?").value == 400
    assert f"used on texts like {rows.body[0]!r}" in model.of("turn")[-1].text
    assert "Jane" in model.of("label")[-1].messages[0]["content"]
    rows.drop(row).to_csv(path, index=False)
    model.requests.clear()
    assert workspace(path).ask("How many are about billing?").value == 399
    assert 'definition "labels_' in model.of("turn")[0].text
    assert not [request for request in model.requests if "Jane" in request.text]


def test_a_definition_outlives_a_row_that_shares_a_word_by_chance(model, workspace, tmp_path):
    rows, path = tickets(1200), tmp_path / "rows.csv"
    rows.loc[601, "body"] = "a crash on the page of invoices"
    rows.to_csv(path, index=False)
    model.plan("billing", COUNT_BILLING.replace(repr(LABELS), "dict(billing='invoices', bug='', other='')"))
    workspace(path).ask("How many are about billing?")
    rows.drop(601).to_csv(path, index=False)
    workspace(path).ask("How many are about billing?")
    assert '{"billing": "invoices"' in model.of("turn")[-1].text


@pytest.mark.parametrize(
    ("fault", "options", "words"),
    [
        (Response.rate_limit(3), [], "rate limited by its endpoint, and asks for a wait of 3 s"),
        (Response.stall(), ["--request-timeout", 1], "no reply"),
    ],
    ids=["throttled", "stalled"],
)
def test_waiting_shows_in_a_pipe(model, cli, tickets_csv, fault, options, words):
    model.label = lambda r: fault if len(model.requests) <= 1 + bool(options) else right(r)
    done = cli("tally", tickets_csv, "--labels", ",".join(LABELS), "--json", *options)
    assert json.loads(done.stdout)["counts"]["bug"] == 40
    assert [line for line in done.stderr.splitlines() if "waiting: " in line and words in line]


def test_a_weak_sub_model_is_audited_and_does_not_review(model, workspace):
    model.label = lambda r: right(r) if r.model == "root" or len(rows_of(r)) == 1 else "No."
    model.plan("billing", lambda _: cell(COUNT_BILLING))
    answer = workspace(tickets(60)).ask("How many are about billing?")
    assert (answer.value, answer.audits[0]["sampled"]) == (20, 50)
    assert [request.model for request in model.of("review")] == ["root"]


@pytest.mark.parametrize(("name", "fields"), [("default", {"timings": {}}), ("llama-3.2-1b", {})])
def test_a_small_model_that_fills_the_format_at_random_is_found_out(model, label, name, fields):
    def reply(request):
        rows = rows_of(request)
        text = topic(rows[0]) if len(rows) == 1 else numbered(LABELS[n % 3] for n in range(len(rows)))
        return Response(200, Response.text(text).body | fields)

    model.label = reply
    assert [len(rows_of(request)) for request in label(60, model=name)] == [12, *[1] * 60]
    assert len(label(60, model=name)) == 60
    assert max(len(rows_of(request)) for request in label(400, model=name, concurrency=2)) == 8


def test_a_small_model_that_keeps_count_is_checked_once(model, label):
    assert len(label(500, model="qwen-7b")) == 10 + 8
    assert len(label(500, model="qwen-7b")) == 10
