"""One task's proposals at the gate: what each is meant as, and what becomes of it and of the task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from delm_rlm import values
from delm_rlm.concurrency import all_of
from delm_rlm.core import delegation
from delm_rlm.core.board.entries import NOTE_KINDS, Entry
from delm_rlm.core.board.record import GUESS
from delm_rlm.core.board.tasks import DELEGATED, Ending
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.gate.gate import Gate, made_in
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.trace import Step


@dataclass
class Verdicts:
    steps: list[Step]
    by_title: list[tuple[str, Rejection | None]]
    ending: Ending | None = None


class Submission:
    def __init__(self, gate: Gate, notebook: Notebook) -> None:
        self._gate, self._notebook, self._run, self._task = gate, notebook, gate.run, notebook.trace.task
        self._record = gate.run.board.record
        self._guesses: dict[int, Draft] = {}
        """The latest rejected answer to each question."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """A question that is left open keeps its last rejected answer, as an `unverified` best effort."""
        for question, draft in self._guesses.items():
            if question in self._run.open_questions(self._task) and (rejection := draft.rejection):
                reason = f"it did not pass the {rejection.check} check: {rejection.reason}"
                entry = replace(draft.entry, name="guess", missing=[reason])
                guess = self._gate.admit(entry, draft.proposal.value, draft.evidence)
                self._record.conclude(question, GUESS, guess.id)

    def forget_typed_guesses(self) -> None:
        self._guesses = {question: draft for question, draft in self._guesses.items() if draft.steps}

    async def propose(self, steps: list[Step]) -> Verdicts:
        """All that one cell has proposed: values, answers, notes and tasks."""
        task, drafts = self._task, self._drafts(steps)
        if pending := [draft for draft in drafts if not draft.rejection]:
            await self._gate.check(self._notebook, pending)
        self._notebook.trace.warnings.next_turn()
        for draft in drafts:
            self._settle(draft)
        verdicts = Verdicts(steps, [(draft.title, draft.rejection) for draft in drafts])
        results = [draft.entry.id for draft in drafts if draft.is_result and not draft.rejection]
        if results and not (task.answers and self._run.open_questions(task)):
            verdicts.ending = Ending("done", entry=results[-1])
        elif reasons := [step.given_up for step in steps if step.given_up]:
            self._guesses.clear()
            verdicts.ending = Ending("failed", f"the model gave up, saying: {reasons[-1]}")
        elif any(step.new_tasks for step in steps):
            try:
                await self._delegate(steps)
                verdicts.ending = DELEGATED
            except Rejection as rejection:
                verdicts.by_title.append(("add_task", rejection))
                self._report("add_task", rejection)
        return verdicts

    def _drafts(self, steps: Sequence[Step]) -> list[Draft]:
        task, drafts = self._task, []
        asked = task.brief or "\n".join(self._run.questions[number].text for number in task.questions)
        for step in steps:
            for position, proposal in enumerate(step.proposals):
                name = proposal.name or f"{proposal.kind.lower()}_{values.digest(proposal.text)[:4]}"
                entry = made_in(
                    task, Entry(name, proposal.kind, " ".join(proposal.text.split()), rows=task.rows)
                )
                drafts.append(draft := Draft(step, position, entry, asked))
                if proposal.kind == "CONSTRAINT":
                    draft.entry = replace(entry, premises=self._run.stored.asked(task.questions))
                if proposal.kind in NOTE_KINDS:
                    continue
                if task.answers and proposal.kind == "ANSWER":
                    with draft.checking():
                        self._as_answer(draft)
                elif not task.answers and (proposal.kind == "ANSWER" or task.rows or name == task.name):
                    gist = entry.gist or f"the result of this task: {values.preview(draft.value, 240)}"
                    draft.entry = replace(
                        entry, name=task.name, kind="VALUE", gist=gist, listed=not task.rows
                    )
                    draft.is_result = True
        wanted = [None, *self._run.open_questions(task)]
        return [draft for draft in drafts if draft.question in wanted]

    def _as_answer(self, draft: Draft) -> None:
        given, task = draft.proposal.question, self._task
        if len(task.questions) > 1 and not (given and 0 < given <= len(task.questions)):
            raise Rejection("question", "say which question it answers, as in answer(value, question=2).")
        draft.question = task.questions[(given or 1) - 1 if len(task.questions) > 1 else 0]
        draft.asked, draft.is_result = self._run.questions[draft.question].text, True
        draft.entry = replace(draft.entry, gist=values.preview(draft.value, 240), listed=False)
        if task.attempt:
            draft.entry = replace(draft.entry, name=task.name)
        else:
            draft.entry = replace(draft.entry, name=self._run.stored.answer_name(draft.question))

    def _settle(self, draft: Draft) -> None:
        with draft.checking():
            if not draft.rejection:
                draft.entry = self._equal_entry(draft) or self._gate.admit(
                    draft.entry, draft.proposal.value, draft.evidence
                )
        self._report(draft.title, draft.rejection or draft.entry)
        if draft.question is not None and not draft.rejection:
            self._record.conclude(draft.question, self._task.attempt, draft.entry.id)
        elif draft.question is not None and not draft.step.error:
            self._guesses[draft.question] = draft

    def _equal_entry(self, draft: Draft) -> Entry | None:
        """One that peers can read already, and that serves as well."""
        visible = self._run.view.entries(self._task) if draft.entry.listed else []
        if not (earlier := next((each for each in visible if each.name == draft.entry.name), None)):
            return None
        entry = self._gate.graded(draft.entry, draft.evidence)
        is_same = values.same(self._run.board.context.value(earlier.id), draft.proposal.value)
        if not is_same and earlier.run == self._run.id and earlier.task != entry.task:
            raise Rejection(
                "name", f"another peer has shared a different {entry.name!r}. Choose another name."
            )
        is_plain = not draft.is_result and not entry.premises
        is_alike = all(
            getattr(earlier, each) == getattr(entry, each) for each in ("status", "reads", "premises")
        )
        return earlier if is_same and is_alike and (is_plain or earlier.code == entry.code) else None

    async def _delegate(self, steps: list[Step]) -> None:
        run, parent = self._run, self._task
        tasks = delegation.added_tasks(run, parent, steps)
        asked = parent.brief or run.questions[parent.questions[0]].text
        await all_of(
            *(self._gate.review("brief", asked=asked, brief=task.brief) for task in tasks if task.brief)
        )
        delegation.queue_tasks(run, parent, tasks)

    def _report(self, title: str, outcome: Entry | Rejection) -> None:
        peer, about = self._task.peer, {"task": self._task.name, "proposal": title}
        if isinstance(outcome, Rejection):
            self._record.event("rejected", peer, **about, check=outcome.check, reason=outcome.reason)
        else:
            self._record.event("admitted", peer, **about, entry=outcome.id, status=outcome.status)
