"""The host's side of the operators, `estimate` and `llm_query`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import pyarrow as pa
from delm_sandbox import CallError, Message
from pydantic import Field

from delm_rlm import prompts, values
from delm_rlm.core.board.entries import Basis, Evidence
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.view import Line
from delm_rlm.core.calls import Tables, one_table
from delm_rlm.core.gate.findings import Ledger
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.in_kernel.ledger.seen import Remark
from delm_rlm.core.replies import FreeReplies
from delm_rlm.core.run import Run
from delm_rlm.core.toolkit import Examined, Handler, KernelNames, Toolkit
from delm_rlm.core.trace import Step, Trace
from delm_rlm.toolkits.semantic import checks, operators
from delm_rlm.toolkits.semantic.borrowed import borrowed
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import DOUBTFUL, Chosen, Judged, scopes
from delm_rlm.toolkits.semantic.job import Job
from delm_rlm.toolkits.semantic.kernel import OTHER_LABELS
from delm_rlm.toolkits.semantic.labelling import Labelled, Labelling, Labellings
from delm_rlm.toolkits.semantic.neighbours import MOST_NEIGHBOURS
from delm_rlm.toolkits.semantic.offering import Offering
from delm_rlm.toolkits.semantic.operators import picks_a_term
from delm_rlm.toolkits.semantic.stored_definitions import (
    definition_line,
    store_definition,
    stored_definitions,
)
from delm_rlm.toolkits.semantic.sway import Sway, comparable
from delm_rlm.toolkits.semantic.texts import TEXTS, Asked
from delm_rlm.toolkits.semantic.themes import find
from delm_rlm.toolkits.tables.evidence import Figures, Parsed


class SemanticToolkit(Toolkit):
    def __init__(self, run: Run, gate: Gate) -> None:
        self._run, self._labelling, self._offering = run, Labellings(run), Offering(run)
        self._themes: dict[str, str] = {}
        """The name of the latest definition that was found, by what it is about."""
        self._incomplete: dict[tuple[str, str], list[Step]] = {}
        self._sliced_jobs: dict[tuple[str | None, str], Job] = {}

    @staticmethod
    def prompt(run: StoredRun, may_delegate: bool) -> str:
        about = {"tolerance": run.settings.tolerance, "size": run.request.rows, "tools": run.request.tools}
        return prompts.render("peer_semantic", operators=operators.installed().values(), **about)

    @staticmethod
    def names() -> list[str]:
        """Without `themes`, which a user's tool of that name replaces."""
        return [
            *(each.name for each in operators.installed().values()),
            "estimate",
            "llm_query",
            "llm_query_batched",
        ]

    def kernel_names(self) -> KernelNames:
        names = self.names() + ["themes"] * ("themes" not in self._run.stored.request.tools)
        return KernelNames(f"{__package__}.kernel", names, paid=names)

    def handlers(self) -> dict[str, Handler]:
        return {each.name: self.judge for each in operators.installed().values()} | {
            "llm_query": self.llm_query,
            "themes": self.themes,
            "misused": self.misused,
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
        neighbours: Annotated[int, Field(ge=0, le=MOST_NEIGHBOURS)] = 0,
    ) -> Message:
        sent, tolerance = one_table(tables, TEXTS), self._run.settings.tolerance
        texts, rows = sent["text"], sent["row"].to_numpy()
        if sampled and tolerance is None:
            raise CallError("the user asked for exact counts: use label")
        kind = next((each.kind for each in operators.installed().values() if each.name == name), None)
        if not kind or keyword not in (None, kind):
            raise CallError(f"{name} has no argument {keyword!r}")
        definition = self._offering.chosen(trace, kind, terms, instruction, asked := Asked(texts, neighbours))
        labelled = await self._labelled(trace, labelling := self._labelling(definition), asked)
        if trace.probed is None and (len(texts) or not sampled):
            table, located, cut_to = checks.locate(self._run.input, rows, texts)
            evidence = replace(
                labelled.evidence(rows, located, sampled), table_name=table, neighbours=neighbours
            )
            trace.step.evidence.append(evidence)
            if trace.mode == "live":
                trace.readings.evidence.append(evidence)
            if trace.is_watched and not sampled:
                labels = labelled.values if labelling.operator.picks_a_term else None
                trace.step.remarks += checks.remarks_on(labels, cut_to, labelled.texts)
        call = labelled.definition, labelled.texts
        for step in [] if labelled.refusal else self._incomplete.pop(call, []):
            if step.error:  # for want of rows that have been judged now
                step.missing.clear()
        if labelled.refusal:
            trace.step.missing.append(labelled.refusal)
            if not allow_refused:
                self._incomplete.setdefault(call, []).append(trace.step)
                raise CallError(
                    f"{labelled.refusal}. To go on without them, unverified, pass allow_refused=True"
                )
        result = values.encode(labelling.operator.result(labelled.series()))
        about = {"terms": list(definition.terms), "picks_a_term": labelling.operator.picks_a_term}
        about |= {"definition": definition.name, "tolerance": tolerance}
        doubts = pa.table({"doubtful": labelled.standings == DOUBTFUL})
        return Message({"result": result.data} | about, [*result.tables, doubts])

    async def _labelled(self, trace: Trace, labelling: Labelling, asked: Asked) -> Labelled:
        definition = labelling.operator.definition.id
        if trace.mode == "live":
            self._run.board.queue.stop_holding_back()  # other questions can now share this definition
            return await labelling.judge(asked, tell_peer=trace.has_model)
        if trace.mode == "dry run":
            job = self._sliced_jobs.setdefault((trace.task.parent, definition), Job())
            if labelling.add_to(job, asked.texts()):
                trace.approvals[definition] = partial(labelling.approve, job)
                raise CallError("a dry run ends here")
        earlier = [e for e in trace.readings.evidence if isinstance(e, Judged) and e.definition == definition]
        if trace.probed:  # its texts may be in no earlier call, so it reads as the latest one did
            return labelling.read(asked, max((each.as_of for each in earlier), default=None))
        hashed = asked.fingerprint
        return labelling.read(
            asked, next((each.as_of for each in earlier[::-1] if each.texts == hashed), None)
        )

    async def themes(
        self, trace: Trace, tables: Tables, about: Annotated[str, Field(max_length=2000)]
    ) -> Message:
        """The name of their definition, which the kernel then labels by."""
        run, asked = self._run, Asked(one_table(tables, TEXTS)["text"])
        key = values.digest("themes", run.stored.models, about, asked.fingerprint)
        if trace.task.rows is not None:
            raise CallError("themes needs all the rows in one call, and not a slice")
        if not (name := run.board.record.reply(key)) and trace.mode == "live":
            found = (await find(run, self._labelling, asked, about)).definition
            store_definition(run.board, found, asked, borrowed(found, run.input, run.board.record.turns()))
            run.board.record.add_reply(key, name := found.name)
        if not (name := name or (self._themes.get(about) if trace.probed else None)):
            raise CallError("no themes were found in these texts the first time")
        self._themes[about] = name
        return Message(name)

    def news(self, trace: Trace) -> list[Line]:
        return self._offering.news(trace)

    async def llm_query(self, trace: Trace, _: Tables, prompts: list[str]) -> Message:
        trace.step.evidence.append(FreeReplies(len(prompts)))
        trace.step.remarks.append(Remark("finding", "replies", "it rests on a model's free-form replies"))
        if trace.mode == "live":
            return Message(await self._run.replies.ask_each(prompts))
        replies = [
            self._run.replies.stored("sub", [{"role": "user", "content": prompt}]) for prompt in prompts
        ]
        if None in replies:
            raise CallError("this prompt was not sent the first time")
        return Message(replies)

    async def misused(self, trace: Trace, _: Tables, problem: str) -> Message:
        """A call that its kernel side could not make has failed like any other."""
        trace.step.failures.append(problem[:500])
        return Message()

    def check(self, trace: Trace, steps: Sequence[Step], basis: Basis) -> list[str]:
        used = self._definitions(basis.evidence)
        misspelt = checks.misspelt(
            basis.entries[-1].code, [list(each.terms) for each in used if picks_a_term(each)]
        )
        return [*checks.check(trace, steps, basis), *misspelt, *self._offering.preferred.findings(used)]

    def probes(self, steps: Sequence[Step]) -> list[tuple[Sequence[str], str]]:
        used = self._definitions(each for step in steps for each in step.evidence if not _is_empty(each))
        unmoved = "the value ignores the labels: it is the same with random ones"
        return [(OTHER_LABELS, unmoved)] * any(map(picks_a_term, used))

    async def examine(self, answer: Examined) -> list[Evidence]:
        return [*_reasons(answer), *await self._sway(answer)]

    async def _sway(self, answer: Examined) -> list[Sway]:
        calls = answer.basis.of(Judged)
        if not any(map(picks_a_term, self._definitions(calls))):
            return []
        others = []
        if any(call.standings is None or DOUBTFUL in call.standings for call in calls):
            turned = await answer.rerun(f"{__package__}.turning")
            if not turned or not isinstance(others := turned.data, list):
                return []
        figures = [each for each in answer.found if isinstance(each, Figures)]
        return [Sway.of(comparable(answer.value), others, answer.basis.entries[-1].code, figures)]

    def closed_sets(self, trace: Trace) -> list[Sequence[str]]:
        used = self._definitions(trace.readings.evidence)
        if trace.readings.entries:  # one of them may hold labels
            used = [each.definition for each in stored_definitions(self._run.board).values()] + used
        return [list(definition.terms) for definition in used if picks_a_term(definition)]

    def _definitions(self, evidence: Iterable[Evidence]) -> list[Definition]:
        ids = dict.fromkeys(each.definition for each in evidence if isinstance(each, Judged))
        stored = stored_definitions(self._run.board) if ids else {}
        return [stored[id].definition for id in ids if id in stored]

    def for_reviewer(self, basis: Basis) -> list[str]:
        used = self._definitions(basis.evidence)
        # A definition that the code spells out need not be shown twice.
        code = "".join(entry.code for entry in basis.entries)
        names = sorted({f"{operators.installed()[definition.kind].name}()" for definition in used})
        lines = [f"{' and '.join(names)}: a model judges each text passed, on the texts' index"] * bool(names)
        return lines + [definition_line(definition) for definition in used if definition.name in code]

    def is_stale(self, evidence: Evidence) -> bool:
        if not isinstance(evidence, Judged):
            return False
        return self._labelling.judgements(evidence.definition).has_superseded(evidence)


def _reasons(answer: Examined) -> Iterator[Chosen]:
    """The last step that left just so many rows as were judged."""
    lines, basis = Ledger(answer.steps).lines("rows"), answer.basis
    for scope in scopes(basis):
        whole = [basis.size_of(scope.table_name), *(each.matched for each in Parsed.totals(basis))]
        if (size := len(scope.judgements)) < min(whole) and not scope.sampled:
            steps = (line.partition(" turns ")[0] for line in lines if line.endswith(f" rows into {size:,}"))
            yield Chosen(f"took only the rows that {next(steps, 'its code')} selects")


def _is_empty(evidence: Evidence) -> bool:
    return isinstance(evidence, Judged) and not len(evidence.rows)
