import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest
from endpoint import Endpoint
from faults.launching import Command
from scripted import Model, tickets
from templates import Templates


@pytest.fixture(autouse=True)
def private_settings(monkeypatch, tmp_path):
    """No test sees the developer's keys, settings or store."""
    for name in [name for name in os.environ if name.startswith(("DELM_RLM_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DELM_RLM_STORE", str(tmp_path / "store"))


@pytest.fixture
def model(monkeypatch, private_settings):
    """A scripted model, which workspaces and commands find through the environment."""
    scripted = Model()
    with Endpoint(scripted) as scripted.endpoint:
        for name, value in {"BASE_URL": scripted.endpoint.url, "MODEL": "root", "SUB_MODEL": "sub"}.items():
            monkeypatch.setenv(f"DELM_RLM_{name}", value)
        yield scripted


@pytest.fixture
def in_utc():
    """The test's clock then reads as a kernel's does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def tickets_csv(tmp_path):
    tickets().to_csv(path := tmp_path / "tickets.csv", index=False)
    return path


@pytest.fixture(scope="session")
def templates():
    with closing(Templates()) as forking:
        yield forking


@pytest.fixture
def workspace(tickets_csv, templates, monkeypatch):
    """Opens workspaces, on the tickets unless given another input, and closes them."""
    from delm_rlm import Workspace

    if sys.platform == "linux":
        monkeypatch.setattr("delm_sandbox.sandbox.subprocess", templates)
    with ExitStack() as opened:
        yield lambda input=tickets_csv, **options: opened.enter_context(Workspace(input, **options))


@pytest.fixture
def cli():
    """Runs the command in a process of its own. With options for `subprocess`, that starts from nothing."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "delm_rlm", *map(str, arguments)]
        if options:
            return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
        done = Command(*arguments, as_json=False).wait()
        return subprocess.CompletedProcess(command, done.code, done.output, done.errors)

    return run
