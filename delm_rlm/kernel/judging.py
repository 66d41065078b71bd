"""Inside the kernel: the names that have a model read rows."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from delm_sandbox import Message, guest

from delm_rlm.dtypes import text_type, to_pandas, to_text
from delm_rlm.semantic.sampling import estimate_shares

Terms = str | Sequence[str] | Mapping[str, Any]
_DTYPES = {"int": "Int64", "float": "float64", "bool": "boolean", "date": "datetime64[s]"}


def _series(texts: Iterable[Any]) -> pd.Series:
    if isinstance(texts, str | pd.DataFrame):
        raise TypeError("pass a Series or list of texts, one for each row")
    return texts if isinstance(texts, pd.Series) else pd.Series(list(texts), dtype=object)


def judge(
    kind: str, texts: Iterable[Any], terms: Terms, instruction: str, **flags: bool
) -> tuple[pd.DataFrame, Any]:
    """A frame of `value` and `state` on the texts' index, and what the host says of the definition."""
    series = _series(texts)
    numbered = isinstance(texts, pd.Series) and pd.api.types.is_integer_dtype(series.index)
    rows = series.index.to_numpy(np.int64) if numbered else np.full(len(series), -1, np.int64)
    if isinstance(terms, Mapping):
        terms = {name: getattr(described, "__name__", described or "") for name, described in terms.items()}
    request = {
        "kind": kind,
        "terms": terms if isinstance(terms, str | dict) else list(terms),
        "instruction": instruction,
    }
    table = pa.table({"row": rows, "text": pa.array(to_text(series), pa.large_string())})
    reply = guest.call("judge", Message(request | flags, [table]))
    return to_pandas(reply.tables[0]).set_axis(series.index), reply.data


def _may_misalign(texts: Iterable[Any], size: int) -> bool:
    """A list's results are indexed from 0, so pandas would put them on the wrong rows of a filtered table."""
    if isinstance(texts, pd.Series):
        return False
    cell = sys._getframe(2)
    tables = [
        each for each in (cell.f_globals | dict(cell.f_locals)).values() if isinstance(each, pd.DataFrame)
    ]
    return any(len(table) == size and not table.index.equals(pd.RangeIndex(size)) for table in tables)


def label(texts: Iterable[Any], labels: Terms, instruction: str = "", allow_refused: bool = False) -> Any:
    """A Series. For a list that might be misaligned, an array, which pandas assigns by position."""
    found = judge("labels", texts, labels, instruction, allow_refused=allow_refused)[0]["value"].rename(
        "label"
    )
    return found.array if _may_misalign(texts, len(found)) else found


def extract(
    texts: Iterable[Any], fields: Terms, instruction: str = "", allow_refused: bool = False
) -> pd.DataFrame:
    judged, definition = judge("fields", texts, fields, instruction, allow_refused=allow_refused)
    if _may_misalign(texts, len(judged)):
        raise TypeError(
            "pass a Series on your table's index, not a list, so that each result stays on its row"
        )
    types = definition["types"]
    records = [
        json.loads(value) if isinstance(value, str) else [None] * len(types) for value in judged["value"]
    ]
    frame = pd.DataFrame(records, index=judged.index, columns=list(types), dtype=object)
    frame = frame.astype(
        {name: text_type() if kind == "str" else _DTYPES[kind] for name, kind in types.items()}
    )
    return frame if isinstance(fields, str) or set(fields) != set(types) else frame[list(fields)]


def estimate(
    texts: Iterable[Any],
    labels: Terms,
    instruction: str = "",
    by: Iterable[Any] | None = None,
    decide: Any = None,
) -> pd.DataFrame:
    series = _series(texts)
    definition = judge("labels", series.iloc[:0], labels, instruction, sampled=True)[1]
    codes, groups = (None, None) if by is None else pd.factorize(pd.Series(by), use_na_sentinel=False)

    def sample(chosen: np.ndarray) -> list[str | None]:
        values = judge("labels", series.iloc[chosen], labels, instruction, sampled=True)[0]["value"]
        return [value if isinstance(value, str) else None for value in values]

    # One fixed seed keeps most of the sample when rows are appended.
    shares = estimate_shares(
        sample,
        len(series),
        list(definition["types"]),
        tolerance=definition["tolerance"],
        seed=0,
        groups=codes,
        decide=tuple(decide) if isinstance(decide, list) else decide,
    )
    return shares.drop(columns="group") if groups is None else shares.assign(group=groups[shares["group"]])


def llm_query_batched(prompts: Iterable[str]) -> list[str]:
    if isinstance(prompts, str):
        raise TypeError("pass a list of prompts")
    return list(guest.call("query", Message({"prompts": list(prompts)})).data)


def llm_query(prompt: str) -> str:
    return llm_query_batched([prompt])[0]
