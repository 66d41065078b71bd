"""No row vanishes unannounced, no file is read by another's habits, and values come back as given."""

import json
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from delm_rlm.errors import InputError
from delm_rlm.inputs import read
from delm_rlm.inputs.columns import text_columns
from delm_rlm.inputs.output import write


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="t.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def column(name, *cells):
    return saved("n\tvalue\n" + "".join(f"1\t{cell}\n" for cell in cells), name)


@pytest.mark.parametrize(
    ("open_cell", "plain_cell", "option", "values"),
    [
        ("01/02/2024", "13/02/2024", {"dayfirst": False}, [datetime(2024, 1, 2), datetime(2024, 2, 13)]),
        ("01/02/2024", "13/02/2024", {"dayfirst": True}, [datetime(2024, 2, 1), datetime(2024, 2, 13)]),
        ("1,234", "2,5", {"decimal": "."}, [1234, 2.5]),
        ("1,234", "2,5", {"decimal": ","}, [1.234, 2.5]),
        ("1.234", "0.5", {"decimal": ","}, [1234, 0.5]),
    ],
)
def test_one_file_does_not_settle_another(open_cell, plain_cell, option, values):
    files = [column("us.tsv", open_cell), column("eu.tsv", plain_cell), column("blank.tsv", "")]
    for order in (files, files[::-1]):
        assert f"in us.tsv, '{open_cell}'" in read(order).ambiguous["value"]
    settled = read(files, **option)
    assert settled.rows["value"].to_pylist() == [*values, None] and not settled.ambiguous


def test_a_stored_number_is_not_in_doubt_beside_text():
    result = read([saved('{"n": 1, "value": 1.234}', "a.jsonl"), column("b.tsv", "0.5")])
    assert result.rows["value"].to_pylist() == [1.234, 0.5]


@pytest.mark.parametrize(
    ("end", "rows", "left_out"),
    [
        ("Total;1.002,75", 2, "a row of totals"),
        ("shop;sales\nc;1", 3, "a repeated header"),
        ("```", 2, "a code fence"),
        ("# 1 shop;4", 3, None),
    ],
)
def test_a_row_is_kept_or_announced(end, rows, left_out):
    result = read(saved(f"shop;sales\na;1.000,5\nb;2,25\n{end}\n"))
    assert len(result.rows) == rows
    assert result.notices == ((f"left out {left_out} in t.csv",) if left_out else ())


def test_a_workbook_announces_what_it_leaves_out():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sales")
    for row in (["shop", "sales"], ["a", 0.1], ["b", 0.2], ["Total", 0.1 + 0.2]):
        sheet.append(row)
    book.save("t.xlsx")
    assert read("t.xlsx").notices == ("left out sheet Sheet in t.xlsx", "left out a row of totals in t.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.tsv", 'n\ttext\n1\t"open\n2\tb\n3\tsize 5"\n4\td\n', "lines 2 to 4 may be one row"),
        ("t.tsv", 'a\tb\tc\nx\t"open\ty\nz\tb\t5"\nu\tv\tw\n', "lines 2 to 3 may be one row"),
        ("t.tsv", 'text\n"open\nb\nsize 5"\n', "lines 2 to 4 may be one row"),
        ("t.csv", "text,n\na,1\n# 1 fan\nb,2\n", "row 3 may be a comment or data"),
        ("t.csv", "text,n,k\na,1,x\n# bug: crash,2\nb,2,y\n", "row 3 may be a comment or data"),
        ("t.csv", "city\n".encode("utf-8-sig") + "Zürich\n".encode() * 200 + b"caf\xe9\n", "line 202 .*0xE9"),
        ("t.log", "Zürich\rZürich\r".encode() + b"\xe9t\r", "line 3 .*0xE9"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_with_two_readings_is_refused(name, content, cause):
    with pytest.raises(InputError, match=f"{name}, {cause}"):
        read(saved(content, name))


def test_a_quoted_line_break_in_a_tsv_stays_one_row():
    result = read(saved('n\ttext\n1\t"two\nlines"\n2\t"a\nb\tc"\n', "t.tsv"))
    assert result.rows["text"].to_pylist() == ["two\nlines", "a\nb\tc"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["17.10", "17.2"], ["17.10", "17.2"]),
        (["17.10", "16.0"], ["17.10", "16.0"]),
        (["3.50", "12.00", "7", ""], [3.5, 12, 7, None]),
        (["5.0", "1.25"], [5, 1.25]),
    ],
)
def test_versions_stay_text_and_prices_numbers(cells, values):
    assert read(column("t.tsv", *cells)).rows["value"].to_pylist() == values


def test_a_stamp_comes_back_with_its_offset():
    result = read(saved("at,day,n\n2024-01-31T23:30:00-05:00,2024-01-31,1\n"))
    assert result.rows["at"][0].as_py().day == 31 and list(result.originals) == ["at"]
    write(result.as_given().to_pandas(), "o.csv")
    assert Path("o.csv").read_text("utf-8-sig").splitlines()[1] == "2024-01-31T23:30:00-05:00,2024-01-31,1"


@pytest.mark.parametrize("copies", [1, 2])
def test_parquet_values_come_back(copies):
    given = {
        "raw": [b"\xff\x00", b"a"],
        "day": [date(2024, 1, 31), None],
        "clock": [time(1, 2), None],
        "tags": [["a"], []],
        "region": ["EU ", ""],
        "text": ["a", "b"],
    }
    names = [f"{n}.parquet" for n in range(copies)]
    for name in names:
        parquet.write_table(pa.table(given), name)
    result = read(names)
    assert "text" not in result.originals
    write(result.as_given().to_pandas(), "o.parquet")
    written = parquet.read_table("o.parquet").select(list(given))
    assert written.to_pydict() == {name: values * copies for name, values in given.items()}


def test_names_are_united_as_they_are_looked_up():
    result = read([saved("Created At,n\n2024-01-31,1\n", "a.csv"), saved("created_at,N\n2024-02-01,2\n")])
    assert result.rows.column_names == ["Created At", "n", "source"]
    assert result.rows["Created At"].null_count == 0


def test_a_frame_and_json_lines_give_the_same_groups():
    frame = pd.DataFrame({"region": ["EU", "EU ", " "], "tags": [["a b c d"], ["é", "b c d"], None]})
    expected = {"region": ["EU", "EU", None], "tags": ['["a b c d"]', '["é", "b c d"]', None]}
    for source in (frame, saved(frame.to_json(orient="records", lines=True), "t.jsonl")):
        result = read(source)
        assert result.rows.to_pydict() == expected and text_columns(result) == ["tags"]
    assert read(pd.DataFrame({"user": [{"id": 1}]})).rows["user"].to_pylist() == ['{"id": 1}']


def test_json_lines_are_strict_json():
    frame = pd.DataFrame({"x": [float("inf")], "xs": [[float("-inf"), float("nan")]], "raw": [b"a\xff"]})
    write(frame.assign(at=pd.Timestamp("2024-01-31", tz="UTC")), "o.jsonl")
    written = json.loads(Path("o.jsonl").read_text(), parse_constant=pytest.fail)
    assert written == {"x": "inf", "xs": ["-inf", None], "raw": "a\\xff", "at": "2024-01-31T00:00:00+00:00"}
