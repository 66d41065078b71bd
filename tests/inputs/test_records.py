"""Mails, cues, conversations, pages of JSON, databases and zip files."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from delm_rlm.errors import InputError
from delm_rlm.inputs import formats, read
from delm_rlm.inputs.columns import text_columns

ISSUES = [{"n": n, "state": "open"} for n in range(5)]
CHAT = [{"role": "user", "content": "Refund, please"}, {"role": "assistant", "content": [{"text": "Done"}]}]
MAILS = """From a at b.org  Mon Mar  3 10:00:00 2025
From: =?utf-8?q?Zo=C3=AB?= <a@b.org>
Date: Fri, 31 Jan 2025 23:30:00 -0500
Subject: =?utf-8?b?UmVmdW5k?=
Content-Type: text/plain; charset=latin-1
Content-Transfer-Encoding: quoted-printable

Caf=E9 lamp.

From here on it broke.
>From me

From c@d.org Tue Apr  1 10:00:00 2025
Content-Type: multipart/mixed; boundary=x

--x
Content-Type: text/html

<style>p {}</style><p>Lovely &amp; bright</p>
--x
Content-Type: image/png
Content-Transfer-Encoding: base64

AAAA
--x--
"""


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    Path(name).write_bytes(content.encode())
    return name


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_mail_is_a_row(end):
    result = read(saved("Inbox", MAILS.replace("\n", end)))
    first, second = result.rows.to_pylist()
    assert (first["from"], first["subject"], first["date"].day) == ("Zoë <a@b.org>", "Refund", 31)
    assert (first["body"], second["body"]) == (
        "Café lamp.\n\nFrom here on it broke.\nFrom me",
        "Lovely & bright",
    )
    assert text_columns(result) == ["subject", "body"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.srt",
            "1\r\n0:01,0 --> 0:03,0\r\n<i>Tom &amp;</i>\r\n\r\nAnn\r\n2\r\n0:04,0 --> 0:06,0\r\n42\r\n",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE x\n\nid\n0:01.0 --> 0:03.0 line:0\n<v Al>Tom & Ann\n\n0:04.0 --> 0:06.0\n42",
        ),
    ],
)
def test_a_cue_is_a_row(name, content):
    assert read(saved(name, content)).rows["text"].to_pylist() == ["Tom & Ann", "42"]


def test_a_conversation_is_a_row_that_can_be_read():
    def node(parent, role, text):
        return {"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}}}

    tree = {
        "0": {"message": None},
        "1": node("0", "user", "Refund, please"),
        "2": node("1", "assistant", "No"),
    }
    export = {"id": "c-1", "mapping": tree | {"3": node("1", "assistant", "Done")}, "current_node": "3"}
    sources = [
        saved("a.jsonl", 2 * (json.dumps({"id": "c-1", "messages": CHAT}) + "\n")),
        saved("b.jsonl", 2 * (json.dumps(CHAT) + "\n")),
        saved("conversations.json", json.dumps([export] * 2)),
        pd.DataFrame({"id": ["c-1"] * 2, "messages": [CHAT] * 2}),
    ]
    for result in map(read, sources):
        assert text_columns(result) == ["messages"]
        assert result.rows["messages"].to_pylist() == ["user: Refund, please\nassistant: Done"] * 2


def test_ids_and_titles_are_not_taken_for_the_text():
    with pytest.raises(InputError, match="No column holds text"):
        text_columns(read(pd.DataFrame({"key": ["APP-1", "APP-2"], "n": [1, 2]})))
    with pytest.raises(InputError, match="'title', 'said'"):
        text_columns(read(pd.DataFrame({"title": ["On the blue lamp"] * 2, "said": ["too dim", "broke"]})))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ISSUES[:3]) + json.dumps(ISSUES[3:]),
        f"{json.dumps(ISSUES[:3])}\n{json.dumps(ISSUES[3:])}\n[]\n",
        "\n".join(json.dumps(each, indent=1) for each in ISSUES),
        json.dumps([ISSUES[:3], ISSUES[3:]]),
        json.dumps({"said": ISSUES[:3], "has_more": True, "about": {}}) + json.dumps({"said": ISSUES[3:]}),
        "\n".join(json.dumps({"items": page, "next_page": None}) for page in (ISSUES[:3], ISSUES[3:], [])),
    ],
)
def test_pages_and_streams_give_their_records(content):
    assert read(saved("a.json", content)).rows.to_pylist() == ISSUES


def test_a_record_with_a_list_is_no_page_and_a_name_picks_the_list():
    saved("a.jsonl", "\n".join(json.dumps({"total": n, "items": ISSUES}) for n in range(2)))
    saved("b.json", json.dumps({"people": [{"n": 1}], "about": {"issues": ISSUES}}))
    assert [len(read(name).rows) for name in ("a.jsonl", "a.jsonl#items", "b.json#about.issues")] == [
        2,
        10,
        5,
    ]
    assert list(read("b.json").tables) == ["people", "about.issues"]


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_database_is_only_read(connect, monkeypatch):
    with closing(connect("shop.db")) as db:
        if connect is sqlite3.connect:
            db.execute("PRAGMA journal_mode=WAL")
        for name in ('"a ""b"""', "c"):
            db.execute(f"CREATE TABLE {name} AS SELECT 1 AS n, '2024-01-31' AS day UNION ALL SELECT 2, NULL")
        db.execute("CREATE TABLE empty (n INT)")
        db.execute("CREATE VIEW big AS SELECT * FROM c WHERE n > 1")
        db.commit()
    before = Path("shop.db").read_bytes()
    assert list(read("shop.db").tables) == ['a "b"', "c"]
    assert read("shop.db#big").rows["n"].to_pylist() == [2]
    assert read("shop.db#c").rows["day"][0].as_py().day == 31
    assert ([path.name for path in Path().glob("shop*")], Path("shop.db").read_bytes()) == (
        ["shop.db"],
        before,
    )
    with pytest.raises(InputError, match=r"no table 'd'.*big"):
        read("shop.db#d")


def test_rows_that_are_still_in_the_log_are_read_and_an_endless_view_is_stopped(monkeypatch):
    with closing(sqlite3.connect("live.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t AS SELECT 1 AS n")
        db.execute(
            "CREATE VIEW v AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT * FROM c"
        )
        assert len(read("live.db").rows) == 1
        monkeypatch.setattr(formats, "MAX_BYTES", 10**6)
        with pytest.raises(InputError, match="larger than the limit"):
            read("live.db#v")


def test_a_zip_file_is_a_folder(monkeypatch):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for day in (1, 2):
            archive.writestr(
                f"general/2025-03-0{day}.json", json.dumps([{"text": "hi", f"extra{day}": 1}] * 999)
            )
        archive.writestr("users.csv", "id,name\n1,a\n")
        archive.writestr("__MACOSX/._users.csv", b"\0" * 99)
    assert {name: len(table.rows) for name, table in read("a.zip").tables.items()} == {
        "general": 1998,
        "users": 1,
    }
    with zipfile.ZipFile("a.zip", "a") as archive:
        archive.writestr("photo.png", b"\0" * 99)
        archive.writestr("dump.bin", b"\0" * 99)
    with pytest.raises(InputError, match=r"dump\.bin is binary.*a\.zip#FILE"):
        read("a.zip")
    assert len(read("a.zip#general").rows) == 1998
    monkeypatch.setattr(formats, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match=r"a\.zip is larger than the limit"):
        read("a.zip")


def test_files_are_one_table_if_they_are_a_series_and_each_can_be_picked():
    Path("shop").mkdir()
    for name, more in {
        "customers": "",
        "products": ",price",
        "sales_jan": ",a,b,c",
        "sales_feb": ",a,d",
    }.items():
        saved(f"shop/{name}.csv", f"id,name,day{more}\n1,x,y{more}\n")
    assert list(read("shop").tables) == ["customers", "products", "sales"]
    assert [len(read(f"shop#{name}").rows) for name in ("sales", "sales_jan")] == [2, 1]
