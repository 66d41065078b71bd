"""Rules on rows: how many go in and come out, and which are lost, repeated or paired wrongly on the way."""

import ast
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.in_kernel.ledger.seen import (
    GROUPS,
    TABLES,
    Remark,
    Seen,
    flattened,
    is_number,
)

LEAST_SAMPLE = 10
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def counts(seen: Seen) -> Iterator[Remark]:
    table, result = seen.subject, seen.result
    if not (isinstance(table, TABLES) and isinstance(result, TABLES)) or len(table) == len(result):
        return
    change = f"{len(table):,} rows into {len(result):,}"
    partners = [each for each in seen.others if isinstance(each, pd.DataFrame)]
    if (
        partners
        and isinstance(table, pd.DataFrame)
        and result.ndim == 2
        and len(result) not in map(len, partners)
    ):
        shared = table.columns.intersection(partners[0].columns)
        keys = shared.intersection(seen.words) if shared.isin(seen.words).any() else shared
        multiplies = len(result) > len(table) or (len(keys) and partners[0].duplicated(keys).any())
        effect = "a key that repeats multiplies its rows" if multiplies else "rows with no match are lost"
        yield seen.finding(f"turns {change}: {effect}")
    elif not len(result) and not seen.is_selection:  # a mask that is all false is a finding already
        yield seen.finding(f"leaves none of {len(table):,} rows")
    elif table.ndim == result.ndim:
        yield seen.remark("rows", f"turns {change}")


def unpaired(seen: Seen) -> Iterator[Remark]:
    """Two tables of one length are paired by index, and their indexes differ."""
    first, result = seen.subject, seen.result
    if not isinstance(first, TABLES) or not isinstance(result, TABLES) or first.index.dtype.kind != "i":
        return
    for other in seen.others:
        if not isinstance(other, pd.Series) or not len(other) == len(first) <= len(result):
            continue
        if (alone := int((~first.index.isin(other.index)).sum())) and result.isna().to_numpy().any():
            yield seen.finding(f"pairs rows by index, and {alone:,} of {len(first):,} have no partner")


def repeated(seen: Seen) -> Iterator[Remark]:
    """Parts are put end to end, and some rows are in two of them."""
    parts, result = seen.subject, seen.result
    if not (isinstance(parts, list) and len(parts) > 1 and isinstance(result, TABLES)):
        return
    if all(isinstance(part, TABLES) for part in parts) and sum(map(len, parts)) == len(result):
        index = parts[0].index.append([part.index for part in parts[1:]])
        hashes = pd.util.hash_pandas_object(result.set_axis(index))
        if index.dtype.kind == "i" and index.name is None and (twice := int(hashes.duplicated().sum())):
            yield seen.finding(f"holds {twice:,} rows twice, since they are in more than one part")


class Samples:
    """Rows that are taken by chance, or by position and then multiplied up to the whole."""

    def __init__(self) -> None:
        self._cuts: dict[str, tuple[int, int]] = {}

    def __call__(self, seen: Seen) -> Iterator[Remark]:
        whole, part, first = seen.subject, seen.result, seen.operands[0]
        if isinstance(first, _GENERATORS) or first is random or first is np.random:
            if (part is not None or whole is not None) and not isinstance(part, _GENERATORS):
                yield seen.remark("sample", "draws by chance")
        elif isinstance(seen.node, ast.BinOp) and isinstance(seen.node.op, ast.Mult):
            yield from self._scaled(seen)
        elif isinstance(whole, (*TABLES, *GROUPS, list)) and not seen.is_selection:
            yield from self._taken(seen, whole.obj if isinstance(whole, GROUPS) else whole, part)

    def _taken(self, seen: Seen, whole: Any, part: Any) -> Iterator[Remark]:
        is_alike = isinstance(part, list if isinstance(whole, list) else TABLES)
        if not is_alike or not LEAST_SAMPLE <= len(part) < len(whole):
            return
        sizes, given = f"{len(part):,} of {len(whole):,} rows", list(flattened(seen.others))
        if any(isinstance(each, slice) and abs(each.step or 1) > 1 for each in given):
            yield seen.remark("sample", f"takes a sample, {sizes}")
        elif any(map(is_number, given)) and _is_drawn(whole, part):
            yield seen.remark("sample", f"takes a random sample, {sizes}")
        elif any(isinstance(each, slice) or (is_number(each) and each == len(part)) for each in given):
            self._cuts[seen.source] = len(whole), len(part)
            yield Remark("cut", seen.source)

    def _scaled(self, seen: Seen) -> Iterator[Remark]:
        assert isinstance(seen.node, ast.BinOp)
        sides = zip(seen.operands, (seen.node.right, seen.node.left), strict=True)
        factors = [each for each, other in sides if is_number(each) and not isinstance(other, ast.Constant)]
        for source, (whole, part) in self._cuts.items():
            if whole in factors or (whole / part in factors and whole / part != 100):
                yield Remark("scaled", source, f"`{seen.source}` scales {part:,} rows up to {whole:,}")


def _is_drawn(whole: Any, part: Any) -> bool:
    """Its rows are the whole's, in an order that neither the whole nor any column of their own explains."""
    if isinstance(whole, list) or not whole.index.is_unique or part.index.dtype.kind != "i":
        return False
    places = pd.Index(whole.index.get_indexer(part.index))
    if part.index.names != whole.index.names or places.min() < 0 or _is_sorted(places):
        return False
    return not any(
        _is_sorted(column) for _, column in pd.DataFrame(part).items() if column.dtype.kind in "iufmM"
    )


def _is_sorted(values: Any) -> bool:
    return bool(values.is_monotonic_increasing or values.is_monotonic_decreasing)
