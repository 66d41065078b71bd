"""The host's side of the operators, `estimate` and `llm_query`."""

import re
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
from delm_sandbox import CallError, Message

from delm_rlm import prompts, values
from delm_rlm.core.board.entries import Basis, Evidence
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.view import Line
from delm_rlm.core.calls import Tables, one_table
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.replies import FreeReplies
from delm_rlm.core.run import Run
from delm_rlm.core.toolkit import Handler, KernelNames, Toolkit
from delm_rlm.core.trace import Step, Trace
from delm_rlm.toolkits.semantic import checks, operators
from delm_rlm.toolkits.semantic.borrowed import borrowed, found_in
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.semantic.job import Job, Progress
from delm_rlm.toolkits.semantic.judgements import Judgements
from delm_rlm.toolkits.semantic.labelling import Labelled, Labelling
from delm_rlm.toolkits.semantic.stored_definitions import (
    StoredDefinition,
    definition_line,
    store_definition,
    stored_definitions,
)
from delm_rlm.toolkits.semantic.texts import TEXTS, Texts, example_of, fingerprint


class SemanticToolkit(Toolkit):
    def __init__(self, run: Run, gate: Gate) -> None:
        self._run, self._progress = run, Progress(run.board.record)
        self._judgements = cache(partial(Judgements, run.board))
        self._labellings: dict[str, Labelling] = {}
        self._sliced_jobs: dict[tuple[str | None, str], Job] = {}

    @staticmethod
    def prompt(run: StoredRun, may_delegate: bool) -> str:
        about = {"tolerance": run.settings.tolerance, "size": run.request.rows}
        return prompts.render("peer_semantic", operators=operators.installed().values(), **about)

    @staticmethod
    def kernel_names() -> KernelNames:
        names = [
            *(each.name for each in operators.installed().values()),
            "estimate",
            "llm_query",
            "llm_query_batched",
        ]
        return KernelNames(f"{__package__}.kernel", names, paid=names)

    def handlers(self) -> dict[str, Handler]:
        return {each.name: self.judge for each in operators.installed().values()} | {
            "llm_query": self.llm_query
        }

    async def judge(
        self,
        trace: Trace,
        tables: Tables,
        name: str,
        terms: str | list[str] | dict[str, str],
        instruction: str,
        keyword: str | None = None,
        allow_refused: bool = False,
        sampled: bool = False,
    ) -> Message:
        table, tolerance = one_table(tables, TEXTS), self._run.settings.tolerance
        texts, rows = table["text"], table["row"].to_numpy()
        if sampled and tolerance is None:
            raise CallError("the user asked for exact counts: use label")
        kind = next((each.kind for each in operators.installed().values() if each.name == name), None)
        if not kind or keyword not in (None, kind):
            raise CallError(f"{name} has no argument {keyword!r}")
        definition = self._definition(trace, kind, terms, instruction, texts)
        labelled = await self._labelled(trace, labelling := self._labelling(definition), texts)
        if len(texts) or not sampled:
            trace.step.evidence.append(
                evidence := labelled.evidence(rows, self._is_located(rows, texts), sampled)
            )
            if trace.mode == "live":
                trace.readings.evidence.append(evidence)
        if labelled.refusal:
            trace.step.missing.append(labelled.refusal)
            if not allow_refused:
                raise CallError(
                    f"{labelled.refusal}. To go on without them, unverified, pass allow_refused=True"
                )
        result = values.encode(labelling.operator.result(labelled.series()))
        return Message(
            {"result": result.data, "terms": list(definition.terms), "tolerance": tolerance}, result.tables
        )

    async def _labelled(self, trace: Trace, labelling: Labelling, texts: pa.ChunkedArray) -> Labelled:
        definition = labelling.operator.definition.id
        if trace.mode == "live":
            self._run.board.queue.stop_holding_back()  # other questions can now share this definition
            return await labelling.judge(texts, tell_peer=trace.has_model)
        if trace.mode == "dry run":
            job = self._sliced_jobs.setdefault((trace.task.parent, definition), Job())
            if job.add(Texts(texts), labelling.judgements.caught_up()):
                trace.approvals[definition] = partial(labelling.approve, job)
                raise CallError("a dry run ends here")
        call = definition, fingerprint(texts)
        earlier = [
            e.as_of
            for e in trace.readings.evidence
            if isinstance(e, Judged) and (e.definition, e.texts) == call
        ]
        return labelling.read(texts, earlier[-1] if earlier else None)

    def _labelling(self, definition: Definition) -> Labelling:
        if definition.id not in self._labellings:
            operator, judgements = operators.operator_for(definition), self._judgements(definition.id)
            self._labellings[definition.id] = Labelling(self._run, operator, judgements, self._progress)
        return self._labellings[definition.id]

    def _definition(
        self,
        trace: Trace,
        kind: str,
        terms: str | list[str] | dict[str, str],
        instruction: str,
        texts: pa.ChunkedArray,
    ) -> Definition:
        stored = stored_definitions(self._run.board)
        if isinstance(terms, str):
            named = {s.definition.name: s.definition for s in stored.values() if s.definition.kind == kind}
            if terms not in named:
                raise CallError(
                    f"no {kind} are defined as {terms!r}; give a list or dict, or one of {list(named)}"
                )
            chosen = named[terms]
            terms, instruction = chosen.terms, instruction or chosen.instruction
        definition = operators.define(kind, terms, instruction).definition
        if trace.mode == "replay" or definition.id in stored:
            return definition
        if trace.has_model:
            for other in (each.definition for each in self._unseen(trace)):
                if other.terms.keys() == definition.terms.keys():
                    trace.shown[other.name] = ""
                    raise CallError(
                        f"a peer has just made the {definition_line(other)}. "
                        "If it fits your question, pass its name instead, for free; if not, repeat your call"
                    )
            trace.shown[definition.name] = ""
        store_definition(
            self._run.board, definition, example_of(texts), borrowed(definition, self._run.input.rows)
        )
        return definition

    def _unseen(self, trace: Trace) -> list[StoredDefinition]:
        """Definitions that a peer has not been shown, less any that quotes a row since deleted."""
        stored = stored_definitions(self._run.board) if self._run.view.shows_work_of_others() else {}
        unseen = [each for each in stored.values() if each.definition.name not in trace.shown]
        return [each for each in unseen if found_in(self._run.input.rows, each.borrowed) == each.borrowed]

    def news(self, trace: Trace) -> list[Line]:
        lines = []
        for each in self._unseen(trace):
            trace.shown[each.definition.name] = ""
            example = f"; used on texts like {each.example!r}" if each.example else ""
            lines.append(Line(f"- {definition_line(each.definition)}{example}", each.time))
        return lines

    def _is_located(self, rows: np.ndarray, texts: pa.ChunkedArray) -> bool:
        """Whether the index really gives positions in the input, as it does unless it was reset."""
        table = self._run.input.rows
        if not len(rows) or rows.min() < 0 or rows.max() >= len(table):
            return False
        for at in np.unique(np.linspace(0, len(rows) - 1, 20).astype(int)):
            source = " ".join(map(str, table.slice(int(rows[at]), 1).to_pylist()[0].values())).casefold()
            words = re.findall(r"\w+", (texts[int(at)].as_py() or "")[:500].casefold())
            if sum(word in source for word in words) < 0.8 * len(words):
                return False
        return True

    async def llm_query(self, trace: Trace, _: Tables, prompts: list[str]) -> Message:
        trace.step.evidence.append(FreeReplies(len(prompts)))
        if trace.mode == "live":
            return Message(await self._run.replies.ask_each(prompts))
        replies = [
            self._run.replies.stored("sub", [{"role": "user", "content": prompt}]) for prompt in prompts
        ]
        if None in replies:
            raise CallError("this prompt was not sent the first time")
        return Message(replies)

    def check(self, trace: Trace, steps: Sequence[Step], basis: Basis) -> list[str]:
        stored = stored_definitions(self._run.board)
        used = [
            stored[id].definition
            for id in dict.fromkeys(e.definition for e in basis.of(Judged))
            if id in stored
        ]
        checks.check(trace, steps, basis, [term for definition in used for term in definition.terms])
        # A definition that the code spells out need not be shown twice.
        code = "".join(entry.code for entry in basis.entries)
        names = sorted({f"{operators.installed()[definition.kind].name}()" for definition in used})
        lines = [f"{' and '.join(names)}: a model judges every text that is passed"] * bool(names)
        return lines + [definition_line(definition) for definition in used if definition.name in code]

    def is_stale(self, evidence: Evidence) -> bool:
        if not isinstance(evidence, Judged):
            return False
        return self._judgements(evidence.definition).has_superseded(evidence)
