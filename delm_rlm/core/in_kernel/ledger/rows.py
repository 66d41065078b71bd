"""Rules on rows: how many go in and come out, and which are lost, repeated or paired wrongly on the way."""

import ast
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.in_kernel import PROBED_ROWS
from delm_rlm.core.in_kernel.ledger.rankings import is_sorted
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
    if not (isinstance(table, TABLES) and isinstance(result, TABLES)):
        return
    change = f"turns {len(table):,} rows into {len(result):,}"
    if effect := _join_effect(seen):
        yield seen.finding(f"{change}: {effect}")
    elif len(table) and not len(result) and not seen.is_selection:  # an empty mask is a finding already
        yield seen.finding(f"leaves none of {len(table):,} rows")
    elif table.ndim == result.ndim and len(table) != len(result):
        yield seen.remark("rows", change)


def _join_effect(seen: Seen) -> str:
    """If the result has the columns of two tables side by side: what that did to the first one's rows."""
    table, result = seen.subject, seen.result
    partner = next((pd.DataFrame(each) for each in seen.others if isinstance(each, TABLES)), None)
    if partner is None or not table.ndim == result.ndim == 2 or isinstance(seen.node, ast.Subscript):
        return ""
    if not isinstance(seen.node, ast.Call) or len(result.columns) < len(table.columns):
        return ""
    if result.index.equals(table.index) and partner.index.equals(table.index):
        return ""  # paired row by row
    shared = table.columns.intersection(partner.columns)
    keys = list(shared.intersection(seen.words) if shared.isin(seen.words).any() else shared)
    repeats = partner.duplicated(keys).any() if keys else not partner.index.is_unique
    if repeats and keys and not table.duplicated(keys).any() and len(result) == len(partner):
        return ""  # each of the partner's rows has found its one row in a table to look things up in
    is_keyed = bool(keys) and len(result.columns) > len(table.columns)
    if len(result) > len(table) or (repeats and (is_keyed or len(result) < len(table))):
        return "a key that repeats multiplies its rows"
    return "rows with no match are lost" * (
        len(result) < len(table) and len(result.columns) >= len(partner.columns)
    )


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
    """Rows that are taken by chance or by position, and any part that is multiplied up to the whole."""

    def __init__(self) -> None:
        self._parts: dict[str, tuple[int, int]] = {}

    def __call__(self, seen: Seen) -> Iterator[Remark]:
        whole, part, first = seen.subject, seen.result, seen.operands[0]
        if isinstance(first, _GENERATORS) or first is random or first is np.random:
            if (part is not None or whole is not None) and not isinstance(part, _GENERATORS):
                yield seen.remark("sample", "draws by chance")
        elif isinstance(seen.node, ast.BinOp) and isinstance(seen.node.op, ast.Mult):
            yield from self._scaled(seen, seen.node)
        elif isinstance(whole, (*TABLES, *GROUPS, list)):
            yield from self._taken(seen, whole.obj if isinstance(whole, GROUPS) else whole, part)

    def _taken(self, seen: Seen, whole: Any, part: Any) -> Iterator[Remark]:
        is_alike = isinstance(part, list if isinstance(whole, list) else TABLES)
        if not is_alike or not LEAST_SAMPLE <= len(part) < len(whole):
            return
        sizes, given = f"{len(part):,} of {len(whole):,} rows", list(flattened(seen.others))
        is_cut = any(isinstance(each, slice) or (is_number(each) and each == len(part)) for each in given)
        if seen.is_selection or is_cut:
            self._parts[seen.source] = len(whole), len(part)
            yield Remark("part", seen.source)
        if seen.is_selection:
            return
        if any(isinstance(each, slice) and abs(each.step or 1) > 1 for each in given):
            yield seen.remark("sample", f"takes a sample, {sizes}")
        elif any(map(is_number, given)) and _is_drawn(whole, part):
            yield seen.remark("sample", f"takes a random sample, {sizes}")
        elif is_cut:
            # A probe has too few rows to see such a cut. In a loop, it is one slice of several.
            is_unseen = len(whole) > PROBED_ROWS and len(part) < 0.95 * len(whole) and seen.passes == 1
            is_unsorted = isinstance(whole, list) or (
                whole.index.is_monotonic_increasing and is_sorted(part.index)
            )
            yield (
                seen.remark("cut", f"takes {sizes}, by position")
                if is_unseen and is_unsorted
                else Remark("cut", seen.source)
            )

    def _scaled(self, seen: Seen, node: ast.BinOp) -> Iterator[Remark]:
        sides = zip(seen.operands, (node.right, node.left), strict=True)
        factors = [each for each, other in sides if is_number(each) and not isinstance(other, ast.Constant)]
        for source, (whole, part) in self._parts.items():
            is_ratio = (
                abs(each * part / whole - 1) < 0.01 and each != 100 and each > 1.5 for each in factors
            )
            if whole in factors or any(is_ratio):
                yield Remark("scaled", source, f"`{seen.source}` scales {part:,} rows up to {whole:,}")


def _is_drawn(whole: Any, part: Any) -> bool:
    """Its rows are the whole's, in an order that neither the whole nor any column of their own explains."""
    if isinstance(whole, list) or not whole.index.is_unique or part.index.dtype.kind != "i":
        return False
    places = pd.Index(whole.index.get_indexer(part.index))
    if part.index.names != whole.index.names or places.min() < 0 or is_sorted(places):
        return False
    return not any(
        is_sorted(column) for _, column in pd.DataFrame(part).items() if column.dtype.kind in "iufmM"
    )
