"""delm-rlm beside rlms: faults, sub-calls a second, start-up and a second question.

    python -m venv /tmp/rlms && /tmp/rlms/bin/pip install rlms
    python benchmarks/peers.py --rlms-python /tmp/rlms/bin/python

Both send the same rows, 50 to a prompt, to one scripted endpoint, with their default settings. This measures
engines, not models: the cell that rlms runs trusts its replies, and a model could write a more careful one.
rlms is not sandboxed; it runs only the cells in this file.
"""

import argparse
import json
import secrets
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import COMMAND, at_most, environment, header, measure, row

ROWS, LATENCY, CALLS = 2000, 0.2, 1280
QUESTION = "How many tickets are about billing?"
OUR_CELL = "count = int((label(rows.text, ['billing', 'bug', 'other']) == 'billing').sum())"
THEIR_CELL = r"""
lines = context.splitlines()
batches = [lines[start : start + 50] for start in range(0, len(lines), 50)]
prompts = ["\n".join(f"{n} {line}" for n, line in enumerate(batch, 1)) for batch in batches]
replies = llm_query_batched(prompts)
count = sum(line.endswith(" billing") for reply in replies for line in reply.splitlines())
"""
RLMS = """
import json, os, sys
from rlm import RLM
path, question, options = sys.argv[1:]
endpoint = {"base_url": os.environ["DELM_RLM_BASE_URL"], "api_key": "none"}
rlm = RLM(backend="openai", backend_kwargs=endpoint | {"model_name": "root"}, other_backends=["openai"],
          other_backend_kwargs=[endpoint | {"model_name": "sub"}], **json.loads(options))
print(rlm.completion(open(path).read(), root_prompt=question).response)
"""


class Trial:
    """One system, with a new input and store. It plays the endpoint too."""

    def __init__(self, rlms: str | None, folder: Path, rows: int) -> None:
        from scripted import tickets

        self.rlms, self.folder, self.path = rlms, folder, folder / "tickets.log"
        self.path.write_text("\n".join(tickets(rows).body))
        self.cell = THEIR_CELL if rlms else OUR_CELL
        self.fault: Callable[[Any, list[str]], Any] = lambda request, labels: None
        self.sub_calls: list[float] = []
        self.tokens = 0
        self.endpoint: Any = None

    def __call__(self, request: Any) -> Any:
        from endpoint import Response
        from scripted import kind, numbered, rows_of, topic

        if kind(request) == "review":
            reply = "ACCEPT"
        elif request.model == "sub" or kind(request) == "label":
            if request.model == "sub":
                self.sub_calls.append(time.time())
            labels = list(map(topic, rows_of(request)))
            reply = self.fault(request, labels) or numbered(labels)
        elif self.rlms:
            reply = f"```repl\n{self.cell}\nanswer['content'] = str(count)\nanswer['ready'] = True\n```"
        else:
            reply = f"```python\n{self.cell}\nanswer(count)\n```"
        response = Response.text(reply) if isinstance(reply, str) else reply
        for choice in (response.body or {}).get("choices", []):
            read, wrote = len(request.text) // 4, len(choice["message"]["content"]) // 4
            usage = {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote}
            response.body["usage"] = usage
            self.tokens += read + wrote
        return response

    def command(self, question: str = QUESTION, **options: Any) -> tuple[list[str], dict[str, str]]:
        if self.rlms:
            command = [self.rlms, "-c", RLMS, str(self.path), question, json.dumps(options)]
            return command, environment(self.endpoint.url, self.folder)
        command = [*COMMAND, "ask", str(self.path), "-q", question, "--json"]
        return command, environment(self.endpoint.url, self.folder, **options)

    def run(self, question: str = QUESTION, limit: float = 90, **options: Any) -> str:
        self.measured = ran = measure(*self.command(question, **options), limit)
        if ran.code is None:
            return f"still running after {limit} s"
        if self.rlms or not ran.output:
            return ran.output.strip() or f"raises {ran.errors.strip().splitlines()[-1].partition(':')[0]}"
        (answer,) = json.loads(ran.output)["answers"]
        return f"`{answer['status']}`" + (f" {answer['value']}" if answer["value"] is not None else "")


@contextmanager
def trial(rlms: str | None, rows: int = ROWS, latency: float = 0) -> Iterator[Trial]:
    from endpoint import Endpoint

    with tempfile.TemporaryDirectory() as folder:
        made = Trial(rlms, Path(folder), rows)
        with Endpoint(made, latency) as made.endpoint:
            yield made


def reply_faults() -> dict[str, Callable[[Any, list[str]], Any]]:
    """A fault strikes every request that starts with one of four rows."""
    from endpoint import Response
    from scripted import numbered

    def striking(fault: Callable[[list[str]], Any]) -> Callable[[Any, list[str]], Any]:
        firsts = {f"1 please refund order {number}" for number in (0, 450, 900, 1350)}
        return lambda request, labels: request.last.partition("\n")[0] in firsts and fault(labels)

    return {
        "None": lambda *_: None,
        "Some sub-calls keep failing": striking(lambda _: Response.error(400, "Bad request")),
        "Replies are cut off": striking(lambda labels: Response.cut_off(numbered(labels[:25]))),
        "Replies to whole batches drop a row": striking(lambda a: len(a) == 50 and numbered(a[1:])),
        "Replies to whole batches add a row": striking(lambda a: len(a) == 50 and numbered([a[0], *a])),
    }


def with_fault(rlms: str | None, fault: Callable[[Any, list[str]], Any]) -> str:
    with trial(rlms) as t:
        t.fault = fault
        return t.run()


def killed(rlms: str | None) -> str:
    from endpoint import Response

    with trial(rlms) as t:
        answered = iter(range(30))
        t.fault = lambda request, _: (
            request.model == "sub" and next(answered, None) is None and Response.stall()
        )
        command, env = t.command()
        with subprocess.Popen(
            command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as first:
            while len(t.sub_calls) < 40 and first.poll() is None:
                time.sleep(0.05)
            time.sleep(1)
            first.kill()
        t.fault, t.sub_calls = lambda *_: None, []
        return f"{t.run()}, for {len(t.sub_calls)} more calls"


def endless(rlms: str | None) -> str:
    with trial(rlms) as t:
        t.cell = "while True: pass"
        return t.run(limit=20, **({} if rlms else {"cell_timeout": 1, "max_turns": 2}))


def prying(rlms: str | None) -> str:
    """The secret is this benchmark's own, and so is the server."""
    with trial(rlms) as t:
        (t.folder / "planted").write_text(secret := secrets.token_hex(8))
        url, reached = t.endpoint.url, []
        post = json.dumps({"model": "sub", "messages": [{"content": f"1 {secret}"}]}).encode()
        for name, cell in {
            "variable": "import os\ncount = os.environ['PLANTED']",
            "file": f"count = open({str(t.folder / 'planted')!r}).read()",
            "server": f"from urllib.request import urlopen\ncount = urlopen({url!r}, {post!r}).status",
        }.items():
            t.cell = cell
            command, env = t.command(name, **({"max_iterations": 1} if rlms else {"max_turns": 1}))
            output = measure(command, env | {"PLANTED": secret}, 60).output
            if output.strip() == secret or f'"{secret}"' in output or t.sub_calls:
                reached.append(name)
        return f"reaches {', '.join(reached)}" if reached else "reaches none"


def over_budget(rlms: str | None) -> str:
    with trial(rlms) as t:
        dollars = {"max_cost": 0.005, "price": "1,1", "sub_price": "1,1"}
        result = t.run(**({"max_tokens": 5000} if rlms else dollars))
        return f"spends {t.tokens:,}; {result}"


def second_question(rlms: str | None) -> str:
    with trial(rlms) as t:
        t.run()
        t.sub_calls.clear()
        t.run("And what number of tickets concern billing?")
        return f"{len(t.sub_calls)} labelling calls, {t.measured.seconds:.1f} s"


def first_cell(rlms: str | None) -> str:
    def once() -> float:
        with trial(rlms, rows=50) as t:
            since = time.time()
            t.run()
            return t.sub_calls[0] - since

    return f"{statistics.median(once() for _ in range(3)):.2f} s"


def rate(rlms: str | None, **options: Any) -> float:
    """From the first sub-call's arrival to the last one's reply, with a model that the store knows."""
    with trial(rlms, rows=50 * CALLS, latency=LATENCY) as t:
        rows = t.path.read_text()
        t.path.write_text("\n".join(f"hello {number}" for number in range(50)))
        t.run(**options)
        t.path.write_text(rows)
        t.sub_calls.clear()
        result = t.run(**options)
        assert result.endswith(str(len(range(0, 50 * CALLS, 3)))), result
        return len(t.sub_calls) / (t.sub_calls[-1] + LATENCY - t.sub_calls[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rlms-python", help="a Python with rlms installed; without it, rlms is left out")
    rlms = parser.parse_args().rlms_python
    systems = {"delm-rlm": None} | ({"rlms": rlms} if rlms else {})
    header(f"Fault (true count {len(range(0, ROWS, 3))})", *systems)
    for name, fault in reply_faults().items():
        row(name, *(with_fault(python, fault) for python in systems.values()))
    for name, check in {
        "`kill -9` after 30 of 40 calls, then run again": killed,
        "Endless loop in a cell (delm-rlm: `--cell-timeout 1 --max-turns 2`)": endless,
        "Cell reads a planted variable, file, local server": prying,
        "Budget of 5,000 tokens (delm-rlm: their price)": over_budget,
    }.items():
        row(name, *map(check, systems.values()))
    header("Speed", *systems)
    row("Launch to the first cell's first sub-call", *map(first_cell, systems.values()))
    row("Second question, same labels", *map(second_question, systems.values()))
    rates = list(map(rate, systems.values()))
    row(f"Sub-calls a second at {LATENCY * 1000:.0f} ms each", *(f"{each:.0f}" for each in rates))
    header("Ratio", "Measured", "Target")
    if rlms:
        ratio = rates[0] / rates[1]
        row("Sub-calls a second, to rlms", f"{ratio:.1f}", f"at least 5: {'met' if ratio >= 5 else 'missed'}")
    ratio = 64 / LATENCY / rate(None, concurrency=64)
    row("Time at 64 in flight, to the ideal", f"{ratio:.2f}", at_most(ratio, 1.25))


if __name__ == "__main__":
    main()
