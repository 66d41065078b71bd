"""Every `bash` and `python` block of the manual runs, and the examples too. `sh` blocks need a key."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scripted import LABELS, numbered, rows_of, topic

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(bash|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BILLING = (
    f"months = rows[label(rows.body, {LABELS!r}) == 'billing'].created.dt.strftime('%Y-%m').value_counts()\n"
)


@pytest.fixture
def run(model, tmp_path):
    model.plan("How many tickets are there", "answer(len(rows))")
    model.plan("most billing complaints", BILLING + "answer(key_of_max(months))")
    model.plan(
        "and how many", BILLING + "answer({'month': months.sort_index().idxmax(), 'tickets': months.max()})"
    )
    model.plan(
        "each region", "answer(rows.groupby('region').size().rename_axis('name').reset_index(name='tickets'))"
    )
    model.plan("each agent", "answer((rows.region == 'North').sum() / headcount('North'))")
    model.plan(
        "Which office",
        "for words in ['charged twice', 'Ledgerline belongs', 'Marten office']:\n"
        "    print(*map(visit, search(words)))",
        "answer('Tallinn', cites=['Ledgerline belongs to Team Marten', 'works from the Tallinn office'])",
    )
    model.extract = lambda request: numbered("[null]" for _ in rows_of(request))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(run, page):
    blocks = BLOCK.findall(page.read_text())
    for language, command in [("bash", ["bash", "-euo", "pipefail"]), ("python", [sys.executable])]:
        if script := "\n".join(code for kind, code in blocks if kind == language):
            assert run(*command, "-c", script).strip()


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_pipeline_example(run):
    tickets = pd.read_csv(ROOT / "examples" / "tickets.csv")
    billing = tickets[tickets.body.fillna("").map(topic) == "billing"]
    months = billing.created.str[:7].value_counts().sort_index()
    expected = f"{months.idxmax()}: {months.max()} of {len(billing)} billing tickets"
    assert run(sys.executable, "examples/pipeline.py").splitlines()[-1] == expected


def test_the_research_example(run):
    lines = run(sys.executable, "examples/research.py").splitlines()
    assert lines[0] == "Tallinn (supported)"
    assert lines[2] == "  visit('team-marten.md'): works from the Tallinn office"


def test_help_and_import_load_neither_pandas_nor_aiohttp():
    command = [sys.executable, "-X", "importtime", "-m", "delm_rlm", "tally", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(pandas|aiohttp)$", done.stderr, re.MULTILINE)
