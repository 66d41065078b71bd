"""The ledger by itself, with no kernel around it."""

import ast
import contextlib
import io
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from delm_sandbox import guest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.core.in_kernel.ledger.watching import Ledger

CELLS = (Path(__file__).parents[1] / "sandbox/cells.txt").read_text(encoding="utf-8").split("\n---\n")


def watched(code, variables, ledger):
    """The remarks on it."""
    tree = ast.parse(code)
    with patch.object(guest, "call") as call, ledger.watching(tree, variables):
        exec(compile(tree, "<cell>", "exec"), variables)
    return call.call_args.args[1].data["remarks"] if call.called else []


def test_cells_print_the_same_when_they_are_watched():
    plain, variables, ledger = {"__name__": "__main__"}, {"__name__": "__main__"}, Ledger(())
    for cell in CELLS:
        with contextlib.redirect_stdout(io.StringIO()) as expected:
            exec(cell, plain)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            watched(cell, variables, ledger)
        assert printed.getvalue() == expected.getvalue(), cell


@pytest.mark.parametrize(
    "top",
    [
        "list(pd.Series(counts).nlargest(n).index)",
        "pd.Series(counts).sort_values(ascending=False).index[:n]",
        "sorted(counts, key=counts.get)[-n:]",
        "sorted(counts.items(), key=lambda pair: -pair[1])[:n]",
        "counts.most_common(n)",
        "pd.DataFrame(counts.items(), columns=['name', 'size']).sort_values('size').tail(n)",
    ],
)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(10, 13), min_size=4, max_size=7), st.integers(1, 3))
def test_a_tie_is_seen_just_where_the_cut_has_one(top, sizes, n):
    variables = {"pd": pd, "n": n, "counts": Counter(dict(zip("abcdefg", sizes, strict=False)))}
    kinds = [remark["kind"] for remark in watched(top, variables, Ledger(()))]
    ranked = sorted(sizes, reverse=True)
    assert ("tie" in kinds) == (ranked[n - 1] == ranked[n])
