import os
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from endpoint import Response
from scripted import COUNT_BILLING, LABELS, numbered, rows_of, tickets, topic

from delm_rlm import forgetting
from delm_rlm.core.board import runs
from delm_rlm.core.board.store import FORMAT, Store
from delm_rlm.errors import StoreError


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def forget(folder, path):
    with closing(Store(folder)) as store:
        return forgetting.forget(store, forgetting.runs_on(store, path))


def test_the_store_is_private_and_holds_no_key(model, workspace, tmp_path):
    key = "sk-planted-0123456789"
    model.label = lambda _: Response.error(400, f"cannot serve {key}")
    model.plan("billing", COUNT_BILLING)
    mask = os.umask(0)
    try:
        answer = workspace(api_key=key).ask("How many are about billing?")
    finally:
        os.umask(mask)
    assert "cannot serve" in answer.reason and key in model.requests[0].headers["authorization"]
    folder = tmp_path / "store"
    assert b"cannot serve" in on_disk(folder) and key.encode() not in on_disk(folder)
    assert not [path for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    ("change", "message"),
    [(f"PRAGMA user_version={FORMAT + 1}", "newer delm-rlm"), ("PRAGMA application_id=7", "not a delm-rlm")],
)
def test_a_newer_or_foreign_store_is_refused_untouched(tmp_path, change, message):
    Store(tmp_path).close()
    with closing(sqlite3.connect(path := tmp_path / "store.sqlite")) as db:
        db.execute(change)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        Store(tmp_path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"not a database" * 99, lambda data: data[:10_000], lambda d: d[:4096].ljust(len(d), b"\xff")],
    ids=["replaced", "truncated", "overwritten"],
)
def test_a_damaged_store_is_refused(workspace, tmp_path, damage):
    Store(tmp_path / "store").close()
    path = tmp_path / "store" / "store.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StoreError, match="is damaged"):
        workspace().tally()


def test_forget_removes_the_text_and_spares_other_inputs(model, workspace, tmp_path):
    folder, private, other = tmp_path / "store", tmp_path / "private.csv", tmp_path / "other.csv"
    pd.concat([pd.DataFrame({"body": ["refund Zebediah"]}), tickets(9)]).to_csv(private, index=False)
    tickets(9).to_csv(other, index=False)
    model.query = lambda request: request.last
    model.plan("billing", "print(llm_query(rows.body[0]))", COUNT_BILLING)
    assert workspace(private).ask("How many are about billing?").value == 4
    kept = workspace(other)
    kept.tally("body", LABELS)
    assert b"Zebediah" in on_disk(folder)
    assert forget(folder, private) == 1
    assert b"Zebediah" not in on_disk(folder) and b"private.csv" not in on_disk(folder)
    model.requests.clear()
    assert kept.tally("body", LABELS, by="region").counts["billing"] == 3
    assert not model.requests
    forget(folder, other)
    assert b"refund" not in on_disk(folder)


def test_forget_refuses_while_a_run_is_at_work_on_the_input(model, workspace, tickets_csv, tmp_path):
    def label(request):
        with pytest.raises(StoreError, match="still at work"):
            forget(tmp_path / "store", tickets_csv)
        return numbered(map(topic, rows_of(request)))

    model.label = label
    assert workspace(concurrency=1).tally("body", LABELS).status == "verified"
    assert len(model.requests) == 3
    with closing(Store(tmp_path / "store")) as store:
        assert len(runs.latest_first(store)) == 1
