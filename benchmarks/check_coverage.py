"""How often corrected counts hold the true ones, and how wide they are beside a plain sample's.

python benchmarks/check_coverage.py FOLDER [--simulations 1000] [--seed 0] [--samples 100 300]

FOLDER holds ag_news.csv, banking77.csv and sms_spam.csv, each with a `label` column. Gold labels stand in
for the user, and the labellers are simulated. A case fixes the model's labels; a simulation draws a sample.
A sweep of the method's worst case follows. It needs no data, and its coverage is exact, not simulated.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from delm_rlm.toolkits.semantic.bias import corrected, draw
from delm_rlm.toolkits.semantic.intervals import count_interval


class Case(NamedTuple):
    data: str
    right: float
    errors: str = "even"  # or "to one" label, or all in "one group"
    doubt: float = 0.53  # the share of mistakes marked doubtful; on a real run, 29 of 55
    needless_doubt: float = 0.013  # the share of right rows marked doubtful; on that run, 34 of 2,637
    rare: bool = False  # the last label is cut to 1% of the rows, and the model misses half of it
    groups: int = 4
    labelled: int = 0  # the model labels only this many rows of each group, as with --tolerance
    kept: float = 1.0  # the user stops after this share of the sample


NO_DOUBT: dict[str, Any] = {"doubt": 0.0, "needless_doubt": 0.0}
CASES = {
    "even": [Case("ag_news", right) for right in (0.7, 0.9, 0.95, 0.98, 0.99)]
    + [Case("sms_spam", right) for right in (0.7, 0.95, 0.99)]
    + [Case("banking77", right) for right in (0.7, 0.95)],
    "even, no doubt": [Case("ag_news", right, **NO_DOUBT) for right in (0.7, 0.95, 0.99)],
    "to one": [Case("ag_news", right, "to one") for right in (0.7, 0.95)]
    + [Case("sms_spam", 0.95, "to one"), Case("banking77", 0.95, "to one")],
    "to one, no doubt": [Case("ag_news", right, "to one", **NO_DOUBT) for right in (0.8, 0.96)],
    "rare": [Case("ag_news", 0.98, rare=True), Case("sms_spam", 0.99, rare=True)],
    "rare, no doubt": [Case("ag_news", 0.9, rare=True, **NO_DOUBT)],
    "one of 12 groups": [Case("ag_news", 0.97, "one group", groups=12)],
    "one group, no doubt": [Case("sms_spam", 0.9, "one group", **NO_DOUBT)],
    "tolerance": [Case("ag_news", right, "to one", labelled=400) for right in (0.8, 0.98)],
    "stops halfway": [Case("ag_news", 0.9, "to one", kept=0.5)],
}


class World(NamedTuple):
    gold: np.ndarray
    labels: np.ndarray
    doubtful: np.ndarray
    groups: np.ndarray


def build(case: Case, gold: np.ndarray, random: np.random.Generator) -> World:
    """Label 0 is the commonest. Groups differ up to threefold in size, and a lot in their mix of labels."""
    last = gold.max()
    if case.rare:
        others = gold[gold != last]
        gold = np.append(others, np.full(len(others) // 99, last))
    mixes = random.dirichlet(np.linspace(0.5, 1.5, case.groups), last + 1).cumsum(axis=1)
    groups = (random.random((len(gold), 1)) > mixes[gold, :-1]).sum(axis=1)
    mistakes = round((1 - case.right) * len(gold))
    labels = gold.copy()
    exposed = gold != 0 if case.errors != "even" else np.full(len(gold), True)
    if case.errors == "one group":
        enough = np.flatnonzero(np.bincount(groups) >= mistakes)
        exposed = groups == enough[np.bincount(groups)[enough].argmin()]
    if case.rare:
        labels[np.flatnonzero(gold == last)[::2]] = 0
        mistakes -= (labels != gold).sum()
        exposed &= gold != last
    wrong = random.choice(np.flatnonzero(exposed), mistakes, replace=False)
    shifts = random.integers(1, last + 1, mistakes) if case.errors == "even" else 1
    labels[wrong] = 0 if case.errors == "to one" else (gold[wrong] + shifts) % (last + 1)
    doubtful = random.random(len(gold)) < np.where(labels != gold, case.doubt, case.needless_doubt)
    return World(gold, labels, doubtful, groups)


def plain_width(true: np.ndarray, sample: int, random: np.random.Generator) -> np.ndarray:
    """The width of each [group, label] count's exact interval, from a simple random sample of all rows."""
    hits = random.multivariate_hypergeometric(true.ravel(), sample).reshape(true.shape)
    widths = np.empty(true.shape)
    for group in range(len(true)):
        found = [int(count) for count in np.take(hits, group, axis=0)]
        drawn, size = sum(found), int(true[group].sum())
        ends = [count_interval(count, drawn, size, 0.05) if drawn else (0, size) for count in found]
        widths[group] = [high - low for low, high in ends]
    return widths


def measure(case: Case, world: World, sample: int, simulations: int, seed: int) -> dict[str, float]:
    """The worst coverage of any label, any cell and the accuracy; and mean widths over a plain sample's."""
    random = np.random.default_rng([seed, sample])
    true = np.zeros((case.groups, world.gold.max() + 1), dtype=int)
    np.add.at(true, (world.groups, world.gold), 1)
    totals, sizes, right = true.sum(axis=0), true.sum(axis=1), (world.gold == world.labels).mean()
    members = [np.flatnonzero(world.groups == group) for group in range(case.groups)]
    results = []
    for _ in range(simulations):
        gold, labels, doubtful, groups = world
        if case.labelled:
            given = np.concatenate([random.permutation(rows)[: case.labelled] for rows in members])
            gold, labels, doubtful, groups = (column[given] for column in world)
        drawn = draw(labels, doubtful, random.random(len(gold)), sample)
        drawn = random.permutation(drawn)[: round(case.kept * sample)]
        weights = np.bincount(drawn, minlength=len(gold)).astype(float)
        truth = np.where(weights > 0, gold, -1)
        found = corrected(labels, doubtful, weights, truth, groups, sizes, len(totals))
        results.append(
            (
                (found.counts[:, 1] <= totals) & (totals <= found.counts[:, 2]),
                (found.by_group[..., 1] <= true) & (true <= found.by_group[..., 2]),
                found.accuracy[1] <= right <= found.accuracy[2],
                found.counts[:, 2] - found.counts[:, 1],
                found.by_group[..., 2] - found.by_group[..., 1],
                plain_width(totals[None], len(drawn), random)[0],
                plain_width(true, len(drawn), random),
            )
        )
    label, cell, accuracy, width, cell_width, plain, cell_plain = (
        np.mean(column, axis=0) for column in zip(*results, strict=True)
    )
    return {
        "label": 100 * label.min(),
        "cell": 100 * cell.min(),
        "accuracy": 100 * accuracy,
        "width": width.sum() / plain.sum(),
        "worst": (width / plain).max(),
        "cells": cell_width.sum() / cell_plain.sum(),
    }


def sweep(label_count: int, share: float, sample: int, rows: int = 8000) -> np.ndarray:
    """Exact coverage, %, of the worst label, the worst cell and the accuracy, at their worst rate.

    The model gives label 0 to `share` of the rows and has no doubts. Every mistake is such a row whose
    true label is 1, and their number steps by one from 0.5% to 12% of all rows.
    """
    exposed, groups = round(share * rows), np.zeros(rows, dtype=int)
    labels = np.append(groups[:exposed], 1 + np.arange(rows - exposed) % (label_count - 1))
    drawn = draw(labels, groups > 0, np.random.default_rng(0).random(rows), sample)
    weights, at_risk = np.bincount(drawn, minlength=rows).astype(float), drawn[drawn < exposed]
    mistakes = np.arange(rows // 200, rows * 12 // 100 + 1)
    true = np.bincount(labels) + np.outer(mistakes, [-1, 1] + [0] * (label_count - 2))
    log_factorial = np.append(0, np.log(np.arange(1, rows + 1)).cumsum())

    def log_choose(n: Any, k: int) -> np.ndarray:
        return np.where(k <= n, log_factorial[n] - log_factorial[k] - log_factorial[n - k], -np.inf)

    covered = np.zeros((len(mistakes), 2 * label_count + 1))
    right = (rows - mistakes) / rows
    for hits in range(len(at_risk) + 1):
        truth = np.where(weights > 0, labels, -1)
        truth[at_risk[:hits]] = 1
        found = corrected(labels, groups > 0, weights, truth, groups, np.array([rows]), label_count)
        _, low, high = np.vstack([found.counts, found.by_group[0], found.accuracy]).T
        ways = log_choose(mistakes, hits) + log_choose(exposed - mistakes, len(at_risk) - hits)
        chance, wanted = np.exp(ways - log_choose(exposed, len(at_risk))), np.c_[true, true, right]
        covered += chance[:, None] * ((low <= wanted) & (wanted <= high))
    return 100 * np.minimum.reduceat(covered.min(axis=0), [0, label_count, 2 * label_count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, nargs="+", default=[100, 300])
    options = parser.parse_args()
    print("Gold labels stand in for the user. Coverage, %: the worst label, the worst cell, the accuracy.")
    print("Width over a plain sample's: all labels, the worst label, all cells. * marks a missed target.")
    headings = "".join(f" | n={size:<4} label  cell   acc  all  worst cells" for size in options.samples)
    print(f"{'labeller':<20}{'data':<10}right{headings}")
    cases = [(name, case) for name, family in CASES.items() for case in family]
    for index, (name, case) in enumerate(cases):
        names = pd.read_csv(options.folder / f"{case.data}.csv")["label"]
        gold = names.value_counts().index.get_indexer(pd.Index(names))
        seed = options.seed * 1000 + index
        world = build(case, gold, np.random.default_rng(seed))
        line = f"{name:<20}{case.data:<10}{case.right:>5.0%}"
        for size in options.samples:
            figures = list(measure(case, world, size, options.simulations, seed).values())
            line += " |" + " " * 8 + "".join(f"{x:5.1f}{' *'[int(x < 94)]}" for x in figures[:3])
            line += "".join(f"{x:4.2f}{' *'[int(x > 0.5 and case.right >= 0.95)]} " for x in figures[3:])
        print(line.rstrip(), flush=True)
    print("\nMistakes one way, out of one label, with no doubt: the lowest exact coverage from 0.5% to 12%.")
    print("labels  its share" + "".join(f" | n={size:<4} label  cell   acc " for size in options.samples))
    for label_count, share in product((2, 4, 12), (0.125, 0.25, 0.5, 0.9)):
        line = f"{label_count:>6}{share:>11.1%}"
        for size in options.samples:
            lowest = sweep(label_count, share, size)
            line += " |" + " " * 8 + "".join(f"{x:5.1f}{' *'[int(x < 94.5)]}" for x in lowest)
        print(line.rstrip(), flush=True)


if __name__ == "__main__":
    main()
