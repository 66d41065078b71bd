"""One operation as the rules see it, and what they may say of it."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from delm_rlm.values import as_text, shorten

TABLES = (pd.DataFrame, pd.Series)
ARRAYS = (pd.Series, pd.Index, np.ndarray, pd.api.extensions.ExtensionArray)
GROUPS = (DataFrameGroupBy, SeriesGroupBy)
Kind = Literal[
    "rows",
    "finding",
    "tie",
    "cut",
    "part",
    "scaled",
    "sample",
    "chance",
    "clock",
    "parameter",
    "factor",
    "addend",
]


@dataclass(frozen=True)
class Remark:
    """A line of the ledger. A later one with the same key replaces it."""

    kind: Kind
    about: str
    text: str = ""
    taken: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Of a tie: the names that the code took, and those that it left."""
    is_used: bool = False
    """The code went on with those names, and not only with their scores."""

    @property
    def key(self) -> tuple[str, str]:
        """A finding that is put right later becomes a plain line on rows."""
        return "rows" if self.kind == "finding" else self.kind, self.about


@dataclass(frozen=True)
class Seen:
    node: ast.AST
    operands: list[Any]
    """For `a.b.c(d)`: `a.b`, `a` and `d`."""
    result: Any
    passes: int

    @cached_property
    def source(self) -> str:
        return source_of(self.node)

    def remark(self, kind: Kind, text: str) -> Remark:
        return Remark(kind, self.source, f"`{self.source}` {text}")

    def finding(self, text: str) -> Remark:
        return self.remark("finding", text)

    @cached_property
    def subject(self) -> Any:
        """The first operand that holds several values."""
        kinds: Any = (*TABLES, *ARRAYS, *GROUPS, Mapping, list, type({}.items()), type({}.keys()), set)
        return next((each for each in self.operands if isinstance(each, kinds)), None)

    @cached_property
    def others(self) -> list[Any]:
        return [each for each in self.operands if each is not self.subject]

    @cached_property
    def words(self) -> list[str]:
        """The texts among the other operands, alone or in a short list."""
        groups = (each if is_short(each) else [each] for each in self.others)
        return [word for group in groups for word in group if isinstance(word, str)]

    @cached_property
    def is_selection(self) -> bool:
        """Another array says which rows to take."""
        return any(isinstance(each, ARRAYS) for each in flattened(self.others))

    def columns(self) -> Iterator["pd.Series[Any]"]:
        """The columns that it works on: those that it is given, and those that it names."""
        yield from (each for each in flattened(self.operands) if isinstance(each, pd.Series))
        if isinstance(self.subject, pd.DataFrame) and self.subject.columns.is_unique:
            names = self.subject.columns
            yield from (self.subject[word] for word in self.words if word in names and names.nlevels == 1)


def source_of(node: ast.AST) -> str:
    return shorten(" ".join(ast.unparse(node).split()), 90)


def is_short(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) and len(value) <= 100


def flattened(operands: Iterable[Any]) -> Iterator[Any]:
    return (item for each in operands for item in (each if is_short(each) else [each]))


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def is_text(column: Any) -> bool:
    if not isinstance(column, ARRAYS) or column.ndim != 1 or column.dtype.kind not in "OU":
        return False
    first = (each for each in column.take(np.arange(min(len(column), 50))) if pd.isna(each) is not True)
    return isinstance(next(first, "" if column.dtype != object else None), str)


def listed(values: Iterable[Any], most: int = 3) -> str:
    shown = [repr(shorten(each, 60)) if isinstance(each, str) else as_text(each) for each in values]
    return ", ".join(shown[:most]) + ", …" * (len(shown) > most)


def resembling(word: str, names: Iterable[str]) -> list[str]:
    """The name that a word is a slip for, if any. One with other digits is another name."""
    digits = re.findall(r"\d", word)
    folded = {name.casefold(): name for name in sorted(names) if re.findall(r"\d", name) == digits}
    return [folded[close] for close in difflib.get_close_matches(word.casefold(), folded, 1, 0.85)]


def examples(column: "pd.Series[Any]") -> str:
    """One of each shape first, since those are the cases that the code did not foresee."""
    distinct = column.head(2000).drop_duplicates()
    shapes = distinct.astype(str).str.replace(r"\d+", "0", regex=True)
    return listed([*distinct[~shapes.duplicated().to_numpy()], *distinct[shapes.duplicated().to_numpy()]][:4])
