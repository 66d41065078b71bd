import csv
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.errors import InputError
from delm_rlm.inputs import read
from delm_rlm.inputs.output import check_target, write

FRAME = pd.DataFrame(
    {
        "id": ["007", "008"],
        "=head": ["=1+1", '\'-é\r\n"two", lines'],
        "n": pd.array([-3, None], "Int64"),
        "x": [-0.1 - 0.2, None],
        "day": pd.to_datetime(["2024-01-31", None]),
        "at": pd.to_datetime(["2024-01-31 10:00:00.5", "2024-02-01 00:00:00.0"], utc=True),
        "label": pd.Categorical(["@a", None]),
    },
    index=[5, 5],
)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.jsonl", "o.parquet"])
def test_what_is_written_reads_back(name):
    write(FRAME, name)
    assert read(name).rows.equals(read(FRAME).rows)
    assert [path.name for path in Path().iterdir()] == [name]


@given(st.lists(st.text("a'=-+@\",;|\t\n #é", min_size=1).map(lambda text: text.strip() + "z"), min_size=1))
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
def test_any_text_survives_a_csv(texts):
    write(pd.DataFrame({"n": range(len(texts)), "text": texts}), "o.csv")
    assert read("o.csv").rows["text"].to_pylist() == texts


def test_a_spreadsheet_sees_text_numbers_and_plain_dates():
    write(FRAME.assign(mixed=[-1, " +cmd"]), "o.csv")
    assert Path("o.csv").read_bytes().startswith(b"\xef\xbb\xbfid,'=head,")
    with Path("o.csv").open(encoding="utf-8-sig", newline="") as stream:
        first, second = csv.DictReader(stream)
    cells = [first[name] for name in ("'=head", "n", "day", "label", "mixed")]
    assert cells == ["'=1+1", "-3", "2024-01-31", "'@a", "-1"] and second["mixed"] == "' +cmd"


def test_json_lines_hold_the_values_unchanged():
    write(FRAME.assign(tags=[["a"], []]), "o.jsonl")
    first, second = map(json.loads, Path("o.jsonl").read_bytes().splitlines())
    assert [first[name] for name in ("=head", "n", "day", "tags")] == ["=1+1", -3, "2024-01-31", ["a"]]
    assert second["x"] is second["day"] is None


def test_a_failed_write_leaves_the_old_file():
    class Unprintable:
        def __str__(self):
            raise OSError("disk full")

    Path("o.csv").write_text("old")
    with pytest.raises(InputError, match="disk full"):
        write(pd.DataFrame({"a": ["x", Unprintable()]}), "o.csv")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_private_file_stays_private():
    Path("o.csv").touch(0o600)
    write(FRAME, "o.csv")
    assert Path("o.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("in/a.csv", "in/../in/a.csv", "is an input"),
        ("in/a.csv", "soft.csv", "is an input"),
        ("in/a.csv", "hard.csv", "is an input"),
        ("-", "in/a.csv", "is an input"),
        ("in", "in/new.csv", "next time"),
        ("in/*.csv", "in/new.csv", "next time"),
        ("in/**/*.csv", "in/new.csv", "next time"),
        ("in", "o.xlsx", r"must end in one of \.csv"),
        ("in", "gone/o.csv", "does not exist"),
    ],
)
def test_bad_targets_are_refused(monkeypatch, source, target, cause):
    Path("in").mkdir()
    Path("in/a.csv").write_text("n,text\n1,a\n")
    Path("soft.csv").symlink_to("in/a.csv")
    os.link("in/a.csv", "hard.csv")
    with Path("in/a.csv").open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        result = read(source)
    check_target("fine.csv", result.paths, result.inodes)
    with pytest.raises(InputError, match=cause):
        check_target(target, result.paths, result.inodes)
