"""CSV, JSON, Parquet and Excel, as people save them."""

import gzip
import io
import json
import pickle
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from delm_rlm.dtypes import text_type, to_pandas
from delm_rlm.errors import InputError
from delm_rlm.inputs import read

HEADER = "id,day,amount,text\n"
BODY = '007,2024-01-31,1234.5,"Très déçu, £5 lost"\n008,2024-02-01,-2.25,NA\n009,2024-03-15,,null\n'
CLEAN = HEADER + BODY
EUROPEAN = (
    "id;day;amount;text\n007;31.01.2024;1.234,5;Très déçu, £5 lost\n"
    "008;01.02.2024;-2,25;NA\n009;15.03.2024;;null\n"
)
ROWS = [
    {"id": "007", "day": datetime(2024, 1, 31), "amount": 1234.5, "text": "Très déçu, £5 lost"},
    {"id": "008", "day": datetime(2024, 2, 1), "amount": -2.25, "text": "NA"},
    {"id": "009", "day": datetime(2024, 3, 15), "amount": None, "text": "null"},
]
FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "european": EUROPEAN,
    "tabs": EUROPEAN.replace(";", "\t"),
    "pipes": EUROPEAN.replace(";", "|"),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Ticket report\n\n" + CLEAN,
    "padded title": "Ticket report,,,\n,,,\n" + CLEAN,
    "title with a comma": "Tickets, by day\n" + EUROPEAN,
    "comments": "# Exported: Monday, 1 April\n# Source: desk\n" + CLEAN,
    "group names": "Ticket,,Content,\n" + CLEAN,
    "empty rows": HEADER + "\n   \n" + BODY + ",,,\n\n",
    "spaces": CLEAN.replace(",NA", ", NA ").replace(',"', ', "').replace("day", " day "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("008", HEADER + "008"),
    "units": CLEAN.replace("text\n", "text\n,date,EUR,\n"),
    "footer": CLEAN + ",,,\nFor your records only.,,,\n\nPrinted 01/04/2024 9:15 am\n",
    "amounts": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2.25", "($2.25)"),
    "long preamble": "A line of notes\n" * 15 + CLEAN.replace("\n", " ,\n").replace('" ,', '",'),
    "signed amounts": EUROPEAN.replace("1.234,5", "+1 234,5 €").replace("-2,25", "2,25-"),
    "total": CLEAN + "Total,,1232.25,\n",
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "typographic minus": CLEAN.replace("-2.25", "\u22122.25"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def column(saved):
    def read_column(cells, name="value", **options):
        result = read(saved(f"n\t{name}\n" + "".join(f"1\t{cell}\n" for cell in cells)), **options)
        return result.rows[name].to_pylist(), result.ambiguous.get(name)

    return read_column


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_rows(saved, form):
    result = read(saved(FORMS[form]))
    assert result.rows.to_pylist() == ROWS
    assert result.digest == read(pd.DataFrame(ROWS)).digest


def test_every_format_gives_the_same_rows(saved, tmp_path):
    frame = pd.DataFrame(ROWS)
    frame.set_index("id").to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").rows.to_pylist() == ROWS
    cells = [["Report"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]
    sources = [workbook(tmp_path / "t.xlsx", Notes=[["Read me"]], Data=cells), saved(CLEAN, "t.txt")]
    sources += [io.StringIO(CLEAN), saved(json.dumps({"n": 3, "items": ROWS}, default=str), "api.json")]
    sources += [saved(frame.to_json(orient="records", lines=True, date_format="iso"), "t.jsonl")]
    for orient in ("records", "columns", "split"):
        sources.append(saved(frame.to_json(orient=orient, date_format="iso", indent=1), f"{orient}.json"))
    assert {read(source).digest for source in sources} == {read(frame).digest}


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("text\nHi, it broke\nOh, thanks\nNo, no\n", [["Hi, it broke"], ["Oh, thanks"], ["No, no"]]),
        ('text\n"a, b"\n""\n\nc\n', [["a, b"], [None], ["c"]]),
        ("Ticket report\n\ntext\nfirst one\nsecond one\n", [["first one"], ["second one"]]),
        ('n,text\n1,"two\nlines"\n2,x\n', [[1, "two\nlines"], [2, "x"]]),
        ('n\ttext\n1\t"Hi" she said\n2\tx\n', [[1, '"Hi" she said'], [2, "x"]]),
        ("n,a,b\n1,x\n2,y,z\n", [[1, "x", None], [2, "y", "z"]]),
        (",text\n0,a\n1,b\n", [[0, "a"], [1, "b"]]),
        ("a,,c\nx,y,z\nu,v,w\n", [["x", "y", "z"], ["u", "v", "w"]]),
        ("a,b,\n1,x\n2,y\n", [[1, "x"], [2, "y"]]),
        ("a,b,a\nx,y,z\n", [["x", "y", "z"]]),
        ("a,a,a,b\nx,y,,z\n", [['["x", "y"]', "z"]]),
        ("id,name,name\n1,Ann,Sales\n", [[1, "Ann", "Sales"]]),
        ("Exported,2024-01-31\n\nn,text\n1,a\n2,b\n", [[1, "a"], [2, "b"]]),
        ("region,2023,2024\nnorth,5,6\n", [["north", 5, 6]]),
        ("kind,n\nTotal,1\nPart,2\nTotal,3\n", [["Total", 1], ["Part", 2], ["Total", 3]]),
        pytest.param("n,text\n1," + "x" * 200_000, [[1, "x" * 200_000]], id="long cell"),
    ],
)
def test_layouts(saved, content, rows):
    assert [list(row.values()) for row in read(saved(content)).rows.to_pylist()] == rows


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", HEADER, "empty"),
        ("t.csv", ",,\n,,\n", "empty"),
        ("t.log", bytes(1000), "binary"),
        ("t.csv", "id,stars\nx,5\n\ny,none\nz,4\n", "header in row 1 or row 4"),
        ("t.json", '[["a"], [1]]', "list of lists"),
        ("t.csv", BODY, "no header"),
        ("t.tsv", "ham\tsee you\nspam\twin\nham\tok\nham\tfine\n", "no header"),
        ("t.csv", 'n,text\n1,"open\n2,b\n3,c\n', "line 2 has a double quote"),
        ("t.csv", 'n,text\n1,"open\n2,"b"\n3,c\n', "line 2 has a double quote"),
        ("t.csv", "n,text\n1,a\n2,b, c\n3,d\n", "row 3 has 3 of 2 cells"),
        ("t.csv", "who,text\nann,a, b\nbo,c, d\ncy,e, f\n", "row 2 has 3 of 2 cells"),
        ("t.csv", "n,text,k\n1,cut\nhere,a\n2,b,c\n", "row 3 has 2 of 3 cells"),
        ("t.csv", bytes(range(256)) * 20, "binary"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        ("t.parquet", CLEAN, "not a readable Parquet"),
        ("t.xlsx", b"PK\x03\x04 cut", "damaged"),
        ("t.xls", "<html><table>", "HTML or XML"),
        ("t.jsonl", '{"a": 1}\n\n{"a": \n', "line 3 is not valid JSON"),
        ("t.json", "[]", "empty"),
        ("t.json", "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",  # gzip's hold the time
)
def test_a_bad_file_is_named_with_the_cause(saved, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(saved(content, name))


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "2"],
        ["12345678901234567890", "1"],
        ["+4915112345", "+4915112346"],
        ["2.1", "2.10"],
        ["12E3", "14E2"],
        ["192.168.100.200"],
        ["0.12345678901234567890"],
        ["1.2.10", "1.3.11"],
        ["1", "n/a"],
        ["2024-01-31", "soon"],
        ["2024-02-30"],
    ],
)
def test_text_stays_text_when_a_type_would_lose_something(column, cells):
    assert column(cells) == (cells, None)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1\u00a0234,5", "2"], [1234.5, 2]),
        (["1.5E+03", "2.5e-1"], [1500, 0.25]),
        (["$1,200.00", "$-", "$ 5"], [1200, 0, 5]),
        (["TRUE", "false"], [True, False]),
        (["FALSE"], [False]),
        (["1/2/2024", "1/31/2024 1:05 PM"], [datetime(2024, 1, 2), datetime(2024, 1, 31, 13, 5)]),
    ],
)
def test_plain_values_get_their_type(column, cells, values):
    assert column(cells) == (values, None)


def test_ambiguous_columns_stay_text_until_an_option_settles_them(column):
    values, message = column(["01/02/2024", "03/04/2024"])
    assert values == ["01/02/2024", "03/04/2024"]
    assert all(word in message for word in ("'value'", "01/02/2024", "--dayfirst", "--monthfirst"))
    assert column(["01/02/2024"], dayfirst=True) == ([datetime(2024, 2, 1)], None)
    assert column(["01/02/2024"], dayfirst=False) == ([datetime(2024, 1, 2)], None)
    assert "--dayfirst" in column(["01/02/2024", "03/04/2024", "unknown"])[1]
    assert "one order" in column(["31/01/2024", "01/31/2024"])[1]
    values, message = column(["7", "1.234"])
    assert values == ["7", "1.234"] and "'1.234'" in message and "--decimal" in message
    assert column(["1.234"], decimal=".") == ([1.234], None)
    assert column(["1.234"], decimal=",") == ([1234], None)


def test_integers_with_gaps_stay_integers_in_pandas(saved):
    result = pickle.loads(pickle.dumps(read(saved("n,text\n1,a\n,b\n"))))
    assert to_pandas(result.rows).dtypes.tolist() == ["Int64", text_type()]


def test_json_with_nested_and_mixed_values(saved):
    lines = '{"id": 1, "user": {"name": "a"}, "tags": ["x"]}\n{"id": "b2", "text": "cut \\ud83d"}\n'
    assert read(saved(lines, "t.jsonl")).rows.to_pylist() == [
        {"id": "1", "user.name": "a", "tags": '["x"]', "text": None},
        {"id": "b2", "user.name": None, "tags": None, "text": "cut ?"},
    ]


def test_sheets_are_united_only_when_their_columns_agree(tmp_path):
    january, february = [["n", "text"], [1.234, "a"]], [["N", "Text"], [2, "b"]]
    result = read(workbook(tmp_path / "a.xlsx", Jan=january, Feb=february))
    assert result.rows.to_pydict() == {
        "n": [1.234, 2],
        "text": ["a", "b"],
        "source": ["a.xlsx#Jan", "a.xlsx#Feb"],
    }
    path = workbook(tmp_path / "b.xlsx", Jan=january, Staff=[["name", "role"], ["x", "y"]])
    assert list(read(path).tables) == ["Jan", "Staff"]
    assert read(f"{path}#Staff").rows.to_pylist() == [{"name": "x", "role": "y"}]
    with pytest.raises(InputError, match="no sheet 'Mar'"):
        read(f"{path}#Mar")
