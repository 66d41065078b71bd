"""The command line in processes that can be killed. They fork from one that has done the slow imports."""

import json
import multiprocessing
import os
import resource
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

_SLOW = ["cli", "asking", "tally.running", "llm.connection"]


def _main(arguments, environment, folder, file_bytes):
    from delm_rlm.__main__ import main

    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("output", "errors"), 1):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY | os.O_CREAT), number)
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    sys.argv = ["delm-rlm", *arguments]
    main()


class Command:
    """Starts at once. `file_bytes` limits the size of its files, as a full disk does."""

    def __init__(self, *arguments, environment=None, file_bytes=None, as_json=True):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([*(f"delm_rlm.{name}" for name in _SLOW), "genai_prices.data"])
        self._folder = tempfile.TemporaryDirectory()
        environment = (environment or dict(os.environ)) | {"TMPDIR": self._folder.name}
        arguments = [*map(str, arguments), *["--json"] * as_json]
        self.process = context.Process(
            target=_main, args=(arguments, environment, self._folder.name, file_bytes), daemon=True
        )
        self.process.start()

    def wait_for_error(self, words):
        errors = Path(self._folder.name, "errors")
        while words not in errors.read_text():
            assert self.process.is_alive(), errors.read_text()
            time.sleep(0.01)

    def wait(self, seconds=100):
        self.process.join(seconds)
        self.code = self.process.exitcode
        self.process.kill()
        with self._folder as folder:
            assert self.code is not None, "the command hangs"
            self.output, self.errors = (
                path.read_text() if (path := Path(folder, name)).exists() else ""
                for name in ("output", "errors")
            )
        assert "Traceback" not in self.errors, self.errors
        return self

    @property
    def result(self):
        """The tally, or the first answer."""
        assert self.output, self.errors
        result = json.loads(self.output)
        return result.get("answers", [result])[0]

    @property
    def billing(self):
        """The status, and the count of billing tickets."""
        result = self.result
        return result["status"], result["counts"]["billing"] if "counts" in result else result.get("value")


def stored(folder):
    """Every judgement in a store, as (model, text, value)."""
    if not (path := Path(folder, "store.sqlite")).exists():
        return set()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        if not db.execute("SELECT 1 FROM sqlite_schema").fetchone():
            return set()
        return set(db.execute("SELECT model, text, value FROM judgements"))
