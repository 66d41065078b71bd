"""Building an outline: size the job up, queue its units for the peers, and join their gists."""

from dataclasses import asdict, dataclass
from typing import Any

from delm_rlm import prompts, values
from delm_rlm.concurrency import all_of
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.tasks import Ending, Payload, Task
from delm_rlm.core.board.view import VIEW_TOKENS
from delm_rlm.core.gate.gate import Gate, made_in
from delm_rlm.core.rejection import Rejection
from delm_rlm.llm import count_tokens
from delm_rlm.toolkits.documents import summaries
from delm_rlm.toolkits.documents.gists import LINE_TOKENS, GistWriter
from delm_rlm.toolkits.documents.outline import NAME_PREFIX, PART_TOKENS, Node, claims_of
from delm_rlm.toolkits.documents.units import Unit, units_of

UNITS_A_TASK, FEWEST_TASKS = 32, 4
_RULES_TOKENS = 250


@dataclass(frozen=True)
class MakeOutline(Payload, kind="outline"):
    unit_tokens: int


@dataclass(frozen=True)
class Summarise(Payload, kind="summaries"):
    """One share of an outline's units."""

    unit_tokens: int
    units: list[int]


async def make_outline(gate: Gate, task: Task, work: MakeOutline, children: list[Task]) -> Ending:
    job = _Job(gate, task, work.unit_tokens)
    return await job.join(children) if children or not job.units else job.queue_shares()


async def summarise(gate: Gate, task: Task, work: Summarise, _: list[Task]) -> Ending:
    return await _Job(gate, task, work.unit_tokens).summarise_share(work.units)


class _Job:
    def __init__(self, gate: Gate, task: Task, unit_tokens: int) -> None:
        self._gate, self._run, self._task, self._context = gate, gate.run, task, gate.run.board.context
        self.units, self._unit_tokens = units_of(gate.run.input, unit_tokens), unit_tokens
        self._question = gate.run.questions[task.questions[0]].text
        self._summariser = summaries.Summariser(gate, self._report)
        self._premises = gate.run.stored.premises("models")
        self._writer = GistWriter(gate, self._report, self._question, unit_tokens)

    def _report(self, rejection: Rejection) -> None:
        """Into the record, which the user reads and peers do not."""
        about = {"task": self._task.name, "proposal": "summary", "check": rejection.check}
        self._run.board.record.event("rejected", self._task.peer, **about, reason=rejection.reason)

    def _done(self, entry: Entry, value: Any) -> Ending:
        entry = self._gate.admit(made_in(self._task, entry), values.encode(value), title=entry.kind.lower())
        return Ending("done", entry=entry.id)

    def queue_shares(self) -> Ending:
        self._require_budget()
        task, numbers = self._task, list(range(len(self.units)))
        size = min(UNITS_A_TASK, -(-len(numbers) // FEWEST_TASKS))
        shares = [
            task.child(f"{task.name} [{n}]", Summarise(self._unit_tokens, numbers[at : at + size]))
            for n, at in enumerate(numbers[::size], 1)
        ]
        return self._run.board.queue.delegate_or_fail(task, shares)

    def _require_budget(self) -> None:
        """A unit takes a summary of a fifth of its size, unless that is stored; then a gist and a review."""
        replies = self._run.replies
        new = [unit for unit in self.units if replies.stored("sub", summaries.request(unit.text)) is None]
        unread, whole = (sum(count_tokens(unit.text) for unit in each) for each in (new, self.units))
        calls = len(new) + 2 * len(self.units)
        asking = calls * _RULES_TOKENS + len(self.units) * count_tokens(self._writer.question)
        self._run.models.require(
            "sub",
            calls=calls,
            tokens_in=unread + whole // 4 + asking,
            tokens_out=unread // 5 + len(self.units) * LINE_TOKENS,
            what=f"Outlining {len(self.units):,} units of text",
        )

    async def summarise_share(self, units: list[int]) -> Ending:
        nodes = await all_of(*(self._node(number) for number in units))
        gist = f"the gists of {len(nodes)} units"
        entry = Entry(self._task.name, "GISTS", gist, listed=False, premises=self._premises)
        return self._done(entry, [asdict(node) for node in nodes])

    async def _node(self, number: int) -> Node:
        unit = self.units[number]
        summary = await self._summary(unit)
        gist = await self._writer.write([claim.text for claim in claims_of(self._context, summary.id)])
        return Node(f"u{number + 1}", unit.row, unit.row_at(len(unit.text) - 1), gist, summary.id)

    async def _summary(self, unit: Unit) -> Entry:
        name = f"summary {values.digest(unit.text)}"
        if (stored := self._context.named(name)) and stored.kind == "SUMMARY":
            return stored
        claims = await self._summariser.summarise(unit.text)
        entry = Entry(name, "SUMMARY", f"{len(claims)} claims", listed=False, premises=self._premises)
        return self._gate.admit(made_in(self._task, entry), values.encode(claims))

    async def join(self, shares: list[Task]) -> Ending:
        if unfinished := [share for share in shares if not share.entry]:
            return Ending("failed", f"{unfinished[0].name}: {unfinished[0].reason}")
        stored = (values.decode(self._context.value(share.entry)) for share in shares if share.entry)
        units, input = [Node(**node) for nodes in stored for node in nodes], self._run.input
        window = self._run.models.window("root")
        room = min(VIEW_TOKENS, window // 6) * 7 // 8 - count_tokens(
            prompts.render("outline", lines=[], grouped=True)
        )
        top, groups = await self._writer.group(units, input, room)
        text = prompts.render("outline", lines=[node.line(input) for node in top], grouped=bool(groups))
        value = {
            "unit_tokens": self._unit_tokens,
            "part_tokens": min(PART_TOKENS, window // 5),
            "nodes": [asdict(node) for node in units + groups],
        }
        name = NAME_PREFIX + values.digest(self._question)
        premises = self._premises | self._run.stored.asked(self._task.questions[:1])
        return self._done(Entry(name, "OUTLINE", text, premises=premises, is_pinned=True), value)
