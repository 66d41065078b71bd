"""Codebooks, their edits, and themes."""

import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import COUNT_BILLING, LABELS, cell, numbered, rows_of, tickets, topic

from delm_rlm import Codebook, InputError
from delm_rlm.toolkits.semantic.themes import read_themes

BOOK = 'instruction = "The topic"\n[labels]\nbilling = "money"\nbug = "faults"\nother = "the rest"\n'


@pytest.fixture
def book(tmp_path):
    (path := tmp_path / "book.toml").write_text(BOOK)
    return path


def with_more(*texts):
    return tickets(120 + len(texts)).assign(body=[*tickets().body, *texts])


def test_tomorrows_frame_pays_for_its_new_rows_under_the_same_names(model, workspace, cli, tmp_path):
    model.plan("billing", COUNT_BILLING)
    workspace(tickets()).ask("How many are about billing?")
    cli("export", "--codebook", path := tmp_path / "saved.toml")
    name = Codebook.read(path).definition.name
    model.plan(
        "billing", COUNT_BILLING.replace("'other'", "'rest'"), COUNT_BILLING.replace(repr(LABELS), repr(name))
    )
    model.requests.clear()
    assert workspace(tickets(130)).ask("How many are about billing?", codebook=path).value == 44
    assert name in model.of("turn")[0].last and "the user has a codebook" in model.of("turn")[1].last
    assert workspace(tickets(130)).label("body", codebook=path)[129] == "billing"
    assert model.rows_sent().total() == 10


def test_an_answer_under_other_labels_is_not_reused_for_a_codebook(model, workspace, book):
    model.plan("billing", COUNT_BILLING)
    ws = workspace()
    ws.ask("How many are about billing?")
    answer = ws.ask("How many are about billing?", codebook=book)
    assert answer.findings[0].startswith("its labels (billing, bug, other) are not those of the codebook")
    model.requests.clear()
    assert ws.ask("How many are about billing?", codebook=book).value == 40 and not model.requests


_WORDS = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=12).filter(str.isprintable)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dictionaries(_WORDS.map("x{}".format), _WORDS, max_size=1), _WORDS, st.lists(_WORDS, max_size=2))
def test_a_saved_codebook_reads_back_the_same(tmp_path_factory, labels, instruction, examples):
    made = Codebook(labels | {"instruction": "", "b": ""}, instruction, {"b": examples})
    read = Codebook.read(made.save(tmp_path_factory.mktemp("book") / "a.toml").path)
    assert (read.definition.id, read.order) == (made.definition.id, made.order)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[labels]\nbilling = money", "line 2"),
        ("[lables]\na = ''\nb = ''", "'lables'"),
        ("[labels]\na = ''\nb = ''\ninstruction = 'x'", "belongs above"),
        ("[labels]\na = 1\nb = ''", r"\[labels\] a must be text"),
        (BOOK + "[examples]\nbiling = ['x']", "'biling', which is not one of"),
    ],
)
def test_a_faulty_codebook_is_named_with_its_fault(book, text, cause):
    book.write_text(text)
    with pytest.raises(InputError, match=f"book.toml.*{cause}"):
        Codebook.read(book)


def test_a_codebook_is_never_written_over_and_reads_as_windows_saves_it(book):
    original = Codebook.read(book)
    book.write_text(BOOK.replace("\n", "\r\n"), encoding="utf-16", newline="")
    assert Codebook.read(book) == original
    with pytest.raises(InputError, match="another codebook"):
        Codebook(LABELS).save(book)


def test_examples_guide_any_model_and_outrank_it(model, workspace):
    examples = pd.DataFrame(
        {"text": ["thanks for release 2", *(f"pay {n} " * 9 for n in range(500))], "label": "billing"}
    )
    tally = workspace().tally("body", LABELS, examples=examples)
    assert tally.counts["billing"] == 41
    assert 10 < model.of("label")[0].messages[0]["content"].count('" is billing') < 100


def test_an_edit_is_priced_tried_and_compared(model, workspace, book, tmp_path):
    def sharpened(request):
        is_sharp = "release 1" in request.messages[0]["content"]
        return numbered(
            "bug" if is_sharp and "release 1" in text else topic(text) for text in rows_of(request)
        )

    model.label, ws = sharpened, workspace(price="1,1", sub_price="1,1")
    ws.tally("body", codebook=book)
    ws.check(pd.DataFrame({"text": [f"thanks for release {n}" for n in (11, 14, 2)], "label": "bug"}))
    book.write_text(BOOK.replace("faults", "faults, and release 1"))
    model.requests.clear()
    price = ws.preview("body", codebook=book)
    assert (price.rows, price.to_judge, price.calls, model.requests) == (120, 120, 3, [])
    tried = ws.preview("body", codebook=book, trial=True)
    assert [tried.trial[name] for name in ("rows", "right_before", "right_now")] == [3, 0, 2]
    assert (tried.to_judge, model.rows_sent().total()) == (117, 3)
    tally = ws.tally("body", codebook=book, out=tmp_path / "out.csv")
    assert tally.usage["cost"] == pytest.approx(price.cost, rel=0.5)
    assert tally.labels[2] == "bug", "the user's own label is kept"
    assert tally.moved.index.tolist() == [17, *range(101, 120, 3)]
    assert pd.read_csv(tmp_path / "out.csv").label_before.value_counts().to_dict() == {"other": 8}


def test_the_users_labels_do_not_pass_to_another_question_in_the_same_file(model, workspace, book):
    ws = workspace()
    ws.tally(
        "body", codebook=book, corrections=pd.DataFrame({"text": ["thanks for release 2"], "label": "bug"})
    )
    book.write_text(BOOK.replace("The topic", "Something else"))
    model.label = lambda request: numbered("billing" for _ in rows_of(request))
    assert ws.tally("body", codebook=book).counts["billing"] == 120


def test_the_users_labels_follow_a_codebook_both_ways_and_through_a_renaming(
    model, workspace, book, tmp_path
):
    ws = workspace()
    ws.tally("body", codebook=book, out=(out := tmp_path / "out.csv"))
    book.write_text(BOOK.replace("money", "cash"))
    assert len(ws.tally("body", codebook=book).moved) == 0
    out.write_text(out.read_text().replace("release 2,other", "release 2,bug"))
    late = ws.tally("body", codebook=book, corrections=out)
    assert (late.counts["bug"], len(late.moved)) == (41, 0)
    ws.check(pd.DataFrame({"text": ["thanks for release 5"], "label": "bug"}))
    book.write_text(BOOK)
    assert ws.tally("body", codebook=book).counts["bug"] == 42
    book.write_text(BOOK.replace("bug =", "fault ="))
    model.label = lambda request: numbered(topic(text).replace("bug", "fault") for text in rows_of(request))
    assert ws.tally("body", codebook=book).counts["fault"] == 42


def test_a_question_leaves_an_edited_codebooks_old_version_behind(model, workspace, book):
    def latest(request):
        return cell(COUNT_BILLING.replace(repr(LABELS), repr(re.findall(r"labels_\w+", request.last)[0])))

    model.plan("billing", latest)
    ws = workspace()
    ws.ask("How many are about billing?", codebook=book)
    book.write_text(BOOK.replace("money", "cash"))
    edited = ws.tally("body", codebook=book).codebook
    assert ws.ask("How many are about billing?").codebooks == [edited]


def test_themes_with_no_codebook_go_on_under_their_names(model, workspace, tmp_path):
    for size in (120, 300):
        tickets(size).to_csv(path := tmp_path / "growing.csv", index=False)
        model.requests.clear()
        found = workspace(path).themes("body")
    assert (found.counts["bug"], model.rows_sent().total(), model.of("themes")) == (100, 180, [])


def test_a_result_keeps_its_labels_when_an_earlier_version_of_its_file_is_forgotten(
    model, workspace, cli, tmp_path
):
    runs = []
    for size in (30, 60):
        tickets(size).to_csv(path := tmp_path / "growing.csv", index=False)
        runs.append(workspace(path).tally("body", LABELS).run)
    cli("forget", "--run", runs[0])
    assert len(workspace(path).sample(runs[1])) == 60


def test_labels_that_are_numbers_may_have_decimals(model, workspace):
    model.label = lambda request: numbered("label: 1" for _ in rows_of(request))
    mine = pd.DataFrame({"text": tickets().body[:2], "label": [2, None]})
    assert workspace().tally("body", ["1", "2"], corrections=mine).counts == {"1": 119, "2": 1}


@pytest.fixture
def finds_parcels(model):
    def labelled(request):
        knows = "parcel:" in request.messages[0]["content"]
        return numbered("parcel" if knows and "parcel" in text else topic(text) for text in rows_of(request))

    first = model.themes
    model.label = labelled
    model.themes = lambda r: "- **parcel**: post" if "missing" in r.text and "parcel" in r.last else first(r)


def test_themes_looks_again_at_other_and_pays_only_for_those_rows(model, finds_parcels, workspace, tmp_path):
    ws = workspace(with_more(*(f"my parcel {n}" for n in range(4))))
    found = ws.themes("body", about="what went wrong", save=(path := tmp_path / "themes.toml"))
    assert found.counts == {"billing": 40, "bug": 40, "parcel": 4, "other": 40}
    assert all(topic(text) == "bug" for text in found.examples["bug"]) and len(found.examples["bug"]) == 3
    assert "what went wrong" in model.of("themes")[0].text
    assert model.rows_sent().total() == 124 + 44
    model.requests.clear()
    assert ws.verify() == [] and ws.tally("body", codebook=path).counts == found.counts
    assert ws.themes("body", about="what went wrong").counts == found.counts and not model.requests


def test_a_theme_that_hid_a_new_one_is_labelled_again(model, finds_parcels, workspace):
    sharp = model.label

    def blurred(request):
        doubts = ["?" * text.endswith("0") for text in rows_of(request)]
        labels = (
            "bug" + doubt if "parcel" in text else topic(text)
            for text, doubt in zip(rows_of(request), doubts, strict=True)
        )
        return sharp(request) if "parcel:" in request.messages[0]["content"] else numbered(labels)

    model.label = blurred
    assert workspace(with_more(*(f"my parcel {n}" for n in range(40)))).themes("body").counts["parcel"] == 40
    assert max(times for text, times in model.rows_sent().items() if "refund" in text) == 1


def test_a_later_day_says_when_other_has_grown(model, finds_parcels, workspace, cli, tmp_path):
    workspace(tickets()).themes("body", save=(path := tmp_path / "themes.toml"))
    saved = path.read_text()
    assert workspace(tickets(150)).themes("body", save=path).answer.findings == []
    with_more(*(f"my parcel {n}" for n in range(20))).to_csv(later := tmp_path / "later.csv", index=False)
    found = json.loads(cli("themes", later, "--save", path, "--json").stdout)
    assert found["findings"][0].startswith('"other" has grown: it has 20 of the 20 new rows')
    assert (found["suggested"], path.read_text()) == ({"parcel": "post"}, saved)


def test_a_peer_has_themes_too(model, workspace):
    model.plan("about", "themes = themes(rows.body, about='topics')\nanswer(themes.value_counts())")
    ws = workspace()
    answer = ws.ask("What are they about?")
    assert (answer.status, answer.value["bug"], answer.range["bug"]) == ("verified", 40, (40, 40))
    assert ws.verify() == [] and len(model.of("themes")) == 2


def test_themes_are_read_in_any_dress():
    reply = 'Here:\n1. **Late card**: not arrived\n- top-up - failed\n"fees": "extra charges",\nOther: rest'
    assert read_themes(reply) == {"Late card": "not arrived", "top-up": "failed", "fees": "extra charges"}
