"""The inputs, the model and the commands behind the store of release 0.1. All data is model-written.

The store was written from these, so a change to an input or a command means writing it again.
"""

import json
import re
import shlex
from contextlib import chdir

import pandas as pd
from endpoint import Response
from scripted import LABELS, cell, numbered, rows_of, tickets, topic
from typer.testing import CliRunner

from delm_rlm import Workspace
from delm_rlm.cli import app

ORIGIN = "/tmp/delm-rlm-0.1"
"""Where the inputs lay when the store was written."""
REFUSED = "a row that no model will label"
LATE = "The June audit corrects the bridge cost, which was in fact 4,730,250 euros in all."
TOPICS = "--labels billing,bug,other"
STRICT = f"{TOPICS} --instruction 'Be strict.'"
PATTERN = r"^(?P<status>\d{3}) (?P<verb>\w+) (?P<message>.*)"


def table(size, mark):
    """Judgements are shared between inputs by text, so each input marks its own."""
    return tickets(size).assign(body=lambda rows: rows.body + f" {mark}")


def frame():
    return table(12, "in a frame").set_axis(list("lkjihgfedcba"))


def write_inputs(folder):
    main = table(240, "by mail")
    main.loc[[0, 1], "body"] = [None, " "]
    main.loc[3, "created"] = None
    main.loc[5::15, "body"] += ", perhaps"  # more doubtful rows than get a second look
    log = ["200 GET home", "500 GET crash", "-- restarted --", "500 PUT refund", "", "404 GET gone"] * 5
    texts = ["refund it", "a crash", "thank you"]
    minutes = "The committee met again and went through its usual business at length."
    files = {
        "tickets.csv": main.to_csv(index=False),
        "corrected.csv": table(30, "by phone").to_csv(index=False),
        "refused.csv": table(9, "by fax").replace("thanks for release 2 by fax", REFUSED).to_csv(index=False),
        "sampled.csv": table(600, "in a poll").to_csv(index=False),
        "examples.csv": table(12, "to learn").assign(label=LABELS * 4)[["body", "label"]].to_csv(index=False),
        "many.csv": "part,body\n" + "".join(f"p{n // 25_000},{texts[n % 3]}\n" for n in range(60_000)),
        "server.log": "\n".join(log) + "\n",
        "reports/march.md": f"The March estimate for the bridge came to 4,100,000 euros.\n\n{minutes}\n",
        "reports/june.md": f"{minutes}\n\n{LATE}\n",
        "turn.csv": table(20, "in a chat").to_csv(index=False),
        "slices.csv": table(80, "by post").to_csv(index=False),
        "file.csv": table(45, "on a form").to_csv(index=False),
        "half.csv": table(90, "in person").to_csv(index=False),
    }
    (folder / "reports").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def correct(labelled):
    """The user's edit to the text that --out wrote."""
    return labelled.replace("release 2 by phone,other", "release 2 by phone,bug")


def script(model):
    """Gives the scripted model its part in every case."""

    def label(request):
        if REFUSED in (rows := rows_of(request)):
            return Response.content_filter()
        doubt = "billing" if request.model == "root" else "other?"
        return numbered(doubt if "perhaps" in row else topic(row) for row in rows)

    def query(request):
        if request.text.startswith("You summarise"):
            text = request.last.partition("<text>\n")[2].rpartition("\n</text>")[0]
            paragraphs = [each.split() for each in text.split("\n\n") if each.strip()]
            return "\n".join("{0} || {0} … {1}".format(" ".join(p[:5]), " ".join(p[-5:])) for p in paragraphs)
        gist = re.search(r"Statements:\n- (.*)", request.last)
        return gist[1] if gist else "calm"

    def outlined(code):
        return lambda request: cell(code if "- OUTLINE" in request.text else "summarise()")

    model.label, model.query = label, query
    model.extract = lambda request: numbered(
        json.dumps({"first": row.split()[0], "number": int(re.search(r"\d+", row)[0]), "day": "2026-03-01"})
        for row in rows_of(request)
    )
    topics, strict = f"label(rows.body, {LABELS!r})", f"label(rows.body, {LABELS!r}, 'Be strict.')"
    plans = {
        "How many are about billing": ["answer(80)", f"answer(({topics} == 'billing').sum())"],
        "How many tickets are there": ["answer(len(rows))"],
        "How many in each region": ["answer(rows.region.value_counts())"],
        "Which day came last": ["answer(rows.created.max())"],
        "How many bugs": [
            f"share('topics', {topics}, 'The topic of each ticket')\n"
            "note('FACT', 'Some tickets ask for a refund', quotes=['please refund order 6 by mail'])\n"
            "answer((shared['topics'] == 'bug').sum())"
        ],
        "How many strict bugs": [
            f"share('strict', {strict}, 'Strict topics')\nanswer((shared['strict'] == 'bug').sum())"
        ],
        "How many requests failed": [
            f"answer((parse({PATTERN!r}, skip='^--').status.astype(int) == 500).sum())"
        ],
        "What is the mood": ["answer(llm_query('The mood of: ' + rows.body.iloc[2]))"],
        "How far is billing ahead": [
            "add_task('EU', brief='Count the EU rows, to compare with billing. Return an integer.')\n"
            f"add_task('sliced', cell={f'answer({topics})'!r}, over=80)\n"
            "add_task('gap', cell=\"answer((shared['sliced'] == 'billing').sum() - shared['EU'])\", "
            "after=['EU', 'sliced'])"
        ],
        "Count the EU rows": ["answer((rows.region == 'EU').sum())"],
        "gap: done": ["answer(shared['gap'])"],
        "This is attempt 1": ["answer(len(rows))"],
        "This is attempt 2": ["answer(rows.id.nunique())"],
        "Which month leads": ["answer(key_of_max(rows.created.dt.strftime('%Y-%m').value_counts()))"],
        "Guess": ["answer(7)"],
        "How many strict refunds": [f"answer(({strict} == 'billing').sum())"],
        "What was the estimate": ["answer('4,100,000 euros', cites=['came to 4,100,000 euros'])"],
        "What did the bridge cost": [outlined("answer('4,730,250 euros', cites=['u1.2'])")],
        "When did the tunnel open": ["print(visit('tunnel'))", "answer('1992', cites=['opened in 1992'])"],
        "How many chats": ["size = len(rows)\nprint(size)", "answer(size)"],
        "How many letters": [f"add_task('letters', cell={f'answer({topics})'!r}, over=20)"],
        "letters: done": ["answer((shared['letters'] == 'billing').sum())"],
    }
    for words, cells in plans.items():
        model.plan(words, *cells)


# In the order that they ran.
COMMANDS = {
    "labels": f"tally tickets.csv {TOPICS} --by created:month",
    "where": f"tally tickets.csv {TOPICS} --by region --by created:week --where 'id <= 20'",
    "count": "tally tickets.csv --by region",
    "pattern": f"tally server.log --pattern '{PATTERN}' --by verb",
    "pattern labels": f"tally server.log --pattern '{PATTERN}' {TOPICS} --where 'status >= 500'",
    "tolerance": f"tally sampled.csv {TOPICS} --tolerance 0.1 --model sub",
    "refused": f"tally refused.csv {TOPICS}",
    "slices": f"tally many.csv {TOPICS} --by part",
    "local": f"tally refused.csv {TOPICS} --model local --examples examples.csv",
    "out": f"tally corrected.csv {STRICT} --out labelled.csv",
    "before corrections": "ask corrected.csv -q 'How many strict bugs?'",
    "corrections": f"tally corrected.csv {STRICT} --corrections edited.csv",
    "one question": "ask tickets.csv -q 'How many are about billing?'",
    "several": "ask tickets.csv -q 'How many tickets are there?' -q 'How many in each region?' "
    "-q 'Which day came last?'",
    "share": "ask tickets.csv -q 'How many bugs?'",
    "parse": "ask server.log -q 'How many requests failed?'",
    "query": "ask tickets.csv -q 'What is the mood?'",
    "tasks": "ask tickets.csv -q 'How far is billing ahead of the EU?'",
    "attempts": "ask tickets.csv -q 'How long is the table?' --attempts 2",
    "tie": "ask tickets.csv -q 'Which month leads?'",
    "guess": "ask tickets.csv -q 'Guess a number.' --max-turns 2",
    "fresh": "ask corrected.csv -q 'How many strict refunds?' --fresh",
    "cited": "ask reports -q 'What was the estimate?'",
    "summarised": "ask reports -q 'What did the bridge cost?'",
}
# A run on a file resumes only at the same path, so most read standard input. With each, its --max-calls.
UNFINISHED = {
    "stopped turn": ("ask - -q 'How many chats?' < turn.csv", 1),
    "stopped slices": ("ask - -q 'How many letters?' --peers 1 < slices.csv", 6),
    "stopped tally": (f"tally - {TOPICS} --by region < half.csv", 3),
    "stopped file": (f"tally {TOPICS} file.csv", 2),
}


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def printed(*arguments):
    """What a command prints as lines of JSON."""
    done = invoke(*arguments)
    assert done.exit_code == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def run(command, folder):
    """What a command prints with --json, and its exit code."""
    words, _, piped = command.partition(" < ")
    with chdir(folder):
        done = invoke(*shlex.split(words), "--json", stdin=(folder / piped).read_bytes() if piped else None)
    return json.loads(done.stdout) | {"exit": done.exit_code}


def visit(page: str) -> str:
    """Read a page."""
    return f"The {page} opened in 1992."


def call(method):
    """`label` or `extract` on the DataFrame, as JSON with its types."""
    terms = {"label": LABELS, "extract": {"first": "str: the first word", "number": int, "day": "date"}}
    with Workspace(frame()) as workspace:
        result = pd.DataFrame(getattr(workspace, method)("body", terms[method]))
    text = pd.Series([""]).dtype  # `object` in pandas 2
    types = ["str" if kind == text else str(kind) for kind in result.dtypes]
    return json.loads(result.to_json(date_format="iso")) | {"types": types}
