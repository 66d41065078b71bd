import numpy as np
import pytest

from delm_rlm.report import digits, sheets
from delm_rlm.report.figures import Figure
from delm_rlm.report.tracing import Tracer

CODE = ["c = month.value_counts()", "a = bug.sum()", "b = late.sum()"]


def figure(code, cells):
    keys, rows = [[key] if key else [] for key in cells], list(cells.values())
    sizes = list(map(len, rows))
    return Figure.of(code, [], "", keys, sizes, np.concatenate(rows), np.repeat(range(len(rows)), sizes))


@pytest.mark.parametrize(
    ("expression", "value", "rows"),
    [
        ("int(b)", 2, [[7, 8]]),  # three figures are 2
        ("{'bugs': a, 'late': b}", {"bugs": 2, "late": 2}, [[0, 9], [7, 8]]),
        ("c['2026-04'] - c['2026-05']", 2, [[2, 3, 4, 5]]),  # a difference, that equals March's count
        ("len(c)", 3, [[0, 1, 2, 3, 4, 5]]),  # and not April's 3
        ("name(c.idxmax())", "April 2026", [[2, 3, 4]]),
        ("name(c.idxmax())", "April 2025", [None]),
        ("f(c)", "In April, 3 rows: 50% of all, from 17 people", [[2, 3, 4], None, None]),
        ("f(c / c.sum())", {"2026-03": 33.3, "2026-04": 50.0}, [[0, 1], [2, 3, 4]]),
        ("f(a, b)", [2, 2], [None, None]),
    ],
)
def test_a_number_is_traced_only_to_rows_that_are_its_own(expression, value, rows):
    figures = [
        figure("month.value_counts()", {"2026-03": [0, 1], "2026-04": [2, 3, 4], "2026-05": [5]}),
        figure("bug.sum()", {"": [0, 9]}),
        figure("late.sum()", {"": [7, 8]}),
    ]
    items = sheets.of(value).items
    traces = Tracer(figures, [[*CODE, f"answer({expression})"]], [10]).traces(items)
    assert [traces[item].rows.tolist() if item in traces else None for item in items] == rows


def test_numbers_have_sensible_digits_and_are_never_cut():
    assert list(map(digits.written, [1 / 3, 1234567.891, 0.1 + 0.2, 2e-9])) == [
        "0.333",
        "1,234,567.89",
        "0.3",
        "2e-09",
    ]
    assert digits.cut("It cost 1,234.56 in all", 13) == "It cost …"
