"""Gist: it is short, and each number in it comes from somewhere."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm import values
from delm_rlm.core.gate import numbers
from delm_rlm.core.rejection import Rejection
from delm_rlm.llm import count_tokens

MAX_TOKENS = 100
_ROWS_SEARCHED = 2000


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
