"""What must not depend on the version of pandas. CI runs these on the oldest and the newest."""

import datetime as dt

import pandas as pd
import pyarrow as pa
import pytest
from delm_sandbox import Message
from scripted import LABELS

from delm_rlm import inputs, values

FRAME = pd.DataFrame(
    {
        "body": ["please refund", None, "a crash", "thanks"],
        "size": ["9", None, "10", "n/a"],
        "amount": [1.5, None, 2.0, 9.0],
        "until": ["31/12/9999", "01/02/1500", None, "13/01/2024"],
        "at": ["2024-01-01T00:00+05:00", "2024-01-01T00:00", None, "2024-01-01T00:00:00.123456789Z"],
        "month": pd.PeriodIndex(["2024-01", None, "2024-02", "2024-02"], freq="M"),
        "kind": pd.Categorical(["a", None, "a", "b"]),
    }
)
CELLS = {
    "rows.body.astype(str).isna().sum()": 1,
    "rows.astype('str').amount.isna().sum()": 1,
    "(~rows.body.str.contains('refund')).sum()": 3,
    "rows.body.str.contains('refund', na=True).sum()": 2,
    "rows.body.str.match('crash|thanks').sum()": 1,
    "rows.body.replace({'thanks': 'x'}).eq('x').sum()": 1,
    "len(rows.groupby(pd.cut(rows.amount, [0, 5, 6, 10])).size())": 2,
    "sum(isinstance(text, float) for text in rows.body)": 1,
}


def test_an_input_is_read_and_named_alike():
    read = inputs.read(FRAME)
    assert read.rows["until"].to_pylist()[:2] == [dt.datetime(9999, 12, 31), dt.datetime(1500, 2, 1)]
    assert [read.rows[name][0].as_py().hour for name in ("at", "at_utc")] == [0, 19]
    assert read.rows["month"].null_count == 1
    assert (
        inputs.read(FRAME.drop(columns="at")).digest
        == "9eeecd6196d8603ef140326b4456123c260d9613b9f696eeb7448c8daa65867e"
    )


def test_missing_text_is_not_judged_or_written_as_a_word(model, workspace, tmp_path):
    ws = workspace(FRAME)
    assert values.plain(ws.label("body", LABELS).tolist()) == ["billing", None, "bug", "other"]
    assert set(model.rows_sent()) == {"please refund", "a crash", "thanks"}
    ws.tally("body", LABELS, by="until:year", out=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[2].split(",") == [
        *["", "", "", "1500-02-01", "2024-01-01T00:00", "", ""],
        *["", "blank", ""],
    ]


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("size > 9", 1),
        ("~body.str.contains(pat='refund')", 3),
        ("size.str.isdigit() == False", 2),
        ("body.astype('str').str.contains('an')", 1),
        ("until.dt.isocalendar().week == 2", 1),
    ],
)
def test_a_filter_reads_text_with_gaps(workspace, where, count):
    assert workspace(FRAME).tally(where=where)["count"].sum() == count


def test_cells_mean_the_same_and_the_users_pandas_is_left_alone(model, workspace):
    before = pd.Series([None], dtype=object).astype(str).isna().all()
    model.plan(
        "",
        "rows.loc[0, 'amount'] = 100",
        f"answer([int(n) for n in ({', '.join(CELLS)}, rows.amount.max())])",
    )
    assert workspace(FRAME).ask("What are the figures?").value == [*CELLS.values(), 9]
    assert pd.Series([None], dtype=object).astype(str).isna().all() == before


def test_a_stored_value_is_the_same_in_any_unit_of_time_or_layout_of_text():
    def stored(unit, text, nanoseconds=0):
        times = pa.array([10**9 + nanoseconds], pa.timestamp("ns")).cast(pa.timestamp(unit))
        return Message(None, [pa.table({"0": times, "1": pa.array(["a"], text)})])

    new = stored("us", pa.large_string())
    assert values.same(new, stored("ns", pa.string())) and values.same(stored("ns", pa.string()), new)
    assert not values.same(new, stored("ns", pa.string(), 1))


@pytest.mark.parametrize("texts", [[], [None]])
def test_text_with_no_values_is_stored_as_text(texts):
    column = pd.Series(["a", *texts]).iloc[1:]
    (table,) = values.encode(column).tables
    assert table["1"].type == pa.large_string()
