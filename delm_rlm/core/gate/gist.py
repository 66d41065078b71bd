"""Gist: it is short, each number in it comes from somewhere, and it names no rival of its value."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from delm_rlm import values
from delm_rlm.core.gate import numbers
from delm_rlm.core.rejection import Rejection
from delm_rlm.inputs.model import TEXT, Input
from delm_rlm.llm import count_tokens

MAX_TOKENS = 100
_ROWS_SEARCHED, _MOST_ADDED, _MOST_NAMES = 2000, 10, 1000


def check_length(gist: str) -> None:
    if not 0 < count_tokens(gist.strip()) <= MAX_TOKENS:
        raise Rejection(
            "gist", f"write between 1 and {MAX_TOKENS} tokens: one short finding. Split it if need be."
        )


def numbers_of(value: Any) -> str:
    """The value and its shape, as text to look for numbers in."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return f"{value.shape} {values.plain(value.head(_ROWS_SEARCHED))}"
    return f"{values.shape(value)} {values.preview(value, 200_000)}"


def totals(quotes: Iterable[str]) -> str:
    """What the figures in some quotes add up to, and how far apart they are."""
    figures = [float(figure) for quote in quotes for figure in numbers.stated(quote)][:100]
    sums = [0.0]
    for figure in figures[:_MOST_ADDED]:
        sums += [each + figure for each in sums]
    differences = (abs(a - b) for a in figures[:_MOST_ADDED] for b in figures[:_MOST_ADDED] if a != b)
    return " ".join(f"{each:.6f}" for each in {*sums[1:], *differences, *[sum(figures)] * bool(figures)})


def check_names(gist: str, value: Any, input: Input, closed_sets: Iterable[Sequence[str]]) -> None:
    """A value that is one name among others is not described by naming only another of them."""

    def is_named(name: str) -> bool:
        return name in gist and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", gist))

    names = [value] if isinstance(value, str) else value if isinstance(value, list | tuple) else []
    if not 0 < len(names) <= 10 or not all(isinstance(name, str) and not is_named(name) for name in names):
        return
    kinds = [each for each in closed_sets if names[0] in each]
    tables = (table.rows.slice(0, 100_000) for table in input.each_table if not table.is_text)
    for column in (column for table in tables for column in table.columns):
        if column.type == TEXT and pc.index(column, names[0]).as_py() >= 0:
            kinds.append(pc.unique(column).drop_null()[:_MOST_NAMES].to_pylist())
    for rival in (name for kind in kinds for name in kind if name.strip() and is_named(name)):
        raise Rejection("gist", f"it names {rival!r}, but the value is {values.preview(value, 200)}.")


def check_numbers(text: str, evidence: Iterable[str]) -> None:
    if not (stated := list(numbers.stated(text))):
        return
    known = np.array(list(numbers.present("\n".join(evidence))))
    known = np.concatenate([known, known[known <= 1] * 100])  # a share may be given in percent
    for figure in stated:
        if not np.any(np.abs(known - float(figure)) <= 0.5000001 * _rounded_to(figure)):
            raise Rejection("gist", f"the number {figure} is not in the value or its evidence. Leave it out.")


def _rounded_to(figure: str) -> float:
    """0.1 for 12.5, and 100 for 3200. Two digits always count, so 1000 does not stand for 1400."""
    whole, _, decimals = figure.partition(".")
    zeros = min(len(whole) - len(whole.rstrip("0")), len(whole) - 2, 15)
    return 10.0 ** (-len(decimals) if decimals else max(zeros, 0))
