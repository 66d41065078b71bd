"""A Workspace among the other things that a program does."""

import gzip
import multiprocessing
import pickle

import pandas as pd
import pytest
from endpoint import Response
from scripted import COUNT_BILLING, LABELS, numbered, rows_of, tickets, topic

from delm_rlm import InputError, Workspace, inputs
from delm_rlm.inputs import formats


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_that_moved_to_other_labels_are_an_error(model, workspace, in_place):
    df = tickets(30)
    opened = workspace(df)
    if in_place:
        df.index = df.index[::-1]
    else:
        df = df.sort_values("body").reset_index(drop=True)
    with pytest.raises(InputError, match="Make a new Workspace"):
        opened.label("body", LABELS)
    tally = opened.tally("body", LABELS)
    assert tally.counts["bug"] == 10
    with pytest.raises(InputError, match="Make a new Workspace"):
        df["topic"] = tally.labels


@pytest.mark.parametrize(
    "part", [lambda df: df, lambda df: df[["id", "body"]], lambda df: df[df.id > 3].copy()]
)
def test_rows_that_moved_are_noticed_in_the_table_that_a_part_was_taken_from_and_after_edits(
    model, workspace, part
):
    df = tickets(30)
    opened = workspace(part(df))
    df = df.assign(body=df.body.str.upper()).sort_values("body").reset_index(drop=True)
    with pytest.raises(InputError, match="Make a new Workspace"):
        opened.label("body", LABELS)


@pytest.mark.parametrize(
    "change",
    [
        lambda df: df.sort_values("body"),
        lambda df: df[df.id > 7].assign(more=1),
        lambda df: df.assign(body=df.body + "!"),
    ],
)
def test_rows_that_kept_their_labels_are_aligned(model, workspace, change):
    df = tickets(30)
    opened = workspace(df)
    df = change(df)
    df["topic"] = opened.label("body", LABELS)
    assert df.topic.tolist() == list(map(topic, df.body))


def test_an_integer_of_any_length_is_extracted_exactly(model, workspace):
    model.extract = lambda request: numbered(f"[{text.split()[-1]}]" for text in rows_of(request))
    model.plan("Q", "answer(extract(rows.text, {'n': 'int'}).n.max())")
    long = 9400111899223197428490
    opened = workspace(["parcel 7", f"parcel {long}"])
    assert [opened.extract("text", {"n": int}).n.tolist() for _ in range(2)] == [[7, long]] * 2
    assert (opened.ask("Q").value, len(model.of("extract"))) == (long, 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_is_told_to_make_its_own(model, workspace, tickets_csv):
    opened, context = workspace(), multiprocessing.get_context("fork")
    opened.tally(by="region")
    said = context.SimpleQueue()

    def work():
        try:
            opened.tally(by="region")
        except InputError as error:
            opened.close()
            with Workspace(tickets_csv) as own:
                said.put((str(error), own.tally(by="region").counts))

    (worker := context.Process(target=work, daemon=True)).start()
    worker.join(60)
    assert not said.empty()
    error, counts = said.get()
    assert "Make one in each worker" in error and counts == opened.tally(by="region").counts
    with pytest.raises(InputError, match="Make one in each worker"):
        pickle.dumps(opened)


def test_a_dict_may_have_any_keys():
    read = inputs.read(pd.DataFrame({"cell": [{(1, 2): [{pd.Timestamp("2024-01-31"): 3}]}]}))
    assert read.rows["cell"].to_pylist() == ['{"(1, 2)": [{"2024-01-31 00:00:00": 3}]}']


def test_a_packed_file_is_measured_before_it_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_UNMEASURED_BYTES", 1000)
    (path := tmp_path / "lines.gz").write_bytes(gzip.compress(b"line\n" * 1000))
    assert len(inputs.read(path).rows) == 1000
    monkeypatch.setattr(formats, "MAX_BYTES", 4000)
    monkeypatch.setattr(formats.Reader, "read_all", None)
    with pytest.raises(InputError, match="larger than the limit"):
        inputs.read(path)


@pytest.mark.parametrize("refusals", [2, 99])
def test_a_row_that_was_given_up_on_is_asked_once_more_and_then_named(model, workspace, refusals):
    def label(request):
        if (text := "please refund order 3") in rows_of(request):
            alone = [each for each in model.of("label") if rows_of(each) == [text]]
            if len(rows_of(request)) > 1 or len(alone) <= refusals:
                return Response.content_filter()
        return numbered(map(topic, rows_of(request)))

    model.label = label
    model.plan("Q", COUNT_BILLING, COUNT_BILLING, COUNT_BILLING, lambda _: "I am stuck.")
    answer = workspace(tickets(12), max_turns=4).ask("Q")
    assert answer.value == 4 if refusals == 2 else "'please refund order 3' (refused" in answer.reason
    assert sum(len(rows_of(each)) == 1 and "order 3" in each.last for each in model.of("label")) <= 4


def test_a_few_rows_of_a_table_can_be_labelled(model, workspace):
    df = tickets()
    assert workspace(df.sample(9, random_state=0)).label("body", LABELS).eq(df.body.map(topic)).sum() == 9
