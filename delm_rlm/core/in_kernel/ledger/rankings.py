"""Rankings as code holds them, in a column, a table, a mapping or a `key=` function; and the keys taken."""

from collections.abc import Hashable, ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.in_kernel.ledger.seen import ARRAYS, GROUPS, TABLES, flattened, is_number

MOST_KEYS, MOST_TAKEN, MOST_GROUPS = 200_000, 10_000, 200
PLACES = "#places"
"""The name of a ranking by several scores, which holds places instead."""
Ranking = pd.Series
"""Scores, by what they rank."""


class Scored:
    """Stands in for a `key=` function, and keeps what it says."""

    def __init__(self, key: Any) -> None:
        self._key = key
        self.scores: list[tuple[Any, Any]] = []

    def __call__(self, item: Any) -> Any:
        score = self._key(item)
        if len(self.scores) <= MOST_KEYS:
            self.scores.append((item, score))
        return score


def is_scores(values: Any) -> bool:
    is_column = isinstance(values, pd.Series | np.ndarray) and values.ndim == 1
    return is_column and len(values) > 1 and values.dtype.kind in "iufmM"


def is_sorted(column: Any) -> bool:
    return bool(column.dropna().is_monotonic_increasing or column.dropna().is_monotonic_decreasing)


def is_pair(item: Any) -> bool:
    """Of a name and its score."""
    return isinstance(item, tuple) and len(item) == 2 and any(map(is_number, item))


def score_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """A second score may settle a tie. The spelling of a name may not."""
    return [name for name in dict.fromkeys(names) if name in table.columns and is_scores(table[name])]


def of_table(table: pd.DataFrame, by: Sequence[str]) -> Ranking:
    if len(by) == 1:
        return table[by[0]]
    return table.groupby(list(by), sort=not is_sorted(table[by[0]]), dropna=False).ngroup().rename(PLACES)


def of_scored(scores: Iterable[tuple[Any, Any]]) -> Iterator[Ranking]:
    by_key = [(key_of(item), tuple(filter(is_number, flattened([score])))) for item, score in scores]
    if len(by_key) > 1 and all(figures for _, figures in by_key):
        keys, figures = zip(*by_key, strict=True)
        table = pd.DataFrame(figures, pd.Index(keys, tupleize_cols=False)).rename(columns=str)
        yield of_table(table, list(table.columns))


def of_value(value: Any) -> Iterator[Ranking]:
    if isinstance(value, GROUPS):
        if is_scores(value.obj) and len(value.obj) <= MOST_TAKEN and value.ngroups <= MOST_GROUPS:
            yield from (pd.Series(group) for _, group in value)
    elif is_scores(value):
        yield pd.Series(value)
    elif isinstance(value, Mapping | list | ItemsView) and len(value) <= MOST_KEYS:
        pairs = value.items() if isinstance(value, Mapping) else value
        if all(map(is_pair, pairs)):
            yield from of_scored((pair, pair[is_number(pair[1])]) for pair in pairs)


def of_modes(column: Any, result: Any) -> Ranking | None:
    """If the result is all the most frequent values of the column, and there are several."""
    if not (isinstance(column, pd.Series) and isinstance(result, pd.Series) and result.dtype == column.dtype):
        return None
    if not 1 < len(result) <= min(MOST_GROUPS, len(column) / 2):
        return None
    counts = column.value_counts()
    top = counts[counts == counts.max()]
    return top if len(top) == len(result) and set(top.index) == set(result) else None


def key_of(item: Any) -> Any:
    if is_pair(item):
        return item[not is_number(item[1])]
    return item if isinstance(item, Hashable) else repr(item)


def keys_in(result: Any) -> list[Any]:
    if isinstance(result, pd.Series) and result.dtype == object and is_number(result.name):
        return [result.name]  # a table's row
    if isinstance(result, (*TABLES, *ARRAYS, list, Mapping, KeysView)):
        is_flat = isinstance(result, TABLES) or getattr(result, "ndim", 1) == 1
        if not is_flat or len(result) > MOST_TAKEN:
            return []
        return list(result.index) if isinstance(result, TABLES) else list(map(key_of, result))
    return [key_of(result)] if isinstance(result, Hashable) and not callable(result) else []
