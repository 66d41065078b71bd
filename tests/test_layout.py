"""The seams that docs/contributing.md promises. Import directions are checked by `make lint`."""

import graphlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
from scripted import numbered, rows_of

import delm_rlm

PACKAGE = Path(delm_rlm.__file__).parent
WORDS = """
from delm_rlm.toolkits.semantic.operators import Operator


class Count(Operator):
    name, kind, guide, row_tokens = "how_many", "things", "how_many(texts, things): a count.", 8

    def __init__(self, definition):
        self.definition = definition

    def prompt(self):
        return f"Extract how many {list(self.definition.terms)} each row has."

    def read(self, said, row):
        return (said, False) if said.isdigit() else None

    def result(self, stored):
        return stored.astype(float)

    def exported(self, stored):
        return {"count": int(stored)}


OPERATOR = Count
"""


def test_no_module_imports_itself_by_any_route():
    graph = grimp.build_graph("delm_rlm", "delm_sandbox", cache_dir=None)  # imports for type checking count
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_only_the_gate_writes_an_entry():
    writing = re.compile(r'insert\(\s*"entries"|INTO entries')
    assert [path.name for path in PACKAGE.rglob("*.py") if writing.search(path.read_text())] == ["gate.py"]


def test_a_new_operator_is_one_file(model, cli, tickets_csv, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "delm_rlm")
    (tmp_path / "delm_rlm/toolkits/semantic/operators/how_many.py").write_text(WORDS)
    model.extract = lambda request: numbered(text.count("refund") for text in rows_of(request))
    model.plan("refunds", "answer(int(how_many(rows.body, things=['refunds']).sum()))")
    assert cli("ask", tickets_csv, "-q", "How many refunds?", cwd=tmp_path).stdout == "40\n"
    assert "how_many(texts, things)" in model.of("turn")[0].text
    assert cli("export", "--judgements", cwd=tmp_path).stdout.count('"count": 1') == 40


def test_a_prompt_has_only_the_toolkits_that_the_input_calls_for(model, workspace, tmp_path):
    def search(words: str) -> int:
        """Looks something up."""
        return len(words)

    (text := tmp_path / "notes.txt").write_text("one\ntwo\n")
    model.plan("many", "answer(len(rows))")
    for opened in (workspace(), workspace(text), workspace(None, tools=[search])):
        opened.ask("How many are there?")
    offered = [
        [name in r.messages[0]["content"] for name in ("parse(", "summarise(", "search(")]
        for r in model.of("turn")
    ]
    assert offered == [[True, False, False], [True, True, False], [False, False, True]]


def test_tally_label_and_extract_need_no_kernel_and_nothing_that_windows_lacks(model, tickets_csv):
    program = f"""
import asyncio, os, socket, subprocess, sys
import filelock  # which picks its lock by the platform
sys.modules["fcntl"] = sys.modules["resource"] = None
del os.fork, socket.send_fds
subprocess.Popen.__init__ = None
import delm_rlm
with delm_rlm.Workspace({str(tickets_csv)!r}) as ws:
    print(ws.tally("body", ["billing", "bug", "other"], where="id < 30", by="created:month").counts["bug"])
    print(ws.verify())
    print(ws.label("body", ["billing", "bug", "other"])[0], ws.extract("body", {{"n": int}}).n.sum())
"""
    model.extract = lambda request: numbered("[2]" for _ in rows_of(request))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=os.environ)
    assert done.stdout == "10\n[]\nbilling 240\n", done.stderr
