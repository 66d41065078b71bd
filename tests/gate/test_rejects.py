"""Each check rejects, says why, and then admits the corrected proposal."""

import io
import re
import threading

import pytest
from scripted import COUNT_BILLING, LABELS, cell, tickets

from delm_rlm import NoAnswer


def in_slices(*bounds):
    parts = ", ".join(f"label(rows.body[{span}], {LABELS!r})" for span in bounds)
    return f"answer(sum((part == 'billing').sum() for part in [{parts}]))"


LOOK = f"topic = label(rows.body, {LABELS!r})\nprint(topic.value_counts())"
COUNTS = f"c = label(rows.body, {LABELS!r}).value_counts().reset_index()\n"
FAULTS = {
    "a count typed in": (["answer(40)"], "derived", "typed in"),
    "a count typed in after looking": ([LOOK, "answer(40)"], "derived", "typed in"),
    "a copied count in disguise": ([LOOK, "n = 40\nanswer(min(n, len(rows)))"], "derived", "40 was copied"),
    "a guess that only touches the rows": (["answer(47 + 0 * len(rows))"], "derived", "typed in"),
    "a copied count among computed ones": (
        [LOOK, "answer({'a': len(rows), 'b': 40})"],
        "derived",
        "40 was copied",
    ),
    "a typed count passed through shared": (
        ["share('n', 40, 'It')\nanswer(shared['n'])"],
        "derived",
        "typed in",
    ),
    "a word chosen by typed counts": (
        ["a, b = 40, 3\nanswer('more' if a > b else 'less')"],
        "derived",
        "typed in",
    ),
    "slices of a list that overlap": (
        [f"t = list(rows.body)\nanswer(sum(len(label(t[i:i + 51], {LABELS!r})) for i in range(0, 120, 50)))"],
        "coverage",
        "122 texts",
    ),
    "slices of a filter that overlap": (
        [
            f"us = rows[rows.region == 'US'].body\n"
            f"answer([len(label(us.loc[i:i + 30], {LABELS!r})) for i in (0, 30)])"
        ],
        "coverage",
        "from row 30",
    ),
    "a head and a tail that overlap": (
        [f"answer([len(label(t, {LABELS!r})) for t in (rows.body.head(70), rows.body.tail(70))])"],
        "coverage",
        "20 rows count twice",
    ),
    "a failure that is swallowed": (
        [
            "n = len(rows)\ntry:\n    n = len(label(rows.body, 'nothing'))\nexcept Exception:\n"
            "    pass\nanswer(n)"
        ],
        "coverage",
        "went on without it",
    ),
    "a tie hidden by mode": ([f"answer(label(rows.body, {LABELS!r}).mode()[0])"], "ties", "are tied"),
    "a tie hidden by sorted": (
        [f"c = Counter(label(rows.body, {LABELS!r}))\nanswer(sorted(c.items(), key=lambda p: -p[1])[0][0])"],
        "ties",
        "are tied",
    ),
    "a tie hidden by head": (
        [f"answer(label(rows.body, {LABELS!r}).value_counts().head(1).index[0])"],
        "ties",
        "are tied",
    ),
    "a tie within a group": (
        [f"answer(pd.crosstab(rows.region, label(rows.body, {LABELS!r})).idxmax(axis=1))"],
        "ties",
        "are tied",
    ),
    "a rebound context": (["context = 'x' * 40\nanswer(len(context))"], "derived", "typed in"),
    "a coin": (["import random\nanswer(len(rows) + random.choice([0, 1]))"], "replay", "chance"),
    "a sample": (["answer(rows.sample(60).id.sum())"], "replay", "chance"),
    "the clock": (["import time\nanswer(len(rows) + time.time_ns())"], "replay", "another value"),
    "slices that overlap": ([in_slices(":61", "60:")], "coverage", "overlap"),
    "slices that miss a row": ([in_slices(":60", "61:")], "coverage", "from row 60"),
    "slices that miss the last row": (
        [
            f"answer(sum((label(rows.body[i:i + 17], {LABELS!r}) == 'billing').sum() "
            "for i in range(0, 119, 17)))"
        ],
        "coverage",
        "from row 119",
    ),
    "tasks over slices with a gap": (
        ["add_task('n', cell='answer(len(rows))', over=[(0, 60), (61, 120)])"],
        "coverage",
        "from row 60",
    ),
    "an empty scope": (
        [f"answer(len(label(rows[rows.region == 'eu'].body, {LABELS!r})))"],
        "coverage",
        "no row was in scope",
    ),
    "a hidden tie": ([f"answer(label(rows.body, {LABELS!r}).value_counts().idxmax())"], "ties", "are tied"),
    "a tie hidden by max": (
        [f"c = Counter(label(rows.body, {LABELS!r}))\nanswer(max(c, key=c.get))"],
        "ties",
        "are tied",
    ),
    "a top two that hangs on a tie": (
        ["answer(rows.groupby(rows.id % 3).size().rename({0: 'a', 1: 'b', 2: 'c'}).nlargest(2))"],
        "ties",
        "a, b, c are tied at 40, and the code takes only a, b",
    ),
    "a tie in a sorted table": (
        [
            "n = pd.DataFrame({'who': list('abc'), 'n': [len(rows), 5, len(rows)]})\n"
            "answer(n.sort_values('n').who.iloc[-1])"
        ],
        "ties",
        "a, c are tied",
    ),
    "a tie behind a row's number": (
        [COUNTS + "answer(c.loc[c['count'].idxmax(), 'label'])"],
        "ties",
        "billing, bug, other are tied",
    ),
    "a tie that the alphabet settles": (
        [f"c = Counter(label(rows.body, {LABELS!r}))\nanswer(sorted(c, key=lambda k: (-c[k], k))[0])"],
        "ties",
        "billing, bug, other are tied",
    ),
    "a tie between two arrays": (
        [f"u, c = np.unique(list(label(rows.body, {LABELS!r})), return_counts=True)\nanswer(u[c.argmax()])"],
        "ties",
        "billing, bug, other are tied",
    ),
    "a tie of all in a sorted table": (
        [COUNTS + "answer(c.sort_values('count').iloc[-1].label)"],
        "ties",
        "billing, bug, other are tied",
    ),
    "a tie behind a key function": (
        [f"t = list(label(rows.body, {LABELS!r}))\nanswer(max(sorted(set(t)), key=t.count))"],
        "ties",
        "are tied",
    ),
    "a tie behind a position": (
        [f"n = label(rows.body, {LABELS!r}).value_counts()\nanswer(n.index[np.argmax(n)])"],
        "ties",
        "are tied",
    ),
    "a misuse that is swallowed": (
        [f"try:\n    n = len(label('a', {LABELS!r}))\nexcept TypeError:\n    n = len(rows)\nanswer(n)"],
        "coverage",
        "went on without it",
    ),
    "prose with a figure of its own": (
        ["answer(f'Of {len(rows)} tickets, roughly 75 came from unhappy long-standing customers.')"],
        "derived",
        "75 is typed in",
    ),
    "prose with an invented quote": (
        ["answer(f'{len(rows)} tickets, as in \"we never give a refund\"')"],
        "quotes",
        "not in the input",
    ),
    "a gist that names another winner": (
        ["share('top', key_of_max(rows.region.value_counts()), 'EU is the largest region')"],
        "gist",
        "it names 'EU', but the value is \"US\"",
    ),
    "an invented quote": (
        ["answer('refunds', cites=['we never give a refund'])"],
        "quotes",
        "not in the input",
    ),
    "a quote out of order": (["answer('x', cites=['order 117 … release 2'])"], "quotes", "not in the input"),
    "an entry that does not exist": (["answer('x', cites=['counts_of_mine'])"], "quotes", "not an entry"),
    "a cited number that the quote lacks": (
        ["answer(40, cites=['please refund order 3'])"],
        "gist",
        "40 is not in",
    ),
    "a gist with a number that the value lacks": (
        ["share('n', len(rows), 'There are 447 tickets')"],
        "gist",
        "447",
    ),
    "a gist that is too long": (["share('n', len(rows), 'word ' * 300)"], "gist", "100 tokens"),
    "a note of what no cell printed": (
        ["print('447')\nnote('FACT', 'There are 447 refunds')"],
        "gist",
        "447",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_rejected_with_a_reason_and_its_correction_admitted(desk, name):
    cells, check, reason = FAULTS[name]
    answer = desk.ask(*cells, COUNT_BILLING)
    assert (set(desk.model.rejections()), answer.status, answer.value) == ({check}, "verified", 40)
    assert reason in desk.model.of("turn")[-1].last


@pytest.mark.parametrize(
    "use",
    [
        "(topic == 'biling').sum()",
        "(topic != 'Billing').sum()",
        "topic.isin(['bug', 'Billing']).sum()",
        "np.isin(topic, ['Billing']).sum()",
        "rows.assign(t=topic).t.eq('Billing').sum()",
        "topic.value_counts().get('Billing', 0)",
        "topic.value_counts().reindex(['Billing', 'bug'])",
        "Counter(topic)['Billing']",
        "list(topic).count('Billing')",
        "sum(each in ('bug', 'Billing') for each in topic)",
        "[(topic == name).sum() for name in ('bug', 'Billing')]",
    ],
)
def test_a_label_that_does_not_exist_is_an_error_in_the_cell(desk, use):
    answer = desk.ask(
        f"topic = label(rows.body, {LABELS!r})\ntry:\n    print({use})\nexcept Exception:\n    pass",
        COUNT_BILLING,
    )
    assert re.search(
        r"there is no label '[Bb]ill?ing': they are 'billing', 'bug', 'other'", desk.model.of("turn")[1].last
    )
    assert answer.value == 40


def test_labels_from_another_question_are_closed_too(model, workspace):
    model.plan("first", f"share('topics', label(rows.body, {LABELS!r}), 'Topics')\nanswer(len(rows))")
    model.plan("second", "answer((shared['topics'] == 'Bug').sum())")
    (ws := workspace(max_turns=1)).ask("first")
    answer = ws.ask("second")
    assert (answer.status, "there is no label 'Bug'" in answer.reason) == ("failed", True)


def test_a_parse_that_drops_records(model, workspace):
    log = "\n".join(f"{n} {'WARN' if n != 7 else 'warn'} disk" for n in range(20))
    model.plan("Q", "answer(len(parse(r'(?P<level>WARN)')))", "answer(len(parse(r'(?i)(?P<level>WARN)')))")
    assert workspace(io.StringIO(log)).ask("Q").value == 20
    assert model.rejections() == ["coverage"]
    assert "line 8: 7 warn disk" in model.of("turn")[1].last


def test_review_sees_the_question_the_code_and_the_scope(model, workspace):
    def review(request):
        if "judged 200 of 900 rows" in request.last:
            return "REJECT only the first rows were labelled"
        return "ACCEPT" if "rows.region" in request.last else "REJECT the question asks about the EU only"

    model.review = review
    filtered = COUNT_BILLING.replace("rows.body", "rows[rows.region == 'EU'].body")
    model.plan("EU", COUNT_BILLING.replace("rows.body", "rows.body.head(200)"), COUNT_BILLING, filtered)
    answer = workspace(tickets(900)).ask("How many billing tickets in the EU?")
    assert (answer.value, answer.scope) == (75, ["judged 225 of 900 rows"])
    assert "only the first rows" in model.of("turn")[1].last
    assert "about the EU only" in model.of("turn")[2].last


def test_a_question_that_cannot_be_answered_fails_with_the_reason_and_no_guess(model, workspace):
    model.review = lambda request: "REJECT it guesses" if "that for March" in request.last else "ACCEPT"
    model.plan("size", "answer(len(rows))")
    model.plan("March", "answer(len(rows))", "give_up('Say what \"that\" is.')")
    size, march = workspace().ask_many(["What size?", "And that for March?"])
    assert (size.value, march.status, march.best_effort) == (120, "failed", None)
    assert (march.reason, len(model.of("turn"))) == ('the model gave up, saying: Say what "that" is.', 3)


def test_a_reviewer_with_no_verdict_accepts_nothing(model, workspace):
    model.review = lambda request: "Looks fine, I would not REJECT or ACCEPT."
    model.plan("Q", "answer(len(rows))")
    answer = workspace(max_turns=2).ask("Q")
    assert (answer.status, answer.best_effort, answer.to_json()["value"]) == ("unverified", 120, None)
    with pytest.raises(NoAnswer, match="review"):
        answer.value  # noqa: B018


def test_doubts_are_raised_once(model, workspace):
    model.plan("Q", f"answer(label(rows.body, {LABELS!r}).value_counts().sort_index().idxmax())")
    answer = workspace().ask("Q")
    assert (model.rejections(), answer.value) == (["ties"], "billing")
    assert (
        answer.findings
        == answer.scope[1:]
        == ["billing, bug, other are tied at 40, and the code takes only billing"]
    )


def test_a_rejected_share_does_not_block_the_answer(model, workspace):
    model.plan("Q", "share('guess', 447, 'A guess')\nanswer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert len(model.of("turn")) == 1


def test_no_other_peer_sees_a_rejected_proposal(model, workspace):
    rejected = threading.Event()

    def correct(request):
        rejected.set()
        return cell("share('size', len(rows), 'The size')\nanswer(len(rows))")

    def wait_then_look(request):
        assert rejected.wait(30)
        return cell("print(list(shared), 'invented' in shared)")

    model.plan("first", f"label(rows.body, {LABELS!r})\nshare('invented', 98765, 'It is 98765')", correct)
    model.plan("second", wait_then_look, "answer(len(rows))")
    assert [answer.value for answer in workspace().ask_many(["first", "second"])] == [120, 120]
    second = [request for request in model.of("turn") if "second" in request.messages[1]["content"]]
    assert "False" in second[-1].last
    assert not any("98765" in request.text for request in second)


def test_an_ambiguous_date_is_never_verified(model, workspace, tmp_path):
    (path := tmp_path / "dates.csv").write_text("day,n\n01/02/2024,1\n03/02/2024,2\n")
    model.plan("Q", "answer(pd.to_datetime(rows['day']).dt.month.nunique())")
    answer = workspace(path).ask("Q")
    assert (answer.status, "--dayfirst" in answer.reason) == ("unverified", True)
    assert workspace(path, dayfirst=True).ask("Q").value == 1
