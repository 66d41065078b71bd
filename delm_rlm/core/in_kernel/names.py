"""Inside the kernel: the core's names, and setting up a cell's. Nothing here is trusted by the host."""

import collections
import datetime
import importlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from delm_sandbox import Message, guest

from delm_rlm import values
from delm_rlm.core.in_kernel import ranking
from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.core.in_kernel.ledger.watching import Ledger

_HELPERS = {
    "pd": pd,
    "np": np,
    "re": re,
    "json": json,
    "math": math,
    "itertools": itertools,
    "datetime": datetime,
    "Counter": collections.Counter,
    "defaultdict": collections.defaultdict,
    "display": print,
    "key_of_max": ranking.key_of_max,
    "key_of_min": ranking.key_of_min,
}


class Shared(Mapping[str, Any]):
    """Each cell gets its own copies, so what it changes is changed for nobody else."""

    def __init__(self) -> None:
        self.own: dict[str, Message] = {}
        self.copies: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self.own:
            # The host hears of every read, since that is how it knows what a result rests on.
            reply = guest.call("read", Message({"name": name, "held": name in self.copies}))
            if not reply.data["found"]:
                raise KeyError(f"{name!r} is not in shared, which has {list(self)}")
            if name not in self.copies:
                self.copies[name] = values.decode(Message(reply.data["value"], reply.tables))
        elif name not in self.copies:
            self.copies[name] = values.decode(self.own[name])
        return self.copies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*guest.call("names", Message({})).data, *self.own]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


shared = Shared()


_diversions: list[Callable[[Message], None]] = []


@contextmanager
def diverted(receive: Callable[[Message], None]) -> Iterator[None]:
    """Meanwhile, proposals go here and not to the host."""
    _diversions.append(receive)
    try:
        yield
    finally:
        _diversions.pop()


def _propose(kind: str, value: Any = None, **fields: Any) -> Message:
    encoded = values.encode(value)
    if _diversions:
        _diversions[-1](encoded)
    else:
        guest.call("propose", Message({"kind": kind, "value": encoded.data, **fields}, encoded.tables))
    return encoded


def strings(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def share(name: str, value: Any, gist: str) -> None:
    shared.own[name] = _propose("VALUE", value, name=name, text=gist, cites=[])
    shared.copies.pop(name, None)


def answer(value: Any, cites: Iterable[str] = (), question: int | None = None) -> None:
    _propose("ANSWER", value, cites=strings(cites), question=question)


def note(kind: str, text: str, quotes: Iterable[str] = ()) -> None:
    if kind not in ("FACT", "FAIL", "CONSTRAINT"):
        raise ValueError("a note's kind is FACT, FAIL or CONSTRAINT")
    _propose(kind, text, text=text, cites=strings(quotes))


def add_task(name: str, brief: str | None = None, cell: str | None = None, after: Iterable[str] = ()) -> None:
    guest.call("add_task", Message({"name": name, "brief": brief, "cell": cell, "after": strings(after)}))


def give_up(reason: str) -> None:
    guest.call("give_up", Message({"reason": reason}))


def unfold(id: str) -> Any:
    return shared[id]


def deep_unfold(id: str) -> str:
    return str(guest.call("source", Message({"name": id})).data)


_reserved: dict[str, Any] = {}


def start(namespace: dict[str, Any]) -> None:
    setup = guest.call("setup", Message({})).data
    DATA.select(setup["rows"])
    DATA.is_of_format_1 = setup["is_of_format_1"]
    for module, names in setup["modules"]:
        _reserved.update({name: getattr(importlib.import_module(module), name) for name in names})
    guest.around_cells = Ledger(_reserved).watching if setup["is_watched"] else None
    start_namespace(namespace)


def start_namespace(namespace: dict[str, Any]) -> None:
    namespace.update(_HELPERS)
    namespace.pop("rows", None)
    namespace.pop("tables", None)


def release_tables(namespace: dict[str, Any]) -> None:
    """Before they are made again, so that a large input is not held twice."""
    for name in [name for name, value in namespace.items() if isinstance(value, pd.DataFrame | pd.Series)]:
        del namespace[name]


def _with_added_columns(rows: pd.DataFrame, left: Any) -> pd.DataFrame:
    fresh = rows.copy(deep=False)
    if isinstance(left, pd.DataFrame) and left.index.is_(rows.index) and left.columns.is_unique:
        for column in left.columns.difference(fresh.columns, sort=False):
            fresh[column] = left[column]
    return fresh


def begin_cell(namespace: dict[str, Any], names_context: bool) -> None:
    """Undo what earlier cells did to the built-in names. Columns added to a table stay if no row moved."""
    left = namespace.get("tables")
    left = left if isinstance(left, dict) else {}
    left = dict.fromkeys(DATA.tables, namespace.get("rows")) if DATA.only else left
    tables = {name: _with_added_columns(table.rows, left.get(name)) for name, table in DATA.tables.items()}
    namespace.update({"tables": tables} | _reserved)
    if DATA.only:
        (namespace["rows"],) = tables.values()
    if names_context:
        namespace["context"] = DATA.context()
    shared.copies.clear()
