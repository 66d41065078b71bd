"""Peers, the queue and the shared context, at work together."""

import re
import threading

import pandas as pd
import pytest
from endpoint import Response
from scripted import COUNT_BILLING, DEFINED, LABELS, cell, task_of, tickets

BRIEF = "Count the {0} rows, since the question compares regions. Return an integer."


def test_two_peers_work_at_once_and_one_uses_what_the_other_admitted(model, workspace):
    both, events = threading.Barrier(2, timeout=30), []

    def meet(region):
        return lambda request: (both.wait(), cell(f"answer((rows.region == '{region}').sum())"))[1]

    plan = [f"add_task('{region}', brief={BRIEF.format(region)!r})" for region in ("EU", "US")]
    plan.append("add_task('gap', cell=\"answer(shared['US'] - shared['EU'])\", after=['EU', 'US'])")
    model.plan("How big", "\n".join(plan))
    model.plan("have ended", "answer(shared['gap'])")
    model.plan("Count the EU", meet("EU"))
    model.plan("Count the US", meet("US"))
    assert workspace(on_event=events.append).ask("How big is the gap?").value == 60
    claims = [(event.data["task"], event.peer) for event in events if event.kind == "claimed"]
    assert sorted(task for task, _ in claims) == ["EU", "US", "gap", "question 1", "question 1"]
    assert dict(claims)["EU"] != dict(claims)["US"]
    assert "shared['US'] - shared['EU']" in model.of("review")[-1].last


@pytest.mark.parametrize("how", ["cell", "brief"])
def test_code_that_passed_on_one_slice_runs_on_the_others_with_no_turn(model, workspace, how):
    code = f"answer(label(rows.body, {LABELS!r}))"
    task = f"cell={code!r}" if how == "cell" else "brief='Label each row, to count billing. Return a Series.'"
    model.plan("How many", f"add_task('topics', {task}, over=25)")
    model.plan("have ended", "answer((shared['topics'] == 'billing').sum())")
    model.plan("Label each", code)
    answer = workspace().ask("How many billing?")
    assert (answer.status, answer.value) == ("verified", 40)
    assert answer.scope == ["judged 120 of 120 rows", "ran 'topics' on 120 of 120 rows, in 5 slices"]
    assert len(model.of("turn")) == 2 + (how == "brief")
    assert set(model.rows_sent().values()) == {1}


def test_a_record_dropped_at_the_edge_of_a_slice_is_noticed(model, workspace):
    lines = [f"{n} {'down' if n == 10 else 'up'}" for n in range(30)]
    model.plan("Q", "add_task('n', cell='answer(len(parse(r\"(?P<n>[0-9]+) up\")))', over=10)")
    model.plan("have ended", "answer(len(rows))")
    assert workspace(lines).ask("Q").value == 30
    assert "line 11: 10 down" in model.of("turn")[-1].last


@pytest.mark.parametrize(
    ("plan", "told"),
    [
        (
            "add_task('a', cell='1 / 0')\nadd_task('b', cell='answer(len(rows))', after=['a'])",
            "needs a, which failed",
        ),
        (
            "add_task('a', cell='len(rows)', after=['b'])\nadd_task('b', cell='len(rows)', after=['a'])",
            "cycle",
        ),
    ],
    ids=["failed dependency", "cycle"],
)
def test_a_plan_that_cannot_finish_goes_back_to_one_peer(model, workspace, plan, told):
    model.plan("Q", plan)
    model.plan("have ended", "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert len(model.of("turn")) == 2
    assert told in task_of(model.of("turn")[1])


def test_plans_that_keep_failing_end_in_a_named_failure(model, workspace):
    model.plan("Q", lambda request: cell(f"add_task('t{len(model.requests)}', cell='1 / 0')"))
    answer = workspace().ask("Q")
    assert (answer.status, "ZeroDivisionError" in answer.reason) == ("failed", True)


def test_a_brief_without_a_purpose_is_sent_back(model, workspace):
    model.review = lambda request: "REJECT say why" if "Brief: Look" in request.last else "ACCEPT"
    model.plan("Q", "add_task('a', brief='Look')", "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert "say why" in model.of("turn")[1].last


def test_a_failed_brief_is_tried_once_more_and_then_recorded(model, workspace):
    model.plan("Question", f"secret = 'only the planner knows'\nadd_task('a', brief={BRIEF.format('EU')!r})")
    model.plan("have ended", "answer(len(rows))")
    model.plan("Count the EU", "rows.nope")
    assert workspace(max_turns=1).ask("Q").value == 120
    first, second, last = model.of("turn")[1:]
    assert "only the planner" not in first.text
    assert "An earlier try failed" in second.last
    assert 'FAIL "end of a"' in last.last


def test_briefs_nest_only_to_the_set_depth(model, workspace):
    model.plan("Question", f"add_task('a', brief={BRIEF.format('EU')!r})")
    model.plan("have ended", "answer(shared['a'])")
    model.plan("Count the EU", "add_task('b', cell='len(rows)')", "answer((rows.region == 'EU').sum())")
    assert workspace(max_depth=1).ask("Q").value == 30
    assert model.rejections() == ["task"]


def test_many_questions_agree_on_one_definition_and_share_turns(model, workspace):
    def several(request):
        assert f'definition "{DEFINED}"' in request.last
        asked = [line.split(": ") for line in task_of(request).split("\n") if line.startswith("Question ")]
        calls = [
            f"answer((topic[rows.id < {text.split()[-1]}] == 'bug').sum(), question={n.split()[1]})"
            for n, text in asked
        ]
        return cell("\n".join([f"topic = label(rows.body, {DEFINED!r})", *calls]))

    model.plan("How many billing", COUNT_BILLING)
    model.plan("Answer each", several)
    answers = workspace().ask_many(["How many billing?", *(f"Bugs below {3 * n}" for n in range(1, 13))])
    assert [answer.value for answer in answers] == [40, *range(1, 13)]
    assert len(model.of("turn")) == 5
    assert set(model.rows_sent().values()) == {1}


def test_questions_that_a_shared_turn_leaves_open_are_taken_alone(model, workspace):
    model.plan("Size", "answer(len(rows))")
    assert [answer.value for answer in workspace().ask_many([f"Size {n}" for n in range(7)])] == [120] * 7


def test_a_peer_is_stopped_from_rewording_a_definition_that_it_has_not_seen(model, workspace):
    both = threading.Barrier(2, timeout=30)

    def worded(instruction):
        return lambda request: (both.wait(), cell(COUNT_BILLING.replace("])", f"], {instruction!r})", 1)))[1]

    def by_name(request):
        name = re.search(r'definition "(\w+)".*Be (strict|careful)', request.last)[1]
        return cell(f"answer((label(rows.body, {name!r}) == 'billing').sum())")

    model.plan("Size", "answer(len(rows))")
    model.plan("Left", worded("Be strict."), by_name)
    model.plan("Right", worded("Be careful."), by_name)
    assert [answer.value for answer in workspace().ask_many(["Size", "Left", "Right"])] == [120, 40, 40]
    assert set(model.rows_sent().values()) == {1}


def test_prompts_are_the_same_in_every_store(model, workspace, tmp_path):
    model.plan("Q", "share('n', len(rows), 'The size')\nprint(rows.nope)", COUNT_BILLING)
    sent = []
    for store in ("a", "b"):
        model.requests.clear()
        assert workspace(tickets(300), store=tmp_path / store).ask("Q").value == 100
        sent.append(sorted(request.text for request in model.requests))
    assert sent[0] == sent[1]


def test_values_keep_their_type_between_peers(model, workspace):
    model.plan("first", "share('t', rows.groupby(['region', 'created']).size(), 'Sizes')\nanswer(len(rows))")
    model.plan("second", "answer(shared['t']['EU'].head(1))")
    ws = workspace()
    ws.ask("first")
    assert ws.ask("second").value.to_dict() == {pd.Timestamp("2026-01-01"): 1}


@pytest.mark.parametrize(
    ("task", "then", "expected"),
    [
        ("cell='answer(len(rows))', over=rows.region == 'EU'", "sum(shared['t'])", 30),
        ("cell='answer(rows.region.value_counts())', over=40", "sum(part['EU'] for part in shared['t'])", 30),
    ],
    ids=["a mask selects rows", "counts by slice stay apart"],
)
def test_what_over_takes_and_gives(model, workspace, task, then, expected):
    model.plan("Q", f"add_task('t', {task})")
    model.plan("have ended", f"answer({then})")
    assert workspace().ask("Q").value == expected


def test_slices_cannot_stand_for_other_rows(model, workspace):
    stray = f"answer(len(label(shared['all'], {LABELS!r})))"
    model.plan(
        "Q",
        "add_task('t', cell='answer(len(rows))', over=rows[rows.region == 'EU'].reset_index(drop=True))",
        f"share('all', rows.body, 'Every text')\nadd_task('t', cell={stray!r}, over=40)",
    )
    model.plan("have ended", "answer(len(rows))")
    workspace().ask("Q")
    assert "must keep the index" in model.of("turn")[1].last
    assert "outside its slice" in model.of("turn")[2].last


def test_a_tasks_name_never_gives_an_earlier_tasks_result(model, workspace):
    model.plan("first", "add_task('n', cell='answer(len(rows))')")
    model.plan("second", "add_task('n', cell='len(rows) // 2')")
    model.plan("have ended", "answer(shared['n'])")
    ws = workspace(max_turns=1)
    assert (ws.ask("first").value, ws.ask("second").status) == (120, "failed")


def test_a_shared_turn_resumes_after_a_stop(model, workspace):
    model.plan("Size", "answer(len(rows))")
    model.plan("Answer each", "answer(len(rows), question=1)", "answer(len(rows) + 0, question=2)")
    model.review = lambda request: Response.no_quota() if "+ 0" in request.last else "ACCEPT"
    questions = [f"Size {n}" for n in range(7)]
    assert "failed" in {answer.status for answer in workspace(peers=1).ask_many(questions)}
    model.review = lambda request: "ACCEPT"
    assert [answer.value for answer in workspace(peers=1).ask_many(questions)] == [120] * 7
    assert len(model.of("turn")) == 1 + 3 * 2
