"""The messages between a peer and its model: what it is told, what it replied, and what still fits."""

import time
from collections.abc import Sequence

from delm_rlm import prompts, values
from delm_rlm.core.board import view
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.record import Turn
from delm_rlm.core.board.tasks import Task
from delm_rlm.core.cells import CUT_OFF, find_cell, spoken
from delm_rlm.core.gate.flow import rebound_names
from delm_rlm.core.gate.submission import Verdicts
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Trace
from delm_rlm.inputs.preview import preview
from delm_rlm.llm import Reply, count_tokens

OUTPUT_TOKENS = 3500
PROMPT_TOKENS = 12_000
"""Past this, old observations are shortened."""
REPLY_TOKENS = 2000


class Conversation:
    def __init__(self, run: Run, trace: Trace, turns: int | None = None) -> None:
        self._run, self._trace, self._task = run, trace, trace.task
        self._turn, self._last_turn = 0, min(filter(None, [turns, run.settings.max_turns]))
        trace.has_model = True
        self._messages = [{"role": "system", "content": run.system_prompt(self._task)}]
        self._stored = {
            t.number: t for t in run.board.record.turns(self._task.name) if t.round == self._task.round
        }
        self._prompt = self._reply = self._trouble = self._missing = ""
        self._any_cell_worked = False

    def has_turns(self) -> bool:
        return self._turn < self._last_turn

    @property
    def has_seen_input(self) -> bool:
        return self._any_cell_worked or self._turn == 1

    @property
    def failure(self) -> str:
        turns = f"{self._turn} turn{'s' * (self._turn > 1)}"
        earlier = f". Earlier, {self._missing}" if self._missing[:100] not in self._trouble else ""
        return f"no answer passed the gate in {turns}; in the last, {self._trouble}{earlier}"

    def read_task_and_context(self, ended: Sequence[Task], disputed: Sequence[Entry]) -> None:
        run, task = self._run, self._task
        wanted = run.open_questions(task) if len(task.questions) > 1 else task.questions
        self._prompt = prompts.render(
            "task",
            input=preview(run.input, task.rows),
            view=self._news(),
            task=task,
            questions=[(n, run.questions[q]) for n, q in enumerate(task.questions, 1) if q in wanted],
            attempts=run.settings.attempts,
            ended=ended,
            disputed=disputed,
        )

    async def model_turn(self) -> str | None:
        """The code in the model's reply. A resumed run has its turns stored, and pays for none again."""
        task, record = self._task, self._run.board.record
        self._turn += 1
        if self._turn > 1 and self._is_full():
            self._last_turn = self._turn
        if self._turn == self._last_turn > 1 and len(task.questions) == 1:
            self._prompt += "\n\n" + prompts.render("last_turn")
        turn = self._stored.get(self._turn)
        self._messages.append({"role": "user", "content": turn.prompt if turn else self._prompt})
        self._fold()
        if not turn:
            record.event("thinking", task.peer, task=task.name, turn=self._turn)
            reply = await self._run.models.complete("root", self._messages, expected_output=self._room()[0])
            text = reply.text + CUT_OFF * reply.cut_off
            turn = Turn(task.name, task.round, self._turn, task.peer or "", self._prompt, text, time.time())
            record.add_turn(turn)
        self._reply = turn.reply
        self._messages.append({"role": "assistant", "content": spoken(turn.reply)})
        cell = find_cell(turn.reply)
        return cell.code if cell else None

    def read_results(self, verdicts: Verdicts | None) -> None:
        """Of a cell, or of a reply that had none."""
        self._trouble = (
            _trouble(verdicts) if verdicts else f"the reply had no code: it {Reply(self._reply).said}"
        )
        steps, by_title = (verdicts.steps, verdicts.by_title) if verdicts else ([], [])
        self._missing = next((why for step in steps for why in step.missing), self._missing)
        if any(rejection and rejection.check == "question" for _, rejection in by_title):
            self._last_turn = self._turn
        if not self.has_turns():
            return
        self._any_cell_worked |= bool(verdicts and not any(step.error for step in steps))
        output = "\n".join(step.output.rstrip("\n") for step in steps if step.output)
        self._prompt = prompts.render(
            "observation",
            ran=verdicts is not None,
            output=values.shorten(output, len(output) * self._room()[1] // max(1, count_tokens(output))),
            failed=next((step for step in steps if step.error), None),
            restored=rebound_names(steps, self._run.reserved_names()),
            verdicts=by_title,
            news=self._news(),
        )

    def _news(self) -> str:
        """What the peer has not been shown yet. It reads those very entries, whatever comes later."""
        run, known = self._run, self._trace.readings.entries
        fresh = [entry for entry in run.view.entries(self._task) if entry.name not in known]
        known.update({entry.name: entry.id for entry in fresh})
        self._trace.shown.update({entry.name: entry.gist for entry in fresh})
        lines = [line for toolkit in run.toolkits for line in toolkit.news(self._trace)]
        lines += [view.Line.of(entry) for entry in fresh if not self._turn or entry.task != self._task.name]
        return view.render(lines, min(view.VIEW_TOKENS, run.models.window("root") // 6))

    def _tokens(self) -> int:
        return sum(count_tokens(message["content"]) for message in self._messages)

    def _fold(self) -> None:
        for position in range(3, len(self._messages) - 1, 2):
            if self._tokens() > PROMPT_TOKENS:
                old, heading, news = self._messages[position]["content"].partition(
                    "\nNew in the shared context:"
                )
                self._messages[position] = {
                    "role": "user",
                    "content": values.shorten(old, 600) + heading + news,
                }

    def _is_full(self) -> bool:
        """Whether one more turn after this one might not fit."""
        needed = min(self._tokens(), PROMPT_TOKENS) + count_tokens(self._prompt) + sum(self._room())
        return needed > self._run.models.window("root")

    def _room(self) -> tuple[int, int]:
        """Tokens for a reply, and for its cell's output."""
        window = self._run.models.window("root")
        return min(REPLY_TOKENS, window // 4), min(OUTPUT_TOKENS, window // 4)


def _trouble(verdicts: Verdicts) -> str:
    """Other peers may read this, so it names the check and not the rejected value."""
    if errors := [step.error for step in verdicts.steps if step.error]:
        return f"the cell failed: {values.shorten(errors[0], 600)}"
    checks = [rejection.check for _, rejection in verdicts.by_title if rejection]
    return f"the {checks[-1]} check rejected it" if checks else "the cell gave no answer"
