"""The host's side of a kernel's names: checks each call, serves it, and records it."""

import re
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from delm_sandbox import CallError, Message
from pydantic import PositiveInt, ValidationError, validate_call

from delm_rlm import values
from delm_rlm.board.entries import BLANK, REFUSED, Entry, Parse, Pins, Scope
from delm_rlm.board.queue import Task
from delm_rlm.board.view import definition_line, visible
from delm_rlm.documents.outline import NAME_PREFIX, PLACE, Outline
from delm_rlm.errors import InputError
from delm_rlm.host import Host
from delm_rlm.host.trace import CitedClaim, Parsed, Proposal, Readings, Step
from delm_rlm.kernel.data import positions
from delm_rlm.semantic.audit import LowAgreement
from delm_rlm.semantic.borrowed import borrowed
from delm_rlm.semantic.definition import Definition, flatten
from delm_rlm.semantic.free import NoReply
from delm_rlm.semantic.judge import fingerprint

Mode = Literal["live", "replay", "survey"]
"""A replay pays for nothing. A survey stops at the first call with unjudged texts, and counts them."""
MAX_PROPOSALS = 200
_TEXTS = pa.schema({"row": pa.int64(), "text": pa.large_string()})
_FLAGS = pa.schema({"matched": pa.bool_(), "undeclared": pa.bool_()})


class Calls:
    def __init__(self, host: Host, task: Task, mode: Mode, readings: Readings) -> None:
        self._host, self.task, self.mode, self.readings = host, task, mode, readings
        self.step = Step(0, "")
        self.known_definitions: set[str] | None = None
        """Those that the peer has been shown. None where no model is at work."""

    async def handle(self, name: str, message: Message) -> Message:
        if name not in _HANDLERS or not isinstance(message.data, dict):
            raise CallError(f"there is no call {name!r}")
        step = self.step
        try:
            return await self._serve(name, message)
        except CallError as error:
            if name in ("judge", "query") and not step.refusals:
                step.failures.append(str(error))
            raise

    async def _serve(self, name: str, message: Message) -> Message:
        try:
            return await _HANDLERS[name](self, list(message.tables), **message.data)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])
            raise CallError("; ".join(problems)) from None
        except (InputError, LowAgreement, NoReply) as error:
            raise CallError(str(error)) from None

    async def setup(self, _: list[Any]) -> Message:
        return Message(
            {"rows": self.task.rows, "planned": self.task.planned, "tools": list(self._host.tool_docs)}
        )

    async def names(self, _: list[Any]) -> Message:
        return Message([entry.name for entry in self._listed()])

    def _listed(self) -> list[Entry]:
        return visible(self._host.board.context.listed(), self._host.run, self.task)

    def _entry(self, name: str) -> int | None:
        if name not in self.readings.entries and self.mode != "replay":
            self.readings.entries.update(
                {entry.name: entry.id for entry in self._listed() if entry.name == name}
            )
        if name in self.readings.entries:
            self.step.reads[name] = self.readings.entries[name]
        return self.step.reads.get(name)

    async def read(self, _: list[Any], name: str, held: bool) -> Message:
        if (entry := self._entry(name)) is None or held:
            return Message({"found": entry is not None})
        value = self._host.board.context.value(entry)
        return Message({"found": True, "value": value.data}, value.tables)

    def _outline(self, wanted: str) -> Outline:
        context = self._host.board.context
        listed = [] if self.mode == "replay" else [entry.name for entry in self._listed()]
        for name in (*self.readings.entries, *listed):
            number = self._entry(name) if name.startswith(NAME_PREFIX) else None
            if number and context.get(number).kind == "OUTLINE":
                return Outline(context, number, self._host.input)
        raise CallError(f"there is no entry {wanted!r}, and no outline for this question")

    async def unfold(self, _: list[Any], name: str, part: PositiveInt) -> Message:
        text = self._outline(name).unfold(name, part)
        self.step.free_replies += 1  # a model wrote it, so a value computed from it must say so
        return Message(text)

    def _cited(self, cite: str) -> str:
        """An answer rests on the documents' own words, never on a gist or a whole unit."""
        if any(entry.kind == "OUTLINE" and entry.name in cite for entry in self._listed()):
            raise CallError('an outline is no evidence: cite exact words, or single claims as in "u1.2"')
        if not PLACE.fullmatch(cite) or not any(n.startswith(NAME_PREFIX) for n in self.readings.entries):
            return cite
        claim = CitedClaim(cite)
        claim.quote = self._outline(cite).quote(cite)
        return claim

    async def source(self, _: list[Any], name: str, part: PositiveInt) -> Message:
        if (number := self._entry(name)) is None:
            return Message(self._outline(name).source(name, part))
        entry = self._host.board.context.get(number)
        quotes = [f"[{quote.where}] {quote.before}{quote.text}{quote.after}" for quote in entry.quotes]
        return Message("\n\n".join(quotes) or entry.code or entry.gist)

    async def propose(self, tables: list[Any], **fields: Any) -> Message:
        proposal = Proposal.model_validate(fields | {"value": (fields.get("value"), tables)})
        if len(self.step.proposals) >= MAX_PROPOSALS:
            raise CallError(f"a statement may make at most {MAX_PROPOSALS} proposals")
        try:
            values.decode(proposal.message)
        except Exception as error:  # whatever is wrong with it, it came from the kernel
            raise CallError(f"the value cannot be read: {error}") from None
        cites = [self._cited(cite) for cite in proposal.cites]
        self.step.proposals.append(proposal.model_copy(update={"cites": cites}))
        return Message()

    async def tie(self, _: list[Any], tied: list[str]) -> Message:
        if len(self.step.ties) < 5:
            self.step.ties.append([name[:80] for name in tied[:10]])
        return Message()

    async def query(self, _: list[Any], prompts: list[str]) -> Message:
        self.step.free_replies += len(prompts)
        if self.mode == "live":
            return Message(await self._host.free.ask_each(prompts))
        replies = [self._host.free.stored("sub", [{"role": "user", "content": prompt}]) for prompt in prompts]
        if None in replies:
            raise CallError("this prompt was not sent the first time")
        return Message(replies)

    async def tool(self, _: list[Any], name: str, args: list[Any], kwargs: dict[str, Any]) -> Message:
        if name not in self._host.tool_docs:
            raise CallError(f"there is no tool {name!r}")
        result = await self._host.tools.call(name, args, kwargs, self.mode == "replay")
        call = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
        self.step.tool_results.append((values.shorten(f"{name}({call})", 200), _readable(result)))
        return Message(result)

    async def parsed(self, tables: list[Any], pattern: str, column: str) -> Message:
        table, flags = self._host.input.rows, _one_table(tables, _FLAGS)
        rows = np.arange(len(table)) if self.task.rows is None else positions(self.task.rows)
        if column not in table.column_names or len(flags) != len(rows):
            raise CallError("parse reads a column of the input")
        matched, undeclared = flags["matched"].to_numpy(), flags["undeclared"].to_numpy()
        left_out = rows[~matched]
        lines = _take(table[column], left_out)
        written = (
            pc.not_equal(pc.utf8_trim_whitespace(lines), "").fill_null(False).to_numpy(zero_copy_only=False)
        )
        # What lies before a slice's first match may be in the middle of the input.
        first = rows[matched.argmax()] if rows[:1].tolist() == [0] else -1
        last = rows[-1 - matched[::-1].argmax()] if rows[-1:].tolist() == [len(table) - 1] else len(table)
        dropped = np.flatnonzero(written & undeclared[~matched] & (left_out > first) & (left_out < last))

        def shown(chosen: np.ndarray) -> list[str]:
            spread = chosen[np.unique(np.linspace(0, len(chosen) - 1, min(len(chosen), 8)).astype(int))]
            return [
                f"line {left_out[at] + 1}: {values.shorten(lines[int(at)].as_py(), 200)}" for at in spread
            ]

        parse = Parse(pattern, int(matched.sum()), int(written.sum()), shown(np.flatnonzero(written)))
        self.step.parses.append(Parsed(parse, left_out, shown(dropped)))
        return Message()

    async def judge(
        self,
        tables: list[Any],
        kind: Literal["labels", "fields"],
        terms: str | list[str] | dict[str, str],
        instruction: str,
        allow_refused: bool = False,
        sampled: bool = False,
    ) -> Message:
        host, step, table = self._host, self.step, _one_table(tables, _TEXTS)
        texts, rows = table["text"], table["row"].to_numpy()
        definition = self._definition(kind, terms, instruction, texts)
        about = {"types": definition.types, "tolerance": host.run.settings["tolerance"]}
        if sampled and about["tolerance"] is None:
            raise CallError("the user asked for exact counts: use label")
        if self.mode == "survey" and host.judge.survey(self.task.parent or "", definition, texts):
            raise CallError("surveyed")
        key = (definition.id, fingerprint(texts))
        if self.mode != "live":
            judged = host.judge.read(definition, texts, self.readings.as_of.get(key))
        else:
            judged = await host.judge.judge(definition, texts, consult=self.known_definitions is not None)
            self.readings.as_of[key] = judged.as_of
        if len(texts) or not sampled:
            scope = Scope(*key, judged.as_of, self._is_located(rows, texts), sampled)
            step.scopes.append((scope, Pins(rows, judged.ids)))
        if judged.refusal:
            step.refusals.append(judged.refusal)
            if not allow_refused:
                raise CallError(
                    f"{judged.refusal}. To go on without them, unverified, pass allow_refused=True"
                )
        unsure = judged.values.is_null().to_numpy(zero_copy_only=False)
        codes = np.select([judged.ids == BLANK, judged.ids == REFUSED, unsure], [1, 2, 3]).astype(np.int8)
        states = pa.DictionaryArray.from_arrays(codes, ["judged", "blank", "refused", "unsure"])
        return Message(about, [pa.table({"value": judged.values, "state": states})])

    def _definition(
        self, kind: Literal["labels", "fields"], terms: Any, instruction: str, texts: Any
    ) -> Definition:
        context = self._host.board.context
        listed = context.definitions()
        if isinstance(terms, str):
            named = {each.name: Definition(**each.spec) for each in listed if each.spec["kind"] == kind}
            if terms not in named:
                raise CallError(
                    f"no {kind} are defined as {terms!r}; give a list or dict, or one of {list(named)}"
                )
            if not instruction:
                return named[terms]
            terms = named[terms].terms
        definition = Definition.of(kind, terms, instruction)
        if self.mode == "replay" or any(each.id == definition.id for each in listed):
            return definition
        if (known := self.known_definitions) is not None and self._host.run.settings["sharing"]:
            for each in self._host.offered_definitions():
                if each.id not in known and each.spec["terms"].keys() == definition.terms.keys():
                    known.add(each.id)
                    raise CallError(
                        f"a peer has just made the {definition_line(each)}. "
                        "If it fits your question, pass its name instead, for free; if not, repeat your call"
                    )
            known.add(definition.id)
        example = next(
            (text for text in map(flatten, texts.slice(0, 50).drop_null().to_pylist()) if text), ""
        )
        taken = [] if self.task.planned else borrowed(definition, self._host.input.rows)
        context.define(definition.id, kind, definition.spec, values.shorten(example, 120), taken)
        return definition

    def _is_located(self, rows: np.ndarray, texts: pa.ChunkedArray) -> bool:
        """Whether the index really gives positions in the input, as it does unless it was reset."""
        table = self._host.input.rows
        if not len(rows) or rows.min() < 0 or rows.max() >= len(table):
            return False
        for at in np.unique(np.linspace(0, len(rows) - 1, 20).astype(int)):
            source = " ".join(map(str, table.slice(int(rows[at]), 1).to_pylist()[0].values())).casefold()
            words = re.findall(r"\w+", (texts[int(at)].as_py() or "")[:500].casefold())
            if sum(word in source for word in words) < 0.8 * len(words):
                return False
        return True


_HANDLERS = {
    name: validate_call(getattr(Calls, name))
    for name in (
        *("setup", "names", "read", "unfold", "source", "propose"),
        *("tie", "query", "tool", "parsed", "judge"),
    )
}


def _one_table(tables: list[pa.Table], schema: pa.Schema) -> pa.Table:
    if len(tables) != 1 or not tables[0].schema.equals(schema) or tables[0].column(0).null_count:
        raise CallError("the call is malformed")
    return tables[0]


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    """The cells at these ascending positions, as text. Arrow's own `take` first joins all the chunks."""
    if not len(rows):
        return pa.chunked_array([], pa.large_string())
    wanted = np.zeros(rows[-1] + 1 - rows[0], bool)
    wanted[rows - rows[0]] = True
    return column.slice(rows[0], len(wanted)).filter(wanted).cast(pa.large_string())


def _readable(result: Any) -> str:
    """A tool's result with its strings as they are, so that they can be quoted."""
    if isinstance(result, dict):
        return "\n".join(f"{key}: {_readable(value)}" for key, value in result.items())
    return "\n".join(map(_readable, result)) if isinstance(result, list) else str(result)
