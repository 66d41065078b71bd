import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.toolkits.semantic import numbered_replies
from delm_rlm.toolkits.semantic.definition import flatten
from delm_rlm.toolkits.semantic.operators import define

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
OPERATORS = [
    define("labels", labels)
    for labels in (
        ["billing", "bug", "other"],
        ["bug", "bug report", "billing issue", "b"],
        ["1", "2", "10", "-1"],
        ["a", "a?", "C++", "C#", "日本語"],
    )
]
FIELDS = define("fields", {"amount": "int", "name": "str"})


@st.composite
def batches(draw):
    """An operator, the right labels, how the model spells them, and a position among them."""
    operator = draw(st.sampled_from(OPERATORS))
    labels = draw(st.lists(st.sampled_from(list(operator.definition.terms)), min_size=1, max_size=25))
    spelled = [draw(st.sampled_from([label, operator.codes.get(label, label)])) for label in labels]
    return operator, labels, spelled, draw(st.integers(0, len(labels) - 1))


def lines(answers, first=1, form="{} {}"):
    return [form.format(number, answer) for number, answer in enumerate(answers, first)]


def read_reply(text, size, operator, rows=()):
    return numbered_replies.read_reply(text, rows or ["some text"] * size, operator.read, operator.keys)


def read(reply, labels, operator):
    """The positions that are trusted. Each of them has to be right."""
    answers = read_reply("\n".join(reply), len(labels), operator)
    assert all(label == labels[at] for at, (label, _) in answers.items())
    return set(answers)


LINES = [
    *(
        "{} {}",
        "{}. {}",
        "{}: {}\r",
        "- {}) {}",
        "**{}** {}",
        "Row {}: {}",
        "{} - {}",
        "{}. **{}**",
        "[{}] `{}`",
    ),
    *("**Row {}:** {}", "{} → {}", "| {} | {} |", "{} | {}", "{}. Label: {}", "{}. some text -> {}"),
    *("{}: {} (it says so)", "{} {} - it says so", "{}. **{}**: it says so", "{} {}, because it says so"),
    *("**Row {}**\nLabel: {}\nReason: it says so", '{{"row": {}, "label": "{}"}}', "{}\t{}"),
]
LAYOUTS = [
    lambda pairs: json.dumps({str(number): said for number, said in pairs}, indent=2),
    lambda pairs: json.dumps([{"row": number, "label": said, "reason": "a bug"} for number, said in pairs]),
    lambda pairs: json.dumps({"labels": [{"id": str(number), "category": said} for number, said in pairs]}),
    lambda pairs: json.dumps([list(pair) for pair in pairs], indent=1),
    lambda pairs: (
        "| Row | Text | Label |\n|--:|---|:--|\n" + "".join(f"| {n} | bug | **{s}** |\n" for n, s in pairs)
    ),
    *(lambda pairs, form=form: "\n".join(form.format(*pair) for pair in pairs) for form in LINES),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
@settings(seeded, max_examples=15)
@given(batch=batches(), chance=st.randoms())
def test_a_whole_reply_is_read_in_any_order_and_layout_and_a_shifted_one_in_none(layout, batch, chance):
    operator, labels, spelled, at = batch

    def reply(pairs):
        return ["Here they are:", "```", layout(pairs), "```", "Let me know if you need more."]

    shuffled = chance.sample(list(enumerate(spelled, 1)), len(labels))
    assert len(read(reply(shuffled), labels, operator)) == len(labels)
    for shifted in (spelled[:at] + spelled[at + 1 :], spelled[: at + 1] + spelled[at:]):
        assert read(reply(list(enumerate(shifted, 1))), labels, operator) == set()


@pytest.mark.parametrize(
    ("said", "label"),
    [
        ("bug - not billing, as nothing was charged", "bug"),
        ("other (neither billing nor a bug)", "other"),
        ("bug: the billing page crashes", "bug"),
        ("Bug: not applicable, this concerns billing only", None),
        ("bug: this is billing", None),
        ("billing fits best; runner-up: bug", None),
        ("Not: bug", None),
        ("bug: no", None),
        ("bug - no, billing fits better", None),
        ("bug (at first glance), but the final label is billing", None),
        ("Billing: my card just fails", None),
        ("<label>bug</label> ✅", "bug"),
        ("The card is refused.\n**bug**", "bug"),
        ("Billing: my card fails - bug", "bug"),
        ("The label is **bug**.", "bug"),
        ("This text is about billing.", "billing"),
        ("Billing: my card fails", None),
        ("Billing: my card...", None),
        ("bug or billing", None),
        ("bug, billing", None),
        ("bug/billing", None),
        ("bug (or billing)", None),
        ("bug - actually, it is billing", None),
        ("bug -> billing", None),
        ("not billing", None),
        ("This is not a bug.", None),
        ("bugs", None),
        ("billing-related crash", None),
        ("Most of these are about billing.", None),
    ],
)
def test_what_could_mean_two_labels_or_only_repeats_the_row_means_none(said, label):
    for reply in (f"1 {said}", said)["\n" in said :]:
        found = read_reply(reply, 1, OPERATORS[0], ["Billing: my card fails"])
        assert found == ({0: (label, False)} if label else {})


def test_a_number_beside_a_numeric_label_is_no_label():
    assert read_reply("1 2 (out of 10)", 1, OPERATORS[2]) == {0: ("2", False)}
    assert read_reply("1 - harsh, confidence: 10", 1, OPERATORS[2]) == {}


ROWS = ["please refund the order", "it may crash on start", "thanks for everything"]


@pytest.mark.parametrize(
    ("reply", "trusted"),
    [
        ("1 billing\n2 other\n3 rows labelled.", []),
        ("3 tickets, labelled below:\n1 billing\n2 other", []),
        ("3 rows:\n1 billing\n2 bug\n3 other\n3 rows in all.", [0, 1, 2]),
        (f"1. {ROWS[0]} - billing\n2. {ROWS[2]} - other\n3. {ROWS[2]} - other", []),
        ("1 billing\n2 other\n3 other\nCorrection: row 2 should be bug.", [0, 2]),
        ("1 billing\n2 other\n3 other\nWait, 2 is a bug.", [0, 2]),
        ("1 other\n2 other\n3 other\nI think rows 1 and 2 need another label.", [2]),
        ("1 billing\n2 other\n3 (no text provided)", []),
        ("1 billing\n2 other\n3", []),
        ("1 other\n2 other\n3 other\nThe same goes for row 4.", []),
        ("1 billing\nI have no label for row 2.\n2 other\n3 other", [0, 2]),
        ('{"1": "bug", "2": "bug", "3": "other"}\nWait. Corrected:\n1 billing\n2 bug\n3 other', [1, 2]),
        ("| 1 | billing (sure) | bug |\n| 2 | bug | it crashes |\n| 3 | other | |", [1, 2]),
        ('Here they are: {"1": "billing", "2": "bug", "3": "other"}', [0, 1, 2]),
        (f'Row 1 is billing.\n2,bug,"it crashes"\n3. {ROWS[2]}\n   → other', [0, 1, 2]),
    ],
    ids=range(15),
)
def test_remarks_echoes_and_corrections_never_give_a_wrong_label(reply, trusted):
    found = read_reply(reply, 3, OPERATORS[0], ROWS)
    assert found == {at: (["billing", "bug", "other"][at], False) for at in trusted}


@pytest.mark.parametrize("reply", ['["bug", "other"]', "bug\nother", '{"1": "bug", "1": "other"}'])
def test_rows_without_their_own_numbers_are_not_believed(reply):
    assert read_reply(reply, 2, OPERATORS[0]) == {}


@pytest.mark.parametrize(
    "reply",
    [
        'Row 1: `[3, "Ann"]` (as stated)\nRow 2: {"name": null, "amount": 4}',
        '[{"row": 1, "amount": 3, "name": "Ann"}, {"row": 2, "amount": 4, "name": null}]',
        '{"1": [3, "Ann"], "2": {"amount": 4, "name": null}}',
        "| # | Name | Amount |\n|---|---|---|\n| 1 | Ann | 3 |\n| 2 | null | 4 |",
    ],
)
def test_fields_are_read_in_any_layout(reply):
    assert read_reply(reply, 2, FIELDS) == {0: ('[3,"Ann"]', False), 1: ("[4,null]", False)}


@seeded
@given(batches())
def test_a_dropped_row_or_an_invented_label_costs_that_row_alone(batch):
    operator, labels, spelled, at = batch
    others = set(range(len(labels))) - {at}
    invented = read(lines([*spelled[:at], "invented", *spelled[at + 1 :]]), labels, operator)
    dropped = read(lines(spelled[:at]) + lines(spelled[at + 1 :], at + 2), labels, operator)
    # Without its last answer, a reply cannot be told from one that was renumbered.
    assert invented == dropped == (others if at < len(labels) - 1 else set())


@seeded
@given(batches())
def test_shifted_numbers_are_never_trusted(batch):
    operator, labels, spelled, at = batch
    for reply in (
        lines(spelled[:at] + spelled[at + 1 :]),
        lines(spelled[: at + 1] + spelled[at:]),
        lines(spelled, first=0),
        lines(spelled[:at]) + lines(spelled[at:], at + 2),
        lines(spelled[:at]) + lines(spelled[at:], at),
    ):
        assert read(reply, labels, operator) == set()


@seeded
@given(batches())
def test_a_row_answered_twice_counts_only_if_both_agree(batch):
    operator, labels, spelled, at = batch
    other = next(label for label in operator.definition.terms if label != labels[at])
    everything = set(range(len(labels)))
    assert read([*lines(spelled), f"{at + 1} {spelled[at]}"], labels, operator) == everything
    assert read([*lines(spelled), f"{at + 1} {other}"], labels, operator) == everything - {at}


@seeded
@given(st.text('012 \n.-?ab[]{}|:",'), st.integers(1, 3), st.sampled_from(OPERATORS))
def test_any_text_gives_only_rows_of_the_batch_and_labels_of_the_definition(text, size, operator):
    for at, (label, _) in read_reply(text, size, operator).items():
        assert 0 <= at < size and label in operator.definition.terms


@seeded
@given(st.text(st.characters(categories=["Cc", "Zl", "Zp", "Zs", "Ll", "Nd"])))
def test_a_flattened_row_is_one_line_for_good(text):
    assert len(flatten(text).splitlines()) <= 1
    assert flatten(flatten(text)) == flatten(text)


def test_a_question_mark_is_doubt_unless_it_belongs_to_the_label():
    assert read_reply("1 bug?\n2 Bug.", 2, OPERATORS[0]) == {0: ("bug", True), 1: ("bug", False)}
    assert read_reply("1 a?", 1, OPERATORS[3]) == {0: ("a?", False)}


@pytest.mark.parametrize(
    "answer",
    [
        '["x", "y"]',
        '[9, "y"] (correction: 8)',
        "[1]",
        '[1, "y", 2]',
        '[1.5, "y"]',
        '[1, "\\ud800"]',
        "[" * 100_000,
        " " * 500_000 + "x",
    ],
    ids=range(8),
)
def test_fields_that_do_not_fit_are_asked_again(answer):
    assert read_reply(f'1 {answer}\n2 [3, "Ann"]', 2, FIELDS) == {1: ('[3,"Ann"]', False)}


def test_a_model_that_runs_on_in_spaces_does_not_stall_the_reader():
    assert read_reply(f"1 bug{' ' * 2_000_000}x", 1, OPERATORS[0]) == {}
