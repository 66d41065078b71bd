"""What release 0.1 stored opens whole, still verifies, and is not paid for again.

Only the command line and the Python API are used, so these hold whatever the store's format is now.
"""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from released import cases
from released.cases import COMMANDS, ORIGIN, STRICT, TOPICS, UNFINISHED, invoke, printed, run

from delm_rlm import Workspace


def unpacked(kind):
    return gzip.decompress(Path(__file__).with_name(f"format_1.{kind}.gz").read_bytes())


STORE, THEN = unpacked("sqlite"), json.loads(unpacked("json"))
NAMES = THEN["names"]


@pytest.fixture(autouse=True)
def store(tmp_path, private_settings):
    (folder := tmp_path / "store").mkdir()
    (folder / "store.sqlite").write_bytes(STORE)
    return folder


@pytest.fixture
def model(model):
    cases.script(model)
    return model


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    cases.write_inputs(folder := tmp_path_factory.mktemp("inputs"))
    (folder / "edited.csv").write_text(cases.correct(THEN["labelled"]))
    return folder


@pytest.fixture
def inputs(written, tmp_path):
    return shutil.copytree(written, tmp_path / "inputs")


def like(then, now):
    """`now` without the keys that are new since. Counts are data, so they are kept whole."""
    if isinstance(then, dict) and isinstance(now, dict):
        whole = ("counts", "value", "best_effort")
        return {k: now[k] if k in whole else like(then[k], now[k]) for k in then if k in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(like, then, now))
    return now


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def outcome(result):
    """Without what belongs to one start. An audit is found by the input's path, which is another now."""
    result = without(result, "run", "usage", "audits")
    if "answers" in result:
        result["answers"] = [without(answer, "audits", "attempts") for answer in result["answers"]]
    return result


def listed():
    return {each["run"] for each in printed("runs", "--json")[0]}


def test_every_run_is_listed():
    assert like(THEN["runs"], printed("runs", "--json")[0]) == THEN["runs"]
    table = invoke("runs").stdout
    assert [name for name in NAMES.values() if name not in table] == []
    assert table.count("unfinished") == len(UNFINISHED)


@pytest.mark.parametrize("case", NAMES)
def test_a_run_is_shown_as_it_was(case, tmp_path):
    then = THEN["show"][case]
    if then["command"] == "tally":  # how a tally is carried out is no part of the promise
        then = without(then, "tasks", "entries")
        then["answers"] = [without(answer, "code") for answer in then["answers"]]
    assert like(then, printed("show", NAMES[case], "--json")[0]) == then

    shown, page = invoke("show", NAMES[case]), tmp_path / "run.html"
    assert (shown.exit_code, invoke("show", NAMES[case], "--html", page).exit_code) == (0, 0)
    for text in (shown.stdout, page.read_text()):
        assert NAMES[case] in text
        assert all(answer["status"] in text.lower() for answer in then["answers"])


def test_the_page_of_a_tally_has_its_rows(tmp_path):
    invoke("show", NAMES["labels"], "--html", tmp_path / "run.html")
    html = (tmp_path / "run.html").read_text()
    assert [text for text in cases.table(240, "by mail").body[2:] if text not in html] == []


def source(case):
    """The file or folder that a case read."""
    if case in UNFINISHED:
        return UNFINISHED[case][0].split()[-1]
    return COMMANDS[case].split()[1] if case in COMMANDS else "tool" if case == "tool" else "frame"


@pytest.mark.parametrize("name", dict.fromkeys(map(source, NAMES)))
def test_verify_finds_what_it_found(name, inputs):
    then = {case: THEN["verify"][case]["problems"] for case in NAMES if source(case) == name}
    options = {"frame": {"input": cases.frame()}, "tool": {"tools": [cases.visit]}}
    with Workspace(**options.get(name, {"input": inputs / name})) as workspace:
        assert {case: workspace.verify(NAMES[case]) for case in then} == then


@pytest.mark.parametrize("case", ["pattern", "parse"])
def test_the_verify_command_notices_a_changed_input(case, inputs):
    path, then = inputs / "server.log", THEN["verify"][case]
    assert like(then, printed("verify", NAMES[case], "--input", path, "--json")[0]) == then
    path.write_text(path.read_text().replace("home", "away"))
    done = invoke("verify", NAMES[case], "--input", path, "--json")
    assert (done.exit_code, json.loads(done.stdout)["reproduced"]) == (1, False)
    assert "input has changed" in done.stderr


def test_the_same_judgements_are_exported():
    def ordered(lines):
        return sorted(lines, key=lambda line: (line["definition"], line["text"]))

    then = ordered(THEN["judgements"])
    assert like(then, ordered(printed("export", "--judgements", "--all"))) == then


def test_the_same_turns_are_exported():
    def turns(chats):
        return sorted([(m["role"], m["content"]) for m in chat["messages"][1:]] for chat in chats)

    assert turns(printed("export", "--all")) == turns(THEN["chats"])


@pytest.mark.parametrize("case", ["pattern", "pattern labels"])
def test_a_repeated_pattern_counts_records_and_pays_only_for_those_that_have_grown(case, model, inputs):
    assert run(COMMANDS[case], inputs)["counts"] == THEN["results"][case]["counts"]
    assert set(model.rows_sent()) <= {"crash -- restarted --"}


# A guess is asked again, and the local model needs a download. The others have tests of their own.
_APART = "guess", "local", "refused", "out", "before corrections", "pattern", "pattern labels"


@pytest.mark.parametrize("case", without(COMMANDS, *_APART))
def test_a_repeated_command_is_free(case, model, inputs):
    then = outcome(THEN["results"][case])
    assert like(then, run(COMMANDS[case].removesuffix(" --fresh"), inputs)) == then
    assert model.requests == []


@pytest.mark.parametrize("method", ["label", "extract"])
def test_a_repeated_call_is_free(method, model):
    assert (cases.call(method), model.requests) == (THEN["results"][method], [])


def test_only_a_refused_row_is_sent_again(model, inputs):
    then = outcome(THEN["results"]["refused"])
    assert like(then, run(COMMANDS["refused"], inputs)) == then
    assert set(model.rows_sent()) == {cases.REFUSED}


def test_a_correction_holds_without_its_file(model, inputs):
    assert THEN["results"]["out"]["counts"] == {"billing": 10, "bug": 10, "other": 10}
    assert run(COMMANDS["out"], inputs)["counts"] == {"billing": 10, "bug": 11, "other": 9}
    assert "release 2 by phone,bug,corrected" in (inputs / "labelled.csv").read_text()
    assert run(COMMANDS["before corrections"], inputs)["answers"][0]["value"] == 11
    assert model.requests == []


def test_the_file_that_out_wrote_takes_another_correction(model, inputs):
    edited = inputs / "edited.csv"
    edited.write_text(edited.read_text().replace("release 5 by phone,other", "release 5 by phone,billing"))
    result = run(f"tally corrected.csv {STRICT} --corrections edited.csv", inputs)
    assert (result["counts"], model.requests) == ({"billing": 11, "bug": 11, "other": 8}, [])


def test_the_first_endpoint_that_reads_the_stored_work_is_told_that_it_now_has_it(model, inputs, caplog):
    with Workspace(inputs / "tickets.csv", base_url=f"{model.endpoint.url}/mistyped") as mistyped:
        mistyped.tally("body", ["billing", "bug", "other"], where="id < 0")
    for told in (True, False):
        caplog.clear()
        run(f"tally tickets.csv {TOPICS}", inputs)
        assert ("did not record where it reached sub" in caplog.text, model.requests) == (told, [])


def test_a_new_tally_uses_the_stored_judgements(model, inputs):
    result = run(f"tally tickets.csv {TOPICS} --by region", inputs)
    assert (result["counts"], model.requests) == (THEN["results"]["labels"]["counts"], [])


def test_a_new_question_reads_what_was_shared_defined_and_replied(model, inputs):
    (defined,) = (each["name"] for each in THEN["show"]["share"]["definitions"])
    model.plan(
        "What is known",
        "answer([(shared['topics'] == 'billing').sum(), (shared['sliced'] == 'billing').sum(), "
        f"(label(rows.body, {defined!r}) == 'billing').sum(), "
        "llm_query('The mood of: ' + rows.body.iloc[2])])",
    )
    (answer,) = run("ask tickets.csv -q 'What is known?'", inputs)["answers"]
    assert answer["value"] == [THEN["results"]["labels"]["counts"]["billing"]] * 3 + ["calm"]
    assert "Some tickets ask for a refund" in model.of("turn")[0].text
    assert model.of("label") == model.of("query") == []


def test_a_new_question_needs_no_new_summary(model, inputs):
    model.plan("Who audited", "summarise()")
    model.plan("have ended", "answer('The June audit', cites=['u1.2'])")
    (answer,) = run("ask reports -q 'Who audited the bridge?'", inputs)["answers"]
    assert (answer["status"], [quote["text"] for quote in answer["quotes"]]) == ("supported", [cases.LATE])
    assert [request for request in model.requests if request.text.startswith("You summarise")] == []


@pytest.mark.parametrize("case", UNFINISHED)
def test_an_unfinished_run_goes_on_and_pays_only_for_the_rest(case, model, inputs):
    then, now = THEN["resumed"][case], run(UNFINISHED[case][0], inputs)
    assert like(outcome(then["result"]), now) == outcome(then["result"])
    assert (sorted(model.rows_sent().elements()), len(model.of("turn"))) == (then["rows"], then["turns"])
    if case != "stopped file":  # which has moved, so it is a new run
        assert (now["run"], listed()) == (NAMES[case], set(NAMES.values()))
        assert printed("show", now["run"], "--json")[0]["finished"]


@pytest.mark.parametrize(
    ("arguments", "names", "text"),
    [
        ([f"{ORIGIN}/tickets.csv"], ["tickets.csv"], b"by mail"),
        ([f"{ORIGIN}/reports"], ["reports"], b"4,730,250"),
        (["--run", NAMES["label"]], ["frame"], b"in a frame"),
        (["--run", NAMES["stopped tally"]], ["half.csv"], b"in person"),
        (["--all"], list(map(source, NAMES)), b"refund"),
    ],
    ids=["file", "folder", "DataFrame", "unfinished", "all"],
)
def test_forget_leaves_no_text_and_keeps_the_other_runs(arguments, names, text, store):
    assert text in STORE
    assert invoke("forget", *arguments).exit_code == 0
    assert listed() == {name for case, name in NAMES.items() if source(case) not in names}
    assert [path for path in store.rglob("*") if path.is_file() and text in path.read_bytes()] == []
