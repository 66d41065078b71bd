"""Ranges and close calls from doubtful rows, and the rows behind an answer's numbers."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scripted import LABELS, numbered, rows_of, topic

from delm_rlm.core.in_kernel.ranking import key_of_max

TOPIC = f"df = rows.assign(topic=label(rows.body, {LABELS!r}))\n"
BILLING = "df[df.topic == 'billing']"


def table(march=8):
    """April has 10 refunds, 2 of them doubtful. March has 2 doubtful crashes, and May 1 refund."""
    bodies = {
        "April": ["refund"] * 8 + ["maybe refund"] * 2 + ["thanks"] * 5,
        "March": ["refund"] * march + ["maybe crash"] * 2 + ["crash"] * 3,
        "May": ["refund", "thanks"],
    }
    rows = [(month, body) for month, own in bodies.items() for body in own]
    return pd.DataFrame(
        {"month": month, "user": 100 + len(month), "body": f"{body} {n}"}
        for n, (month, body) in enumerate(rows)
    )


@pytest.fixture
def model(model):
    model.label = lambda request: numbered(topic(text) + "?" * ("maybe" in text) for text in rows_of(request))
    return model


def answers(model, workspace, input, codes):
    for number, code in enumerate(codes):
        model.plan(f"Question: number {number}?", TOPIC + f"answer({code})")
    opened = workspace(input)
    return [opened.ask(f"number {number}?") for number in range(len(codes))]


def test_a_count_has_a_range_and_a_near_winner_is_a_close_call(model, workspace):
    by_month = f"{BILLING}.month.value_counts()"
    expected = {
        "int((df.topic == 'billing').sum())": (18, (16, 20), False),
        f"key_of_max({by_month})": ("April", None, True),  # only if April loses while March gains
        f"key_of_min({by_month})": ("May", None, False),
        f"int({by_month}['April'] - {by_month}['March'])": (3, (-1, 3), True),
        "bool((df.topic == 'bug').sum() > (df.topic == 'other').sum())": (False, None, True),
        "key_of_max(df.topic.value_counts())": ("billing", None, False),
        f"int({BILLING}.user.value_counts().idxmin())": (103, None, False),
        f"{by_month}.to_dict()": (
            {"April": 10, "March": 7, "May": 1},
            {"April": (8, 10), "March": (7, 9), "May": (1, 1)},
            True,
        ),
    }
    found = answers(model, workspace, table(march=7), list(expected))
    assert [(each.value, each.range, each.close_call) for each in found] == list(expected.values())
    assert found[1].could_be == ["March"]
    assert found[0].to_json()["range"] == (16, 20) and found[0].labels[0]["doubtful"] == 4
    assert model.rows_sent().total() == len(table(march=7))


@pytest.mark.parametrize("seed", range(3))
def test_ranges_and_close_calls_are_those_of_every_way_that_the_doubts_could_go(model, workspace, seed):
    random = np.random.default_rng(seed)
    input = pd.DataFrame({"shop": random.choice([101, 205, 999], 24), "sum": random.integers(-50, 90, 24)})
    words = random.choice(["refund", "crash", "thanks"], 24)
    input["body"] = [f"{'maybe ' * (n < 4)}{word} {n}" for n, word in enumerate(words)]
    net = "((df.topic == 'billing') * 1 - (df.topic == 'bug'))"
    codes = [
        f"int({net}[df.shop == 101].sum() - {net}[df.shop == 205].sum())",
        f"int({BILLING}['sum'].sum())",
        "key_of_max((df.topic == 'bug').groupby(df.shop).mean())",
        "(df.topic == 'bug').groupby(df.shop).sum().sort_values(kind='stable').tail(2).rename(str).to_dict()",
    ]
    ways = [[*first, *map(topic, words[4:])] for first in itertools.product(LABELS, repeat=4)]
    for code, found in zip(codes, answers(model, workspace, input, codes), strict=True):
        names = [{"df": input.assign(topic=way), "key_of_max": key_of_max} for way in ways]
        possible = [eval(code, each) for each in names]
        if code.startswith("int"):
            assert found.range == (min(possible), max(possible)), code
        else:
            assert found.close_call == (len({re.sub(r": \d+", "", str(each)) for each in possible}) > 1), code


def test_doubts_reach_an_answer_through_shared_entries_and_slices(model, workspace):
    task = f"add_task('topics', cell={f'answer(label(rows.body, {LABELS!r}))'!r}, over=10)"
    counting = "answer(int((shared['topics'] == 'billing').sum()))"
    model.plan("billing", task)
    model.plan("have ended", counting)
    answer = workspace(table()).ask("How many are about billing?")
    assert (answer.value, answer.range) == (19, (17, 21))
    assert answer.figures[-1].rows.tolist() == table().index[table().body.str.contains("refund")].tolist()


def test_an_estimate_has_a_range_from_the_same_sample(model, workspace):
    shares = f"estimate(rows.body, {LABELS!r}).set_index('label').share"
    model.plan("share", f"answer(float({shares}['billing']))")
    input = pd.DataFrame({"body": [f"{'maybe ' * (n % 4 == 0)}refund {n}" for n in range(3000)]})
    answer = workspace(input, tolerance=0.1, sub_model="root").ask("What share?")
    assert answer.range == (1 - answer.labels[0]["doubtful"] / answer.labels[0]["rows"], 1)


def test_a_correction_narrows_the_range_with_no_call(model, workspace):
    model.plan("billing", TOPIC + f"answer(len({BILLING}))")
    opened = workspace(table())
    opened.ask("How many are about billing?")
    model.requests.clear()
    mine = pd.DataFrame({"Text": ["maybe  refund 8", "not in the input"], "Label": ["Other", "bug"]})
    answer = opened.ask("How many are about billing?", corrections=mine)
    assert (answer.value, answer.range, model.requests) == (18, (17, 20), [])
    assert answer.scope[-1] == "applied 1 of your corrections, and found no row for 1"


@pytest.mark.parametrize("tolerance", [None, 0.1])
def test_a_tally_has_ranges_by_label_and_group(model, workspace, tolerance):
    tally = workspace(table(), tolerance=tolerance).tally("body", LABELS, by="month")
    assert tally.range == {"billing": (17, 21), "bug": (3, 7), "other": (6, 10)}
    assert [(group["range"]["billing"], group["close_call"]) for group in tally.groups] == [
        ((8, 10), False),
        ((8, 10), False),
        ((1, 1), False),
    ]
    assert not tally.close_call
    assert workspace(table(march=3)).tally("body", LABELS, where="month == 'March'").close_call


def test_the_terminal_tells_of_a_close_call(model, cli, tmp_path):
    table(march=6).to_csv(path := tmp_path / "in.csv", index=False)
    model.plan("month", TOPIC + f"answer(key_of_max({BILLING}.month.value_counts()))")
    told = cli("ask", path, "-q", "Which month?").stderr
    assert 'Close call: the doubtful rows could turn this answer into "a tie of April, March"' in told
    shown = cli("tally", path, "--labels", "billing,bug,other", "--by", "month").stdout
    assert "15 to 19" in shown and "which group has the most, for billing" in shown


def test_each_count_knows_its_rows_however_it_is_written(model, workspace):
    people = pd.DataFrame({"user": [105, 103], "team": ["red", "blue"]})
    is_refund = "rows.body.str.contains('refund')"
    chosen, april = f"rows[{is_refund}]", "rows.month == 'April'"
    ways = [
        f"{chosen}.groupby('month').size()",
        f"{chosen}.reset_index(drop=True).month.value_counts()",
        f"{is_refund}.groupby(rows.month).mean()",
        f"{chosen}.groupby('month', as_index=False).agg(n=('body', 'count'))",
        f"{chosen}.groupby('month').user.value_counts()",
        f"{chosen}.merge(tables['people'], on='user').value_counts(['month', 'team'])",
        f"pd.crosstab({chosen}.month, {chosen}.user)",
        f"{chosen}.pivot_table(index='month', columns='user', values='body', aggfunc='count')",
        f"Counter({chosen}.month)",
        f"{{m: int(({is_refund} & (rows.month == m)).sum()) for m in rows.month.unique()}}",
        f"rows[{is_refund} & ({april})].shape[0]",
    ]
    model.plan("ways", "rows = tables['tickets']\n" + f"answer([str(each) for each in [{', '.join(ways)}]])")
    answer = workspace({"tickets": table(), "people": people}).ask("All the ways?")
    assert len(answer.figures) == len(ways)
    for figures in answer.figures:
        cell = next(
            n for n, key in enumerate(figures.keys) if key[:1] in ([], ["April"]) and figures.values[n]
        )
        assert (figures.table_name, figures.rows[figures.cells == cell].tolist()) == (
            "tickets",
            list(range(10)),
        )


def test_rows_that_cannot_be_traced_are_not_guessed(model, workspace):
    model.plan("many", TOPIC + "answer(sum(df.loc[n, 'topic'] == 'billing' for n in range(len(df))))")
    answer = workspace(table()).ask("How many?")
    assert (answer.value, answer.range, answer.figures) == (19, (17, 21), [])
