"""Wrongly rejecting ordinary, correct code is a fault too."""

import io

import pytest
from scripted import LABELS

TOPIC = f"topic = label(rows.body, {LABELS!r})\n"
LOOK = "print(rows.head(50))"
LOG = (
    "Export of the day\n\n"
    + "\n".join(f"{n} {'WARN' if n % 3 else 'INFO'} message {n}" for n in range(30))
    + "\nEnd\n"
)

ORDINARY = {
    "a word chosen by comparing counts": (
        "a, b = (rows.region == 'EU').sum(), (rows.region == 'US').sum()\n"
        "answer('more' if a > b else 'less')",
        "less",
    ),
    "branches that each answer": (
        "n = len(rows)\nif n > 500:\n    answer('many')\nelse:\n    answer('few')",
        "few",
    ),
    "a counter filled in a loop": (
        "n = 0\nfor region in rows.region:\n    if region == 'EU':\n        n += 1\nanswer(n)",
        30,
    ),
    "a Counter": ("c = Counter()\nfor r in rows.itertuples():\n    c[r.region] += 1\nanswer(c['US'])", 90),
    "a share and an answer in one cell": (
        TOPIC + "share('topics', topic.value_counts(), 'Topics of all 120 tickets')\n"
        "answer(shared['topics']['bug'])",
        40,
    ),
    "a lookup key": (
        "names = {'EU': 'Europe', 'US': 'America'}\nanswer(names[rows.region.iloc[0]])",
        "Europe",
    ),
    "a helper that reads a later variable": (
        "def _count(region):\n    return sum(1 for r in regions if r == region)\n"
        "regions = list(rows.region)\n"
        "answer(_count('EU'))",
        30,
    ),
    "a helper that fills a list": (
        "found = []\ndef keep(x):\n    found.append(x)\nfor i in rows.id[rows.id < 3]:\n"
        "    keep(i)\nanswer(found)",
        [0, 1, 2],
    ),
    "an alias": ("a = []\nb = a\nb.extend(rows.id[:2])\nanswer(a)", [0, 1]),
    "a loop left by break": (
        "for region in ['US', 'EU']:\n    if (rows.region == region).sum() < 50:\n        break\n"
        "answer(region)",
        "EU",
    ),
    "a dependency that only running shows": (
        "box = {'n': []}\nput = box['n'].append\n_ = [put(i) for i in rows.id[:2]]\n"
        "answer(len(box['n']) + len(rows))",
        122,
    ),
    "a part beside the whole": (
        TOPIC + f"first = label(rows.body[:12], {LABELS!r})\n"
        "answer([int((t == 'bug').sum()) for t in (first, topic)])",
        [4, 40],
    ),
    "two filters that leave rows between them": (
        f"parts = [label(rows[rows.id.between(*span)].body, {LABELS!r}) for span in [(0, 29), (60, 89)]]\n"
        "answer(sum((part == 'bug').sum() for part in parts))",
        20,
    ),
    "slices that fit": (
        f"parts = [label(rows.body[i:i + 50], {LABELS!r}) for i in range(0, len(rows), 50)]\n"
        "answer((pd.concat(parts) == 'bug').sum())",
        40,
    ),
    "a peek at a random sample": ("print(rows.sample(3))\nanswer(len(rows))", 120),
    "a bare look at a sample": ("rows.sample(5)\nanswer(len(rows))", 120),
    "the start against the end": ("answer([rows.iloc[:30].id.max(), rows.iloc[90:].id.min()])", [29, 90]),
    "a heap": ("import heapq\nh = []\nfor i in rows.id:\n    heapq.heappush(h, -i)\nanswer(h[0])", -119),
    "a counter filled by apply": (
        "c = Counter()\ndef see(r):\n    c[r] += 1\nrows.region.apply(see)\nanswer(c['EU'])",
        30,
    ),
    "the size of a tie": (TOPIC + "answer(Counter(topic).most_common(1)[0][1])", 40),
    "the first of unranked values": ("s = rows.id % 7\nanswer(s[s > 4].index[0])", 5),
    "labels of a list, put beside a filter": (
        f"eu = rows[rows.region == 'EU']\neu['t'] = label(eu.body.tolist(), {LABELS!r})\n"
        "answer((eu.t == 'billing').sum())",
        10,
    ),
    "months that were shared": (
        "share('m', rows.created.dt.to_period('M'), 'Months')\n"
        "answer((shared['m'] == pd.Period('2026-03')).sum())",
        24,
    ),
    "a percentage": ("answer(round(100 * (rows.region == 'EU').mean(), 1))", 25.0),
    "a tie that is reported": (TOPIC + "answer(sorted(key_of_max(topic.value_counts())))", LABELS),
    "a clear winner": ("answer(rows.region.value_counts().idxmax())", "US"),
    "the text of a table": ("answer(context.count('refund'))", 40),
    "bins": (
        "answer(pd.cut(rows.id, [-1, 19, 200]).value_counts().sort_index().to_frame().reset_index().shape)",
        (2, 2),
    ),
    "windows that overlap": ("answer(rows.iloc[:60].id.mean() - rows.iloc[30:90].id.mean())", -30),
    "a default argument": ("def size(table=rows):\n    return len(table)\nanswer(size())", 120),
    "a query that names a variable": ("wanted = 'EU'\nanswer(len(rows.query('region == @wanted')))", 30),
    "a shuffle that changes nothing": ("answer(len(rows.sample(frac=1)))", 120),
    "a label that no row has": (
        f"t = label(rows.body[rows.id % 3 == 0], {LABELS!r})\n"
        "answer([(t == 'bug').sum(), Counter(t)['other']])",
        [0, 0],
    ),
    "other words beside labels": (
        TOPIC + "n = topic.value_counts().reindex(['bug', 'other']).rename('n') - 40\nseen = {}\n"
        "for t in topic.where(rows.id < 3, 'late'):\n    seen[t] = seen.get(t, 0) + 1\n"
        "answer([n.agg('min'), seen['late'], topic.duplicated(keep='first').sum(), "
        "topic.str.contains('bil').sum()])",
        [0, 117, 117, 40],
    ),
    "syntax that the ledger leaves alone": (
        "grid = np.array([rows.id, rows.id])\nmatch [*grid[:, 1:3].sum(axis=0).tolist()]:\n"
        "    case [a, b] if (n := a + b) > 0:\n        answer(f'{n:>{a}}')",
        " 6",
    ),
    "values that the ledger cannot read": (
        "odd = ['a', []]\nn = odd.count('b')\ntry:\n    raise ValueError('\\ud800')\nexcept ValueError:\n"
        "    answer(n + len(rows))",
        120,
    ),
    "a dataclass": (
        "from dataclasses import dataclass\n@dataclass\nclass Total:\n    rows: int\n"
        "answer(Total(len(rows)))",
        {"rows": 120},
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_code_passes_at_the_first_try(desk, name):
    code, expected = ORDINARY[name]
    answer = desk.ask(code)
    assert (answer.status, answer.best_effort, desk.model.rejections()) == ("verified", expected, [])


@pytest.mark.parametrize(
    ("look", "then", "expected"),
    [
        ("print(rows.id.max())", "answer(rows[rows.id == 119].region.iloc[0])", "US"),
        (f"rows['topic'] = label(rows.body, {LABELS!r})", "answer((rows.topic == 'bug').sum())", 40),
        ("eu = rows[rows.region == 'EU']\nprint(eu.nope)", "answer(len(eu))", 30),
        (
            "print(rows.head())",
            "answer(f'Top 3: {((rows.created.dt.month - 1) // 3 + 1).max()}')",
            "Top 3: 2",
        ),
        (LOOK, "answer((rows.created.max() - rows.created.min()).days // 14)", 10),
        (LOOK, "answer(f'{(rows.id < 15).sum()} took under 15 min')", "15 took under 15 min"),
        (
            LOOK,
            "LIMIT = 45\nanswer({'limit': LIMIT, 'over': (rows.id > LIMIT).sum()})",
            {"limit": 45, "over": 74},
        ),
    ],
    ids=[
        *("a key seen earlier", "a column added earlier", "a cell that failed late", "small constants"),
        *("a divisor that was printed", "a bound in words", "a bound in the value"),
    ],
)
def test_a_second_cell_builds_on_the_first(desk, look, then, expected):
    answer = desk.ask(look, then)
    assert (answer.status, answer.value, answer.findings, desk.model.rejections()) == (
        "verified",
        expected,
        [],
        [],
    )


def test_a_header_and_an_abandoned_parse_are_no_gap(model, workspace):
    model.plan(
        "Q",
        "import re as regex\ndf = parse(r'(?P<level>INFO)')\nprint(len(df))",
        "df = parse(regex.compile(r'^\\d+ (?P<level>\\w+)'))\nanswer((df.level == 'WARN').sum())",
    )
    answer = workspace(io.StringIO(LOG)).ask("Q")
    assert (answer.value, answer.scope) == (
        20,
        ["parsed 30 records, joined 1 more line to them, and left out 1 lines"],
    )
    assert "line 1: Export of the day" in model.of("review")[0].last


def test_a_cited_reading_is_supported(model, workspace):
    model.plan("Q", "answer('5 million', cites=['The  fund “holds” … million euros'])")
    answer = workspace(io.StringIO('Intro\nThe fund "holds" about\n5 million euros today.')).ask("Q")
    assert (answer.status, answer.value) == ("supported", "5 million")
    assert answer.quotes[0].where.endswith("line 2")
