"""Row positions, as an array and as `[start, stop)` pairs."""

from collections.abc import Sequence

import numpy as np


def positions(ranges: Sequence[Sequence[int]]) -> np.ndarray:
    return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in ranges)])


def size_of(ranges: Sequence[Sequence[int]]) -> int:
    return sum(stop - start for start, stop in ranges)


def to_ranges(chosen: np.ndarray) -> list[list[int]]:
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs if len(run)]
