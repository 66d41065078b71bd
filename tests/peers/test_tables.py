"""Several tables, and values that a kernel must not misread."""

import pandas as pd
import pytest
from scripted import LABELS, tickets

from delm_rlm import InputError

CUSTOMERS = pd.DataFrame({"region": ["EU", "US"], "manager": ["Ann, who leads the north", "Bo"]})
JOINED = f"""t = tables['tickets']
t['topic'] = label(t.body, {LABELS!r})"""
COUNT = """bugs = tables['tickets'].query('topic == "bug"')
answer(bugs.merge(tables['customers']).manager.value_counts()['Bo'])"""


@pytest.fixture
def shop(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    CUSTOMERS.to_csv(folder / "customers.csv", index=False)
    for month, part in (("01", tickets()[:50]), ("02", tickets()[50:])):
        part.to_csv(folder / f"tickets_{month}.csv", index=False)
    (folder / "server.log").write_text("1 up\n2 down\n")
    return folder


def test_the_scope_the_page_and_verify_know_each_rows_table(model, workspace, cli, shop, tmp_path):
    model.plan("Q", JOINED, COUNT)
    opened = workspace(shop)
    answer = opened.ask("Q")
    assert (answer.value, answer.scope, answer.findings) == (30, ["judged 120 of 120 rows of tickets"], [])
    assert 'tables["customers"] is a table of 2 rows' in model.of("turn")[0].last
    assert "customers, a table of 2 rows" in model.of("review")[0].last
    cli("show", "--html", page := tmp_path / "page.html")
    assert "row of tickets" in page.read_text() and opened.verify() == []
    (shop / "customers.csv").write_text("region,manager\nEU,Cy\nUS,Bo\n")
    assert "input has changed" in workspace(shop).verify()[0]


def test_each_table_can_be_parsed_and_quoted(model, workspace, shop):
    model.plan(
        "down",
        "answer(len(rows))",
        "answer(parse(r'(?P<n>\\d) (?P<is>\\w+)', table='server')['is'].nunique())",
    )
    model.plan("leads", "answer('Ann', cites=['Ann, who leads the north'])")
    down, leads = workspace(shop).ask_many(["down", "leads"])
    assert (down.value, down.scope) == (2, ["parsed 2 records of server and left out 0 lines"])
    assert leads.quotes[0].where == "customers.csv, row 1"


def test_a_dict_names_its_tables(model, workspace):
    model.plan(
        "Q",
        f"t = tables['tickets'].merge(tables['more']).sort_values('body', ignore_index=True)\n"
        f"answer((label(t.body, {LABELS!r}) == 'bug').sum())",
    )
    answer = workspace({"tickets": tickets(), "more": CUSTOMERS}).ask("Q")
    assert (answer.value, answer.scope) == (40, ["judged 120 of 120 rows of tickets"])


def test_a_tally_asks_which(workspace, shop):
    with pytest.raises(InputError, match=r"3 tables: customers \(2 rows.*'shop#customers'"):
        workspace(shop).tally(by="manager")
    assert workspace(f"{shop}#tickets").tally(by="region").counts == {"EU": 30, "US": 90}


@pytest.mark.parametrize("summer", ["-05:00", "-04:00"])
def test_a_stamp_stays_in_its_own_month(model, workspace, summer):
    model.plan("Q", "answer(rows.at_.dt.month.tolist())")
    opened = workspace(pd.DataFrame({"at_": ["2024-01-31T23:30:00-05:00", f"2024-06-30T23:30:00{summer}"]}))
    assert (opened.ask("Q").value, opened.tally(by="at_:month").counts) == (
        [1, 6],
        {"2024-01": 1, "2024-06": 1},
    )
    assert ("for order and durations use" in model.of("turn")[0].last) == (summer == "-04:00")


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ("rows.iloc[:, 1]", "unverified"),
        ("rows[rows.columns[-1]]", "unverified"),
        ("pd.Series([line[-10:] for line in context.split()[1:]])", "unverified"),
        ("rows.iloc[:, 0].map('2024-0{}-01'.format)", "verified"),
    ],
)
def test_an_ambiguous_date_is_noticed_however_it_is_reached(model, workspace, cells, status):
    model.plan("Q", f"answer((pd.to_datetime({cells}).dt.month == 1).sum())")
    answer = workspace(pd.DataFrame({"n": [1, 2, 3], "day": ["01/02/2024", "01/03/2024", "04/01/2024"]})).ask(
        "Q"
    )
    assert (answer.status, "--dayfirst" in answer.reason) == (status, status == "unverified")
