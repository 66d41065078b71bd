"""Serving a kernel's calls: each goes to its toolkit's handler, or to one of the core's here."""

from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any

import pyarrow as pa
from delm_sandbox import CallError, Message
from pydantic import Field, ValidationError, validate_call

from delm_rlm import values
from delm_rlm.core import delegation
from delm_rlm.core.board.tasks import Brief, Cell
from delm_rlm.core.in_kernel.ledger.seen import Remark, listed
from delm_rlm.core.replies import NoReply
from delm_rlm.core.run import Run
from delm_rlm.core.toolkit import Handler
from delm_rlm.core.trace import Outcome, Probed, Proposal, ProposalKind, Trace
from delm_rlm.errors import InputError

Name = Annotated[str, Field(pattern=r"^(\w[\w .:/-]{0,79})?$")]
BriefText = Annotated[str | None, Field(max_length=20_000)]
CellText = Annotated[str | None, Field(max_length=100_000)]
Tables = list[Any]


async def serve(run: Run, trace: Trace, name: str, message: Message) -> Message:
    handlers = _CoreCalls(run).handlers()
    for toolkit in run.toolkits:
        handlers |= toolkit.handlers()
    if name not in handlers or not isinstance(message.data, dict):
        raise CallError(f"there is no call {name!r}")
    handler: Any = handlers[name]
    step = trace.step
    try:
        return await _validated(handler.__func__)(
            handler.__self__, trace, list(message.tables), **message.data
        )
    except (CallError, InputError, NoReply, ValidationError) as error:
        problem = _explained(error) if isinstance(error, ValidationError) else str(error)
        if any(name in each.paid for each in run.kernel_names()) and not step.missing:
            step.failures.append(problem)
        raise CallError(problem) from None


@cache
def _validated(method: Any) -> Any:
    return validate_call(config={"arbitrary_types_allowed": True})(method)


def _explained(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])


def one_table(tables: Tables, schema: pa.Schema) -> pa.Table:
    if len(tables) != 1 or not tables[0].schema.equals(schema) or tables[0].column(0).null_count:
        raise CallError("the call is malformed")
    return tables[0]


def read_entry(run: Run, trace: Trace, name: str) -> int | None:
    """The id of the entry that this kernel knows by that name. The statement now rests on it."""
    known = trace.readings.entries
    if name not in known and trace.mode != "replay":
        known.update({entry.name: entry.id for entry in run.view.entries(trace.task) if entry.name == name})
    if name in known:
        trace.step.reads[name] = known[name]
    return known.get(name)


class _CoreCalls:
    def __init__(self, run: Run) -> None:
        self._run, self._context = run, run.board.context

    def handlers(self) -> dict[str, Handler]:
        own = (self.setup, self.names, self.read, self.source, self.propose, self.add_task, self.give_up)
        watching = (self.ledger, self.probed, self.reported)
        return {handler.__name__: handler for handler in (*own, *watching)}

    async def setup(self, trace: Trace, _: Tables) -> Message:
        modules = [[each.module, list(each.names)] for each in self._run.kernel_names()]
        about = {"is_watched": trace.is_watched, "is_of_format_1": trace.is_of_format_1}
        return Message({"rows": trace.task.rows, "modules": modules} | about)

    async def names(self, trace: Trace, _: Tables) -> Message:
        return Message([entry.name for entry in self._run.view.entries(trace.task)])

    async def read(self, trace: Trace, _: Tables, name: str, held: bool) -> Message:
        if (entry := read_entry(self._run, trace, name)) is None or held:
            return Message({"found": entry is not None})
        value = self._context.value(entry)
        return Message({"found": True, "value": value.data}, value.tables)

    async def source(self, trace: Trace, _: Tables, name: str) -> Message:
        if (number := read_entry(self._run, trace, name)) is None:
            raise CallError(f"there is no entry {name!r}")
        entry = self._context.get(number)
        quotes = [f"[{quote.where}] {quote.before}{quote.text}{quote.after}" for quote in entry.quotes]
        return Message("\n\n".join(quotes) or entry.code or entry.gist)

    async def propose(
        self,
        trace: Trace,
        tables: Tables,
        kind: ProposalKind,
        value: Any,
        cites: Annotated[list[str], Field(max_length=100)],
        name: Name = "",
        text: Annotated[str, Field(max_length=10_000)] = "",
        question: int | None = None,
    ) -> Message:
        try:
            values.decode(message := Message(value, tables))
        except Exception as error:  # whatever is wrong with it, it came from the kernel
            raise CallError(f"the value cannot be read: {error}") from None
        toolkits = self._run.toolkits
        found = [next(filter(None, (each.cite(trace, cite) for each in toolkits)), cite) for cite in cites]
        trace.step.propose(Proposal(kind, message, name, text, found, question))
        return Message()

    async def add_task(
        self, trace: Trace, _: Tables, name: Name, brief: BriefText, cell: CellText, after: list[str]
    ) -> Message:
        payload = Cell(cell) if cell else Brief(brief or "")
        trace.step.propose(partial(delegation.subtask, trace.task, name, brief, cell, after, payload))
        return Message()

    async def give_up(self, trace: Trace, _: Tables, reason: Annotated[str, Field(min_length=1)]) -> Message:
        trace.step.given_up = values.shorten(" ".join(reason.split()), 400)
        return Message()

    async def ledger(
        self,
        trace: Trace,
        _: Tables,
        remarks: Annotated[list[Remark], Field(max_length=100)],
        misses: list[tuple[list[str], set[str]]],
    ) -> Message:
        """`misses` are names that the statement looked for in vain, each with those that were there."""
        trace.step.remarks += [
            replace(each, text=values.shorten(" ".join(each.text.split()), 400)) for each in remarks
        ]
        for absent, among in misses:
            closed = [names for names in self._run.closed_sets(trace) if among <= set(names)]
            if closed and (unknown := set(absent).difference(*closed)):
                raise CallError(
                    f"there is no label {listed(sorted(unknown))}: they are {listed(closed[-1], 30)}"
                )
        return Message()

    async def probed(self, trace: Trace, _: Tables, outcomes: list[list[Outcome]], about: str) -> Message:
        trace.probed = Probed(outcomes, values.shorten(about, 300))
        return Message()

    async def reported(self, trace: Trace, tables: Tables, found: Any) -> Message:
        trace.reported = Message(found, tables)
        return Message()
