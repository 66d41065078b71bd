"""Coverage: every row in scope was judged, once, and under labels that exist."""

import ast
from collections.abc import Collection, Sequence

import numpy as np

from delm_rlm.core.board.entries import Basis
from delm_rlm.core.rejection import Rejection, Warnings
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Step, Trace
from delm_rlm.ranges import positions
from delm_rlm.toolkits.semantic import slice_checks
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.tables.evidence import Parsed
from delm_rlm.toolkits.tables.toolkit import NO_ROWS


def check(trace: Trace, steps: Sequence[Step], basis: Basis, labels: Collection[str]) -> None:
    calls, own = basis.of(Judged), [each for step in steps for each in step.evidence]
    if trace.task.rows:  # a slice that judges other slices' rows would have them counted once for each
        if any(call.located and not np.isin(call.rows, positions(trace.task.rows)).all() for call in calls):
            raise Rejection(
                "coverage", "it judges rows outside its slice. Take them from `rows`, which is the slice."
            )
        return
    if (sizes := [len(each.rows) for each in own if isinstance(each, Judged)]) and not any(sizes):
        trace.warnings.once("coverage", NO_ROWS)
    check_spelling(syntax_tree(basis.entries[-1].code), labels, trace.warnings)
    trees = [syntax_tree(entry.code) for entry in basis.entries if entry.rows is None]
    left_out = np.unique(
        np.concatenate([np.arange(0), *(e.unmatched_rows for e in own if isinstance(e, Parsed))])
    )
    whole = [] if any(entry.joins for entry in basis.entries) else calls  # the host cut those slices
    slice_checks.check(trees, whole, left_out, basis.input_rows, trace.warnings)


def check_spelling(tree: ast.AST, labels: Collection[str], warnings: Warnings) -> None:
    """Comparing with 'Billing' where the label is 'billing' counts nothing, and raises nothing."""
    folded = {label.casefold(): label for label in labels}
    for comparison in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
        for side in (comparison.left, *comparison.comparators):
            if (
                isinstance(side, ast.Constant)
                and side.value not in labels
                and str(side.value).casefold() in folded
            ):
                reason = f"{side.value!r} is no label; did you mean {folded[str(side.value).casefold()]!r}?"
                warnings.once("coverage", reason)
