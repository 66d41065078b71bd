"""Rows at a table's edges that do not fit its columns."""

import io
import re

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.errors import InputError
from delm_rlm.inputs import grid, read

NAMES = "day,team,hours\n"
ROWS = "2025-03-01,Red,4\n2025-03-02,Blue,2\n2025-04-05,Red,7\n"


def csv(content, **options):
    stream = io.StringIO(content)
    stream.name = "t.csv"
    return read(stream, **options)


@pytest.mark.parametrize(
    ("above", "below", "notice"),
    [
        ('Start day,Your team?,How long?\n"{""id"":1}","{""id"":2}","{""id"":3}"\n', "", "rows 1 to 3"),
        (",,h\n", "", "rows 1 to 2"),
        ("", "\nSource: the desk,,\nProvisional,,\n", "a footer from row 6 ('Source: the desk')"),
        ("", "Exported by the desk\n", "a footer from row 5"),
        ("", "Total,,13\n\n,Signed,\n", "a footer from row 5"),
        ("", "\n,Closing,\n", "a footer from row 6"),
    ],
)
def test_what_is_plainly_no_data_is_left_out_and_named(above, below, notice):
    result = csv(NAMES + above + ROWS + below)
    assert result.digest == csv(NAMES + ROWS).digest and notice in result.notices[0]


@pytest.mark.parametrize(
    ("content", "row", "sizes"),
    [
        (NAMES + ",Green,\n" + ROWS, 2, [3, 4]),
        (NAMES + "TBD,Green,TBD\n" + ROWS, 2, [3, 4]),
        (NAMES + ROWS + ",Green,\n", 5, [3, 4]),
        (NAMES + ROWS + "Balance,,99\n", 5, [3, 4]),
        ("team,hours\nRed,4\nBlue,2\nTotal,9\n", 4, [2, 3]),
        (ROWS, 1, [3, 2]),
        ("Ann,Oslo,\nBo,Rome,2\nCy,Bern,5\nDi,Linz,9\n", 1, [4, 3]),
        (NAMES + ROWS + "TBD,,\n", 5, [3, 4]),
        ("team,hours\nRed,4\nBlue,2\nGreen,7\nGesamt,13\n", 5, [3, 4]),
        ("team,hours\nTotal,13\nRed,4\nBlue,2\nGreen,7\n", 2, [3, 4]),
        ("what,team,hours\nplan,Red,4\nbuild,Blue,2\nship,Red,1\nHours total,,9\n", 5, [3, 4]),
        ("who,id,day,team,left\nann,,,,$5\n,1,2025-03-01,Red,\n,2,2025-03-02,Red,\n", 2, [2, 3]),
    ],
)
def test_what_is_unclear_stops_and_each_option_that_is_named_settles_it(content, row, sizes):
    with pytest.raises(InputError, match=f"row {row} ") as raised:
        csv(content)
    options = re.findall(r"--(header|footer) ([\d-]+)", str(raised.value))
    given = ({name: int(value) if name == "footer" else value} for name, value in options)
    assert [len(csv(content, **each).rows) for each in given] == sizes


@pytest.mark.parametrize("row", ["2025-05-01,,", ",Red,", "n/a,Green,3", "\n2025-05-01,Green,1"])
def test_data_with_gaps_stays(row):
    for content in (NAMES + ROWS + row, f"{NAMES}{row}\n{ROWS}"):
        assert (len((result := csv(content)).rows), result.notices) == (4, ())


def test_a_name_that_spans_columns_keeps_the_names_beside_it():
    result = csv("Id,Rank these,,Region\n,Apples,Pears,Response\n1,1,2,North\n2,2,1,South\n3,,1,North\n")
    assert result.rows.column_names == ["Id", "Rank these: Apples", "Rank these: Pears", "Region"]


def test_a_second_header_may_name_the_very_answers():
    result = csv("Id,Which?,,Why?\n,Red,Green,Open\n1,Red,,a\n2,,Green,b\n3,Red,Green,c\n")
    assert result.rows["Which?: Red"].to_pylist() == ["Red", None, "Red"]


def test_a_header_may_stand_under_a_line_of_another_width_or_separator():
    logger = '"logger","v2"\n"day","team","hours"\n"TS","","h"\n' + ROWS
    titled = "Hours, by team; March\n\n" + (NAMES + ROWS).replace(",", "|")
    assert csv(logger).digest == csv(titled, header=3).digest == csv(NAMES + ROWS).digest


def test_a_footer_is_found_after_any_number_of_rows(monkeypatch):
    monkeypatch.setattr(grid, "BATCH_ROWS", 7)
    long = NAMES + ROWS * 200
    assert [len(csv(long + "Total,,2600\n").rows), len(csv(long, footer=150).rows)] == [600, 450]


@given(
    st.lists(
        st.tuples(st.none() | st.integers(0, 9), st.none() | st.sampled_from(["a", "b c", "7"])), max_size=9
    )
)
@settings(derandomize=True, deadline=None, database=None)
def test_a_table_whose_rows_have_ids_is_read_whole(cells):
    frame = pd.DataFrame([(1, "a"), *cells], columns=["stars", "text"], dtype=object)
    assert len(csv(frame.rename_axis("id").to_csv()).rows) == len(frame)


def test_a_merged_cell_fills_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        [],
        [None, "Team", "Hours"],
        [None, "Red", 1],
        [None, None, 2],
        [None, None, 3],
        [None, "Blue", 4],
    ]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx").rows["Team"].to_pylist() == ["Red", "Red", None, "Blue"]
