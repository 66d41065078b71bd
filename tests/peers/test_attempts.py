import threading

import pytest
from scripted import cell

from delm_rlm.core.agreement import alike

SIZE, WRONG = "answer(len(rows))", "answer(len(rows) - 1)"


def test_a_second_attempt_reads_the_firsts_dead_end_before_its_next_turn(model, workspace):
    noted = threading.Event()
    model.plan(
        "attempt 1",
        "rows['priority']",
        "note('FAIL', 'There is no priority column', quotes=[\"KeyError: 'priority'\"])",
        lambda request: (noted.set(), cell(SIZE))[1],
    )
    model.plan(
        "attempt 2", lambda request: (noted.wait(30), cell("print(1)"))[1], "answer(rows.id.nunique())"
    )
    answer = workspace(attempts=2).ask("Q")
    assert (answer.status, answer.value, [each["agrees"] for each in answer.attempts]) == (
        "verified",
        120,
        [True] * 2,
    )
    second = [request for request in model.of("turn") if "This is attempt 2" in request.text]
    assert "no priority column" not in second[0].text
    assert "no priority column" in second[1].last
    assert workspace(attempts=2).ask("Q").usage["calls"] == 0


@pytest.mark.parametrize(
    ("settling", "status"),
    [
        (
            ["print(rows.id.nunique())", f"note('FACT', 'One attempt dropped a row of the 120')\n{SIZE}"],
            "verified",
        ),
        (["print(len(rows))", f"note('FACT', 'The table has a region column')\n{SIZE}"], "unverified"),
        (["print(len(rows))", f"note('FACT', 'Each attempt was quick')\n{SIZE}"], "unverified"),
        ([SIZE], "unverified"),
        (["rows.nope"], "unverified"),
    ],
    ids=["explained", "a note on something else", "a note that explains nothing", "only picked", "failed"],
)
def test_attempts_that_differ_are_verified_only_once_the_cause_is_found(model, workspace, settling, status):
    model.review = lambda request: "REJECT no cause" if "Note: Each attempt" in request.last else "ACCEPT"
    model.plan("attempt 1", WRONG)
    model.plan("attempt 2", SIZE)
    model.plan("but disagree", *settling)
    answer = workspace(attempts=2, max_turns=2).ask("Q")
    assert (answer.status, [each["value"] for each in answer.attempts]) == (status, [119, 120])
    assert workspace(attempts=2, max_turns=2).ask("Q").status == status


def test_a_constraint_never_folds_away(model, workspace):
    rule = "Count only what says please refund"
    shares = (
        "for n in range(40):\n    share(f'part {n}', rows.id[n:], 'Some of the ids, from a point on. ' * 4)"
    )
    model.plan("first", f"note('CONSTRAINT', {rule!r}, quotes=['please refund order 0'])\n{shares}\n{SIZE}")
    ws = workspace(window=8000)
    ws.ask("first")
    model.plan("first", "answer(len(unfold('part 0')))")
    assert ws.ask("first", output=int).value == 120
    prompt = model.of("turn")[-1].last
    assert (rule in prompt, "folded away" in prompt, '"part 0"' in prompt) == (True, True, False)


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        (8.500000000000002, 8.500000000000004, True),
        ({"mean": [8.500000000000002]}, {"mean": [8.5]}, True),
        (8.5, 8.51, False),
        (10**12, 10**12 + 1, False),
        ({"billing": 40, "bug": 30}, {"defects": 30, "Billing issues": 40}, True),
        ({"billing": 40, "bug": 30}, [{"topic": "bug", "n": 30}, {"topic": "billing", "n": 40}], True),
        ({"billing": 40, "bug": 30}, {"defects": 40, "Billing issues": 30}, False),
        ({"EU": 30, "US": 90}, {"EU": 90, "US": 30}, False),
        ({"c1": 5, "Ann": 4}, {"c1": 5, "Bo": 4}, False),
        ({"gold": 80}, {"silver": 80}, False),
        (["a", "b"], ["b", "a"], False),
    ],
)
def test_what_counts_as_the_same_answer(first, second, agree):
    codes = (
        "label(t, ['billing', 'bug']); {'gold': sum(t == 'gold')}",
        "label(t, ['Billing issues', 'defects'])",
    )
    assert alike(first, second, *codes) == alike(second, first, *codes[::-1]) == agree
