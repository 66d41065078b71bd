"""How often sampled intervals hold the true shares, and how many rows they take.

python benchmarks/sampling_coverage.py [--simulations 1000]
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd

from delm_rlm.toolkits.semantic.sampling import Decision, estimate_shares


class Case(NamedTuple):
    shares: list[float]  # what they leave over has no label
    size: int = 50_000
    tolerance: float = 0.02
    in_order: bool = False
    groups: int = 1
    decide: Decision = None


CASES = {
    "even split": Case([0.5, 0.5]),
    "rare classes": Case([0.979, 0.02, 0.001], tolerance=0.01),
    "sorted file": Case([0.5, 0.25, 0.15, 0.1], in_order=True),
    "small file": Case([0.6, 0.3, 0.1], size=800, tolerance=0.05),
    "unlabelled rows": Case([0.4, 0.3, 0.1]),
    "ten labels": Case([0.1] * 10),
    "five groups, sorted": Case([0.55, 0.4, 0.05], tolerance=0.05, in_order=True, groups=5),
    "clear winner": Case([0.5, 0.25, 0.15, 0.1], decide="winner"),
    "near tie, winner": Case([0.451, 0.449, 0.1], decide="winner"),
    "near tie, comparison": Case([0.38, 0.315, 0.305], in_order=True, decide=("1", "2")),
}
MILLION = {
    "50/50": [0.5, 0.5],
    "87/13": [0.87, 0.13],
    "ten even labels": [0.1] * 10,
    "ten labels, one of them half": [0.5] + [0.5 / 9] * 9,
}


def simulate(case: Case, seed: int) -> pd.DataFrame:
    """A row for each group: whether all its intervals held, and the share of its rows judged."""
    random = np.random.default_rng([seed, 1])  # apart from the sampler's own stream
    labels = [str(index) for index in range(len(case.shares))]
    codes = np.searchsorted(np.cumsum(case.shares), (np.arange(case.size) + 0.5) / case.size)
    truth = np.array([*labels, None])[codes if case.in_order else random.permutation(codes)]
    weights = 3.0 ** np.arange(case.groups)
    groups = random.choice(case.groups, case.size, p=weights / weights.sum())
    table = estimate_shares(
        truth.take, case.size, labels, tolerance=case.tolerance, seed=seed, groups=groups, decide=case.decide
    )
    true = [
        np.mean(truth[groups == group] == label)
        for group, label in zip(table.group, table.label, strict=True)
    ]
    table = table.assign(
        covered=(table.low <= true) & (table.high >= true), judged=table.sampled / table.rows
    )
    return table.groupby("group")[["covered", "judged"]].min()


def run(simulations: int) -> pd.DataFrame:
    names = [list(CASES)[seed % len(CASES)] for seed in range(simulations)]
    return pd.concat([simulate(CASES[name], seed).assign(case=name) for seed, name in enumerate(names)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000)
    results = run(parser.parse_args().simulations)
    print(f"{'case':30}{'covered':>9}{'judged':>9}")
    for name, rows in [*results.groupby("case", sort=False), ("all", results)]:
        print(f"{name:30}{rows.covered.mean():9.1%}{rows.judged.median():9.1%}")
    print("\nA million rows to one point")
    for name, shares in MILLION.items():
        print(f"{name:39}{simulate(Case(shares, 1_000_000, 0.01), seed=0).judged.max():9.2%}")


if __name__ == "__main__":
    main()
