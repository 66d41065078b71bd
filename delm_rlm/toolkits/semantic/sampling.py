"""Label shares within a tolerance, from a growing random sample.

The sample sizes at which to look are planned before any row is judged, and a 5% risk is divided
among those looks and the labels. So all of a group's intervals hold together at 95%, wherever it stops.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from math import sqrt
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import pandas as pd

from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic.intervals import count_interval

Decision = Literal["winner"] | tuple[str, str] | None

RISK = 0.05
SMALLEST_LOOK = 40
COLUMNS = ["group", "label", "rows", "sampled", "share", "low", "high"]


class Sampler:
    """Each label's share of each group, with its interval. Without `groups`, all rows are group 0.

    Judge each array of row positions that `wanted` gives, and `add` the labels; None counts toward no label.
    A group stops when every share is within `tolerance` of both its bounds, or when `decide` is settled. A
    winner or a comparison is settled only if the intervals do not overlap: a near tie ends at the tolerance,
    and stays open.
    """

    def __init__(
        self,
        size: int,
        labels: Sequence[str],
        *,
        tolerance: float,
        seed: int = 0,  # one fixed seed keeps most of the sample when rows are appended
        groups: np.ndarray | None = None,
        decide: Decision = None,
    ) -> None:
        codes = np.zeros(size, dtype=int) if groups is None else np.asarray(groups)
        _check(size, labels, tolerance, codes, decide)
        # Sorting by random keys, unlike shuffling, keeps the order of old rows when more are appended.
        order = np.lexsort((np.random.default_rng(seed).random(size), codes))
        self._names, starts = np.unique(codes[order], return_index=True)
        self._samples = [_Sample(rows, labels, tolerance, decide) for rows in np.split(order, starts)[1:]]
        self._growing = self._samples

    def wanted(self) -> Iterator[np.ndarray]:
        while self._growing:
            yield np.concatenate([sample.next_rows() for sample in self._growing])

    def add(self, verdicts: Sequence[str | None]) -> None:
        sizes, unread = [len(sample.next_rows()) for sample in self._growing], iter(verdicts)
        if len(verdicts) != sum(sizes):
            raise ValueError(f"The judge gave {len(verdicts)} labels for {sum(sizes)} rows.")
        for sample, size in zip(self._growing, sizes, strict=True):
            sample.add(islice(unread, size))
        self._growing = [
            sample for sample in self._growing if not (sample.is_precise() or sample.is_decided())
        ]

    def recount(self, label_at: Callable[[int], str | None]) -> None:
        """The same sample, with other labels."""
        for sample in self._samples:
            sample.hits = Counter(filter(None, map(label_at, sample.rows[: sample.sampled])))
            sample.count()

    def shares(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                (name, label, len(sample.rows), sample.sampled, *sample.shares[label])
                for name, sample in zip(self._names, self._samples, strict=True)
                for label in sample.labels
            ],
            columns=COLUMNS,
        )


def estimate_shares(
    judge: Callable[[np.ndarray], Sequence[str | None]],
    size: int,
    labels: Sequence[str],
    counted_as: Callable[[int], str | None] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """With `counted_as`, the labels from `judge` only decide when to stop."""
    sampler = Sampler(size, labels, **options)
    for positions in sampler.wanted():
        sampler.add(list(judge(positions)))
    if counted_as:
        sampler.recount(counted_as)
    return sampler.shares()


class _Sample:
    """One group's rows in random order, and what the first of them say."""

    def __init__(self, rows: np.ndarray, labels: Sequence[str], tolerance: float, decide: Decision) -> None:
        self.rows, self.labels, self.tolerance, self.decide = rows, labels, tolerance, decide
        self.looks = _plan_looks(len(rows), RISK / len(labels), tolerance, early=decide is not None)
        self.sampled, self._risk = 0, 0.0
        self.hits: Counter[str] = Counter()
        self.shares: dict[str, tuple[float, float, float]] = {}

    def next_rows(self) -> np.ndarray:
        return np.sort(self.rows[self.sampled : self.looks[0][0]])

    def add(self, verdicts: Iterable[str | None]) -> None:
        self.sampled, self._risk = self.looks.pop(0)
        self.hits.update(verdict for verdict in verdicts if isinstance(verdict, str))
        if unknown := self.hits.keys() - self.labels:
            raise ValueError(f"The judge gave {min(unknown)!r}, which is not one of the labels.")
        self.count()

    def count(self) -> None:
        size = len(self.rows)
        for label in self.labels:
            share = self.hits[label] / self.sampled
            low, high = count_interval(self.hits[label], self.sampled, size, self._risk)
            self.shares[label] = share, min(share, low / size), max(share, high / size)

    def is_precise(self) -> bool:
        return all(
            max(share - low, high - share) <= self.tolerance for share, low, high in self.shares.values()
        )

    def is_decided(self) -> bool:
        if self.decide is None:
            return False
        rivals = self.labels if self.decide == "winner" else self.decide
        (_, lead, _), *rest = sorted((self.shares[label] for label in rivals), reverse=True)
        return all(high < lead for _, _, high in rest)


def _plan_looks(size: int, risk: float, tolerance: float, *, early: bool) -> list[tuple[int, float]]:
    """(rows judged by then, risk spent on one label) for each look."""
    # The main look has half the risk, and is large enough for the hardest share, one half. The normal
    # curve only sizes it, with 1 / n to spare; the intervals themselves are exact.
    z = NormalDist().inv_cdf(1 - risk / 4)
    main = bisect_left(
        range(size), True, lo=1, key=lambda n: z / 2 * sqrt(1 / n - 1 / size) + 1 / n <= tolerance
    )
    # Below about 6 / tolerance rows, not even a label that never occurs is within the tolerance.
    smallest = SMALLEST_LOOK if early else max(SMALLEST_LOOK, min(6 / tolerance, size / 2))
    halves = [main >> shift for shift in range(main.bit_length(), 0, -1) if main >> shift >= smallest]
    # The whole group is exact, so as a last resort it costs no risk.
    return [(rows, risk / 2 / len(halves)) for rows in halves] + [(main, risk / 2), (size, 0.0)]


def _check(size: int, labels: Sequence[str], tolerance: float, codes: np.ndarray, decide: Decision) -> None:
    if not 0 < tolerance < 1:
        raise InputError(
            f"The tolerance is a share between 0 and 1, such as 0.02 for two points, not {tolerance}."
        )
    if not len(labels) or len(set(labels)) < len(labels):
        raise InputError("Sampling needs at least one label, and each label only once.")
    if codes.shape != (size,) or (size and codes.dtype.kind not in "iu"):
        raise InputError(f"`groups` needs one integer code for each of the {size} rows.")
    if decide not in (None, "winner") and not (
        isinstance(decide, tuple | list) and len(decide) == len(set(decide) & set(labels)) == 2
    ):
        raise InputError(f'`decide` is "winner" or two different labels, not {decide!r}.')
