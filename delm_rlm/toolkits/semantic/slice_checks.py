"""Coverage of slices: rows cut by position fit together. Rows chosen by a filter may lie anywhere."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from delm_rlm.core.gate.flow import root_name
from delm_rlm.core.rejection import Rejection, Warnings
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.tables.slices import check_ranges, describe_gap, describe_overlap

SLIP = 2
"""A gap this small is an off-by-one. A wider one may be meant, and one as wide as a slice is for review."""
_ADVICE = "Pass all the rows in one call, which is batched for you."
Span = tuple[int, int]


def check(
    trees: Sequence[ast.AST],
    judged: Sequence[Judged],
    left_out: np.ndarray,
    size: int,
    warnings: Warnings,
) -> None:
    """`left_out` are the lines that a parse found not to be records."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    cuts = [node for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)]
    cuts = [cut for cut in cuts if getattr(cut.value, "attr", "") != "str"]
    if not cuts and not any(getattr(node, "attr", "") in ("head", "tail") for node in nodes):
        return
    spans: dict[str, set[Span]] = defaultdict(set)
    for cut in cuts:
        if bounds := _literal_bounds(cut, size):
            spans[ast.unparse(cut.value)].add(bounds)
    calls: dict[str, dict[str, Judged]] = defaultdict(dict)
    for call in judged:
        if len(call.rows) and not call.sampled:
            calls[call.definition][call.texts] = call
    for definition, by_texts in calls.items():
        indexed = [call for call in by_texts.values() if call.rows.min() >= 0]
        _check_shared_rows(indexed, warnings)
        _check_lists(
            [len(p.rows) for p in by_texts.values() if p.rows.min() < 0], size - len(left_out), warnings
        )
        for call in indexed:
            start, stop = int(call.rows.min()), int(call.rows.max()) + 1
            if len(call.rows) + np.count_nonzero((left_out >= start) & (left_out < stop)) >= stop - start:
                spans[definition].add((start, stop))
    for each in spans.values():
        _check_spans(_outermost(each), left_out, size, warnings)


def _check_spans(spans: list[Span], left_out: np.ndarray, size: int, warnings: Warnings) -> None:
    if len(spans) < 2:
        return
    check_ranges(spans, gaps_allowed=True)
    for before, after in itertools.pairwise([(0, 0), *spans, (size, size)]):
        gap = np.setdiff1d(np.arange(before[1], after[0]), left_out)
        if 0 < len(gap) <= SLIP:
            raise Rejection("coverage", f"{describe_gap(gap)} {_ADVICE}")
        if 0 < len(gap) < min(before[1] - before[0], after[1] - after[0]):
            warnings.once("coverage", f"{describe_gap(gap)} If that is meant, propose it again.")


def _check_shared_rows(calls: list[Judged], warnings: Warnings) -> None:
    """Slices of a filtered table are not spans of the input, but neighbours may still share a row."""
    for first, second in itertools.pairwise(sorted(calls, key=lambda call: call.rows.min())):
        rows, here, there = np.intersect1d(first.rows, second.rows, return_indices=True)
        twice = rows[first.judgements[here] == second.judgements[there]]
        if 0 < len(twice) < min(len(first.rows), len(second.rows)):
            warnings.once("coverage", f"{describe_overlap(twice)} If that is meant, propose it again.")


def _check_lists(sizes: list[int], records: int, warnings: Warnings) -> None:
    """Lists have no index, so only their total shows a slip."""
    if len(sizes) > 1 and 0 < abs(sum(sizes) - records) <= SLIP * len(sizes):
        warnings.once("coverage", f"the slices hold {sum(sizes)} texts, for {records} rows. {_ADVICE}")


def _outermost(spans: set[Span]) -> list[Span]:
    """A part of a whole that is also in scope is a comparison, not a slice."""
    kept: list[Span] = []
    for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or stop > kept[-1][1]:
            kept.append((start, stop))
    return kept


def _literal_bounds(cut: ast.Subscript, size: int) -> Span | None:
    of_rows = root_name(cut) == "rows" and "[" not in ast.unparse(cut.value)
    if of_rows or getattr(cut.value, "attr", "") == "iloc":
        match cut.slice:
            case ast.Slice(ast.Constant(int()) | None as start, ast.Constant(int()) | None as stop, None):
                return min(getattr(start, "value", 0), size), min(getattr(stop, "value", size), size)
    return None
