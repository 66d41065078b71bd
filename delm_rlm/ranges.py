"""Row positions, as an array and as `[start, stop)` pairs."""

from collections.abc import Sequence

import numpy as np

_AT_ONCE = 50_000


def positions(ranges: Sequence[Sequence[int]]) -> np.ndarray:
    return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in ranges)])


def size_of(ranges: Sequence[Sequence[int]]) -> int:
    return sum(stop - start for start, stop in ranges)


def to_ranges(chosen: np.ndarray) -> list[list[int]]:
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs if len(run)]


def is_in(numbers: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    found = np.zeros(len(numbers), bool)
    for start in range(0, len(numbers) if len(ascending) else 0, _AT_ONCE):
        some = numbers[start : start + _AT_ONCE]
        found[start : start + _AT_ONCE] = ascending.take(ascending.searchsorted(some), mode="clip") == some
    return found
