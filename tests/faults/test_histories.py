"""Whatever has happened to a store, a result is that of an empty one, and no row is paid for twice.

For a long run, set HISTORIES to how many to try, and pass --timeout 0.
"""

import datetime as dt
import os
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from endpoint import Endpoint
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from scripted import LABELS, Model, numbered, rows_of

from delm_rlm import Workspace
from faults.launching import Command

HISTORIES = int(os.environ.get("HISTORIES", 0))
WHERES = [None, "due < 'now'", "region == 'EU'"]
TOPIC = f"label(rows.body, {LABELS!r})"
PLANS = {
    "How many are about billing?": f"answer(({TOPIC} == 'billing').sum())",
    "How many bugs are overdue?": f"answer((({TOPIC} == 'bug') & (rows.due < 'now')).sum())",
    "How many are overdue?": "from time import time\nanswer((rows.due < pd.Timestamp(time() * 1e9)).sum())",
    "How many bugs are there?": f"share('all', {TOPIC}, 'Topics')\nanswer((shared['all'] == 'bug').sum())",
}
FAR = dt.timedelta(days=365)


def opinion(server, name, temperature, text):
    """Each way of reaching a model has labels of its own."""
    return LABELS[(int(text.split()[-1]) * (1 + server) + len(name) + temperature) % 3]


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.opened = ExitStack()
        self.folder = Path(self.opened.enter_context(tempfile.TemporaryDirectory()))
        self.path, self.sent, self.on_batch = self.folder / "rows.csv", Counter(), lambda: None
        self.urls = [self.opened.enter_context(Endpoint(self.scripted(server))).url for server in (0, 1)]
        self.route, self.corrections, self.workspace = (0, "m", 0), {}, None
        self.last_batch, self.fall_due, self.edits = [], None, 0
        self.rows = pd.DataFrame(map(self.new_row, range(60)))
        self.save()

    def teardown(self):
        self.close()
        self.opened.close()

    def scripted(self, server):
        def label(request):
            route = server, request.model, request.body["temperature"]
            self.last_batch = [(route, text) for text in rows_of(request)]
            self.sent.update(self.last_batch)
            self.on_batch()
            return numbered(opinion(*route, text) for text in rows_of(request))

        model = Model()
        model.label = label
        for question, code in PLANS.items():
            model.plan(question, code)
        return model

    def new_row(self, number):
        due = dt.datetime.now() + (FAR if number % 2 else -FAR)
        return {"body": f"ticket number {number}", "region": "EU" if number % 5 else "US", "due": due}

    def save(self):
        self.close()
        self.rows.to_csv(self.path, index=False)

    def close(self):
        if self.workspace:
            self.workspace = self.workspace.close()

    @property
    def settings(self):
        server, name, temperature = self.route
        extra = f'{{"temperature": {temperature}}}'
        return {"base_url": self.urls[server], "model": name, "extra": extra, "store": self.folder / "store"}

    def open(self):
        self.workspace = self.workspace or Workspace(self.path, **self.settings)
        return self.workspace

    def truth(self):
        """What an empty store gives, worked out here from the file, the model and the corrections."""
        topics = [self.corrections.get(text) or opinion(*self.route, text) for text in self.rows.body]
        return self.rows.assign(topic=topics, is_due=self.rows.due < dt.datetime.now())

    @rule(added=st.integers(0, 70), dropped=st.integers(0, 5), reverse=st.booleans())
    def edit_the_file(self, added, dropped, reverse):
        self.edits += 1
        new = pd.DataFrame(map(self.new_row, range(100 * self.edits, 100 * self.edits + added)))
        kept = self.rows[min(dropped, len(self.rows) - 20) :]
        self.rows = pd.concat([kept, new] if added else [kept], ignore_index=True)[:: -1 if reverse else 1]
        self.save()

    @rule(server=st.integers(0, 1), name=st.sampled_from(["m", "mm"]), temperature=st.integers(0, 1))
    def change_the_model(self, server, name, temperature):
        self.route = server, name, temperature
        self.close()

    @rule(row=st.integers(0, 19), label=st.sampled_from(LABELS))
    def correct_a_label(self, row, label):
        self.open().tally("body", LABELS, out=(out := self.folder / "out.csv"))
        table = pd.read_csv(out)
        if table.label[row] != label:
            table.loc[row, "label"] = self.corrections[table.body[row]] = label
        table.to_csv(out, index=False)
        self.open().tally("body", LABELS, corrections=out)

    @precondition(lambda self: HISTORIES or not self.fall_due)
    @rule(question=st.sampled_from([question for question in PLANS if "overdue" in question]))
    def move_the_clock(self, question):
        """Results are stored just before some rows fall due, or on a busy machine just after."""
        self.fall_due = dt.datetime.now() + dt.timedelta(seconds=2)
        self.rows.iloc[self.edits % 3 :: 3, 2] = self.fall_due
        self.save()
        self.open().tally("body", LABELS, where=WHERES[1])
        self.open().ask(question)
        time.sleep(max(0, (self.fall_due - dt.datetime.now()).total_seconds()))
        self.ask(question)
        self.tally(WHERES[1])

    @rule(question=st.sampled_from([None, *PLANS]), batches=st.integers(1, 2))
    def kill(self, question, batches):
        arguments = ["ask", "-q", question] if question else ["tally", "--labels", ",".join(LABELS)]
        options = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]
        left, started = [batches], threading.Event()

        def kill_at_the_last():
            left[0] -= 1
            if not left[0] and started.wait(60):
                self.sent.subtract(self.last_batch)  # in flight, so there is cause to send it again
                running.process.kill()
                running.process.join()

        self.on_batch = kill_at_the_last
        running = Command(*arguments, self.path, *options, "--concurrency=1")
        started.set()
        running.wait()
        self.on_batch = lambda: None

    @rule(where=st.sampled_from(WHERES))
    def tally(self, where):
        tally, truth = self.open().tally("body", LABELS, where=where), self.truth()
        chosen = truth.query(where).topic if where else truth.topic
        assert (tally.status, Counter(tally.counts)) == ("verified", Counter(chosen))

    @rule(question=st.sampled_from(list(PLANS)))
    def ask(self, question):
        answer, truth = self.open().ask(question), self.truth()
        is_bug = truth.topic == "bug"
        counted = [truth.topic == "billing", is_bug & truth.is_due, truth.is_due, is_bug]
        assert (answer.status, answer.best_effort) == ("verified", counted[list(PLANS).index(question)].sum())

    @invariant()
    def no_row_is_sent_twice(self):
        assert max(self.sent.values(), default=1) <= 1


def test_any_history(in_utc):
    quick = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
    sizes = {"max_examples": HISTORIES or 3, "stateful_step_count": 30 if HISTORIES else 12}
    run_state_machine_as_test(History, settings=settings(**quick, **sizes, phases=[Phase.generate]))
