"""The one loop. Every peer runs it, and none is in charge of another.

claim a task -> read the shared context -> model turn -> cell -> propose to the gate
                          ^------------ rejected, with the reason -------------'
"""

import asyncio
from collections.abc import Sequence

from delm_sandbox import SandboxError

from delm_rlm.core import attempts
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.queue import LEASE_SECONDS, MAX_LOST_LEASES
from delm_rlm.core.board.tasks import DELEGATED, Attempts, Brief, Cell, Ending, Questions, Task
from delm_rlm.core.conversation import Conversation
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.gate.submission import Submission
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.run import Run
from delm_rlm.core.syntax import statements
from delm_rlm.errors import Stopped
from delm_rlm.llm import Overflow, Refused

SHARED_TURNS = 3
MAX_ROUNDS = 4


class Peer:
    def __init__(self, run: Run, gate: Gate, name: str) -> None:
        self._run, self._gate, self._name, self._queue = run, gate, name, run.board.queue

    async def work(self) -> None:
        record = self._run.board.record
        while task := await self._claim():
            record.event("claimed", self._name, task=task.name)
            ending = await self._with_lease(task)
            is_first_try = not task.reason
            if ending.state == "failed" and isinstance(task.payload, Brief) and is_first_try:
                ending = Ending("queued", ending.reason)  # one more try, which is told why the first failed
            self._gate.announce(task, ending)
            if ending is not DELEGATED:
                self._queue.end(task, ending.state, ending.reason, ending.entry)
            record.event("ended", self._name, task=task.name, state=ending.state, reason=ending.reason)

    async def _claim(self) -> Task | None:
        """The next task, as soon as there is one. None when the run has none left open."""
        pause = 0.01
        while not (task := self._queue.claim(self._name)) and self._queue.is_open():
            await asyncio.sleep(pause := min(pause * 1.5, 0.1))
        return task

    async def _with_lease(self, task: Task) -> Ending:
        async def renew_lease() -> None:
            while True:
                await asyncio.sleep(LEASE_SECONDS / 4)
                self._queue.renew(task)

        renewing = asyncio.create_task(renew_lease())
        try:
            return await self._do(task)
        except (Stopped, SandboxError) as error:
            return Ending("stopped", str(error))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            # What a cell makes is arbitrary. Its turn is stored, so a crash here would recur at every resume.
            return Ending("failed", f"its work could not be handled: {type(error).__name__}: {error}")
        finally:
            renewing.cancel()

    async def _do(self, task: Task) -> Ending:
        """A task that has added tasks is claimed again when they have ended."""
        children = self._queue.children(task)
        if task.claims - task.round > MAX_LOST_LEASES:  # each round takes one claim
            return Ending("failed", f"{MAX_LOST_LEASES} peers died while holding it")
        if stopped := [child for child in children if child.state == "stopped"]:
            return Ending("stopped", stopped[0].reason)
        if task.answers and not self._run.open_questions(task):
            return Ending("done")  # its last holder died just after answering
        if task.round >= MAX_ROUNDS:
            failures = [f" Task {c.name} failed: {c.reason}." for c in children[-3:] if c.state == "failed"]
            return Ending("failed", f"{MAX_ROUNDS} plans gave no answer.{''.join(failures)}")
        match task.payload:
            case Questions() if len(task.questions) > 1:
                return Ending("done") if children else await self._answer_several(task)
            case Brief(same_as=str(first)) if cells := self._cells_of(first):
                return await self._run_cells(task, cells)
            case Questions() | Brief():
                return await self._converse(task, children)
            case Cell(cell):
                return await self._run_cells(task, [statements(cell)])
            case Attempts():
                return await attempts.advance(self._run, self._gate, task, children, self._converse)
        workers = {kind: work for toolkit in self._run.toolkits for kind, work in toolkit.workers().items()}
        return await workers[type(task.payload)](task, task.payload, children)

    async def _converse(
        self, task: Task, ended: Sequence[Task] = (), disputed: Sequence[Entry] = (), turns: int | None = None
    ) -> Ending:
        async with Notebook(self._run, task) as notebook, Submission(self._gate, notebook) as submission:
            notebook.warm()
            conversation = Conversation(self._run, notebook.trace, turns)
            conversation.read_task_and_context(ended, disputed)
            while conversation.has_turns():
                try:
                    code = await conversation.model_turn()
                except (Overflow, Refused) as error:
                    return Ending("failed", f"the model did not take its prompt: {error}")
                steps = await notebook.run(code) if code else []
                verdicts = await submission.propose(steps)
                if verdicts.ending:
                    return verdicts.ending
                conversation.read_results(verdicts if code else None)
            if not conversation.has_seen_input:  # a typed answer is then not even a best effort
                submission.forget_typed_guesses()
            return Ending("failed", conversation.failure)

    async def _run_cells(self, task: Task, cells: list[list[str]]) -> Ending:
        async with Notebook(self._run, task) as notebook, Submission(self._gate, notebook) as submission:
            for cell in cells:
                if error := (await notebook.run_statements(cell))[-1].error:
                    return Ending("failed", error)
            verdicts = await submission.propose(notebook.steps)
        if verdicts.ending:
            return verdicts.ending
        if rejected := [f"{title} was rejected: {r.reason}" for title, r in verdicts.by_title if r]:
            return Ending("failed", "; ".join(rejected))
        return Ending("failed", "its cell did not call answer(value)") if task.rows else Ending("done")

    def _cells_of(self, name: str) -> list[list[str]]:
        task = self._queue.get(name)
        return self._run.board.context.get(task.entry).cells if task and task.entry else []

    async def _answer_several(self, task: Task) -> Ending:
        """One turn may serve several questions. Those that it leaves open each get a task of their own."""
        await self._converse(task, turns=SHARED_TURNS)
        alone = [
            task.child(f"question {n + 1}", Questions(), questions=[n])
            for n in self._run.open_questions(task)
        ]
        return self._queue.delegate_or_fail(task, alone) if alone else Ending("done")
