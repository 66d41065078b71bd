"""Rules on comparisons: those that never hold, names that are not there, and numbers ordered as text."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.core.in_kernel.ledger.seen import (
    ARRAYS,
    TABLES,
    Kind,
    Remark,
    Seen,
    examples,
    flattened,
    is_number,
    is_text,
    listed,
    resembling,
    source_of,
)

MOST_NAMES, LONGEST_NAME, LEAST_TRIES, MOST_TRIES = 1000, 200, 20, 50_000
_TEXT_METHODS = type(pd.Series([""]).str)
_READINGS = (float, np.number, pd.Timestamp, type(pd.NaT))
"""What pandas makes of one text. It may give a missing one where Python would raise."""
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass
class Tries:
    """All that one operation has given in one statement, for what only shows in the total."""

    node: ast.AST
    times: int = 0
    held: int = 0
    tested: int = 0
    wanted: set[str] = field(default_factory=set)
    among: set[str] = field(default_factory=set)
    """The names that it looked for, and those that were there."""
    matched: int = 0
    unmatched: int = 0
    example: str = ""
    is_whole: bool = True
    """It was followed to its last pass."""
    is_input: bool = False
    """It looked in one of the input's own columns, which holds no labels."""
    keyed: list[Any] = field(default_factory=list)
    """What it looked in by key. That may still be filling, so it is read at the end."""

    @cached_property
    def has_literal(self) -> bool:
        """A bound that is computed, such as a fence for outliers, may well let nothing through."""
        parts = [self.node]
        if isinstance(self.node, ast.Compare) and isinstance(self.node.ops[0], _ORDERS):
            parts = [
                side for side in (self.node.left, *self.node.comparators) if isinstance(side, ast.Constant)
            ]
        return any(isinstance(node, ast.Constant) for part in parts for node in ast.walk(part))

    @property
    def takes_words(self) -> bool:
        return any(isinstance(getattr(each, "value", None), str) for each in getattr(self.node, "args", ()))

    def add_one(self, operands: list[Any], result: Any) -> bool:
        """For an operation on single values, as in a loop. Whether more tries could still tell something."""
        node = self.node
        is_reading = isinstance(result, _READINGS) and bool(operands) and operands[0] is pd
        text = next((each for each in operands if isinstance(each, str)), None) if is_reading else None
        if result is None or isinstance(result, re.Match):
            text = next((each for each in operands[::-1] if isinstance(each, str)), "")
        if text is not None:
            if result is not None and result == result:
                self.matched += not isinstance(result, re.Match) or result.re.groups > 0
            elif result is None or any(map(str.isdigit, text)):
                self.unmatched, self.example = self.unmatched + 1, self.example or text
            return self.times < MOST_TRIES and (self.matched > 0 or self.times < LEAST_TRIES)
        if not isinstance(result, bool | np.bool_):
            return False
        self.tested, self.held = self.tested + 1, self.held + bool(result)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            self._add_names(node, *operands[:2])
        is_open = self.held in (0, self.tested) or not self.wanted <= self.among
        return is_open and self.has_literal and self.times < MOST_TRIES

    def _add_names(self, node: ast.Compare, left: Any, right: Any) -> None:
        if isinstance(node.left, ast.Constant):
            if not isinstance(node.ops[0], ast.Eq | ast.NotEq):
                return  # a part of a text
            left, right = right, left
        elif not isinstance(node.comparators[0], ast.Constant | ast.Tuple | ast.List | ast.Set):
            return
        if isinstance(left, str) and len(self.among) <= MOST_NAMES:
            self.among.add(left)
            if self.tested == 1:
                self.wanted = {each for each in flattened([right]) if isinstance(each, str)}

    def add(self, seen: Seen) -> None:
        """For an operation on a column or a mapping."""
        subject, result = seen.subject, seen.result
        positional = seen.operands[: len(seen.operands) - len(getattr(self.node, "keywords", ()))]
        words = [
            each for each in flattened(e for e in positional if e is not subject) if isinstance(each, str)
        ]
        is_method = isinstance(getattr(self.node, "func", None), ast.Attribute)
        if _is_mask(result) and len(result) == len(subject):
            self.tested, self.held = self.tested + len(result), self.held + int(result.sum())
            if words and _tests_names(seen, words):
                self.is_input = _is_from_input(subject)
                self.wanted.update(words)
                self.among.update(
                    each for each in pd.unique(subject)[: MOST_NAMES + 2] if isinstance(each, str)
                )
        elif words and subject is seen.operands[0] and (is_method or isinstance(self.node, ast.Subscript)):
            if isinstance(result, pd.Series) and isinstance(seen.operands[1], list):
                words = [word for word in words if word in result.index]
            else:
                words = words[:1] if _is_nothing(result) and seen.operands[1] is words[0] else []
            self.wanted.update(word for word in words if not hasattr(subject, word))  # as in agg("min")
            self.keyed += [subject] * bool(words)

    def absent(self) -> list[str]:
        while self.keyed:
            self.among.update(each for each in _keys(self.keyed.pop()) if isinstance(each, str))
        are_names = 0 < len(self.among) <= MOST_NAMES and max(map(len, self.among)) <= LONGEST_NAME
        return sorted(self.wanted - self.among) if are_names else []

    def remarks(self) -> Iterator[Remark]:
        def remark(kind: Kind, text: str) -> Remark:
            return Remark(kind, f"all of {source_of(self.node)}", f"`{source_of(self.node)}` {text}")

        absent, is_whole = self.absent(), self.is_whole
        alike = {word: close for word in absent for close in resembling(word, self.among)}
        if self.matched and self.unmatched:
            tries = f"{'' if is_whole else 'the first '}{self.times:,}"
            yield remark(
                "finding", f"finds nothing in {self.unmatched:,} of {tries} texts: {listed([self.example])}"
            )
        elif alike and is_whole:
            yield remark("finding", f"looks for {listed(alike)}, but the data has {listed(alike.values())}")
        elif self.has_literal and is_whole and self.tested >= LEAST_TRIES and not self.held:
            yield remark("finding", f"holds for none of {self.tested:,} values")
        elif self.takes_words and is_whole and self.held == self.tested >= LEAST_TRIES:
            yield remark("finding", f"holds for all {self.tested:,} values")
        elif (self.has_literal or isinstance(self.node, ast.Compare)) and self.times == 1 and self.tested > 1:
            yield remark("rows", f"holds for {self.held:,} of {self.tested:,}")


def _is_mask(value: Any) -> bool:
    return isinstance(value, ARRAYS) and value.ndim == 1 and value.dtype.kind == "b"


def _tests_names(seen: Seen, words: list[str]) -> bool:
    """The mask is true just where the column is one of the words, or just where it is not."""
    if not is_text(seen.subject) or _is_ordering(seen) or isinstance(seen.operands[0], _TEXT_METHODS):
        return False
    alike = pd.Series(seen.subject).isin(words).to_numpy() == pd.Series(seen.result).to_numpy(
        bool, na_value=False
    )
    return bool(alike.all() or not alike.any())


def _is_from_input(column: Any) -> bool:
    tables = (
        each.whole for each in DATA.tables.values() if getattr(column, "name", None) in each.whole.columns
    )
    return any(column.head(20).isin(table[column.name]).all() for table in tables)


def _is_nothing(value: Any) -> bool:
    return value is None or (is_number(value) and (value == 0 or value != value))


def _keys(subject: Any) -> Iterable[Any]:
    if isinstance(subject, TABLES):
        return subject.axes[-1][: MOST_NAMES + 1]
    is_named = isinstance(subject, Mapping) or (
        isinstance(subject, list) and subject and isinstance(subject[0], str)
    )
    return list(dict.fromkeys(subject))[: MOST_NAMES + 1] if is_named else ()


def _is_ordering(seen: Seen) -> bool:
    return isinstance(seen.node, ast.Compare) and isinstance(seen.node.ops[0], _ORDERS)


def ordered_as_text(seen: Seen) -> Iterator[Remark]:
    """'9' is more than '10' as text. Texts of one shape, such as ISO dates, are in the right order."""
    for column in [pd.Series(seen.subject[:100_000])] if isinstance(seen.subject, list) else seen.columns():
        if len(column) < 2 or not is_text(column):
            continue
        first = column.head(500).dropna().astype(str)
        figures = first[first.str.fullmatch(r"[-+(]?[$€£]? ?-?\d[\d.,/: -]*[$€£%)]?")]
        if len(figures) <= len(first) / 2 or figures.str.replace(r"\d", "0", regex=True).nunique() < 2:
            continue
        if _is_ordering(seen) or _follows_order(seen, column.dropna()):
            yield seen.finding(f"orders figures as text, where '9' is more than '10': {examples(figures)}")


def _follows_order(seen: Seen, column: "pd.Series[Any]") -> bool:
    result = seen.result
    if isinstance(result, str):
        return (
            not seen.words and not any(map(is_number, seen.others)) and result in (column.max(), column.min())
        )
    if isinstance(result, pd.DataFrame) and column.name in result.columns:
        result = result[column.name]
    if isinstance(result, list | pd.Series) and len(result) >= len(column):
        after = pd.Series(result).dropna()
        is_sorted = is_text(after) and (after.is_monotonic_increasing or after.is_monotonic_decreasing)
        return bool(is_sorted and set(after) == set(column) and list(after) != list(column))
    return False


def parameters(seen: Seen) -> Iterator[Remark]:
    """The numbers that steer the work, and those that go into its arithmetic."""
    given = list(flattened(seen.others))
    kind: Kind = "parameter"
    if isinstance(seen.node, ast.BinOp) and seen.subject is None:
        kind = "addend" if isinstance(seen.node.op, ast.Add | ast.Sub) else "factor"
    elif not isinstance(seen.node, ast.Compare) and not isinstance(seen.result, range):
        given = given if isinstance(seen.subject, (*TABLES, *ARRAYS)) else []
    for each in given:
        is_figure = isinstance(each, str) and kind == "parameter"
        figures = re.findall(r"\d+(?:\.\d+)?", each[:100])[:5] if is_figure else [each] * is_number(each)
        yield from (Remark(kind, repr(abs(float(figure)))) for figure in figures)
