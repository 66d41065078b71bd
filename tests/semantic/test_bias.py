import runpy
from math import comb
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.toolkits.semantic.bias import corrected, draw

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "check_coverage.py"))
Case = BENCHMARK["Case"]


def check(labels, gold, drawn, *, groups=None, sizes=None, known=(), label_count=2):
    """Correct the counts of a model that has no doubts. `known` rows were labelled but not drawn."""
    groups = np.zeros(len(labels), dtype=int) if groups is None else groups
    weights, truth = np.zeros(len(labels)), np.full(len(labels), -1)
    weights[list(drawn)] = 1
    truth[[*drawn, *known]] = gold[[*drawn, *known]]
    sizes = np.bincount(groups) if sizes is None else np.array(sizes)
    return corrected(labels, np.zeros(len(labels), dtype=bool), weights, truth, groups, sizes, label_count)


def test_a_larger_draw_extends_a_smaller_one_with_each_stratums_lowest_rows():
    random = np.random.default_rng(0)
    labels, doubtful, order = random.integers(0, 77, 5000), random.random(5000) < 0.05, random.random(5000)
    first, more = draw(labels, doubtful, order, 100), draw(labels, doubtful, order, 200)
    assert len(set(more)) == 200 and list(first) == list(more[:100])
    for row in more:
        earlier = (labels == labels[row]) & (doubtful == doubtful[row]) & (order < order[row])
        assert set(np.flatnonzero(earlier)) <= set(more)
    assert sorted(draw(labels, doubtful, order, 9999)) == list(range(5000))
    assert len(draw(labels[:0], doubtful[:0], order[:0], 100)) == 0


def test_a_rows_chance_depends_on_its_doubt_but_not_on_the_size_of_its_stratum():
    random = np.random.default_rng(0)
    labels = np.append(np.zeros(500, dtype=int), 1 + np.arange(500) // 2)
    doubtful = np.arange(1000) < 40
    drawn = np.concatenate([draw(labels, doubtful, random.random(1000), 54) for _ in range(200)])
    chances = np.bincount(drawn, minlength=1000) / 200
    assert [part.mean() for part in np.split(chances, [40, 500])] == pytest.approx(
        [0.15, 0.05, 0.05], rel=0.05
    )


def test_mistakes_are_weighted_by_the_rows_they_stand_for():
    doubtful = np.arange(1000) < 100
    weights = ((np.arange(1000) < 50) | (np.arange(1000) >= 950)).astype(float)
    truth, zeros = np.where(weights > 0, doubtful, -1), np.zeros(1000, dtype=int)
    found = corrected(zeros, doubtful, weights, truth, zeros, np.array([1000]), 2)
    assert found.accuracy[0] == pytest.approx(0.9)
    assert found.counts[:, 0].tolist() == [900, 100]


def test_a_text_drawn_once_counts_once_however_often_it_occurs():
    zeros, weights = np.zeros(10_000, dtype=int), np.zeros(10_000)
    weights[:20], weights[20:119] = 1 / 20, 1
    truth = np.where(weights > 0, np.arange(10_000) < 20, -1)
    found = corrected(zeros, zeros > 0, weights, truth, zeros, np.array([10_000]), 2)
    assert found.counts[1, :2].tolist() == [100, 20]


def test_rows_that_were_not_drawn_only_rule_out_impossible_counts():
    labels, gold = np.zeros(1000, dtype=int), (np.arange(1000) >= 900) | (np.arange(1000) < 5)
    plain = check(labels, gold, range(100)).counts[1]
    picked = check(labels, gold, range(100), known=range(970, 1000)).counts[1]
    assert plain[1] < 35 and picked.tolist() == [plain[0], 35, plain[2]]


def test_without_a_drawn_row_anything_is_possible():
    labels = np.arange(300) % 2
    found = check(labels, labels, range(100), groups=np.arange(300) // 200, sizes=[200, 100, 50])
    assert found.by_group[1:, 0].tolist() == [[50, 0, 100], [25, 0, 50]]
    assert check(labels, labels, []).accuracy[1:] == (0, 1)


def test_labelling_only_part_of_a_group_adds_its_own_error():
    labels = np.arange(400) % 2
    estimate, low, high = check(labels, labels, range(400), sizes=[100_000]).counts[0]
    assert estimate == 50_000 and 44_000 < low < 45_100 and 54_900 < high < 56_000


def test_the_share_of_doubtful_rows_is_itself_uncertain_when_only_part_is_labelled():
    zeros, doubtful = np.zeros(400, dtype=int), np.arange(400) < 40
    found = corrected(zeros, doubtful, np.ones(400), doubtful.astype(int), zeros, np.array([100_000]), 2)
    assert found.accuracy[1] < 0.87 and found.accuracy[2] > 0.927  # a plain sample's bounds for 360 of 400
    assert found.counts[1, 1] < 7300 and found.counts[1, 2] > 13_300


@pytest.mark.parametrize("sample", [10, 100])
def test_the_bounds_hold_95_percent_at_every_rate_of_mistakes(sample):
    labels, hits, rates = np.zeros(sample, dtype=int), np.arange(sample + 1), np.linspace(0, 1, 1001)[:, None]
    results = [check(labels, hits[:-1] < found, range(sample), sizes=[10**7]) for found in hits]
    _, low, high = np.transpose([result.accuracy for result in results])
    chances = [float(comb(sample, found)) for found in hits] * (1 - rates) ** hits * rates ** (sample - hits)
    assert (chances * ((low <= rates) & (rates <= high))).sum(axis=1).min() >= 0.95


def test_a_sample_without_mistakes_allows_little_more_than_the_rule_of_three():
    zeros = np.zeros(10_000, dtype=int)
    assert 295 <= check(zeros, zeros, range(100)).counts[1, 2] <= 315


def test_sure_and_doubtful_rows_share_one_allowance_for_unseen_mistakes():
    zeros, drawn = np.zeros(10_000, dtype=int), np.arange(10_000) % 100 == 0
    found = corrected(
        zeros, np.arange(10_000) < 5000, drawn.astype(float), drawn - 1, zeros, np.array([10_000]), 2
    )
    assert 290 <= found.counts[1, 2] <= 315


@pytest.mark.parametrize(("label_count", "share"), [(2, 0.9), (12, 0.125)])
def test_intervals_cover_mistakes_that_all_go_one_way_without_doubt(label_count, share):
    assert BENCHMARK["sweep"](label_count, share, 100).min() >= 95


@pytest.mark.parametrize(
    ("case", "widest"),
    [
        (Case("", 0.98), 0.5),
        (Case("", 0.9, "one group", doubt=0, needless_doubt=0), 0.7),
        (Case("", 0.8, "to one", labelled=200), 1.5),
    ],
)
def test_intervals_cover_a_biased_labeller(case, widest):
    world = BENCHMARK["build"](case, np.arange(2000) % 4, np.random.default_rng(0))
    found = BENCHMARK["measure"](case, world, 100, 100, 0)
    assert min(found["label"], found["cell"], found["accuracy"]) >= 94
    assert found["width"] <= widest


ROW = st.tuples(*[st.integers(0, 2)] * 3, st.booleans(), st.sampled_from([0, 0.25, 1]), st.booleans())


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(ROW, max_size=25), st.lists(st.sampled_from([0, 0, 1, 500]), min_size=3, max_size=3))
def test_estimates_add_up_inside_their_bounds_and_a_full_sample_is_exact(rows, unlabelled):
    table = np.array(rows, dtype=float).reshape(-1, 6).T
    (labels, gold, groups), doubtful, weights = table[:3].astype(int), table[3] > 0, table[4]
    truth, sizes = np.where(weights + table[5] > 0, gold, -1), np.bincount(groups, minlength=3)
    found = corrected(labels, doubtful, weights, truth, groups, sizes + unlabelled, 3)
    for estimate, low, high in (found.counts.T, found.by_group.T, np.array(found.accuracy)):
        assert np.all((low >= 0) & (low <= estimate) & (estimate <= high))
    assert (found.by_group[..., 0].sum(axis=1) == sizes + unlabelled).all()
    assert (found.by_group[..., 0].sum(axis=0) == found.counts[:, 0]).all()

    exact = corrected(labels, doubtful, np.ones(len(rows)), gold, groups, sizes, 3)
    assert (exact.by_group == np.bincount(3 * groups + gold, minlength=9).reshape(3, 3, 1)).all()
    assert (exact.counts == np.bincount(gold, minlength=3)[:, None]).all()
    assert not rows or exact.accuracy == ((labels == gold).mean(),) * 3
