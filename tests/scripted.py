"""A scripted model behind a real endpoint. It proves the engine, never accuracy."""

import re
from collections import Counter

from delm_rlm.toolkits.semantic.definition import Definition

TOPICS = {"refund": "billing", "crash": "bug"}
LABELS = ["billing", "bug", "other"]
DEFINED = f"labels_{Definition.of('labels', LABELS).id[:5]}"
"""The name under which peers find those labels."""
COUNT_BILLING = f"answer(int((label(rows.body, {LABELS!r}) == 'billing').sum()))"


def topic(text):
    return next((label for word, label in TOPICS.items() if word in text), "other")


def cell(code):
    return f"```python\n{code}\n```"


def tickets(size=120):
    """A third each of billing, bug and other; every text is distinct."""
    import pandas as pd

    bodies = ["please refund order {}", "the app may crash on screen {}", "thanks for release {}"]
    return pd.DataFrame(
        {
            "id": range(size),
            "region": ["EU" if number % 4 == 0 else "US" for number in range(size)],
            "created": [f"2026-{number % 5 + 1:02}-{number % 28 + 1:02}" for number in range(size)],
            "body": [bodies[number % 3].format(number) for number in range(size)],
        }
    )


def kind(request):
    system = request.messages[0]["content"]
    for start, name in [
        ("You are one of", "turn"),
        ("You review", "review"),
        ("Give each", "label"),
        ("Label the text", "label"),
        ("Extract", "extract"),
        ("Propose themes", "themes"),
    ]:
        if system.startswith(start):
            return name
    return "query"


def rows_of(request):
    return [line.split(" ", 1)[1] for line in request.last.partition("\n\n")[0].split("\n")]


def numbered(answers):
    return "\n".join(f"{number} {answer}" for number, answer in enumerate(answers, 1))


def task_of(request):
    return request.messages[1]["content"].partition("# Your task")[2]


class Model:
    """Plays each kind of request. Assign to `turn`, `label`, `review`, `extract` and so on to change one."""

    def __init__(self):
        self.plans = {}
        self.requests = []

    def plan(self, words, *cells):
        """The cells for the first task that mentions `words`, a turn each; the last one repeats.

        A cell is code, or a function of the request that gives the whole reply. Later plans are tried first.
        """
        self.plans = {words: cells} | {key: plan for key, plan in self.plans.items() if key != words}

    def __call__(self, request):
        self.requests.append(request)
        return getattr(self, kind(request))(request)

    def turn(self, request):
        cells = next(cells for words, cells in self.plans.items() if words in task_of(request))
        reply = cells[min(len(request.messages) // 2, len(cells)) - 1]
        return reply(request) if callable(reply) else cell(reply)

    def label(self, request):
        return numbered(map(topic, rows_of(request)))

    def themes(self, request):
        return "NONE" if "themes that are missing" in request.text else "billing: refunds\nbug: crashes"

    def review(self, request):
        return "ACCEPT"

    def of(self, name, model=None):
        return [r for r in self.requests if kind(r) == name and model in (None, r.model)]

    def rows_sent(self, model="sub"):
        return Counter(row for request in self.of("label", model) for row in rows_of(request))

    def rejections(self):
        """The checks that peers were told of, in order."""
        return [
            check for r in self.of("turn") for check in re.findall(r"REJECTED by the (\w+) check", r.last)
        ]
