"""These run the real default embedder, which is downloaded once."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from delm_rlm.errors import InputError, MissingExtra
from delm_rlm.toolkits.semantic.intervals import true_count_ranges
from delm_rlm.toolkits.semantic.labellers.embedded import DEFAULT_EMBEDDER, EmbeddedLabeller

hub = pytest.importorskip("huggingface_hub")

LABELS = {
    "billing": "charges, refunds, invoices, payments and subscription prices",
    "bug": "the app or editor crashes, freezes, shows an error or does not work",
    "delivery": "a parcel is late, lost or damaged; shipping, tracking and couriers",
}
TEAMS = {"x": "", "y": ""}  # names that mean nothing, so only examples can tell them apart
EXAMPLES = [
    ("I was charged twice", "x"),
    ("Please refund my payment", "x"),
    ("The invoice amount is wrong", "x"),
    ("Why did you charge my card again?", "x"),
    ("The parcel never arrived", "y"),
    ("Where is my package?", "y"),
    ("The courier lost my delivery", "y"),
    ("Shipping is very late", "y"),
]


@pytest.fixture(scope="module")
def labeller():
    labeller = EmbeddedLabeller(LABELS)
    labeller.label(["load the model"])
    return labeller


@pytest.fixture(scope="module")
def tickets():
    return pd.read_csv(Path(__file__).parents[2] / "examples" / "tickets.csv").dropna()


@pytest.fixture
def folder(labeller, tmp_path):
    for name, copy in [("tokenizer.json", "tokenizer.json"), ("onnx/model_quantized.onnx", "model.onnx")]:
        shutil.copy(hub.try_to_load_from_cache(DEFAULT_EMBEDDER, name), tmp_path / copy)
    return tmp_path


def test_labels_from_descriptions(labeller):
    texts = ["You took the money twice", "It crashes on start", "My package has not come"]
    assert labeller.label(texts) == [("billing", False), ("bug", False), ("delivery", False)]
    assert labeller.label([]) == []
    assert labeller.calibration({"billing": 3}, 0) is None


def test_labels_that_cannot_be_told_apart_leave_a_text_unsure():
    twins = EmbeddedLabeller({"money_back": "wants a refund", "money back": "wants a refund"})
    assert twins.label(["Please refund me"])[0][1]


def test_the_example_tickets_show_their_billing_spike(labeller, tickets):
    billing = [result == ("billing", False) for result in labeller.label(list(tickets.body))]
    months = tickets.created[billing].str[:7].value_counts()
    assert months.index[0] == "2026-04"
    assert months.iloc[0] > 1.5 * months.iloc[1]


def test_neighbours_do_not_change_a_result(labeller, tickets):
    texts = list(tickets.body[:100])
    assert labeller.label(texts) == [labeller.label([text])[0] for text in texts]


def test_a_long_text_is_read_in_passages_to_its_end(labeller):
    start = "I was charged twice and want a refund of the payment. " * 50
    rest = "The courier lost my parcel and tracking shows nothing. " * 200
    texts = [start, start + rest, 10 * start + 3000 * rest]  # all of the last would take minutes
    assert [label for label, _ in labeller.label(texts)] == ["billing", "delivery", "delivery"]


def test_odd_texts_each_get_a_result(labeller):
    texts = ["", " ", "\x00", "🙂", "[SEP]", "退款", "a" * 10_000]
    assert [label in LABELS for label, _ in labeller.label(texts)] == [True] * len(texts)


def test_examples_teach_the_labels_and_give_ranges():
    fitted = EmbeddedLabeller(TEAMS, examples=EXAMPLES)
    assert [label for label, _ in fitted.label(["Refund this charge", "My parcel is late"])] == ["x", "y"]
    calibration = fitted.calibration({"x": 700, "y": 250}, 50)
    assert calibration == fitted.calibration({"x": 700, "y": 250}, 50)
    assert calibration.accuracy >= 0.75
    low, high = calibration.ranges["x"]
    assert 0 <= low < 700 < 750 < high <= 1000
    assert fitted.calibration({}, 0).ranges == {"x": (0, 0), "y": (0, 0)}


def test_accuracy_is_measured_on_unseen_examples(tickets):
    meaningless = [(text, "xy"[index % 2]) for index, text in enumerate(tickets.body[:60])]
    assert EmbeddedLabeller(TEAMS, examples=meaningless * 3).calibration({"x": 5}, 0).accuracy < 0.7


def test_ranges_cover_when_examples_are_even_and_rows_are_not():
    rates = np.array([[0.85, 0.08, 0.02, 0.05], [0.05, 0.8, 0.05, 0.1], [0.1, 0.0, 0.85, 0.05]])
    true = np.array([8000, 1700, 300])
    covered = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        ranges = true_count_ranges(random.multinomial(60, rates), random.multinomial(true, rates).sum(axis=0))
        covered += [
            low <= count <= high < low + 4000 for count, (low, high) in zip(true, ranges, strict=True)
        ]
    assert np.mean(covered) >= 0.9


def test_the_name_follows_the_embedder_and_the_examples():
    name = EmbeddedLabeller(TEAMS, examples=EXAMPLES).name
    assert name.startswith("local:")
    assert name == EmbeddedLabeller(TEAMS, examples=EXAMPLES[::-1]).name
    others = [{}, {"examples": EXAMPLES[1:]}, {"examples": EXAMPLES, "embedder": "another/model"}]
    assert len({name, *(EmbeddedLabeller(TEAMS, **options).name for options in others)}) == 4


def test_a_folder_is_an_embedder_named_by_its_content(folder):
    first = EmbeddedLabeller(LABELS, embedder=str(folder))
    assert first.label(["It crashes on start"]) == [("bug", False)]
    (folder / "model.onnx").write_text("damaged")
    second = EmbeddedLabeller(LABELS, embedder=str(folder))
    assert second.name != first.name
    with pytest.raises(InputError, match="cannot be loaded"):
        second.label(["text"])


def test_an_embedder_that_cannot_be_had_is_named(tmp_path):
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        EmbeddedLabeller(LABELS, embedder=str(tmp_path))
    with pytest.raises(InputError, match="missing is not a folder"):
        EmbeddedLabeller(LABELS, embedder=str(tmp_path / "missing")).label(["text"])


@pytest.mark.parametrize(
    ("labels", "examples", "cause"),
    [
        (TEAMS, EXAMPLES[:4], "'y' has 0"),
        (TEAMS, EXAMPLES[:5] * 3 + [(" ", "y")], "'y' has 1"),
        ({"x": ""}, [], "at least two"),
    ],
)
def test_bad_labels_and_examples_are_refused(labels, examples, cause):
    with pytest.raises(InputError, match=cause):
        EmbeddedLabeller(labels, examples=examples)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtra, match=r"\[local\]"):
        EmbeddedLabeller(LABELS)


def test_a_cached_model_loads_late_and_without_the_network(labeller):
    script = """
import sys
from delm_rlm.toolkits.semantic.labellers.embedded import EmbeddedLabeller
labeller = EmbeddedLabeller({"cat": "", "car": ""})
assert not {"onnxruntime", "huggingface_hub", "tokenizers"} & set(sys.modules)
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
assert labeller.label(["kitten"]) == [("cat", False)]
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fitted_run_is_checked_and_saved_with_its_examples(workspace):
    examples = pd.DataFrame(EXAMPLES, columns=["text", "label"])
    ws = workspace(examples[["text"]], model="local")
    tally = ws.tally("text", examples=examples)
    assert sum(map(len, tally.answer.codebooks[0].examples.values())) == len(EXAMPLES)
    found = ws.check(ws.sample().drop(columns="label").merge(examples))
    assert {
        name: each["low"] for name, each in found["counts"].items()
    } == examples.label.value_counts().to_dict()
