"""A stored result is used only while all that it rests on holds."""

import time

import pandas as pd
import pytest
from endpoint import Endpoint, Response
from scripted import COUNT_BILLING, LABELS, Model, cell, numbered, rows_of, tickets

from delm_rlm import InputError, NoAnswer
from delm_rlm.core.board.follow_ups import asked_before

CLOCKS = [
    "answer((rows.due < 'now').sum())",
    "answer(len(rows.query('due < \"no' + 'w\"')))",
    "from time import time as t\nanswer((rows.due < pd.Timestamp(t(), unit='s')).sum())",
    "then = datetime.datetime.utcnow()\nanswer((rows.due < then).sum())",
    "answer((rows.due < getattr(datetime.datetime, 'to' + 'day')()).sum())",
    "answer((rows.due < np.datetime64('now')).sum())",
    "share('late', rows[rows.due < pd.to_datetime('n' 'ow')], 'Late rows')\nanswer(len(rows) - 3)",
    "answer(len(shared['late']))",
]


def test_what_reads_the_clock_is_computed_again_with_no_call(model, workspace, in_utc):
    questions = [f"Question {letter}." for letter in "abcdefgh"]
    for question, code in zip(questions, CLOCKS, strict=True):
        model.plan(question, code)
    for seconds in (4, 16, 64):  # a busy machine may need longer
        due = pd.Timestamp.now().floor("s") + pd.Timedelta(seconds=seconds)
        opened = workspace(pd.DataFrame({"due": [pd.Timestamp("2020-01-01"), due, due, due]}))
        before = [opened.ask(question).best_effort for question in questions]
        first = opened.tally(where="due < 'now'")
        if pd.Timestamp.now() < due:
            break
    assert (before, first.rows) == ([1] * 8, 1)
    time.sleep((due - pd.Timestamp.now()).total_seconds() + 1.05)
    model.requests.clear()
    assert opened.tally(where="due < 'now'").rows == 4
    assert [answer.value for answer in opened.ask_many(questions)] == [4] * 6 + [1, 4]
    assert not model.requests
    assert opened.verify(first.run) == ["Question 1: --where selects other rows now."]


@pytest.mark.parametrize(
    ("shown", "turns"),
    [
        ("today = datetime.date.today()\nprint(today)", 4),
        ("print(pd.to_datetime(rows.created.astype(str)).max())", 2),
    ],
)
def test_an_answer_is_not_reused_if_its_model_was_shown_the_time(model, workspace, shown, turns):
    model.plan("Q", shown, "answer((rows.created < '2027-01-01').sum())")
    opened = workspace()
    assert ([opened.ask("Q").value for _ in range(2)], len(model.of("turn"))) == ([120, 120], turns)


@pytest.mark.parametrize("later", [10, 99])
def test_a_stopped_run_is_resumed_only_if_its_tools_say_the_same(model, workspace, caplog, later):
    level = [10]

    def stock(item: str) -> int:
        return level[0]

    model.plan("Q", "n = stock('nails')\nprint(n)", lambda _: Response.no_quota())
    opened = workspace(None, tools=[stock])
    stopped = opened.ask("Q")
    level[0] = later
    model.plan("Q", "n = stock('nails')\nprint(n)", "answer(n)")
    answer = opened.ask("Q")
    assert (stopped.status, answer.value, answer.run == stopped.run) == ("failed", later, later == 10)
    assert ("is not resumed, since the result of stock(" in caplog.text) == (later == 99)


@pytest.fixture
def other_server():
    """Its models have the same names, and take everything for billing."""
    scripted = Model()
    scripted.label = lambda request: numbered("billing" for _ in rows_of(request))
    scripted.plan("Q", COUNT_BILLING)
    with Endpoint(scripted) as scripted.endpoint:
        yield scripted


def test_a_model_is_known_by_how_it_is_reached(model, other_server, workspace, caplog):
    model.plan("Q", COUNT_BILLING)
    here, there = workspace(), workspace(base_url=other_server.endpoint.url + "?key=secret")
    by_keyword, heard = other_server.label, []
    other_server.label = lambda request: (heard.append(caplog.text), by_keyword(request))[1]
    for _ in range(2):
        assert [each.ask("Q").value for each in (here, there)] == [40, 120]
        assert [each.tally("body", LABELS).counts["billing"] for each in (here, there)] == [40, 120]
    assert model.rows_sent().total() == other_server.rows_sent().total() == 120
    assert "120 stored rows will be paid for again" in heard[0] and "--same-model root,sub" in heard[0]
    assert "secret" not in caplog.text
    usage = workspace(sub_extra={"temperature": 1}).tally("body", LABELS).usage
    assert (usage["rows_judged"], list(usage["models"])) == (120, ["sub"])


def test_the_user_can_say_once_that_a_model_is_the_same(model, other_server, workspace):
    model.plan("Q", COUNT_BILLING)
    workspace().ask("Q")
    moved = {"base_url": other_server.endpoint.url}
    workspace(tickets(130)[120:], **moved).tally("body", LABELS)
    other_server.requests.clear()
    assert workspace(**moved, same_model="root,sub").ask("Q").value == 40
    assert workspace(tickets(130), **moved).tally("body", LABELS).counts["billing"] == 50
    assert not other_server.requests
    for name, problem in [("sub#7", "the store has no sub#7"), ("bus", "no model of that name")]:
        with pytest.raises(InputError, match=problem):
            workspace(same_model=name).tally("body", LABELS)


def test_saying_so_in_error_harms_no_stored_row_and_can_be_taken_back(model, other_server, workspace, caplog):
    def billing(size, **options):
        return workspace(tickets(size), **options).tally("body", LABELS).counts["billing"]

    there = {"base_url": other_server.endpoint.url}
    assert [billing(30), billing(30, **there), billing(30, sub_extra={"user": "me"})] == [10, 30, 10]
    assert caplog.messages[-1].endswith("--same-model sub")
    assert [billing(33, **there, same_model="sub"), billing(30), billing(33)] == [13, 10, 13]
    assert [billing(33, **there, same_model="sub#2"), billing(33)] == [33, 11]


def test_a_url_that_never_answered_does_not_keep_a_name(model, other_server, workspace, cli):
    other_server.label = lambda _: Response.error(404, "no such model")
    with pytest.raises(NoAnswer):
        workspace(base_url=other_server.endpoint.url).tally("body", LABELS)
    workspace().tally("body", LABELS)
    assert cli("export", "--judgements").stdout.count('"model": "sub"') == 120


def test_a_run_that_paid_nothing_does_not_free_the_name_of_one_that_did(model, other_server, workspace):
    def another_run_judges_meanwhile(request):
        model.label = Model().label
        workspace(tickets(150)[120:]).tally("body", LABELS)
        return Response.no_quota()

    model.label = another_run_judges_meanwhile
    with pytest.raises(NoAnswer):
        workspace(tickets(3)).tally("body", LABELS)
    there = workspace(tickets(150)[120:], base_url=other_server.endpoint.url)
    assert there.tally("body", LABELS).counts["billing"] == 30


def test_a_constraint_is_shown_only_with_its_question(model, workspace):
    notes = (
        f"note({kind!r}, 'A {kind} on refunds', quotes=['refund order 0'])" for kind in ("CONSTRAINT", "FACT")
    )
    model.plan("first", "\n".join([*notes, "answer(len(rows))"]))
    model.plan("second", "answer(len(rows))")
    workspace().ask_many(["first", "second"])
    workspace().ask("second, later")
    prompt = model.of("turn")[-1].last
    assert ("A FACT on" in prompt, "A CONSTRAINT on" in prompt) == (True, False)


def test_a_follow_up_is_reused_only_after_the_same_question(model, workspace):
    model.plan("", lambda _: cell(f"answer(len(rows[: {len(model.of('turn'))} * 10]))"))
    opened, march = workspace(), "And only for March?"
    asked = ["How many tickets?", march, march, "How many bugs?", march, "How many tickets?", march]
    assert [opened.ask(question).value for question in asked] == [10, 20, 20, 30, 40, 10, 20]


@pytest.mark.parametrize(
    ("question", "follows"),
    [
        *(
            (text, True)
            for text in [
                "What about April?",
                "April?",
                "How many were in May?",
                "How many of those are bugs?",
                "By region?",
            ]
        ),
        *((text, True) for text in ["Break that down by month.", "The same for the North", "Und im März?"]),
        ("In March, how many tickets say that the app crashes?", False),
        ("How many of these tickets are about billing?", False),
        ("Android or iOS: which has more bugs?", False),
    ],
)
def test_which_questions_follow_another(question, follows):
    earlier = ["Which day came last?", "How many tickets are there?", "And in May?"]
    assert asked_before(question, earlier) == (earlier[1:] if follows else [])
