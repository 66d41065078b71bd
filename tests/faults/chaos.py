"""One seed of the fault test: faults in 30% of requests, and the process killed at random points.

The seed fixes the job, the faults and the kills. Timing decides which request meets which fault.
"""

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass

from endpoint import Endpoint, Response
from scripted import COUNT_BILLING, LABELS, Model, kind, numbered, rows_of, tickets, topic

from faults.launching import Command, stored

FAULT_SHARE = 0.3


def _lines(answers, first=1):
    return [f"{number} {answer}" for number, answer in enumerate(answers, first)]


def _truncated(answers, request):
    """The server reads a third of the prompt, and the model makes up the rest."""
    if (kept := len(request.text) // 12) < 128:  # no window is this small
        return Response.overflow()
    return Response.text(numbered(["other"] * len(answers)), usage={"prompt_tokens": kept})


ENDPOINT_FAULTS = {
    "429": Response.rate_limit,
    "500": lambda: Response.error(500),
    "dropped connection": Response.hang_up,
    "stalled connection": Response.stall,
    "error inside a 200": Response.error_in_200,
    "null content": Response.null_content,
}
# Each takes the right answers, a position among them, and the request.
REPLY_FAULTS = {
    "cut off": lambda a, at, _: Response.cut_off(numbered(a[: at + 1])[:-1]),
    "dropped": lambda a, at, _: "\n".join(_lines(a[:at]) + _lines(a[at + 1 :], at + 2)),
    "dropped and renumbered": lambda a, at, _: numbered(a[:at] + a[at + 1 :]),
    "repeated": lambda a, at, _: numbered(a) + f"\n{at + 1} {'bug' if a[at] != 'bug' else 'other'}",
    "repeated and renumbered": lambda a, at, _: numbered(a[: at + 1] + a[at:]),
    "number used twice": lambda a, at, _: "\n".join(_lines(a[: at + 1]) + _lines(a[at + 1 :], at + 1)),
    "numbered from 0": lambda a, at, _: "\n".join(_lines(a, 0)),
    "invented row": lambda a, at, _: numbered([*a[:at], "billing", *a[at:]]),
    "invented label": lambda a, at, _: numbered([*a[:at], "sales", *a[at + 1 :]]),
    "prose": lambda *_: "Most of these are about billing.",
    "overflow": lambda *_: Response.overflow(),
    "refusal": lambda *_: Response.content_filter(),
    "silent truncation": lambda a, _, request: _truncated(a, request),
}


class Faulty(Model):
    def __init__(self, chance):
        super().__init__()
        self.faults = Counter()
        self._chance, self._lock = chance, threading.Lock()

    def __call__(self, request):
        reply, is_label = super().__call__(request), kind(request) == "label"
        with self._lock:
            if self._chance.random() >= FAULT_SHARE:
                return reply
            name = self._chance.choice([*ENDPOINT_FAULTS, *(REPLY_FAULTS if is_label else ["cut off"])])
            self.faults[name] += 1
            where = self._chance.random()
        if name in ENDPOINT_FAULTS:
            return ENDPOINT_FAULTS[name]()
        if not is_label:
            return Response.cut_off(reply[: int(where * len(reply))])
        answers = [topic(text) for text in rows_of(request)]
        return REPLY_FAULTS[name](answers, int(where * len(answers)), request)


@dataclass
class Outcome:
    status: str
    reason: str
    wrong: bool
    """A `verified` answer, or a stored judgement, is wrong."""
    lost: int
    """Judgements that were stored at a kill, and then were gone or were asked for again."""
    kills: int
    requests: int
    faults: Counter


def run_seed(seed, folder, environment):
    """`environment(url, store)` gives the command's variables."""
    chance = random.Random(seed)
    size, model = chance.randrange(300, 1200), Faulty(random.Random(f"faults {seed}"))
    tickets(size).to_csv(path := folder / "tickets.csv", index=False)
    sliced = f"add_task('each', cell={f'answer(label(rows.body, {LABELS!r}))'!r}, over=400)"
    joined = "answer(int((shared['each'] == 'billing').sum()))"
    command = [
        ["tally", path, "--text", "body", "--labels", ",".join(LABELS)],
        ["ask", path, "-q", "How many tickets are about billing?"],
        ["ask", path, "-q", "How many tickets are about billing, slice by slice?"],
    ][seed % 3]
    model.plan("billing", COUNT_BILLING)
    model.plan(
        "slice by slice", lambda r: f"```python\n{joined if '- each: done' in r.text else sliced}\n```"
    )
    options = ["--concurrency", chance.choice([2, 8, 128]), "--request-timeout", 0.5]
    options += ["--same-model", "root,sub"]  # each start has another port
    kept, lost, kills, requests = set(), 0, 0, 0
    for is_last in [False] * chance.choice([1, 1, 2]) + [True]:
        model.requests = []
        with Endpoint(model) as endpoint:  # a new one, which no request of a dead process can reach
            running = Command(*command, *options, environment=environment(endpoint.url, folder / "store"))
            if not is_last:
                _kill(running.process, endpoint, chance.randrange(size // 30), chance.uniform(0, 0.05))
            kills += running.wait().code < 0
        sent = {(request.model, text) for request in model.of("label") for text in rows_of(request)}
        now = stored(folder / "store")
        lost += len(kept - now) + len({(name, text) for name, text, _ in kept} & sent)
        kept = now
        requests += len(model.requests)
    status, count = running.billing
    wrong = (status == "verified" and count != len(range(0, size, 3))) or any(
        value != topic(text) for _, text, value in kept
    )
    return Outcome(status, running.result["reason"], wrong, lost, kills, requests, model.faults)


def _kill(process, endpoint, requests, delay):
    while len(endpoint.requests) < requests and process.is_alive():
        time.sleep(0.005)
    time.sleep(delay)
    process.kill()
