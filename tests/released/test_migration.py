"""The step from format 1 itself. `test_format_1.py` checks what comes out of it."""

import gzip
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from delm_rlm.core.board.store import FORMAT, Store
from delm_rlm.errors import StoreError
from delm_rlm.locks import try_lock

DYING = """
import itertools, os, pathlib, sys
from delm_rlm.core.board import store

def dying(db, migrate=store.from_format_1, sent=itertools.count()):
    db.execute("PRAGMA cache_size=1")  # so that half-done work reaches the disk
    db.set_trace_callback(lambda sql: (next(sent) == int(sys.argv[2]) or sql == "COMMIT") and os._exit(9))
    migrate(db)

store.from_format_1 = dying
store.Store(pathlib.Path(sys.argv[1]))
"""


def released(folder):
    folder.mkdir()
    data = gzip.decompress(Path(__file__).with_name("format_1.sqlite.gz").read_bytes())
    (folder / "store.sqlite").write_bytes(data)
    return folder


def query(folder, sql):
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        return db.execute(sql).fetchall()


def contents(folder):
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


@pytest.mark.parametrize("statement", [5, 150, 10**9], ids=["renaming", "converting", "committing"])
def test_a_crash_leaves_the_store_as_it_was_and_the_next_start_migrates_it(tmp_path, statement):
    folder, undisturbed = released(tmp_path / "a"), released(tmp_path / "b")
    assert subprocess.run([sys.executable, "-c", DYING, folder, str(statement)]).returncode == 9
    assert contents(folder) == contents(undisturbed)
    for each in (folder, undisturbed):
        Store(each).close()
    assert contents(folder) == contents(undisturbed) and contents(folder)[0] == (FORMAT,)


def test_a_migrated_store_has_the_columns_of_a_new_one(tmp_path):
    columns = "SELECT t.name, c.* FROM sqlite_schema t, pragma_table_info(t.name) c ORDER BY t.name, c.cid"
    for folder in (released(tmp_path / "old"), tmp_path / "new"):
        Store(folder).close()
    assert query(tmp_path / "old", columns) == query(tmp_path / "new", columns)


def test_a_store_is_not_migrated_under_a_run_of_the_older_release(tmp_path):
    folder = released(tmp_path / "old")
    (folder / "locks").mkdir()
    (key,), *_ = query(folder, "SELECT key FROM runs WHERE NOT finished")
    with try_lock(folder / "locks" / key), pytest.raises(StoreError, match="older delm-rlm is at work"):
        Store(folder)
    assert contents(folder)[0] == (1,)


def test_a_new_process_knows_every_toolkits_kinds(cli, tmp_path):
    """Kinds become known as their modules load, which this process has done long ago."""
    Store(folder := released(tmp_path / "store")).close()
    for kind in ("slices", "summaries"):
        (run,), *_ = query(folder, f'SELECT run FROM tasks WHERE instr(spec, \'"kind": "{kind}"\')')
        assert "Tasks" in cli("show", run, cwd=tmp_path).stdout
    assert cli("forget", "--run", run, cwd=tmp_path).stdout.startswith("Forgot")
