"""Replies and cells that go wrong."""

import json

import pytest
from endpoint import Response
from scripted import COUNT_BILLING, cell


@pytest.mark.parametrize(
    "reply",
    ["The answer is 7.", "", Response.cut_off("```python\nanswer(len(rows) - 1"), cell("def broken(:")],
    ids=["no code", "empty", "cut off", "bad syntax"],
)
def test_a_reply_that_cannot_run_does_no_harm(model, workspace, reply):
    model.plan("Q", lambda request: reply, COUNT_BILLING)
    assert workspace().ask("Q").value == 40


def test_invented_output_is_neither_run_nor_remembered(model, workspace):
    invented = cell("print(len(rows))") + "\nOutput: 9999\n" + cell("answer(len(rows) + 1)")
    model.plan("Q", lambda request: invented, "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert "9999" not in model.of("turn")[1].text


def test_built_in_names_and_admitted_values_outlive_a_careless_cell(model, workspace):
    careless = (
        "share('all', rows.id, 'Every id')\ncontext = label = None\n"
        "rows.drop(rows.index[:50], inplace=True)\n"
        "rows['body'] = 'refund'\nids = shared['all']\nids.iloc[:] = 0"
    )
    model.plan("first", careless, COUNT_BILLING)
    model.plan("second", "answer([len(rows), int(shared['all'].max()), context.count('refund')])")
    ws = workspace()
    assert ws.ask("first").value == 40
    assert "`label` is a built-in name" in model.of("turn")[1].last
    assert ws.ask("second").value == [120, 119, 40]


def test_if_every_cell_fails_there_is_no_guess(model, workspace):
    model.plan("Q", "rows.nope", "rows.nope", "answer(40)")
    answer = workspace(max_turns=3).ask("Q")
    assert (answer.status, answer.best_effort) == ("failed", None)


@pytest.mark.parametrize(
    ("last", "status"), [("answer(120)", "unverified"), ("answer(len(rows))", "verified")]
)
@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"window": 4000}], ids=["turns", "window"])
def test_at_a_limit_the_peer_is_asked_for_its_best_answer(model, workspace, limit, last, status):
    model.plan("Q", lambda request: cell(last if "last turn" in request.last else "print(context)"))
    answer = workspace(**limit).ask("Q")
    assert (answer.status, answer.best_effort, len(model.of("turn"))) == (status, 120, 2)


def test_old_output_is_shortened_so_that_prompts_stay_small(model, workspace):
    model.plan("Q", *["print(context * 9)"] * 8, "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert max(len(request.text) for request in model.of("turn")) < 48_000


@pytest.mark.parametrize(
    "disaster",
    [
        "while True: pass",
        "sum(range(10**12))",
        "x = bytearray(10**11)",
        "import threading\nthreading._os._exit(3)",
    ],
    ids=["endless loop", "hang in C", "memory", "exit"],
)
def test_a_lost_kernel_is_rebuilt_with_no_paid_call(model, workspace, disaster):
    first = COUNT_BILLING.replace("answer", "n = ")
    model.plan("Q", f"{first}\n{disaster}", "answer(n)")
    assert workspace(cell_timeout=2).ask("Q").value == 40
    assert set(model.rows_sent().values()) == {1}
    assert len(model.of("turn")[1].last) < 600


def test_the_text_of_a_large_input_is_built_when_named(model, workspace):
    model.plan("Q", "n = len(rows)", "answer([n, context.count('needle')])")
    assert workspace(["hay " * 300 + "needle"] * 8000).ask("Q").value == [8000, 8000]


def test_a_cell_reaches_neither_the_key_nor_the_store(model, workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("DELM_RLM_API_KEY", "planted-key")
    probes = "print(dict(pd.io.common.os.environ))", f"print(pd.read_csv({str(tmp_path / 'tickets.csv')!r}))"
    model.plan("Q", *probes, "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert "PYTHONHASHSEED" in model.of("turn")[1].last
    assert "PermissionError" in model.of("turn")[2].last
    assert not any("planted-key" in request.text for request in model.requests)


def test_values_and_output_of_any_shape_end_in_a_result(model, workspace):
    ws = workspace(max_turns=2)
    for code in [
        "answer(10 ** 5000 * len(rows))",
        "print('\\ud800'); raise ValueError('\\ud800')",
        "answer('\\ud800' * len(rows))",
        "answer(" + " + ".join(["len(rows)"] * 900) + ")",
        "x = []\nx.append(x)\nanswer([x, len(rows)])",
        "answer(rows.pivot_table(index='region', columns='created', values='id', aggfunc=['sum', 'size']))",
        "answer(rows.groupby(rows.created.dt.to_period('M')).body.agg(list))",
        "answer(rows.groupby('region').id.agg(set).to_frame().T)",
        "answer({(1, None): np.float32('nan'), pd.Timestamp('2024-01-01', tz='UTC'): rows.id.values})",
        "answer(rows.describe(include='all'))",
        "answer(pd.concat([rows.id, rows.id], axis=1).head(0))",
        "share('', len(rows), '')",
        "# nothing but a comment",
    ]:
        model.plan(code[:60], code, "answer(len(rows))")
        answer = ws.ask(code[:60])
        assert json.dumps(answer.to_json(), allow_nan=False).encode()
        assert (code[:60], answer.status, answer.reason) == (code[:60], "verified", "")


def test_columns_added_to_reordered_rows_do_not_land_on_other_rows(model, workspace):
    moved = "rows = rows.sort_values('created', ignore_index=True)\nrows['twice'] = rows.id * 2"
    model.plan("Q", moved, "answer((rows.twice == rows.id * 2).sum())", "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert "AttributeError" in model.of("turn")[2].last


def test_the_reviewer_is_told_where_rows_was_reset(model, workspace):
    model.plan("Q", "rows = rows[rows.region == 'EU']", "answer(len(rows))")
    workspace().ask("Q")
    assert "'EU']\n# A new cell: `rows` and `context` are the input again" in model.of("review")[0].last


def test_a_statement_past_its_proposals_may_still_make_other_calls(model, workspace):
    too_many = (
        "for n in range(201):\n    try:\n        add_task('')\n"
        "    except Exception:\n        print(n, list(shared))"
    )
    model.plan("Q", too_many, "answer(len(rows))")
    assert workspace().ask("Q").value == 120
    assert model.of("turn")[1].last.startswith("Output:\n200 []\n")
