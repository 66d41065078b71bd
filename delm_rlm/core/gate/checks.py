"""The way of one cell's drafts through the checks, cheapest first."""

import ast
import inspect
import re
from dataclasses import replace
from typing import Any

from delm_rlm import values
from delm_rlm.concurrency import all_of
from delm_rlm.core.board.entries import NOTE_KINDS, Basis, Entry, Quote
from delm_rlm.core.board.tasks import Cell
from delm_rlm.core.gate import derived, gist, quotes, replay, review, ties
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.gate.flow import Flow
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Step, by_cell
from delm_rlm.inputs.preview import columns_of, sample_row


async def check_by_user(run: Run, number: int, value: Any) -> None:
    question = run.questions[number].text
    for rule in run.checks:
        try:
            verdict = rule(question, value)
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception as error:  # a rule that cannot read the value has not passed it
            verdict = f"{type(error).__name__}: {error}"
        if isinstance(verdict, str) or not (verdict is None or verdict):
            raise Rejection("user", values.shorten(verdict or f"it fails the rule {rule.__name__}.", 800))


class Checks:
    def __init__(self, run: Run, notebook: Notebook) -> None:
        self._run, self._notebook, self._trace = run, notebook, notebook.trace
        self._task, self._context = notebook.trace.task, run.board.context
        sources = {name for each in run.kernel_names() for name in each.sources}
        self._flow = Flow(notebook.steps, run.reserved_names(), sources)
        # Numbers can be copied from the shared context as from an earlier cell.
        earlier = [step.output for step in notebook.steps if step.cell != notebook.steps[-1].cell]
        self._seen = "\n".join([*self._trace.shown.values(), *earlier])

    async def apply(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            with draft.checking():
                self._before_replay(draft)
        computed = [draft for draft in drafts if draft.steps]
        again = await replay.check_drafts(self._run, self._trace, computed, self._flow.steps)

        async def finish(draft: Draft) -> None:
            with draft.checking():
                await self._after_replay(draft, [again[step] for step in draft.steps])

        await all_of(*(finish(draft) for draft in drafts if not draft.rejection))

    def _before_replay(self, draft: Draft) -> None:
        """Find the statements that a computed value depends on, and apply the rules that only read code."""
        if draft.step.error:
            raise Rejection("replay", "the statement that proposed it failed.")
        if draft.entry.kind in NOTE_KINDS:
            return
        steps = self._flow.needed(draft.step)
        origin = derived.origin_of(draft.proposal, self._flow, steps)
        if origin.derived or not draft.proposal.cites:
            derived.check(origin, self._seen, draft.asked, self._trace.warnings)
            replay.check_chance(self._flow.trees[step] for step in steps)
            draft.steps = steps

    async def _after_replay(self, draft: Draft, steps: list[Step]) -> None:
        is_note = draft.entry.kind in NOTE_KINDS
        draft.rest_on(self._notebook.steps if is_note else steps)
        entry = self._cited(draft, replace(draft.entry, cells=by_cell(draft.steps), proposal=draft.position))
        beneath = self._context.beneath(entry)
        basis = Basis(
            [*beneath, entry], [*self._context.evidence(beneath), *draft.evidence], len(self._run.input.rows)
        )
        for_reviewer = []
        if steps:
            for failure in (failure for step in steps for failure in step.failures):
                raise Rejection("coverage", f"a call failed and the code went on without it: {failure}")
            for_reviewer = [
                line for each in self._run.toolkits for line in each.check(self._trace, steps, basis)
            ]
            entry = replace(entry, ties=ties.check(draft.value, steps, self._trace.warnings))
        draft.entry = replace(entry, missing=self._missing(entry))
        rests_on = replace(basis, entries=[*beneath, draft.entry]).describe()
        self._check_gist(draft, beneath, rests_on)
        if draft.question is not None:
            await check_by_user(self._run, draft.question, draft.value)
        is_planned = self._task.rows is not None or isinstance(self._task.payload, Cell)
        if not steps or (draft.is_result and not is_planned):
            await self._review(draft, beneath, rests_on + for_reviewer)

    def _missing(self, entry: Entry) -> list[str]:
        """Rows that were refused stay missing even if later code steps around them."""
        missing = [why for step in self._notebook.steps for why in step.missing]
        named = {
            getattr(n, "attr", None) or getattr(n, "value", None) for n in ast.walk(syntax_tree(entry.code))
        }
        ambiguous = [message for column, message in self._run.input.ambiguous.items() if column in named]
        return [*missing[-1:], *ambiguous]

    def _cited(self, draft: Draft, entry: Entry) -> Entry:
        if not draft.proposal.cites:
            return entry
        listed = {each.name: each.id for each in self._run.view.entries(self._task)}
        names = {
            cite: re.sub(r"""^shared\[["'](.*)["']\]$""", r"\1", cite) if isinstance(cite, str) else ""
            for cite in draft.proposal.cites
        }
        own = {p.name for step in self._notebook.steps for p in step.proposals if draft.steps and p.name}
        words: list[str | Quote] = [
            cite for cite, name in names.items() if name not in listed and name not in own
        ]
        read = [passage for step in self._notebook.steps for passage in step.passages]
        if entry.kind in NOTE_KINDS:
            read += [("a cell's output", output) for output in self._printed()]
        found = quotes.check(words, self._run.input, read)
        reads = entry.reads | {name: listed[name] for name in names.values() if name in listed}
        return replace(
            entry, quotes=found, reads=reads, status="supported" if found or not draft.steps else entry.status
        )

    def _printed(self) -> list[str]:
        """Errors, and output that came from the input: a cell can print anything that it likes."""
        flow = self._flow
        real = [
            s.output for s in flow.steps if s.output and derived.Origins(flow, flow.needed(s)).last.derived
        ]
        return [*real, *(step.error for step in self._notebook.steps if step.error)]

    def _check_gist(self, draft: Draft, beneath: list[Entry], rests_on: list[str]) -> None:
        entry = draft.entry
        if draft.proposal.kind != "ANSWER":
            gist.check_length(entry.gist)
        elif draft.steps:
            return None
        evidence = [draft.asked, *rests_on, *(q.text for each in [*beneath, entry] for q in each.quotes)]
        evidence += [each.code for each in beneath] + [
            _without_gists(entry.code),
            str(len(self._run.input.rows)),
        ]
        if draft.steps:
            return gist.check_numbers(entry.gist, [*evidence, gist.numbers_of(draft.value)])
        evidence += [
            gist.numbers_of(values.decode(self._context.value(number))) for number in entry.reads.values()
        ]
        if entry.kind in NOTE_KINDS:
            evidence += [
                *self._printed(),
                *(_without_gists(step.code) for step in self._notebook.steps if not step.output),
            ]
        return gist.check_numbers(values.as_text(draft.value), evidence)

    async def _review(self, draft: Draft, beneath: list[Entry], rests_on: list[str]) -> None:
        entry, entries = draft.entry, [*beneath, draft.entry]
        code = [each for each in dict.fromkeys(each.code for each in entries) if each]
        cited = [] if draft.steps else [each for each in beneath if each.id in entry.reads.values()]
        trajectory = [step for step in self._notebook.steps if step is not draft.step][-12:]
        await review.check(
            self._run.replies,
            "code" if draft.steps else "claim",
            asked=draft.asked,
            kind=entry.kind,
            number=draft.proposal.question,
            value=values.preview(draft.value, 800 if draft.steps else 4000),
            shape=entry.shape,
            columns=columns_of(self._run.input),
            row=sample_row(self._run.input),
            code=[values.shorten(each, 6000) for each in code],
            figures=rests_on,
            quotes=[quote for each in reversed(entries) for quote in each.quotes][:30],
            cited=[(each, values.preview(values.decode(self._context.value(each.id)))) for each in cited],
            steps=trajectory if entry.kind in NOTE_KINDS else [],
            shorten=values.shorten,
        )


def _without_gists(code: str) -> str:
    """A gist is written in the code, but cannot vouch for itself."""
    tree = syntax_tree(code)
    strings = {id(n) for call in ast.walk(tree) if isinstance(call, ast.Call) for n in _prose(call)}
    constants = (n for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in strings)
    return " ".join(str(n.value) for n in constants if not isinstance(n.value, str) or " " not in n.value)


def _prose(call: ast.Call) -> list[ast.AST]:
    match call:
        case ast.Call(ast.Name("share"), arguments, keywords):
            gists = [*arguments[2:], *(keyword.value for keyword in keywords if keyword.arg == "gist")]
            return [node for each in gists for node in ast.walk(each)]
        case ast.Call(ast.Name("note")):
            return list(ast.walk(call))
    return []
