"""The gate. `Gate.admit` is the only way into the shared context, and it alone sets a status."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.core.board.entries import Entry, Evidence, Status, evidence_to_bytes, weakest
from delm_rlm.core.board.tasks import Ending, Task
from delm_rlm.core.gate import gist, review
from delm_rlm.core.gate.checks import Checks
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.run import Run
from delm_rlm.core.trace import by_cell


class Gate:
    always_missing: ClassVar[Sequence[str]] = ()

    def __init__(self, run: Run) -> None:
        self.run, self._context = run, run.board.context

    async def check(self, notebook: Notebook, drafts: list[Draft]) -> None:
        """Fill in each draft from what its code was seen to do, or give it a rejection."""
        await Checks(self.run, notebook).apply(drafts)

    async def review(self, subject: str, **material: Any) -> None:
        """For what a model wrote outside a cell. Raises Rejection."""
        await review.check(self.run.replies, subject, **material)

    def check_numbers(self, text: str, sources: Iterable[str]) -> None:
        gist.check_numbers(text, sources)

    def graded(self, entry: Entry, evidence: Sequence[Evidence]) -> Entry:
        """No stronger, and readable by no more runs, than anything that it rests on."""
        entries = [*self._context.beneath(entry), entry]
        missing = list(
            dict.fromkeys([*(why for each in entries for why in each.missing), *self.always_missing])
        )
        statuses: list[Status] = [each.status for each in entries] + [each.status for each in evidence]
        statuses.append("verified" if entry.kind in ("VALUE", "ANSWER") else "supported")
        statuses.append("unverified" if missing else "verified")
        inherited = {name: value for each in entries[:-1] for name, value in each.premises.items()}
        inherited.pop("clock", None)  # it is made again if what it has read turns out to have changed
        observed = [name for each in evidence for name in each.premises]
        # The next run may get those rows judged, or other results from a tool.
        observed += ["run"] * bool(missing or self.run.stored.request.tools)
        premises = inherited | entry.premises | self.run.stored.premises(*observed)
        return replace(entry, status=weakest(statuses), missing=missing, premises=premises)

    def admit(
        self, entry: Entry, value: Message, evidence: Sequence[Evidence] = (), title: str = ""
    ) -> Entry:
        """One row holds the entry and all that backs it, so it is published whole or not at all.

        A cell's proposals come here through `check`. What the product's own code has made comes directly.
        With a `title`, the user hears of it.
        """
        stored, data = self.run.stored, values.to_bytes(value)
        entry = replace(self.graded(entry, evidence), run=stored.id, time=time.time())
        number = self.run.board.store.insert(
            "entries",
            **{column: getattr(stored, column) for column in ("input", "workspace")},
            **{column: getattr(entry, column) for column in ("run", "name", "listed", "time")},
            premises=json.dumps(entry.premises),
            spec=json.dumps(asdict(entry)),
            checksum=hashlib.sha256(data).hexdigest(),
            evidence=evidence_to_bytes(evidence),
            value=data,
        )
        if title:
            about = {"task": entry.task, "proposal": title, "entry": number, "status": entry.status}
            self.run.board.record.event("admitted", entry.peer or None, **about)
        return replace(entry, id=number)

    def admit_again(self, entry: Entry) -> Entry:
        """A changed copy of an admitted entry, with the same value and evidence."""
        return self.admit(entry, self._context.value(entry.id), self._context.evidence([entry]))

    def weaken(self, entry: Entry, reason: str) -> Entry:
        """The same result as `unverified`, in place of the one that later runs would reuse."""
        self._context.retire(entry.id)
        return self.admit_again(replace(entry, missing=[*entry.missing, reason]))

    def announce(self, task: Task, ending: Ending) -> None:
        """Tell the run's other peers of a dead end or a finished attempt. No model writes this."""
        if ending.state == "failed" and task.parent and not task.rows:
            # A cell's reason may repeat a rejected value, so only the peer that wrote the cell is told it.
            reason = "" if getattr(task.payload, "cell", None) else ending.reason
            kind, text = "FAIL", f"{task.name} failed: {values.shorten(task.brief or '', 200)} {reason}"
        elif ending.state == "done" and task.attempt and task.answers and ending.entry:
            entry = self._context.get(ending.entry)
            # A share or a note among its statements may have been rejected.
            route = [
                code for cell in entry.cells for code in cell if not re.search(r"\b(share|note)\(", code)
            ]
            shown = values.shorten("; ".join(route) or "quoting", 280)
            kind, text = "FACT", f"{task.name} ended {entry.status}, by: {shown}"
        else:
            return
        note = Entry(
            f"end of {task.name}", kind, " ".join(text.split()), premises=self.run.stored.premises("run")
        )
        self.admit(made_in(task, note), values.encode(text))


class OpenGate(Gate):
    """For evaluations: it checks nothing, and so nothing that it admits has passed."""

    always_missing = ("the gate was switched off",)

    async def check(self, notebook: Notebook, drafts: list[Draft]) -> None:
        for draft in drafts:
            draft.rest_on(notebook.steps)
            draft.entry = replace(draft.entry, cells=by_cell(notebook.steps))

    async def review(self, subject: str, **material: Any) -> None:
        pass

    def check_numbers(self, text: str, sources: Iterable[str]) -> None:
        pass


def made_in(task: Task, entry: Entry) -> Entry:
    return replace(entry, task=task.name, root_task=task.root_task, peer=task.peer or "")
