import pandas as pd
import pytest

from delm_rlm.errors import InputError
from delm_rlm.inputs.dates import periods


@pytest.mark.parametrize(
    "value",
    [
        "2005-06-03",
        " 2005-06-03T23:59:59.123456789 ",
        "2005-06-03T01:00:00+05:30",
        "2005/06/03 1:00:00 AM GMT+5:30",
        "2005/06/03 11:00:00 PM GMT-4",
        "03/Jun/2005 8:28 p. m.",
        "2005. 06. 03.",
        "Fri Jun 03 2005 23:00:00 GMT-0500 (Central Daylight Time)",
        "03/cze/05 9:15 AM",
        "3. Juni 2005",
        "viernes, 3 de junio de 2005",
        "3 июня 2005 г.",
        "1117838570123456",
        1117838570123456789,
        "2005-06-03 15:42:50,675",
        "2005-06-03 15:42:50 UTC",
        "2005-06-03 23:42:50 PST",
        "2005/6/3 12:05 AM",
        "2005.06.03",
        "2005-06-03-15.42.50.675872",
        "2005年6月3日",
        "3 June 2005",
        "June 3rd, 2005 at 3:05 pm",
        "03-Jun-05",
        "[03/Jun/2005:13:55:36 -0700]",
        "Fri Jun 03 04:47:44 2005",
        "Fri Jun 03 04:47:44 +0000 2005",
        "Fri, 03 Jun 2005 04:47:44 GMT",
        "20050603",
        20050603,
        20050603.0,
        "1117838570",
        1117838570,
        1117838570.5,
        1117838570123,
        pd.Timestamp("2005-06-03 23:30", tz="America/New_York"),
        pd.Timestamp("2005-06-03").date(),
    ],
)
def test_spellings(value):
    assert periods(pd.Series([value]), "day", None).tolist() == ["2005-06-03"]


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize(
    ("unit", "name"),
    [
        ("day", "2024-12-30"),
        ("week", "2025-W01"),
        ("month", "2024-12"),
        ("year", "2024"),
        ("quarter", "2024-Q4"),
    ],
)
def test_units_keep_the_index_and_the_gaps(unit, name, dtype):
    values = pd.Series([None, "2024-12-30", " ", "30 Dec 2024"], index=[9, 9, 1, 0], dtype=dtype)
    result = periods(values, unit, None)
    assert result.fillna("-").tolist() == ["-", name, "-", name] and result.index.equals(values.index)


@pytest.mark.parametrize("values", [[], [None], [""], [pd.NaT]])
def test_no_dates_at_all(values):
    assert periods(pd.Series(values), "month", None).isna().sum() == len(values)


def test_the_order_comes_from_the_whole_column_or_the_option():
    assert periods(pd.Series(["01/02/2024", "13/02/2024"]), "month", None).tolist() == ["2024-02"] * 2
    assert periods(pd.Series(["01/02/24", "1/13/24"]), "month", None).tolist() == ["2024-01"] * 2
    assert periods(pd.Series(["01/02/2024"]), "month", True).tolist() == ["2024-02"]
    assert periods(pd.Series(["01/02/2024"]), "month", False).tolist() == ["2024-01"]


def test_a_month_is_precise_enough_for_months():
    assert periods(pd.Series(["2024-03", "March 2024"]), "month", None).tolist() == ["2024-03"] * 2


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2024", "--dayfirst or --monthfirst"),
        ("17/06/09 20:10:40", "17 June 2009 or 9 June 2017"),
        ("Jun 14 15:16:01", "has no year"),
        ("2024-03", "has no day"),
        ("2024-02-30", "is not a date"),
        ("2024-02-03 25:00", "is not a date"),
        ("soon", "is not a date"),
        ("maybe", "is not a date"),
        (45322, "is not a date"),
    ],
)
def test_nothing_is_guessed(value, cause):
    with pytest.raises(InputError, match=f"Column 'when'.*{cause}"):
        periods(pd.Series(["2024-01-01", value], name="when"), "day", None)


def test_hours_are_as_written_whatever_their_offsets():
    stamps = pd.Series(["2024-01-31T23:30:00-05:00", "31/01/2024 12:05 a. m.", "2024-02-01 0:10 GMT+5:30"])
    assert periods(stamps, "hour").tolist() == ["2024-01-31 23:00", "2024-01-31 00:00", "2024-02-01 00:00"]


def test_the_year_may_come_first():
    with pytest.raises(InputError, match="--dayfirst or --yearfirst"):
        periods(pd.Series(["24/05/09"]), "day")
    assert periods(pd.Series(["24/05/09"]), "day", "year").tolist() == ["2024-05-09"]


@pytest.mark.parametrize("value", ["Feb 29 10:00:01", "02-29 10:00:01.123"])
def test_dates_with_no_year_have_periods_with_none(value):
    values = pd.Series([value])
    assert [periods(values, unit)[0] for unit in ("hour", "month", "quarter")] == ["02-29 10:00", "02", "Q1"]
    for unit in ("week", "year"):
        with pytest.raises(InputError, match="has no year"):
            periods(values, unit)


def test_month_names_are_read_in_one_language():
    croatian = pd.Series(["3 listopada 2024", "5 siječnja 2025"])  # in Polish, the first is November
    assert periods(croatian, "month").tolist() == ["2024-10", "2025-01"]


@pytest.mark.parametrize("values", [["Jan-23", "Jan-24"], ["01/23", "01/24"]])
def test_a_month_with_its_year_is_not_taken_for_a_day(values):
    with pytest.raises(InputError, match="has no year, or no day"):
        periods(pd.Series(values), "month")
