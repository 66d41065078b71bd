"""The rule on ties: an operation takes the top or the bottom of a ranking, and leaves an equal behind."""

import ast
from collections.abc import Iterator, KeysView, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.in_kernel.ledger import rankings
from delm_rlm.core.in_kernel.ledger.rankings import MOST_GROUPS, MOST_KEYS, Ranking, is_scores
from delm_rlm.core.in_kernel.ledger.seen import ARRAYS, GROUPS, TABLES, Remark, Seen, flattened, is_number
from delm_rlm.values import as_text

MOST_NAMED = 10


@dataclass(frozen=True)
class Tie:
    ranking: Ranking
    taken: np.ndarray
    left: np.ndarray
    """Masks of the equals that the code took, and of those that it left."""

    def remark(self, keys: "pd.Index[Any]", is_used: bool) -> Remark:
        """`keys` name what the ranking ranks."""
        taken, left = (
            [" / ".join(map(as_text, flattened([key])))[:80] for key in keys[mask][:MOST_NAMED]]
            for mask in (self.taken, self.left)
        )
        more = int(self.taken.sum() + self.left.sum()) - MOST_NAMED
        tied = ", ".join(sorted([*taken, *left][:MOST_NAMED])) + f" and {more:,} more" * (more > 0)
        score = f" at {as_text(self.ranking[self.taken].iloc[0])}" * (self.ranking.name != rankings.PLACES)
        text = f"{tied} are tied{score}, and the code takes only {', '.join(taken)}"
        about = str(sorted(map(str, self.ranking.index[self.taken | self.left][:MOST_NAMED]))) + score
        return Remark("tie", about, text, taken, left, is_used)


class Ties:
    def __init__(self) -> None:
        self._sorted_by: dict[str, list[str]] = {}
        """The columns that tables have been sorted by, under the first of them."""
        self._heirs: dict[int, tuple[Any, Ranking]] = {}
        """Results that have lost their scores, or a part of them, each with the ranking that it came from."""
        self._last: Tie | None = None

    def __call__(self, seen: Seen) -> Iterator[Remark]:
        subject, result = seen.subject, seen.result
        if isinstance(result, pd.DataFrame) and isinstance(seen.node, ast.Call):
            by = rankings.score_columns(result, seen.words)
            self._sorted_by |= {first: by for first in by[:1] if rankings.is_sorted(result[first])}
        if seen.is_selection or result is None or isinstance(result, (bool, *GROUPS)):
            return
        if self._last and (looked_up := _looked_up(seen, self._last)):
            yield looked_up
        elif _is_column_of(subject, result):
            for ranking in self._rankings(seen) if result.dtype.kind == "O" else ():
                self._bequeath(result, ranking.set_axis(pd.Index(result)))  # names, from a sorted table
        elif not isinstance(result, float):
            for tie in self._ties(seen):
                self._last = tie
                yield _remark(seen, tie)
            if isinstance(seen.node, ast.Call) and (modes := rankings.of_modes(subject, result)) is not None:
                self._bequeath(result, modes)

    def _ties(self, seen: Seen) -> Iterator[Tie]:
        for ranking, keys in self._picks(seen):
            is_taken = ranking.index.to_flat_index().isin(keys)
            if not is_taken.any() or (
                is_taken.sum() < len(set(keys)) and not isinstance(seen.subject, GROUPS)
            ):
                continue
            tied = None if is_taken.all() else _equals_at_the_cut(ranking, is_taken)
            if is_taken.all() or tied is not None:
                self._bequeath(seen.result, ranking)
            if tied is not None and not set(seen.words) & set(ranking.index[tied]):
                yield Tie(ranking, tied & is_taken, tied & ~is_taken)

    def _bequeath(self, heir: Any, ranking: Ranking) -> None:
        if isinstance(heir, (*ARRAYS, list, KeysView)) and len(heir) <= MOST_KEYS:
            self._heirs = dict(list(self._heirs.items())[-7:]) | {id(heir): (heir, ranking)}

    def _picks(self, seen: Seen) -> Iterator[tuple[Ranking, list[Any]]]:
        """Each ranking that the operation may have taken from, with the keys in its result."""
        subject, result = seen.subject, seen.result
        if isinstance(subject, pd.DataFrame) and isinstance(result, pd.Series):
            for table in (subject, subject.T) if max(subject.shape) <= MOST_GROUPS else ():
                if result.index.equals(table.columns) and result.isin(table.index).all():  # one for each line
                    lines = zip((line for _, line in table.items()), result, strict=True)
                    yield from ((line, [key]) for line, key in lines if is_scores(line))
        holds_keys = isinstance(subject, ARRAYS + GROUPS) and isinstance(result, pd.Series)
        for ranking in self._rankings(seen) if (keys := rankings.keys_in(result)) else ():
            if is_number(result) and result in (len(ranking), ranking.max(), ranking.min()):
                continue  # a size or a score, which only looks like a key
            if holds_keys and not result.isin(ranking).all():
                yield ranking, list(result)
            elif is_number(result) and ranking.index.dtype.kind != "i" and not seen.words:
                places = {int(ranking.argmax()), int(ranking.argmin())}
                yield ranking, [ranking.index[place] for place in places if place == result]
            else:
                yield ranking, keys

    def _rankings(self, seen: Seen) -> Iterator[Ranking]:
        subject = seen.subject
        if scores := next((each.scores for each in seen.operands if isinstance(each, rankings.Scored)), None):
            yield from rankings.of_scored(scores)
        elif id(subject) in self._heirs:
            yield self._heirs[id(subject)][1]
        elif not isinstance(subject, pd.DataFrame):
            yield from rankings.of_value(subject)
        elif isinstance(seen.node, ast.Call) and (by := rankings.score_columns(subject, seen.words)):
            yield rankings.of_table(subject, by)
        else:
            for first in rankings.score_columns(subject, self._sorted_by):
                if rankings.is_sorted(subject[first]):
                    yield rankings.of_table(subject, rankings.score_columns(subject, self._sorted_by[first]))


def _is_column_of(table: Any, column: Any) -> bool:
    is_pair = isinstance(table, pd.DataFrame) and isinstance(column, pd.Series)
    return is_pair and column.name in table.columns and column.index.is_(table.index)


def _equals_at_the_cut(ranking: Ranking, is_taken: np.ndarray) -> np.ndarray | None:
    taken, left = ranking[is_taken], ranking[~is_taken].dropna()
    if not len(left) or taken.hasnans:
        return None
    for edge, next_best in ((taken.min(), left.max()), (taken.max(), left.min())):
        if edge == next_best:
            return (ranking == edge).to_numpy(bool, na_value=False)
    return None


def _names(table: Any, tie: Tie, words: list[str]) -> "pd.Index[Any]":
    """Of a table's rows: the column that is asked for, or else its first text."""
    if not isinstance(table, pd.DataFrame):
        return pd.Index(table)
    others = table.drop(columns=tie.ranking.name, errors="ignore")
    asked = [table[word] for word in words if word in table.columns]
    texts = [column for _, column in others.items() if column.dtype.kind == "O" and len(others.columns) < 4]
    return pd.Index([*asked, *texts, others.iloc[:, 0]][0])


def _looked_up(seen: Seen, tie: Tie) -> Remark | None:
    """The winner's key picks a row of something else, which then says what is tied, and if it matters."""
    table, winners = seen.subject, tie.ranking.index[tie.taken]
    if not isinstance(seen.node, ast.Subscript) or not isinstance(table, TABLES + ARRAYS) or len(winners) > 1:
        return None
    is_aligned = (
        table.index.equals(tie.ranking.index) if isinstance(table, TABLES) else len(table) == len(tie.ranking)
    )
    key = next(flattened(seen.operands[-1:]))
    if not is_aligned or not np.isscalar(key) or key != winners[0]:
        return None
    names = _names(table, tie, seen.words)
    is_named_already = winners.dtype.kind != "i"
    matters = names[tie.taken | tie.left].nunique() > 1
    remark = tie.remark(tie.ranking.index if is_named_already else names, is_used=True)
    return remark if matters else replace(remark, is_used=False, taken=remark.taken * is_named_already)


def _remark(seen: Seen, tie: Tie) -> Remark:
    keys, table, result = tie.ranking.index, seen.subject, seen.result
    if keys.dtype.kind == "i" and keys.name is None and isinstance(table, (*TABLES, *ARRAYS, *GROUPS)):
        # Whether a choice among rows matters, the probe that reorders them can tell.
        has_names = isinstance(table, pd.DataFrame) and keys.equals(table.index) and len(table.columns) > 1
        return tie.remark(_names(table, tie, []) if has_names else keys.map("row {}".format), is_used=False)
    keeps_scores = isinstance(result, Mapping) or rankings.is_pair(
        result[0] if isinstance(result, list) else result
    )
    keeps_scores |= (
        isinstance(result, pd.Series) and result.dtype.kind in "iufmM" and not isinstance(table, GROUPS)
    )
    return tie.remark(keys, is_used=not keeps_scores)


def level(seen: Seen) -> Iterator[Remark]:
    """Which of two computed numbers is greater, when neither is."""
    match seen.node, seen.operands:
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]), [first, second]:
            is_computed = not any(isinstance(side, ast.Constant) for side in (left, right))
            if is_computed and is_number(first) and is_number(second) and first == second:
                yield seen.finding(f"compares two equal numbers, both {as_text(first)}")
