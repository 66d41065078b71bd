"""What a row is: several columns, several lines, its neighbours, and several values."""

import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import LABELS, numbered, rows_of, topic

from delm_rlm import InputError
from delm_rlm.toolkits.tables import parsing

PATTERN = r"^(?P<day>\d+-\d+) (?P<level>[A-Z]+) (?P<said>.*)"
LOG = """Export of the day
03-01 ERROR request failed
Traceback (most recent call last):

RuntimeError: worker crash
03-02 INFO done
03-02 warn: a refund is due
  since Monday
03-03 ERROR stopped
  after a crash
"""


def test_no_repeated_option_is_dropped(model, cli, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "id,title,body\n1,refund,\n2,hello,a crash\n3,,\n4,refund,no\n5,a,b\n"
    )
    options = "--text title --text body --labels billing,bug --labels other --where id<5 --where id!=4 --json"
    done = cli("tally", path, *options.split())
    result = json.loads(done.stdout)
    assert (result["counts"], result["blank"]) == ({"billing": 1, "bug": 1, "other": 0}, 1)
    assert set(model.rows_sent()) == {"title: refund", "title: hello | body: a crash"}
    assert result["text"] == ["title", "body"] and "Labelled the columns 'title' and 'body'." in done.stderr
    twice = cli("tally", path, "--pattern", "(?P<a>.)", "--pattern", "(?P<b>.)")
    assert (twice.returncode, twice.stderr) == (2, "--pattern can be given only once.\n")


def test_several_columns_are_the_same_rows_from_python_and_in_a_kernel(model, workspace):
    opened = workspace(pd.DataFrame({"title": ["refund", "hello"], "body": ["see title", "a crash"]}))
    model.plan("Q", f"answer(label(rows[['title', 'body']], {LABELS!r}).tolist())")
    assert opened.label(["title", "body"], LABELS).tolist() == opened.ask("Q").value == ["billing", "bug"]
    assert model.rows_sent().total() == 2


def test_a_record_has_its_lines_but_no_other_record(model, workspace, tmp_path):
    (tmp_path / "a.log").write_text(LOG)
    (tmp_path / "b.log").write_text("a refund, in the first line of another file\n")
    opened = workspace([tmp_path / "a.log", tmp_path / "b.log"])
    result = opened.tally("said", LABELS, pattern=PATTERN, where="level == 'ERROR'", out=tmp_path / "o.jsonl")
    assert (result.rows, result.counts["bug"], opened.verify()) == (2, 2, [])
    assert pd.read_json(tmp_path / "o.jsonl", lines=True).text[1] == "03-03 ERROR stopped\n  after a crash"
    opened.tally(pattern=PATTERN.replace("said", "text"), where="level == 'INFO'", out=tmp_path / "o.jsonl")
    assert pd.read_json(tmp_path / "o.jsonl", lines=True).text.tolist() == ["03-02 INFO done"]
    whole = opened.tally(labels=LABELS, pattern=PATTERN, by="level")
    assert (whole["bug"].to_dict(), whole.unmatched) == ({"ERROR": 2, "INFO": 0, "(none)": 0}, 3)
    assert "03-02 warn: a refund is due since Monday" in model.rows_sent()


@pytest.mark.parametrize("size", [None, 2])
def test_parse_gives_whole_records_also_in_slices(model, workspace, size):
    count = f"answer(int((label(parse({PATTERN!r}).said, {LABELS!r}) == 'bug').sum()))"
    model.plan("Q", f"add_task('parts', cell={count!r}, over={size})" if size else count)
    model.plan("have ended", "answer(sum(shared['parts']))")
    answer = workspace(LOG.replace("warn:", "WARN").splitlines()).ask("Q")
    assert (answer.value, answer.scope[0]) == (
        2,
        "parsed 4 records, joined 4 more lines to them, and left out 1 lines",
    )
    assert [finding[:20] for finding in answer.findings] == ["4 lines do not match"]


def test_parse_does_not_take_a_record_that_it_missed_for_part_of_another(model, workspace):
    model.plan("Q", f"answer(len(parse({PATTERN!r})))")
    assert "line 7: 03-02 warn" in workspace(LOG.splitlines(), max_turns=1).ask("Q").reason


@given(
    st.lists(st.lists(st.sampled_from(["  at x", "", "Error: y"]), max_size=3), min_size=1), st.integers(1, 5)
)
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
def test_records_are_the_same_however_the_lines_are_cut(traces, size):
    records = ["\n".join([f"{n} said", *trace]) for n, trace in enumerate([*traces, []])]
    regex = re.compile(r"^\d+ (?P<said>.*)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parsing, "_CHUNK", size)
        lines = pd.Series("\n".join(records).split("\n"))
        found = parsing.Parser(regex, regex.search).records(lines, [len(lines)]).fields.said
    assert found.tolist() == [record.partition(" ")[2].rstrip() for record in records]


@pytest.fixture
def dice(model):
    """A roll counts unless the line before says the same. Rows 49 and 50 fall in two batches."""

    def judged(request):
        lines = [line.split(" ", 1) for line in request.last.split("\n")]
        pairs = zip([[">", ""], *lines], lines, strict=False)
        return [
            text.startswith("I rolled") and text != before for (_, before), (n, text) in pairs if n != ">"
        ]

    model.label = lambda request: numbered("roll" if is_new else "other" for is_new in judged(request))
    model.extract = lambda request: numbered(f"[{int(is_new)}]" for is_new in judged(request))
    lines = ["I rolled 17" if n in (3, 4, 49, 50, 100) else f"talk {n}" for n in range(150)]
    return pd.DataFrame({"n": range(150), "text": lines})


def test_a_row_is_judged_with_its_neighbours_and_each_line_is_sent_about_once(model, workspace, dice):
    opened, labels = workspace(dice), ["roll", "other"]
    result = opened.tally("text", labels, neighbours=2)
    assert (result.counts["roll"], result.answer.scope) == (
        3,
        ["judged 150 of 150 rows, each with 2 before and after it"],
    )
    assert sum(len(request.last.split("\n")) for request in model.requests) <= 150 * 1.1
    model.plan("Q", f"answer((label(rows.text, {labels!r}, neighbours=2) == 'roll').sum())")
    answer = opened.ask("Q")
    assert (answer.value, answer.findings, answer.usage["rows_judged"]) == (3, [], 0)
    assert opened.verify(result.run) == opened.verify(answer.run) == []
    assert opened.extract("text", {"rolls": int}, neighbours=1).rolls.sum() == 3
    edited = workspace(dice.replace("talk 20", "talk on")).tally("text", labels, neighbours=2)
    assert edited.usage["rows_judged"] == 5


def test_neighbours_are_those_in_the_input_and_a_correction_is_for_one_place(
    model, workspace, dice, tmp_path
):
    options = {"neighbours": 1, "where": "n in [4, 49, 100]", "out": tmp_path / "o.csv"}
    assert workspace(dice).tally("text", ["roll", "other"], **options).labels.tolist() == [
        "other",
        "roll",
        "roll",
    ]
    assert model.requests[0].last.startswith("> I rolled 17\n1 I rolled 17\n> talk 5\n> …\n> talk 48\n2 I")
    options["out"].write_text(
        options["out"].read_text().replace("100,I rolled 17,roll", "100,I rolled 17,other")
    )
    corrected = workspace(dice).tally("text", ["roll", "other"], corrections=options["out"], **options)
    assert corrected.labels.tolist() == ["other", "roll", "other"]


def test_a_row_with_several_values_counts_under_each(model, workspace, cli, tmp_path):
    tags = [[{"name": "ui"}, {"name": "pay"}], [{"name": "pay"}, {"name": "pay"}], []]
    frame = pd.DataFrame(
        {"text": ["refund", "crash", "hi"], "tags": tags, "who": ["['a', 'b']", "['a']", None]}
    )
    opened = workspace(frame)
    plain = opened.tally(by="tags")
    assert (plain.rows, plain.counts, plain.blank, plain.repeats) == (3, {"pay": 2, "ui": 1}, 1, 1)
    crossed = opened.tally("text", LABELS, by=["tags", "who"])
    assert (crossed.counts, crossed["billing"].sum()) == ({"billing": 1, "bug": 1, "other": 1}, 4)
    assert "counted 1 row more than once, under each of several values" in crossed.answer.scope
    assert opened.verify() == [] and cli("show", "--html", tmp_path / "page.html").returncode == 0
    with pytest.raises(InputError, match="holds lists"):
        opened.tally(where="tags == 'ui'")
    assert list(map(topic, rows_of(model.requests[0]))) == LABELS


def test_amounts_are_numbers_and_come_back_as_written(workspace, tmp_path):
    content = 'ios,amount,change,note\r\n17.10,-$4.00,"+1,50",$9\r\n17.11,"$1,200.00","-0,20",$100\r\n'
    (path := tmp_path / "t.csv").write_bytes(content.encode())
    opened = workspace(path)
    queries = ["amount < 0", "amount > '$100'", "amount == '-$4.00'", "change > 1", "note > 10"]
    assert [opened.tally(where=query).rows for query in queries] == [1] * 5
    assert opened.tally(by="ios", out=tmp_path / "o.csv").counts == {"17.10": 1, "17.11": 1}
    assert (tmp_path / "o.csv").read_bytes().decode("utf-8-sig") == content
    opened.tally(out=tmp_path / "o.jsonl")
    assert (tmp_path / "o.jsonl").read_text().startswith('{"ios": 17.10, "amount": "-$4.00", "change": 1.5,')
    log = workspace(["paid $9.00", "paid $1,200.00"])
    assert log.tally(pattern=r"paid (?P<sum>\S+)", where="sum > '$100'").rows == 1
