"""What the ledger and the probes find, whom they tell, and what a status then says."""

import io
import json

import pytest
from scripted import COUNT_BILLING, LABELS, tickets

from delm_rlm.core.gate import probes
from delm_rlm.core.in_kernel import PROBED_ROWS

TOPIC = f"topic = label(rows.body, {LABELS!r})\n"
NO_TEAM = "puts 12 of 120 rows in no group: they have no team"
ORDER = "changes when the same rows come in another order"
MIDNIGHT = "the rest of that day as after it: seen has times of day"
FOUND = {
    "groupby": ("answer(rows.groupby('team').size().sum())", NO_TEAM),
    "crosstab": ("answer(pd.crosstab(rows.team, rows.region).sum().sum())", NO_TEAM),
    "pivot_table": ("answer(rows.pivot_table(index='team', values='id', aggfunc='count').id.sum())", NO_TEAM),
    "value_counts in a function": (
        "def n(s):\n    return s.value_counts().sum()\nanswer(n(rows.team))",
        NO_TEAM,
    ),
    "coerce": (
        "answer(pd.to_numeric(rows.seats, errors='coerce').sum())",
        "turns 60 of 120 values into missing ones: '1,200', 'n/a'",
    ),
    "a table with a key too few": (
        "answer(rows.city.map({'Oslo': 1, 'oslo': 1}).sum())",
        "missing ones: 'Rome'",
    ),
    "a gap taken for zero": ("answer(rows.stars.fillna(0).mean())", "gives 20 missing values a real one"),
    "a gap taken for a name": (
        "answer(len(rows.team.unique()))",
        "has the missing value as one of its values",
    ),
    "a gap in another column": (
        "answer(rows.dropna().id.sum())",
        "drops 28 of 120 rows, for a gap in any of",
    ),
    "a join that multiplies": (
        "answer(len(rows.merge(pd.DataFrame({'region': ['EU', 'EU'], 'n': [1, 2]}), on='region')))",
        "turns 120 rows into 60: a key that repeats",
    ),
    "a join that loses": (
        "answer(len(pd.merge(rows, pd.DataFrame({'region': ['EU'], 'n': [1]}))))",
        "turns 120 rows into 30: rows with no match are lost",
    ),
    "parts that overlap": (
        "answer(len(pd.concat([rows[rows.id < 70], rows[rows.id > 59]])))",
        "10 rows twice",
    ),
    "a reset index": (
        "eu = rows[rows.region == 'EU']\neu['n'] = eu.id.reset_index(drop=True)\nanswer(eu.n.sum())",
        "22 of 30 have no partner",
    ),
    "figures as text": ("answer(rows.seats[rows.seats != 'n/a'].max())", "figures as text"),
    "figures sorted as text": ("answer(sorted(list(rows.seats))[0])", "figures as text"),
    "a name in another case": (
        "answer((rows.region == 'eu').sum())",
        "looks for 'eu', but the data has 'EU'",
    ),
    "a name in a loop": ("answer(sum(r in ('US', 'eu') for r in rows.region))", "looks for 'eu'"),
    "a label in a query": (
        TOPIC + "answer(len(rows.assign(t=topic).query('t == \"Bug\"')))",
        "leaves none of 120",
    ),
    "a pattern that always holds": ("answer(rows.body.str.contains('$').sum())", "holds for all 120"),
    "a pattern that misses": (
        "answer(sum(int(m[1]) for b in rows.body if (m := re.search(r'order (\\d+)', b))))",
        "finds nothing in 80 of 120 texts",
    ),
    "errors that are caught": (
        "n = 0\nfor s in rows.seats:\n    try:\n        n += int(s)\n"
        "    except ValueError:\n        pass\nanswer(n)",
        "caught 60 errors and went on: ValueError: invalid literal for int() with base 10: '1,200'",
    ),
    "a change to a copy": ("rows[rows.id > 5]['id'] = 0\nanswer(rows.id.sum())", "pandas warned"),
    "a comparison that is level": (
        TOPIC + "answer('bug' if (topic == 'bug').sum() > (topic == 'other').sum() else 'other')",
        "compares two equal numbers, both 40",
    ),
    "a winner that is used further": (
        TOPIC + "answer(rows[topic == topic.value_counts().idxmax()].id.sum())",
        "billing, bug, other are tied at 40",
    ),
    "slices that miss a row": ("answer(rows.iloc[:50].id.sum() + rows.iloc[51:].id.sum())", ORDER),
    "labels put on by position": (
        TOPIC + "d = rows.sort_values('body')\nanswer(d.id[topic.to_numpy() == 'bug'].sum())",
        ORDER,
    ),
    "two spellings": ("answer((rows.city == 'Oslo').sum())", "city has 'Oslo', 'oslo'"),
    "a last day": ("answer(rows.seen.between('2026-03-02', '2026-03-31').sum())", MIDNIGHT),
    "a last day, in a query": ("answer(len(rows.query('seen <= \"2026-03-20\"')))", MIDNIGHT),
    "a last day that is computed": (
        "end = pd.Timestamp(2026, 3, 1) + pd.offsets.MonthEnd()\nanswer(sum(t <= end for t in rows.seen))",
        MIDNIGHT,
    ),
    "labels that go unused": (TOPIC + "answer(len(rows[topic.notna()]))", "ignores the labels"),
    "texts cut short": (
        f"answer(label(rows.body.str[:6], {LABELS!r}).nunique())",
        "only the first 6 characters",
    ),
    "one label for all": (
        f"answer(label(rows.city, {LABELS!r}).nunique())",
        "120 texts got the label 'other'",
    ),
    "a drop in place": (
        "d = rows.copy()\nd.dropna(inplace=True)\nanswer(d.id.sum())",
        "drops 28 of 120 rows",
    ),
    "a table coerced": ("answer(rows[['seats']].apply(pd.to_numeric, errors='coerce').sum())", "'1,200'"),
    "a list coerced": ("answer(np.nansum(pd.to_numeric(list(rows.seats), errors='coerce')))", "'1,200'"),
    "values coerced one by one": (
        "answer(np.nansum([pd.to_numeric(s, errors='coerce') for s in rows.seats]))",
        "finds nothing in 30 of 120 texts: '1,200'",
    ),
    "errors that are suppressed": (
        "import contextlib\nn = 0\nfor s in rows.seats:\n    with contextlib.suppress(ValueError):\n"
        "        n += int(s)\nanswer(n)",
        "caught 60 errors",
    ),
    "a join with a column": (
        "answer(len(rows.join(pd.Series([1, 2], ['EU', 'EU'], name='w'), on='region')))",
        "120 rows into 150: a key that repeats",
    ),
    "a join whose losses and repeats cancel": (
        "answer(rows.merge(pd.DataFrame({'region': ['EU'] * 4, 'w': range(4)})).id.sum())",
        "120 rows into 120: a key that repeats",
    ),
    "a label in a pattern": (
        TOPIC + "answer(topic.str.contains('biling|bug').sum())",
        "the label is 'billing'",
    ),
    "a label in a query's list": (
        TOPIC + 'answer(len(rows.assign(t=topic).query(\'t in ["bug", "Billing"]\')))',
        "has 'Billing', but the label is 'billing'",
    ),
    "a guess in disguise": ("answer(min(37, len(rows)))", "holds 37, which is typed"),
    "rows that go unused": ("answer(len(rows.columns) * 3)", "whichever rows the code is given"),
}
CLEAN = {
    "a group for the gaps": "answer(rows.groupby('team', dropna=False).size().sum())",
    "figures made clean": "answer(pd.to_numeric(rows.seats.str.replace(',', ''), errors='coerce').sum())",
    "a loss that is made good": (
        "n = pd.to_numeric(rows.seats, errors='coerce')\n"
        "n = n.fillna(pd.to_numeric(rows.seats.replace({'1,200': '1200', 'n/a': '0'})))\nanswer(n.sum())"
    ),
    "spellings that are folded": "answer(rows.city.str.lower().value_counts())",
    "whole days": "answer(((rows.seen >= '2026-03-02') & (rows.seen < '2026-04-01')).sum())",
    "hours within days": "answer(rows.seen[rows.seen.dt.normalize() <= '2026-03-20'].dt.hour.mean())",
    "a span of time": "answer((rows.seen.max() - rows.seen.min()).total_seconds())",
    "the first moment": "answer(rows.seen[rows.seen >= '2026-03-10'].min())",
    "differences": "answer(rows.id.sort_values().diff().max())",
    "a sum in another order": "answer(sum(n / 7 for n in rows.id))",
    "names in the order met": "answer(', '.join(rows.region.unique()))",
    "a tie that changes no figure": "answer(rows.stars.nlargest(3).mean())",
    "a score that is a row's number too": "answer(int((rows.id % 5).max()))",
    "a look on the side": "print(rows.groupby('team').size(), rows.sample(20))\nanswer(len(rows))",
    "a table to look things up in": (
        "names = pd.DataFrame({'region': ['EU', 'US'], 'name': ['Europe', 'America']})\n"
        "answer([len(rows.merge(names)), len(names.merge(rows))])"
    ),
    "a second score": "answer(rows.sort_values(['stars', 'id'], ascending=False).iloc[0].body)",
    "a second score, in one step": "answer(list(rows.nlargest(2, ['stars', 'id']).body))",
    "the score of a tied winner": "n = rows.groupby(rows.id % 3 + 50).size()\nanswer(n[n.idxmax()])",
    "a name that the code put among labels": TOPIC
    + "answer(topic.fillna('none').isin(['none', 'bug']).sum())",
    "a label under a heading": TOPIC + "answer({'Bugs': (topic == 'bug').sum()})",
    "a column that is replaced": "answer(rows.assign(region=rows.region.str.lower()).region.nunique())",
    "a hit in a late group": "answer(sum((g.id == 119).sum() for _, g in rows.groupby(rows.id // 4)))",
    "a count of labels": COUNT_BILLING,
}
STATUSES = {
    "a random sample": ("answer(rows.sample(30, random_state=1).id.mean())", "estimate"),
    "rows drawn by hand": (
        "import random\nanswer(sum(random.Random(1).sample(list(rows.id), 30)) * 4)",
        "estimate",
    ),
    "every fourth row": ("answer(rows.id[::4].sum() * 4)", "estimate"),
    "the first rows, scaled up": (
        f"part = (label(rows.body.head(30), {LABELS!r}) == 'bug').mean()\nanswer(part * len(rows))",
        "estimate",
    ),
    "the first rows, by a typed factor": ("answer(rows.head(30).id.sum() * 4)", "estimate"),
    "a filter, scaled up": ("answer(rows.id[rows.id % 4 == 0].sum() * 4)", "estimate"),
    "a verdict beside a figure": ("answer({'n': len(rows), 'trend': 'worsening'})", "supported"),
    "a filter's name beside its figure": ("answer(['EU', (rows.region == 'EU').sum()])", "verified"),
    "the first rows as such": ("answer(100 * rows.head(30).id.mean() / len(rows))", "verified"),
    "a free-form summary": ("answer(llm_query('Sum up: ' + context[:200]))", "estimate"),
    "a narrative": (
        "answer(f'There are {len(rows)} tickets. Customers are plainly unhappy, so hire more staff.')",
        "supported",
    ),
    "advice beside figures": (
        "answer({'n': len(rows), 'advice': ['Hire more staff', 'Rewrite the refund page']})",
        "supported",
    ),
    "a figure with its unit": ("answer(f'{len(rows)} tickets in all')", "verified"),
    "a figure beside a quote": (
        "answer(f'{len(rows)}, as in \"please refund order 33\"')",
        "supported",
    ),
}


@pytest.mark.parametrize("name", FOUND)
def test_a_finding_reaches_the_reviewer_and_the_user(messy, name):
    code, finding = FOUND[name]
    answer = messy.ask(code)
    assert finding in "\n".join(answer.findings)
    assert finding in messy.model.of("review")[-1].last


@pytest.mark.parametrize("name", CLEAN)
def test_sound_code_has_no_finding(messy, name):
    answer = messy.ask(CLEAN[name])
    assert (answer.status, answer.findings, messy.model.rejections()) == ("verified", [], [])


@pytest.mark.parametrize("name", STATUSES)
def test_a_status_says_what_was_checked(messy, name):
    code, status = STATUSES[name]
    messy.model.query = lambda request: "Mostly refunds."
    assert messy.ask("print(rows.body[33])", code).status == status


def test_a_finding_stays_with_the_values_that_rest_on_it(messy):
    answer = messy.ask(
        "teams = rows.groupby('team').size()\nrows = rows[rows.id > 5]",
        "answer(teams.sum())",
    )
    assert [NO_TEAM in finding for finding in answer.findings] == [True]
    assert "whole input" in messy.ask("rows = rows[rows.id > 5]", "answer(len(rows))").findings[0]


def test_a_number_that_may_have_been_copied_is_a_finding_and_costs_no_turn(messy):
    answer = messy.ask(
        "print(rows.team.count())", "def part(a, b):\n    return a / b\nanswer(part(108, len(rows)))"
    )
    assert (answer.value, answer.findings) == (0.9, ["108 is typed in the code, and was printed earlier"])
    assert messy.model.rejections() == []


@pytest.mark.parametrize("winner", range(3))
def test_a_winner_or_a_comparison_of_labels_is_seen_to_follow_them(messy, winner):
    n = f"n = label(rows.body[(rows.id % 3 == {winner}) | (rows.id < 30)], {LABELS!r}).value_counts()\n"
    for use in ("key_of_max(n)", "3 + int(n['billing'] >= n['other'] + 1)"):
        assert messy.ask(f"{n}answer({use})").findings == []


def test_work_that_a_failed_cell_had_done_counts_again(messy):
    again = "ids.extend(rows.id)\n"
    answer = messy.ask(f"ids = []\n{again}ids.nope", f"{again}answer(len(ids))")
    assert (answer.value, answer.findings) == (
        240,
        ["`ids.extend(rows.id)` ran in two cells, and both runs count"],
    )
    assert messy.ask(f"ids = []\n{again}ids.nope", f"ids = []\n{again}answer(len(ids))").findings == []


def test_the_reviewer_sees_types_gaps_counts_and_all_of_the_prose(messy):
    messy.ask(
        TOPIC + "answer(f'{len(rows[topic == \"bug\"])} bugs. ' + "
        "'Every customer wants quick fixes now. ' * 300 + 'End')"
    )
    seen = messy.model.of("review")[-1].last
    assert '"team" (str, 12 missing' in seen
    assert "billing 40, bug 40, other 40" in seen
    assert "turns 120 rows into 40" in seen
    assert seen.endswith('now. End"')


def test_the_reviewer_sees_each_way_in_which_figures_are_written(model, workspace):
    log = "\n".join(f"request {n} took={n}{'s' if n % 20 == 7 else 'ms'}" for n in range(100))
    model.plan("Q", "answer(len(re.findall(r'took=\\d+ms', context)))")
    workspace(io.StringIO(log)).ask("Q")
    assert "request 0 took=0ms\nrequest 7 took=7s\n\n" in model.of("review")[0].last


def test_a_false_gist_is_not_shared(model, workspace):
    model.review = lambda request: (
        "REJECT it is the largest" if "US is the smallest" in request.last else "ACCEPT"
    )
    top = "key_of_max(rows.region.value_counts())"
    model.plan(
        "first", f"share('a', {top}, 'US is the smallest')\nshare('b', {top}, 'The top')\nanswer(len(rows))"
    )
    model.plan("second", "answer(len(rows))")
    (ws := workspace()).ask("first")
    ws.ask("second")
    assert [f'shared["{name}"]' in model.of("turn")[-1].last for name in "ab"] == [False, True]


def test_findings_reach_the_terminal_the_json_and_the_page(model, cli, tickets_csv, tmp_path):
    model.plan("Q", "answer((rows.region == '<i>eu').sum())")
    finding = "`rows.region == '<i>eu'` holds for none of 120 values"
    assert f"Finding: {finding}." in cli("ask", tickets_csv, "-q", "Q").stderr
    assert json.loads(cli("ask", tickets_csv, "-q", "Q", "--json").stdout)["answers"][0]["findings"] == [
        finding
    ]
    cli("show", "--html", page := tmp_path / "report.html")
    assert "<mark>Finding: `rows.region == &#39;&lt;i&gt;eu" in page.read_text()


def test_probes_of_a_large_input_make_no_call_and_see_a_part(model, workspace):
    cut = f"t = label(rows.body.head(300), {LABELS!r})\nanswer([(t == 'bug').sum(), rows.id[:300].sum()])"
    model.plan("Q", cut)
    answer = workspace(tickets(PROBED_ROWS * 3)).ask("Q")
    assert (answer.value, ORDER in answer.findings[-1]) == ([100, 44850], True)
    assert answer.findings[0] == "`rows.body.head(300)` takes 300 of 6,000 rows, by position"
    assert set((model.rows_sent() | model.rows_sent("root")).items()) == {
        (text, 1) for text in tickets(300).body
    }


@pytest.mark.parametrize("trouble", ["1 / 0", "while True: pass"], ids=["fails", "hangs"])
def test_a_probe_that_errs_says_nothing(desk, monkeypatch, trouble):
    monkeypatch.setattr(probes, "MOST_SECONDS", 0.5)
    answer = desk.ask(
        f"if not rows.id.is_monotonic_increasing:\n    {trouble}\nelse:\n    answer(rows.id.iloc[7])"
    )
    assert (answer.status, answer.value, answer.findings) == ("verified", 7, [])


@pytest.mark.parametrize(
    ("cell", "value", "quote"),
    [
        ("answer('no', cites=['safe to cross in'])", "no", "unsafe to cross in"),
        ("answer(42, cites=['12 died in May', '30 in June'])", 42, "12 died in May"),
        ("answer('It says \"30 in June\".', cites=['the bridge'])", 'It says "30 in June".', "the bridge"),
    ],
    ids=["from the middle of a word", "a total", "digits in a quote"],
)
def test_readings_that_stand(model, workspace, cell, value, quote):
    model.plan("Q", "print(context)", cell)
    answer = workspace(
        io.StringIO("They call the bridge unsafe to cross in winter.\n12 died in May, 30 in June.")
    ).ask("Q")
    assert (answer.status, answer.value, answer.quotes[0].text) == ("supported", value, quote)
