"""Finds the column that the user means."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.model import TEXT, Input

SAMPLE_ROWS = 500
TEXT_NAME = re.compile(
    r"^(text|body|content|message|msg|comment|review|description|feedback|conversation)s?$"
)
TITLE_NAME = re.compile(r"title|subject|summary|headline|name$")
_ID = re.compile(r"[\w.:/#-]*\d[\w.:/#-]*", re.ASCII)
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]")


def find_column(columns: Iterable[str], wanted: str) -> str:
    """The column of this name, or else the only one that differs just in case, spaces or underscores."""
    names = list(columns)
    if wanted in names:
        return wanted
    close = [name for name in names if name_key(name) == name_key(wanted)]
    if len(close) == 1:
        return close[0]
    raise InputError(f"There is no column {wanted!r}. The columns are: {_listed(names)}.")


def text_columns(input: Input) -> list[str]:
    """Those that the format says hold a row's words, or else the only one that plausibly does."""
    if input.is_text or input.texts:
        return list(input.texts or ["text"])
    names = [
        field.name for field in input.rows.schema if field.type == TEXT and field.name not in input.ambiguous
    ]
    if len(input.files) > 1:
        names = names[:-1]  # the source column
    samples = {name: sample for name in names if (sample := _sample(input.rows[name]))}
    worded = [name for name, sample in samples.items() if not _are_ids(name, sample)]
    candidates = [name for name in worded if _words(samples[name]) >= 3 or TEXT_NAME.search(name_key(name))]
    if all(TITLE_NAME.search(name_key(name)) for name in candidates):  # short messages may stand beside them
        candidates += [name for name in worded if name not in candidates and _words(samples[name]) > 1]
    if len(candidates := candidates or worded) == 1:
        return candidates
    if not candidates:
        raise InputError(f"No column holds text. Name one with --text: {_listed(input.rows.column_names)}.")
    raise InputError(
        f"Several columns could be the text: {_listed(candidates)}. Name one or more with --text."
    )


def _are_ids(name: str, sample: list[str]) -> bool:
    return not TEXT_NAME.search(name_key(name)) and all(_ID.fullmatch(text) for text in sample)


def _sample(column: pa.ChunkedArray) -> list[str]:
    present = np.flatnonzero(column.is_valid().to_numpy())
    return [column[int(row)].as_py()[:500] for row in present[:: len(present) // SAMPLE_ROWS + 1]]


def _words(sample: list[str]) -> float:
    """In a cell, on average. Scripts without spaces have about two letters a word."""
    words = sum(
        len(re.findall(r"(?<!\S)\W?[^\W\d_]", text)) + len(UNSPACED.findall(text)) / 2 for text in sample
    )
    return words / len(sample)


def name_key(name: object) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:50])) + (f" and {len(names) - 50} more" if len(names) > 50 else "")
