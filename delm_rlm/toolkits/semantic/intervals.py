"""Bounds on a true count, from a random sample or from a labeller that makes mistakes."""

from bisect import bisect_left
from functools import lru_cache
from math import exp, isqrt, lgamma

import numpy as np


@lru_cache(maxsize=65536)
def count_interval(hits: int, sampled: int, size: int, risk: float) -> tuple[int, int]:
    """Exact bounds on the hits in `size` rows, from a random sample; wrong with chance `risk` at most."""
    misses = sampled - hits
    return size - _most(misses, sampled, size, risk / 2), _most(hits, sampled, size, risk / 2)


def _most(hits: int, sampled: int, size: int, risk: float) -> int:
    """The largest total under which so few hits are still likelier than `risk`."""
    totals = range(hits * size // sampled, size - (sampled - hits) + 1)
    return totals[bisect_left(totals, True, lo=1, key=lambda n: _at_most(hits, sampled, size, n) <= risk) - 1]


def _at_most(hits: int, sampled: int, size: int, total: int) -> float:
    """The hypergeometric lower tail, for `hits` at or below the mean."""
    others = size - total
    last = _log_choose(total, hits) + _log_choose(others, sampled - hits) - _log_choose(size, sampled)
    # Terms more than ten standard deviations further down are too small to change the sum.
    k = np.arange(hits, max(0, sampled - others, hits - 5 * isqrt(sampled) - 10), -1, dtype=float)
    steps = k * (others - sampled + k) / ((total - k + 1) * (sampled - k + 1))
    return exp(last) * (1 + float(steps.cumprod().sum()))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def true_count_ranges(outcomes: np.ndarray, seen: np.ndarray) -> list[tuple[int, int]]:
    """A 95% range for each label: undo the mistakes, under many error rates that the examples allow.

    An outcome is a sure label or, last, unsure. `outcomes[label]` counts them over that label's held-out
    examples, and `seen` over the rows. A range is stretched, if need be, to hold its own sure count.
    """
    size = len(outcomes)
    random = np.random.default_rng(0)
    # A mistake that few examples happen not to show is still possible: allow each label one more.
    prior = np.full(outcomes.shape, 1 / (size - 1))
    prior[:, -1] = prior[np.diag_indices(size)] = 0.5
    draws = [_draw_true_counts(random.gamma(outcomes + prior) + 1e-12, seen, random) for _ in range(500)]
    # The middle 98%: on real data the middle 95% fell just short, as cross-validation is itself noisy.
    low, high = np.quantile(draws, [0.01, 0.99], axis=0).round()
    return [(int(min(a, sure)), int(max(b, sure))) for a, b, sure in zip(low, high, seen[:-1], strict=True)]


def _draw_true_counts(weights: np.ndarray, seen: np.ndarray, random: np.random.Generator) -> np.ndarray:
    rates = weights / weights.sum(axis=1, keepdims=True)
    totals = np.ones(len(rates))
    for _ in range(50):  # expectation-maximisation: the totals that best explain what was seen
        totals = totals * (rates @ (seen / (totals @ rates))) + 1e-9
    origins = rates.T * totals
    return random.multinomial(seen, origins / origins.sum(axis=1, keepdims=True)).sum(axis=0)
