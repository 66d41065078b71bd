"""Inside the kernel: a function for each operator, `estimate`, and free-form calls."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from delm_sandbox import Message, guest

from delm_rlm import values
from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.core.in_kernel.rerun import RERUN
from delm_rlm.toolkits.semantic.sampling import estimate_shares
from delm_rlm.toolkits.semantic.texts import as_column, under_their_names

OTHER_LABELS = [f"other labels {number}" for number in range(6)]
"""Probes. One draw may give the same winner by luck."""
Terms = str | Sequence[str] | Mapping[str, Any]


def _misuse(problem: str) -> TypeError:
    """The host hears of it, so that the code cannot catch it and go on."""
    guest.call("misused", Message({"problem": problem}))
    return TypeError(problem)


def _series(texts: Iterable[Any]) -> pd.Series:
    if isinstance(texts, pd.DataFrame) and len(texts.columns):
        return under_their_names(texts)
    if isinstance(texts, str | pd.DataFrame):
        raise _misuse("pass a Series or list of texts, one for each row")
    return texts if isinstance(texts, pd.Series) else pd.Series(list(texts), dtype=object)


@dataclass(frozen=True)
class Reply:
    result: Any
    """The operator's, on the texts' index."""
    about: dict[str, Any]
    """What the host says of the definition."""
    doubtful: np.ndarray


@dataclass(frozen=True)
class Request:
    options: dict[str, Any]
    texts: pd.Series
    rows: np.ndarray

    def equals(self, other: "Request") -> bool:
        return self.options == other.options and self.texts.equals(other.texts)

    def sent(self) -> Reply:
        if DATA.probe != RERUN:
            return self._reply()
        if not (reply := next((reply for each, reply in _in_reruns if each.equals(self)), None)):
            _in_reruns.append((self, reply := self._reply()))
        return reply

    def _reply(self) -> Reply:
        table = pa.table({"row": self.rows, "text": as_column(self.texts)})
        reply = guest.call(self.options["name"], Message(self.options, [table]))
        result = values.decode(Message(reply.data["result"], reply.tables)).set_axis(self.texts.index)
        return Reply(result, reply.data, reply.tables[-1]["doubtful"].to_numpy())


_in_reruns: list[tuple[Request, Reply]] = []
relabellers: list[Callable[[Request], Reply]] = [Request.sent]
"""The last one answers every call."""


def _call_host(
    operator: str, texts: Iterable[Any], terms: Terms, instruction: str, **options: Any
) -> tuple[Any, Any]:
    series = _series(texts)
    numbered = isinstance(texts, pd.Series | pd.DataFrame) and pd.api.types.is_integer_dtype(series.index)
    rows = series.index.to_numpy(np.int64) if numbered else np.full(len(series), -1, np.int64)
    if isinstance(terms, Mapping):
        terms = {name: getattr(described, "__name__", described or "") for name, described in terms.items()}
    options |= {"terms": terms if isinstance(terms, str | dict) else list(terms), "instruction": instruction}
    options |= {"allow_refused": True} if DATA.probe else {}  # it may reach rows that nobody has judged
    reply = relabellers[-1](Request(options | {"name": operator}, series, rows))
    result = reply.result.copy(deep=False)
    if DATA.probe in OTHER_LABELS and reply.about["picks_a_term"]:
        result = result.where(result.isna(), _other_labels(reply.about["terms"], len(result)))
    return result, reply.about


def _other_labels(labels: list[str], size: int) -> np.ndarray:
    """Drawn unevenly. Each second draw favours the labels that the one before did not."""
    number = OTHER_LABELS.index(DATA.probe)
    order = np.random.default_rng(number // 2).permutation(labels)[:: (-1) ** number]
    return order[(np.random.default_rng(number).random(size) ** 2 * len(labels)).astype(int)].astype(object)


def _may_misalign(texts: Iterable[Any], size: int) -> bool:
    """A list's results are indexed from 0, so pandas would put them on the wrong rows of a filtered table."""
    if isinstance(texts, pd.Series | pd.DataFrame):
        return False
    cell = sys._getframe(2)
    while cell.f_back and cell.f_globals.get("__name__", "").startswith("delm_rlm."):  # a tracer's own frame
        cell = cell.f_back
    tables = [
        each for each in (cell.f_globals | dict(cell.f_locals)).values() if isinstance(each, pd.DataFrame)
    ]
    return any(len(table) == size and not table.index.equals(pd.RangeIndex(size)) for table in tables)


def _apply(
    operator: str,
    texts: Iterable[Any],
    terms: Terms | None = None,
    instruction: str = "",
    allow_refused: bool = False,
    neighbours: int = 0,
    **named: Terms,
) -> Any:
    """The terms may be passed under the operator's own word for them, as in `labels=`."""
    given: dict[str | None, Terms] = {**named} | ({} if terms is None else {None: terms})
    if len(given) != 1:
        raise _misuse(
            f"{operator} takes texts, what to judge them by, instruction, neighbours and allow_refused"
        )
    ((keyword, terms),) = given.items()
    options = {"keyword": keyword, "allow_refused": allow_refused, "neighbours": neighbours}
    result, _ = _call_host(operator, texts, terms, instruction, **options)
    if isinstance(result, pd.Series):  # an array, unlike a Series, is assigned by position
        return result.array if _may_misalign(texts, len(result)) else result
    if _may_misalign(texts, len(result)):
        raise _misuse("pass a Series on your table's index, not a list, so that each result stays on its row")
    return result[list(terms)] if not isinstance(terms, str) and set(terms) == set(result.columns) else result


def __getattr__(name: str) -> Any:
    """`label`, `extract` and so on. The host says which there are."""
    if name.startswith("_"):
        raise AttributeError(name)
    return partial(_apply, name)


def themes(texts: Iterable[Any], about: str = "") -> Any:
    texts = texts if isinstance(texts, str | pd.Series | pd.DataFrame) else list(texts)
    column = as_column(_series(texts))
    table = pa.table({"row": np.full(len(column), -1, np.int64), "text": column})
    return _apply("label", texts, guest.call("themes", Message({"about": about}, [table])).data)


def estimate(
    texts: Iterable[Any],
    labels: Terms,
    instruction: str = "",
    by: Iterable[Any] | None = None,
    decide: Any = None,
) -> pd.DataFrame:
    series = _series(texts)
    about = _call_host("label", series.iloc[:0], labels, instruction, sampled=True)[1]
    codes, groups = (None, None) if by is None else pd.factorize(pd.Series(by), use_na_sentinel=False)

    counted_as: dict[int, str | None] = {}

    def sample(chosen: np.ndarray) -> list[str | None]:
        found, about = _call_host("label", series.iloc[chosen], labels, instruction, sampled=True)
        counted_as.update(zip(chosen, _or_none(found), strict=True))
        return _or_none(about.get("as judged", found))  # turned labels would ask for rows beyond the sample

    shares = estimate_shares(
        sample,
        len(series),
        list(about["terms"]),
        counted_as.get,
        tolerance=about["tolerance"],
        groups=codes,
        decide=tuple(decide) if isinstance(decide, list) else decide,
    )
    return shares.drop(columns="group") if groups is None else shares.assign(group=groups[shares["group"]])


def _or_none(labels: pd.Series) -> list[str | None]:
    return [label if isinstance(label, str) else None for label in labels]


def llm_query_batched(prompts: Iterable[str]) -> list[str]:
    if isinstance(prompts, str):
        raise _misuse("pass a list of prompts")
    return list(guest.call("llm_query", Message({"prompts": list(prompts)})).data)


def llm_query(prompt: str) -> str:
    return llm_query_batched([prompt])[0]
