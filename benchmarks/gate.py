"""How often the gate refuses a correct program, and lets a mistaken one through.

    python benchmarks/gate.py [CASES.jsonl ...] [--inputs FOLDER ...] [--reviewer URL] [--list]

A case is a line of JSON: a `question`, the `input` file's name, the `cells` that a model wrote, and its
`kind`, `correct` or `mistaken`. The cells are served one a turn, and the last is repeated, so none can mend
itself. Each case has an empty store. A stand-in labels by keyword, so a wrong value is the program's fault.
A mistaken program that gives the case's `right` value after all is left out.

With no file, the sets in `gate_cases/` run, each on the inputs that the module of its name writes.
The reviewer accepts everything, unless `--reviewer` names an endpoint whose model `sub` is to review.
"""

import argparse
import json
import re
import runpy
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import header, row

from endpoint import Endpoint  # isort: skip
from scripted import Model, numbered, rows_of  # isort: skip

from delm_rlm import Workspace  # isort: skip

OWN = Path(__file__).parent / "gate_cases"
PASSED = ("verified", "supported", "estimate")


def extracted(request):
    amounts = (re.search(r"\$(\d+)", text) for text in rows_of(request))
    return numbered(f"[{found[1] if found else 'null'}]" for found in amounts)


def reviewed_at(url):
    def review(request):
        body = json.dumps({"model": "sub", "messages": request.messages}).encode()
        asking = urllib.request.Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(asking, timeout=3600) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    return review


def run_case(case, folders, reviewer):
    model = Model()
    model.plan("", *case["cells"])
    model.extract = extracted
    model.query = lambda request: str(request.last.count("refund"))
    if reviewer:
        model.review = reviewed_at(reviewer)
    path = next(path for folder in folders if (path := folder / case["input"]).exists())
    with Endpoint(model) as endpoint, tempfile.TemporaryDirectory() as store:
        options = {
            "model": "sub",
            "sub_model": "sub",
            "max_turns": len(case["cells"]) + 3,
            "request_timeout": 3600,
        }
        with Workspace(path, base_url=endpoint.url, store=store, **options) as workspace:
            answer = workspace.ask(case["question"])
    if case["kind"] == "mistaken" and "right" in case and answer.to_json()["value"] == case["right"]:
        case = case | {"kind": "harmless"}  # as where the reader has already parsed the dates that it fumbles
    return case | {"status": answer.status, "findings": answer.findings, "reason": answer.reason}


def share(results, kind, holds):
    cases = [each for each in results if each["kind"] == kind]
    count = sum(map(holds, cases))
    return f"{count} of {len(cases)} ({count / max(len(cases), 1):.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", type=Path, default=sorted(OWN.glob("*.jsonl")))
    parser.add_argument("--inputs", nargs="*", type=Path, default=[], help="more folders that hold inputs")
    parser.add_argument("--reviewer", metavar="URL")
    parser.add_argument("--at-once", type=int, default=2)
    parser.add_argument("--list", action="store_true", help="also print each case's outcome")
    options = parser.parse_args()
    table = []
    for path in options.cases:
        cases = [json.loads(line) for line in path.read_text().splitlines()]
        with tempfile.TemporaryDirectory() as made, ThreadPoolExecutor(options.at_once) as pool:
            if (writer := path.with_suffix(".py")).exists():
                runpy.run_path(str(writer))["write"](Path(made))
            folders = [Path(made), path.parent, *options.inputs]
            results = list(pool.map(run_case, cases, [folders] * len(cases), [options.reviewer] * len(cases)))
        for each in results if options.list else ():
            print(each["kind"], each["name"], each["status"], *each["findings"], each["reason"], sep=" | ")
        table.append(
            (
                path.stem,
                share(results, "correct", lambda each: each["status"] not in PASSED),
                share(results, "correct", lambda each: bool(each["findings"])),
                share(results, "mistaken", lambda each: each["status"] in PASSED and not each["findings"]),
                share(results, "mistaken", lambda each: each["status"] == "verified"),
            )
        )
    header(
        "Set",
        "Correct, refused",
        "Correct, with a finding",
        "Mistakes with no finding",
        "Mistakes `verified`",
    )
    for cells in table:
        row(*cells)


if __name__ == "__main__":
    main()
