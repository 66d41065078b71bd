import pytest

from delm_rlm.core.gate.review import read_verdict


@pytest.mark.parametrize(
    "reply",
    [
        "ACCEPT",
        "Accepted.",
        "Verdict: ACCEPT",
        "I accept this answer.",
        "ACCEPT - nothing is wrong; none of the reject conditions apply.",
        "**ACCEPT**\nActually computed from the rows, and it does not omit any.",
        "The code does not narrow the rows so ACCEPT",
        "ACCEPT. No problems found.",
        "**Verdict:** Accept",
        '{"verdict": "accept", "reason": "it counts all rows"}',
        "The code labels every row and counts them.\n\nACCEPT",
        "ACCEPT. I see no reason to reject it, and the code actually counts rejected orders.",
        "ACCEPT, but the variable names could be clearer.",
    ],
)
def test_an_acceptance(reply):
    assert read_verdict(reply) == (True, "")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Initial verdict: ACCEPT\nFinal verdict: Rejected because it counts S.", "it counts S"),
        ("REJECT: it drops March.", "it drops March"),
        ("Verdict: **Rejected** - it drops March", "it drops March"),
        ("Accepted rows are miscounted, so REJECT", "Accepted rows are miscounted, so REJECT"),
        ("ACCEPT\n\nWait, it drops March. REJECT", "ACCEPT Wait, it drops March. REJECT"),
        ("I cannot ACCEPT this, since it drops March.", "this, since it drops March"),
        ("ACCEPT... though it drops March, so I must reject it", "it drops March"),
    ],
)
def test_a_rejection_keeps_its_reason(reply, reason):
    accepts, why = read_verdict(reply)
    assert not accepts and reason in why


@pytest.mark.parametrize(
    "reply",
    [
        "Accepted rows are miscounted.",
        "ACCEPT. Actually, no: it drops March.",
        "ACCEPT\nOn second thought, the filter is missing.",
        "ACCEPT. However, the count is wrong.",
        "I would ACCEPT if it filtered by month.",
        "The answer is 40.",
        '{"accept": false, "reason": "it counts S"}',
        "ACCEPT: No\nThe code counts S.",
        "ACCEPT is not warranted: it counts S.",
        "I cannot, in good conscience, ACCEPT this.",
        "I would ACCEPT this if it filtered on N.",
        "ACCEPT, assuming S means N.",
        "ACCEPT... no wait, it counts S.",
        "ACCEPT\nUpon further review, it takes another region.",
        "ACCEPT. However, the code counts S instead of N.",
        "ACCEPT\n\nEdit: the code filters on S.",
        "It is hard to ACCEPT this.",
    ],
)
def test_no_verdict(reply):
    assert read_verdict(reply) is None


def test_the_root_reviews_when_the_sub_model_gives_no_verdict(model, workspace):
    model.plan("many", "answer(len(rows))")
    model.review = lambda request: "ACCEPT" if request.model == "root" else "The code counts rows."
    assert workspace().ask("How many are there?").status == "verified"
    model.review = lambda _: "The code counts rows."
    answer = workspace(max_turns=1).ask("And how many are there now?")
    assert answer.status == "unverified" and "The code counts rows." in answer.reason
