"""Inside the kernel: code again, on changed input. The host's side is `core/gate/probes.py`."""

import hashlib
import random
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from delm_sandbox import Message, guest

from delm_rlm import values
from delm_rlm.core.in_kernel import names
from delm_rlm.core.in_kernel.input import DATA, Table
from delm_rlm.core.in_kernel.ledger.seen import is_text, listed

MOST_SPELLINGS = 1000
Rewritten = tuple[Any, str] | None
"""A column's new values, and what the old ones had. None if it has nothing to change."""


def run(cells: list[list[str]], change: str, size: int, keeps_index: bool, seed: int) -> None:
    """Tells the host each proposal's digest, by statement. It stops at a statement that fails."""
    source, changes = "\n".join(map("\n".join, cells)), list[str]()
    largest = max(DATA.tables.values(), key=lambda table: len(table.whole))
    for table in DATA.tables.values():
        # Only one is sampled, so that its rows still find their partners in the others.
        rows = _at_most(table.whole, size) if table is largest else table.whole
        if (rewrite := _REWRITES.get(change)) and not table.is_text:
            rows, about = _rewritten(rows, rewrite, source)
            changes += [about] * bool(about)
        rows = _chosen(_read_otherwise(rows, table, change), change)
        DATA.use(table, rows if keeps_index else rows.reset_index(drop=True), rows.index.to_numpy(), change)
    if change in _REWRITES and not changes:
        return
    random.seed(seed)
    np.random.seed(seed)
    proposed: list[list[Any]] = []
    namespace: dict[str, Any] = {"__name__": "__main__"}
    names.shared.own.clear()
    names.start_namespace(namespace)
    with suppress(Exception), names.diverted(lambda value: proposed[-1].append(_outcome(value))):
        for cell in cells:
            names.begin_cell(namespace, any("context" in code for code in cell))
            for code in cell:
                proposed.append([])
                exec(code, namespace)  # the replay has just run it, so the policy has passed it
    guest.call("probed", Message({"outcomes": proposed, "about": "; ".join(changes)}))


def _at_most(rows: pd.DataFrame, size: int) -> pd.DataFrame:
    if len(rows) <= size:
        return rows
    return rows.iloc[np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False))]


def _chosen(rows: pd.DataFrame, change: str) -> pd.DataFrame:
    order = np.random.default_rng(1).permutation(len(rows))
    chosen = {
        "shuffled": order,
        "reversed": np.arange(len(rows))[::-1],
        "one half": np.sort(order[: len(rows) // 2]),
        "other half": np.sort(order[len(rows) // 2 :]),
        "a few": np.sort(order[:5]),
        "one": order[-1:],
    }
    return rows.iloc[chosen.get(change, slice(None))]


def _read_otherwise(rows: pd.DataFrame, table: Table, change: str) -> pd.DataFrame:
    """For "ambiguous 0 swapped" and the like: the first such column, with its day and month swapped."""
    if not change.startswith("ambiguous"):
        return rows
    _, number, how = change.split()
    owner, name = [(each, name) for each in DATA.tables.values() for name in each.ambiguous][int(number)]
    if owner is not table:
        return rows
    swapped = rows[name].str.replace(r"^(\d\d?)([-/.])(\d\d?)\b", r"\3\2\1", regex=True)
    return rows.assign(**{name: swapped.where(swapped.isna() | (how == "swapped"))})


def _rewritten(rows: pd.DataFrame, rewrite: Callable[[Any, str], Rewritten], code: str) -> tuple[Any, str]:
    """With new values in the columns that the code mentions, and words on those that have changed."""
    changed, about = rows.copy(deep=False), []
    for name, column in rows.items():
        if re.search(rf"\b{re.escape(str(name))}\b", code) and (made := rewrite(column, code)):
            changed[name] = made[0]
            about.append(f"{name} has {made[1]}")
    return changed, "; ".join(about)


def _tidied(column: Any, code: str) -> Rewritten:
    """Each name in its most common spelling."""
    if not is_text(column):
        return None
    spellings = column.value_counts().index.to_series()
    folded = spellings.str.casefold().str.strip()
    if len(spellings) > MOST_SPELLINGS or not folded.duplicated().any():
        return None
    usual = spellings.groupby(folded).transform("first")
    shown = max(folded[folded.duplicated()], key=code.casefold().__contains__)
    return column.map(usual).astype(column.dtype), listed(spellings[folded == shown])


def _after_midnight(microseconds: int, column: Any, _: str) -> Rewritten:
    """Only a bound at a day's first instant can tell that instant from the next."""
    if not pd.api.types.is_datetime64_any_dtype(column) or column.equals(days := column.dt.normalize()):
        return None
    return days.dt.as_unit("us") + np.timedelta64(microseconds, "us"), "times of day"


_REWRITES: dict[str, Callable[[Any, str], Rewritten]] = {
    "tidied": _tidied,
    "at midnight": partial(_after_midnight, 0),
    "past midnight": partial(_after_midnight, 1),
}


def _outcome(value: Message) -> dict[str, Any]:
    decoded = values.decode(value)
    return {"digest": digest_of(decoded), "leaves": values.leaves(decoded)}


def digest_of(value: Any) -> str:
    """The same for values that differ only in order, in row numbers, or in the last digits of a sum."""
    return hashlib.sha256(repr(sorted(_parts(value))).encode()).hexdigest()[:16]


def _parts(value: Any) -> Iterator[str]:
    match value:
        case pd.DataFrame() | pd.Series():
            table = pd.DataFrame(value)
            is_numbered = table.index.names == [None] and table.index.dtype.kind == "i"
            columns = [column for _, column in sorted(table.items(), key=lambda item: str(item[0]))]
            columns += [] if is_numbered else [table.index.to_flat_index().to_series()]
            hashes = np.zeros(len(table), np.uint64)
            for column in columns:
                plain = column.astype("float32") if column.dtype.kind == "f" else column
                plain = plain.map(repr) if plain.dtype == object else plain
                hashes = hashes * np.uint64(31) + pd.util.hash_pandas_object(plain, index=False).to_numpy()
            yield str(pd.util.hash_array(hashes).sum())
        case Mapping():
            yield from (f"{key!r}: {digest_of(item)}" for key, item in value.items())
        case list() | tuple() | set():
            yield from map(digest_of, value)
        case str():
            yield from re.findall(r"\w+", value)
        case float():
            yield f"{value:.9g}"
        case _:
            yield repr(value)
