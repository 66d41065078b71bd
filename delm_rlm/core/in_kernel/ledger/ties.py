"""The rule on ties: an operation takes the top or the bottom of a ranking, and leaves an equal behind."""

import ast
from collections.abc import Hashable, ItemsView, Iterator, KeysView, Mapping
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.in_kernel.ledger.seen import ARRAYS, GROUPS, TABLES, Remark, Seen, flattened, is_number
from delm_rlm.values import as_text

MOST_KEYS, MOST_TAKEN, MOST_GROUPS, MOST_NAMED = 200_000, 1000, 200, 10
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


class Ties:
    def __init__(self) -> None:
        self._sorted_by: set[str] = set()
        self._heirs: dict[int, tuple[Any, Ranking]] = {}
        """Results that have lost their scores, or a part of them, each with the ranking that it came from."""

    def __call__(self, seen: Seen) -> Iterator[Remark]:
        subject, result = seen.subject, seen.result
        if isinstance(result, pd.DataFrame) and result.columns.nlevels == 1:
            self._sorted_by.update(w for w in seen.words if w in result.columns and _is_ranked(result[w]))
        if seen.is_selection or result is None or isinstance(result, (float, bool, *GROUPS)):
            return
        if _is_column_of(subject, result):
            for ranking in self._rankings(seen) if result.dtype.kind == "O" else ():
                if len(ranking) == len(result):  # a column of names, from a sorted table
                    self._bequeath(result, ranking.set_axis(pd.Index(result)))
            return
        for ranking, keys in self._picks(seen):
            is_taken = ranking.index.to_flat_index().isin(keys)
            if not is_taken.any() or (not isinstance(subject, GROUPS) and is_taken.sum() < len(set(keys))):
                continue
            tied = None if is_taken.all() else _tied(ranking, is_taken)
            if tied is not None and not set(seen.words) & set(ranking.index[tied]):
                yield _remark(seen, ranking, tied & is_taken, tied & ~is_taken)
            if is_taken.all() or tied is not None:
                self._bequeath(result, ranking)
        if (modes := _modes(seen)) is not None:
            self._bequeath(result, modes)

    def _bequeath(self, heir: Any, ranking: Ranking) -> None:
        if isinstance(heir, (*ARRAYS, list, KeysView)) and len(heir) <= MOST_KEYS:
            self._heirs = dict(list(self._heirs.items())[-7:]) | {id(heir): (heir, ranking)}

    def _picks(self, seen: Seen) -> Iterator[tuple[Ranking, list[Any]]]:
        """Each ranking that the operation may have taken from, with the keys in its result."""
        subject, result = seen.subject, seen.result
        if isinstance(subject, pd.DataFrame) and isinstance(result, pd.Series) and len(result) <= MOST_GROUPS:
            for table in (subject, subject.T) if len(subject) <= MOST_TAKEN else ():
                if result.index.equals(table.columns) and result.isin(table.index).all():  # one for each line
                    lines = (table.iloc[:, at] for at in range(len(result)))
                    yield from (
                        (line, [key]) for line, key in zip(lines, result, strict=True) if _is_scores(line)
                    )
        for ranking in self._rankings(seen) if (keys := _keys(result)) else ():
            if is_number(result) and result in (len(ranking), ranking.max(), ranking.min()):
                continue  # a size or a score, which only looks like a key
            if (
                isinstance(subject, ARRAYS + GROUPS)
                and isinstance(result, pd.Series)
                and not result.isin(ranking).all()
            ):
                yield ranking, list(result)  # its values are keys
            elif is_number(result) and ranking.index.dtype.kind != "i" and not seen.words:
                places = {int(ranking.argmax()), int(ranking.argmin())}
                yield ranking, [ranking.index[place] for place in places if place == result]
            else:
                yield ranking, keys

    def _rankings(self, seen: Seen) -> Iterator[Ranking]:
        subject = seen.subject
        if scored := next((each.scores for each in seen.operands if isinstance(each, Scored)), None):
            yield from _from_pairs([(_key(item), score) for item, score in scored])
        elif id(subject) in self._heirs:
            yield self._heirs[id(subject)][1]
        elif isinstance(subject, pd.DataFrame):
            for name in sorted({*self._sorted_by, *seen.words}.intersection(subject.columns)):
                if _is_scores(subject[name]) and (name in seen.words or _is_ranked(subject[name])):
                    yield subject[name]
        elif isinstance(subject, GROUPS):
            if (
                subject.ngroups <= MOST_GROUPS
                and _is_scores(subject.obj)
                and len(subject.obj) <= MOST_TAKEN * 10
            ):
                yield from (pd.Series(group) for _, group in subject)
        elif isinstance(subject, pd.Series | np.ndarray):
            yield from [pd.Series(subject)] if _is_scores(subject) else []
        elif isinstance(subject, Mapping):
            yield from _from_pairs(list(subject.items())) if len(subject) <= MOST_KEYS else ()
        elif (
            isinstance(subject, list | ItemsView)
            and len(subject) <= MOST_KEYS
            and all(map(_is_pair, subject))
        ):
            yield from _from_pairs([(_key(pair), pair[is_number(pair[1])]) for pair in subject])


def _is_column_of(table: Any, column: Any) -> bool:
    is_pair = isinstance(table, pd.DataFrame) and isinstance(column, pd.Series)
    return is_pair and column.name in table.columns and column.index.is_(table.index)


def _is_scores(values: Any) -> bool:
    is_column = isinstance(values, pd.Series | np.ndarray) and values.ndim == 1
    return is_column and len(values) > 1 and values.dtype.kind in "iufmM"


def _is_ranked(column: Any) -> bool:
    return (
        _is_scores(column)
        and column.dropna().is_monotonic_increasing != column.dropna().is_monotonic_decreasing
    )


def _from_pairs(pairs: list[tuple[Any, Any]]) -> Iterator[Ranking]:
    if len(pairs) > 1 and all(is_number(score) for _, score in pairs):
        keys, scores = zip(*pairs, strict=True)
        yield pd.Series(scores, pd.Index(keys, tupleize_cols=False))


def _is_pair(item: Any) -> bool:
    """Of a name and its score."""
    return isinstance(item, tuple) and len(item) == 2 and any(map(is_number, item))


def _key(item: Any) -> Any:
    if _is_pair(item):
        return item[not is_number(item[1])]
    return item if isinstance(item, Hashable) else repr(item)


def _keys(result: Any) -> list[Any]:
    if isinstance(result, pd.Series) and result.dtype == object and is_number(result.name):
        return [result.name]  # a table's row
    if isinstance(result, (*TABLES, *ARRAYS, list, Mapping, KeysView)):
        is_flat = isinstance(result, TABLES) or getattr(result, "ndim", 1) == 1
        if not is_flat or len(result) > MOST_TAKEN * 10:
            return []
        return list(result.index) if isinstance(result, TABLES) else list(map(_key, result))
    return [_key(result)] if isinstance(result, Hashable) and not callable(result) else []


def _tied(ranking: Ranking, is_taken: np.ndarray) -> np.ndarray | None:
    taken, left = ranking[is_taken], ranking[~is_taken].dropna()
    if not len(left) or taken.hasnans:
        return None
    for edge, next_best in ((taken.min(), left.max()), (taken.max(), left.min())):
        if edge == next_best:
            return (ranking == edge).to_numpy(bool, na_value=False)
    return None


def _modes(seen: Seen) -> Ranking | None:
    """If the result is all the most frequent values of a column, and there are several."""
    column, result = seen.subject, seen.result
    if not (
        isinstance(column, pd.Series) and isinstance(result, pd.Series) and isinstance(seen.node, ast.Call)
    ):
        return None
    if not 1 < len(result) <= min(MOST_NAMED * 10, len(column) / 2) or result.dtype != column.dtype:
        return None
    counts = column.value_counts()
    top = counts[counts == counts.max()]
    return top if len(top) == len(result) and set(top.index) == set(result) else None


def _remark(seen: Seen, ranking: Ranking, taken: np.ndarray, left: np.ndarray) -> Remark:
    keys, table, result = ranking.index, seen.subject, seen.result
    is_of_rows = keys.dtype.kind == "i" and keys.name is None and isinstance(table, (*TABLES, pd.Index))
    if is_of_rows and isinstance(table, pd.DataFrame) and keys.equals(table.index) and len(table.columns) > 1:
        keys = pd.Index(table.drop(columns=ranking.name).iloc[:, 0])
    elif is_of_rows:
        keys = keys.map("row {}".format)

    def names(chosen: np.ndarray) -> list[str]:
        return [" / ".join(map(as_text, flattened([key])))[:80] for key in keys[chosen][:MOST_NAMED]]

    count, score = int(taken.sum() + left.sum()), as_text(ranking[taken].iloc[0])
    tied = sorted([*names(taken), *names(left)][:MOST_NAMED])
    shown = ", ".join(tied) + f" and {count - MOST_NAMED:,} more" * (count > MOST_NAMED)
    text = f"{shown} are tied at {score}, and the code takes only {', '.join(names(taken))}"
    keeps_scores = (
        isinstance(result, pd.Series) and result.dtype.kind in "iufmM" and not isinstance(table, GROUPS)
    )
    keeps_scores |= isinstance(result, Mapping) or _is_pair(result[0] if isinstance(result, list) else result)
    # Whether a choice among rows matters, the probe that reorders them can tell.
    return Remark(
        "tie", f"{shown} at {score}", text, names(taken), names(left), not keeps_scores and not is_of_rows
    )


def level(seen: Seen) -> Iterator[Remark]:
    """Which of two computed numbers is greater, when neither is."""
    match seen.node, seen.operands:
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]), [first, second]:
            is_computed = not any(isinstance(side, ast.Constant) for side in (left, right))
            if is_computed and is_number(first) and is_number(second) and first == second:
                yield seen.finding(f"compares two equal numbers, both {as_text(first)}")
