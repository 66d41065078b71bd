"""Model turns and kernel cells, in alternation, until the task ends or the turns do."""

import time
from collections.abc import Sequence

from delm_rlm import prompts, values
from delm_rlm.board import view
from delm_rlm.board.entries import Entry, Listing
from delm_rlm.board.queue import Task
from delm_rlm.board.record import Turn
from delm_rlm.board.runs import Run
from delm_rlm.gate.flow import rebound_names
from delm_rlm.inputs.preview import preview
from delm_rlm.llm import Overflow, Refused, Reply, count_tokens
from delm_rlm.tasks.cells import CUT_OFF, find_cell
from delm_rlm.tasks.delegation import may_delegate
from delm_rlm.tasks.work import Ending, Observation, Work

OUTPUT_TOKENS = 3500
PROMPT_TOKENS = 12_000
"""Past this, old observations are shortened."""
REPLY_TOKENS = 2000


class Conversation:
    def __init__(
        self, work: Work, ended: Sequence[Task] = (), turns: int | None = None, disputed: Sequence[Entry] = ()
    ) -> None:
        self._work, self._host, self._task = work, work.host, work.task
        self._ended, self._disputed = ended, disputed
        self._turns = min(filter(None, [turns, work.host.run.settings["max_turns"]]))
        self._known: set[str] = set()
        work.notebook.calls.known_definitions = self._known
        self._messages = [{"role": "system", "content": system_prompt(work.host.run, work.task)}]
        self._stored = {
            t.number: t for t in work.host.board.record.turns(self._task.name) if t.round == self._task.round
        }

    async def run(self) -> Ending:
        self._work.notebook.warm()
        prompt, trouble, any_worked = self._opening(), "", False
        for number in range(1, self._turns + 1):
            is_last = number == self._turns or (number > 1 and self._is_full(prompt))
            if is_last and number > 1 and len(self._task.questions) == 1:
                prompt += "\n\n" + prompts.render("last_turn")
            try:
                cell = find_cell(reply := await self._turn(number, prompt))
            except (Overflow, Refused) as error:
                return Ending("failed", f"the model did not take its prompt: {error}")
            seen = await self._run_cell(cell.code) if cell else None
            if seen and seen.ending:
                return seen.ending
            trouble = _trouble(seen) if seen else f"the reply had no code: the model {Reply(reply).said}"
            if is_last or (seen and any(r and r.check == "question" for _, r in seen.verdicts)):
                break
            any_worked |= bool(seen and not any(step.error for step in seen.steps))
            prompt = self._describe(seen)
        # With nothing seen of the input, a typed answer is not even a best effort.
        if number > 1 and not any_worked:
            self._work.guesses = {q: draft for q, draft in self._work.guesses.items() if draft.steps}
        return Ending(
            "failed",
            f"no answer passed the gate in {number} turn{'s' * (number > 1)}; in the last, {trouble}",
        )

    async def _turn(self, number: int, prompt: str) -> str:
        """A resumed run has its turns stored, and pays for none of them again."""
        turn, record = self._stored.get(number), self._host.board.record
        self._messages.append({"role": "user", "content": turn.prompt if turn else prompt})
        self._fold()
        if not turn:
            record.event("thinking", self._work.peer, task=self._task.name, turn=number)
            room, _ = self._room()
            reply = await self._host.models.complete("root", self._messages, expected_output=room)
            text = reply.text + CUT_OFF * reply.cut_off
            turn = Turn(self._task.name, self._task.round, number, self._work.peer, prompt, text, time.time())
            record.add_turn(turn)
        self._messages.append({"role": "assistant", "content": spoken(turn.reply)})
        return turn.reply

    async def _run_cell(self, code: str) -> Observation:
        self._host.board.record.event("running", self._work.peer, task=self._task.name)
        return await self._work.observe(await self._work.notebook.run(code))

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

    def _is_full(self, prompt: str) -> bool:
        """Whether one more turn after this one might not fit."""
        needed = min(self._tokens(), PROMPT_TOKENS) + count_tokens(prompt) + sum(self._room())
        return needed > self._host.models.window("root")

    def _room(self) -> tuple[int, int]:
        """Tokens for a reply, and for its cell's output."""
        window = self._host.models.window("root")
        return min(REPLY_TOKENS, window // 4), min(OUTPUT_TOKENS, window // 4)

    def _news(self) -> str:
        """What the peer has not been shown yet. It reads those very entries, whatever comes later."""
        host, context, readings = self._host, self._host.board.context, self._work.notebook.calls.readings
        entries = [e for e in view.visible(context.listed(), host.run, self._task) if not e.planned]
        fresh = [entry for entry in entries if entry.name not in readings.entries]
        readings.entries.update({entry.name: entry.id for entry in fresh})
        definitions = [
            d for d in host.offered_definitions() if d.id not in self._known and host.run.settings["sharing"]
        ]
        self._known.update(listing.id for listing in definitions)
        is_opening = len(self._messages) == 1
        items: list[Entry | Listing] = [
            *definitions,
            *(e for e in fresh if is_opening or e.task != self._task.name),
        ]
        text = view.render(items, min(view.VIEW_TOKENS, host.models.window("root") // 6))
        self._work.gate.shown += "\n" + "\n".join(entry.gist for entry in fresh)
        return text

    def _opening(self) -> str:
        run, task = self._host.run, self._task
        wanted = self._work.open_questions() if task.answers else task.questions
        return prompts.render(
            "task",
            input=preview(self._host.input, task.rows),
            view=self._news(),
            task=task,
            questions=[
                (n, run.questions[q])
                for n, q in enumerate(task.questions, 1)
                if q in wanted or len(task.questions) == 1
            ],
            attempts=run.settings["attempts"],
            ended=self._ended,
            disputed=self._disputed,
        )

    def _describe(self, seen: Observation | None) -> str:
        steps = seen.steps if seen else []
        _, room = self._room()
        return prompts.render(
            "observation",
            ran=seen is not None,
            output=_fitted("\n".join(step.output.rstrip("\n") for step in steps if step.output), room),
            failed=next((step for step in steps if step.error), None),
            restored=rebound_names(steps),
            verdicts=seen.verdicts if seen else [],
            news=self._news(),
        )


def system_prompt(run: Run, task: Task) -> str:
    tools = run.request["tools"].values()
    return prompts.render(
        "peer" if run.settings["code"] else "peer_no_code",
        is_text=run.request["is_text"],
        size=run.request["rows"],
        tolerance=run.settings["tolerance"],
        may_delegate=may_delegate(run, task),
        tools=tools,
    )


def spoken(reply: str) -> str:
    """A reply up to the end of its cell. What follows is invented, and must not come back as if seen."""
    cell = find_cell(reply)
    return reply[: cell.end] if cell else values.shorten(reply, 1500) or "(nothing)"


def _fitted(text: str, tokens: int) -> str:
    return values.shorten(text, len(text) * tokens // max(1, count_tokens(text)))


def _trouble(seen: Observation) -> str:
    """Other peers may read this, so it names the check and not the rejected value."""
    if checks := [rejection.check for _, rejection in seen.verdicts if rejection]:
        return f"the {checks[-1]} check rejected it"
    errors = [step.error for step in seen.steps if step.error]
    return f"the cell failed: {values.shorten(errors[0], 600)}" if errors else "the cell gave no answer"
