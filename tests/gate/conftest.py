import itertools
import sqlite3
from contextlib import closing, contextmanager

import pandas as pd
import pytest
from endpoint import Endpoint
from scripted import Model, tickets

from delm_rlm import Workspace


class Desk:
    """One workspace for many cases, since starting its kernels takes longer than a case does."""

    def __init__(self, model, workspace, store):
        self.model, self._workspace, self._store, self._numbers = model, workspace, store, itertools.count()

    def ask(self, *cells):
        question = (
            f"<{chr(0x4E00 + next(self._numbers))}>"  # with no digit, which the gate would take as given
        )
        self.model.requests.clear()
        self.model.plan(question, *cells)
        for file in self._store.glob("*.sqlite"):  # so that no case reads what another has shared
            with closing(sqlite3.connect(file, timeout=30)) as database, database:
                database.execute("UPDATE entries SET retired = 1")
        return self._workspace.ask(question)


@contextmanager
def desk_on(table, store):
    model = Model()
    with Endpoint(model) as endpoint:
        options = {"base_url": endpoint.url, "model": "root", "sub_model": "sub", "max_turns": 4}
        with Workspace(table, store=store, **options) as workspace:
            yield Desk(model, workspace, store)


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    tickets().to_csv(path := tmp_path_factory.mktemp("desk") / "tickets.csv", index=False)
    with desk_on(path, path.parent / "store") as desk:
        yield desk


@pytest.fixture(scope="session")
def messy(tmp_path_factory):
    """The tickets, with the gaps and the spellings of a real export."""
    table = tickets()
    table["team"] = [None if n % 10 == 0 else "ab"[n % 4 // 3] for n in table.id]
    table["city"] = [["Oslo", "Oslo", "oslo", "Rome"][n % 4] for n in table.id]
    table["seats"] = [["9", "10", "1,200", "n/a"][n % 4] for n in table.id]
    table["stars"] = [None if n % 6 == 0 else n % 5 + 1 for n in table.id]
    table["seen"] = pd.date_range("2026-03-01 09:30", periods=len(table), freq="7h")
    with desk_on(table, tmp_path_factory.mktemp("messy")) as desk:
        yield desk
