import runpy
from fractions import Fraction
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic.intervals import count_interval
from delm_rlm.toolkits.semantic.sampling import estimate_shares


class Judge:
    """Knows every label, from a file sorted by label, and records what it is asked."""

    def __init__(self, **counts):
        self.labels = list(counts)
        self.truth = np.repeat(np.array(self.labels, dtype=object), list(counts.values()))
        self.calls = []

    def __call__(self, positions):
        self.calls.append(positions)
        return self.truth[positions]

    def estimate(self, tolerance=0.02, seed=1, **options):
        self.calls = []
        return estimate_shares(self, len(self.truth), self.labels, tolerance=tolerance, seed=seed, **options)

    @property
    def asked(self):
        return np.concatenate(self.calls).tolist()


def widest(table):
    return max((table.high - table.share).max(), (table.share - table.low).max())


@pytest.mark.parametrize(("size", "sampled"), [(30, 1), (30, 29), (30, 30), (60, 20), (300, 120)])
def test_bounds_match_exact_arithmetic(size, sampled):
    risk = 0.0123
    ways = np.array(
        [[comb(n, k) * comb(size - n, sampled - k) for k in range(sampled + 1)] for n in range(size + 1)],
        dtype=object,
    )
    rarest = Fraction(risk) / 2 * comb(size, sampled)
    for hits in range(0, sampled + 1, 1 + sampled // 30):
        likely = [n for n, row in enumerate(ways) if min(row[: hits + 1].sum(), row[hits:].sum()) > rarest]
        assert count_interval(hits, sampled, size, risk) == (likely[0], likely[-1])


def test_intervals_cover_in_simulation():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sampling_coverage.py"))
    assert benchmark["run"](200).covered.mean() >= 0.95


def test_a_million_rows_to_one_point_take_under_three_percent():
    judge = Judge(half=500_000, **dict.fromkeys("abcdefghij", 50_000))
    table = judge.estimate(0.01)
    assert widest(table) <= 0.01
    assert len(set(judge.asked)) == len(judge.asked) == table.sampled[0] <= 30_000
    assert len(judge.calls) <= 6


@pytest.mark.parametrize("size", [400, 5_000, 100_000])
@pytest.mark.parametrize("tolerance", [0.3, 0.1, 0.03])
def test_the_hardest_shares_need_no_full_count(size, tolerance):
    for percent in (50, 47, 44, 40):
        table = Judge(a=size * percent // 100, b=size * (100 - percent) // 100).estimate(tolerance, percent)
        assert widest(table) <= tolerance
        assert table.sampled[0] < size


def test_a_tighter_tolerance_reuses_the_rows_already_judged():
    judge = Judge(a=30_000, b=20_000)
    first = judge.estimate(0.05)
    loose = set(judge.asked)
    pd.testing.assert_frame_equal(judge.estimate(0.05), first)
    judge.estimate(0.02)
    assert loose < set(judge.asked)
    judge.estimate(0.05, seed=2)
    assert loose != set(judge.asked)


def test_appending_rows_keeps_nearly_all_of_the_sample():
    before, after = Judge(a=25_000, b=25_000), Judge(a=25_000, b=25_500)
    before.estimate()
    after.estimate()
    assert len(set(after.asked) - set(before.asked)) < 0.03 * len(after.asked)


def test_groups_stop_apart_and_a_small_one_is_exact():
    judge = Judge(a=10, b=20_020, c=20_000)
    groups = np.repeat([7, -1, 3], [30, 10_000, 30_000])
    table = judge.estimate(groups=groups).set_index(["group", "label"])
    assert table.loc[7, "a"].tolist() == [30, 30, 1 / 3, 1 / 3, 1 / 3]
    assert table.loc[-1, "b"].share == 1 > table.loc[-1, "b"].low
    assert table.loc[-1, "b"].sampled < table.loc[3, "b"].sampled < table.loc[3, "b"].rows == 30_000
    assert widest(table) <= 0.02
    assert set(groups[judge.calls[0]]) == {7, -1, 3}


def test_rows_with_no_label_count_toward_none():
    table = estimate_shares(lambda rows: ["a", None, pd.NA, "a"], 4, ["a", "b"], tolerance=0.01, seed=0)
    assert table.share.tolist() == table.high.tolist() == [0.5, 0]


@pytest.mark.parametrize("decide", ["winner", ("b", "a")])
def test_a_clear_lead_is_decided_early(decide):
    a, b, _ = Judge(a=70_000, b=20_000, c=10_000).estimate(0.01, decide=decide).itertuples()
    assert a.low > b.high
    assert a.sampled < 300


def test_a_near_tie_stops_at_the_tolerance_and_stays_open():
    table = Judge(a=70_000, b=15_010, c=14_990).estimate(decide=("b", "c"))
    assert widest(table) <= 0.02
    assert table.low[1:].max() < table.high[1:].min()


def test_no_rows_give_an_empty_table():
    judge = Judge(a=0, b=0)
    table = judge.estimate()
    assert list(table) == ["group", "label", "rows", "sampled", "share", "low", "high"]
    assert table.empty and not judge.calls


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": 0}, "tolerance"),
        ({"tolerance": 2}, "tolerance"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"groups": np.zeros(3, dtype=int)}, "groups"),
        ({"groups": np.full(10, np.nan)}, "groups"),
        ({"decide": "ab"}, "decide"),
        ({"decide": ("a", "a")}, "decide"),
        ({"decide": ("a", "z")}, "decide"),
    ],
)
def test_bad_arguments_are_refused_before_any_row_is_judged(options, cause):
    judge = Judge(a=5, b=5)
    with pytest.raises(InputError, match=cause):
        judge.estimate(**options)
    assert not judge.calls


@pytest.mark.parametrize(("verdicts", "cause"), [(["a"], "1 labels for 2 rows"), (["a", "z"], "'z'")])
def test_a_faulty_judge_is_an_error(verdicts, cause):
    with pytest.raises(ValueError, match=cause):
        estimate_shares(lambda rows: verdicts, 2, ["a", "b"], tolerance=0.1, seed=0)
