"""Text, several files, streams and values in memory."""

import gzip
import io
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.errors import InputError
from delm_rlm.inputs import File, formats, read, text
from delm_rlm.inputs.columns import find_column, text_columns
from delm_rlm.inputs.model import TEXT, digest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "data [1]"
    (root / "old").mkdir(parents=True)
    (root / "a.csv").write_text("ID,Text,source\n1,one,web\n2,two,mail\n")
    (root / "old" / "b.csv").write_text("text;id;extra\nthree;03;x\n")
    (root / "empty.csv").touch()
    (root / ".env").write_text("KEY=1")
    return root


@given(st.text("ab é😀\r\n\x0c\u2028", max_size=40))
@settings(derandomize=True, deadline=None, database=None)
def test_lines_split_only_at_line_ends(content):
    content += "end"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", 3)
        result = read(io.StringIO(content + "\n\n"))
    assert result.is_text and result.rows["text"].to_pylist() == re.split("\r\n|\r|\n", content)


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("café £5", "cp1252"),
        ("Здравствуйте, моя карта до сих пор не пришла. Что мне делать?", "cp1251"),
        ("é", "utf-8-sig"),
        ("é", "utf-16"),
    ],
)
def test_encodings(line, encoding):
    assert read(io.BytesIO(f"first\n{line}\n".encode(encoding))).rows["text"].to_pylist() == ["first", line]


@pytest.mark.parametrize(
    "content",
    [
        "Hello, world\nGoodbye, moon\n",
        "Date: 1 || User: 2\nDate: 3 || User: 4\n",
        "[1] a\n",
        "10:00:01,123 a\n" * 3,
    ],
)
def test_text_with_separators_is_not_taken_for_a_table(content):
    assert read(io.StringIO(content)).rows["text"].to_pylist() == content.splitlines()


def test_files_are_united_by_column_name_and_keep_their_source(folder):
    result = read(folder.name)
    assert result.rows.to_pydict() == {
        "ID": ["1", "2", "03"],
        "Text": ["one", "two", "three"],
        "source": ["web", "mail", None],
        "extra": [None, None, "x"],
        "source_file": ["a.csv", "a.csv", "old/b.csv"],
    }
    assert result.files == (File("a.csv", 0, 2), File("old/b.csv", 2, 3))
    assert result.locate(2) == "old/b.csv, row 1"
    assert result.paths == (str(folder),)
    assert read(f"{folder}/**/*.csv").digest == result.digest
    assert read(folder.rename("moved")).digest == result.digest


def test_a_file_named_twice_is_counted_once(folder):
    Path("link.csv").symlink_to(folder / "a.csv")
    (folder / "old" / "loop").symlink_to(folder)
    assert read([str(folder), "link.csv", f"{folder}/*.csv"]).rows.num_rows == 3


def test_text_beside_tables_is_a_table_of_its_own(folder):
    (folder / "notes.md").write_text("# Notes\n\nline")
    assert read(folder / "notes.md").locate(2) == "notes.md, line 3"
    assert {name: table.is_text for name, table in read(folder).tables.items()} == {
        "a+b": False,
        "notes": True,
    }


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"n,text\n1,a\n")))
    result = read("-")
    assert result.rows.to_pylist() == [{"n": 1, "text": "a"}] and result.paths == ()


def test_a_list_of_strings_is_rows(folder):
    rows = [
        "see report.pdf",
        ".",
        "",
        None,
        "-",
        "two\nlines",
        "https://example.com/a.html",
        "a\0b",
        "~nobody",
    ]
    result = read(rows)
    assert result.rows["text"].to_pylist() == rows and result.is_text and not result.files


@pytest.mark.parametrize(
    "source",
    [
        "gone.csv",
        "*.gone",
        ["gone.csv", "lost.csv"],
        ["data [1]/a.csv", "typo"],
        ["data [1]/old", "typo"],
        [Path("x")],
    ],
)
def test_missing_files_are_never_counted_as_rows(folder, source):
    with pytest.raises(InputError, match="No such file"):
        read(source)


@pytest.mark.parametrize(
    "source", [[], "", "some\ntext", 5, b"x", [1, 2], pd.DataFrame(), io.StringIO(" \n")]
)
def test_what_cannot_be_read_is_refused(source):
    with pytest.raises(InputError):
        read(source)


def test_the_size_limit_holds_for_packed_files_too(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 1000)
    (tmp_path / "a.log").write_bytes(b"x" * 1001)
    (tmp_path / "b.log.gz").write_bytes(gzip.compress(b"x" * 1001))
    for name in ("a.log", "b.log.gz"):
        with pytest.raises(InputError, match=f"{name} is larger than the limit"):
            read(tmp_path / name)


def test_a_frame_is_read_by_position_with_plain_types():
    frame = pd.DataFrame(
        {
            0: ["a", 1],
            "kind": pd.Categorical(["x", None]),
            "zip": ["01", "2"],
            "band": pd.cut([1, 9], [0, 5, 10]),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
        },
        index=[7, 7],
    )
    assert read(frame).rows.to_pydict() == {
        "0": ["a", "1"],
        "kind": ["x", None],
        "zip": ["01", "2"],
        "band": ["(0, 5]", "(5, 10]"],
        "month": ["2024-01", "2024-02"],
    }
    assert read(pd.Series(["a"], index=pd.Index([3], name="id"))).rows.to_pylist() == [{"id": 3, "text": "a"}]


def test_the_digest_follows_content_and_not_chunks():
    def of(*chunks, name="a"):
        return digest(pa.table({name: pa.chunked_array(chunks, TEXT)}), False)

    assert of(["ab", None, "c"]) == of(pa.array(["x", "ab"], TEXT)[1:], [], [None], ["c"])
    assert (
        len({of(["ab", "c"]), of(["a", "bc"]), of(["ab", "c"], name="b"), of(["", "c"]), of([None, "c"])})
        == 5
    )


def test_find_column():
    assert find_column(["Created At", "text"], "created_at") == "Created At"
    assert find_column(["id", "ID"], "ID") == "ID"
    with pytest.raises(InputError, match="'id', 'ID'"):
        find_column(["id", "ID"], "Id")


def test_text_column():
    table = {"name": ["Ann Lee", "Bo Park"], "n": [1, 2], "said": ["my card is lost", "我的卡还没有到怎么办"]}
    assert text_columns(read(pd.DataFrame(table))) == ["said"]
    with pytest.raises(InputError, match=r"'said', 'reply'.*--text"):
        text_columns(read(pd.DataFrame({**table, "reply": ["we sent a new one", None]})))
    with pytest.raises(InputError, match="No column holds text"):
        text_columns(read(pd.DataFrame({"n": [1]})))


def test_a_stream_with_questions_as_column_names_is_a_table():
    result = read(io.StringIO("id,What could we have done better?\n1,speed\n2,price\n"))
    assert result.rows.to_pydict() == {"id": [1, 2], "What could we have done better?": ["speed", "price"]}
