"""The way of one cell's drafts through the checks, cheapest first."""

import ast
import inspect
import re
from dataclasses import replace
from typing import Any

from delm_rlm import values
from delm_rlm.concurrency import all_of
from delm_rlm.core.board.entries import NOTE_KINDS, Basis, Entry, Quote, weakest
from delm_rlm.core.gate import findings, gist, quotes, replay, rerun, review, typed
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.gate.flow import Flow
from delm_rlm.core.gate.probes import ProbedValue, Probes
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Step, by_cell

# Where no probe can tell, these are taken to reach every column.
_UNNAMED_ROUTES = {
    *("iloc", "iat", "columns", "values", "to_numpy", "to_dict", "to_csv", "itertuples", "iterrows", "items"),
    *("context", "filter", "select_dtypes", "getattr", "apply", "T"),
}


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

    async def apply(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            with draft.checking():
                self._find_steps(draft)
        computed = [draft for draft in drafts if draft.steps]
        async with replay.replayed(self._run, self._trace, computed, self._flow.steps) as (clean, again):
            probes = Probes(self._run, clean)
            for draft in (draft for draft in drafts if not draft.rejection):
                with draft.checking():
                    self._rest_on(draft, [again[step] for step in draft.steps])
                    if draft.steps:
                        await self._watch(draft, probes.of(again[draft.step], draft.position))
            for draft in computed:
                if draft.entry.kind == "ANSWER" and not draft.rejection:
                    draft.evidence += await rerun.examine(
                        self._run, clean, self._basis(draft), draft.value, draft.steps
                    )

        async def finish(draft: Draft) -> None:
            with draft.checking():
                await self._judge(draft)

        await all_of(*(finish(draft) for draft in drafts if not draft.rejection))

    def _find_steps(self, draft: Draft) -> None:
        """The statements that a computed value depends on. Prose has none."""
        if draft.step.error:
            raise Rejection("replay", "the statement that proposed it failed.")
        if draft.entry.kind in NOTE_KINDS:
            return
        if self._flow.reads_data(draft.step):
            draft.steps = self._flow.needed(draft.step)
        elif not draft.proposal.cites:
            raise _typed_in()

    def _rest_on(self, draft: Draft, replayed: list[Step]) -> None:
        for failure in (failure for step in replayed for failure in step.failures):
            raise Rejection("coverage", f"a call failed and the code went on without it: {failure}")
        draft.rest_on(self._notebook.steps if draft.entry.kind in NOTE_KINDS else replayed)
        entry = self._cited(draft, replace(draft.entry, cells=by_cell(draft.steps), proposal=draft.position))
        # Code can read the clock again. What a model has made of the time that it was shown cannot be redone.
        timed = ["clock"] * any(step.has_read_clock for step in draft.steps)
        for step in self._notebook.steps:
            if (step.shows_time and step.cell < draft.step.cell) or (step.has_read_clock and not draft.steps):
                timed.append("run")
        premises = entry.premises | self._run.stored.premises(*timed)
        # Rows that were refused stay missing even if later code steps around them.
        missing = [why for step in self._notebook.steps for why in step.missing]
        draft.entry = replace(entry, missing=missing[-1:], premises=premises)

    def _basis(self, draft: Draft) -> Basis:
        return self._context.basis(draft.entry, draft.evidence)

    async def _watch(self, draft: Draft, probed: ProbedValue) -> None:
        """The hard rules on a computed value, and its findings."""
        steps, warnings, basis = draft.steps, self._trace.warnings, self._basis(draft)
        found = [line for each in self._run.toolkits for line in each.check(self._trace, steps, basis)]
        entry = await findings.observed(self._run, draft.entry, draft.value, steps, probed, warnings)
        given = "\n".join([draft.asked, *(quote.text for quote in entry.quotes)])
        figures = await findings.typed_figures(entry, draft.value, steps, probed, given)
        if figures and not entry.reads and await probed.ignores_rows(draft.value):
            raise _typed_in()
        # Numbers can be copied from the shared context as from an earlier cell.
        earlier = [step.output for step in self._notebook.steps if step.cell < draft.step.cell]
        printed = "\n".join([*self._trace.shown.values(), *earlier])
        found += findings.on_typed(figures, printed, steps, self._notebook.steps, given)
        found += self._flow.put_back(steps)
        names = [name for each in self._run.closed_sets(self._trace) for name in each]
        names += [
            name for each in self._run.input.each_table for name in (each.name, *each.rows.column_names)
        ]
        if typed.is_prose(draft.value, entry.code, " ".join([given, *names])):
            if figures:
                raise Rejection("derived", f"its figure {typed.listed(figures)} is typed in. Compute it.")
            draft.is_prose, entry = True, replace(entry, status=weakest([entry.status, "supported"]))
        missing = [*entry.missing, *await self._ambiguous(entry, probed)]
        draft.entry = replace(entry, code_findings=found, missing=missing)

    async def _ambiguous(self, entry: Entry, probed: ProbedValue) -> list[str]:
        """The messages of such columns that the code names, or reaches in any other way."""
        columns = [each for table in self._run.input.each_table for each in table.ambiguous.items()]
        nodes = ast.walk(syntax_tree(entry.code)) if columns else ()
        words = {
            str(getattr(n, "attr", None) or getattr(n, "id", None) or getattr(n, "value", "")) for n in nodes
        }
        reached = []
        for number, (name, message) in enumerate(columns):
            moves = name in words or await probed.moves(
                f"ambiguous {number} swapped", f"ambiguous {number} blank"
            )
            may_move = moves is None and (words & _UNNAMED_ROUTES or name in entry.code)
            reached += [message] * bool(moves or may_move)
        return reached

    async def _judge(self, draft: Draft) -> None:
        basis = self._basis(draft)
        self._check_gist(draft, basis)
        if draft.question is not None:
            await check_by_user(self._run, draft.question, draft.value)
        await review.of_draft(self._run, self._notebook, draft, basis)

    def _cited(self, draft: Draft, entry: Entry) -> Entry:
        """What an answer puts in quotation marks is checked like what it cites."""
        texts = [leaf for leaf in values.leaves(draft.value) if isinstance(leaf, str)]
        written = typed.typed_texts(draft.value, entry.code) if draft.steps else texts
        inline = [each for each in typed.quoted(written) if not quotes.find(each, draft.asked)]
        if not (cites := [*draft.proposal.cites, *inline * (entry.kind == "ANSWER")]):
            return entry
        listed = {each.name: each.id for each in self._run.view.entries(self._task)}
        names = {
            cite: re.sub(r"""^shared\[["'](.*)["']\]$""", r"\1", cite) if isinstance(cite, str) else ""
            for cite in cites
        }
        own = {p.name for step in self._notebook.steps for p in step.proposals if draft.steps and p.name}
        words: list[str | Quote] = [
            cite for cite, name in names.items() if name not in listed and name not in own
        ]
        read = [passage for step in self._notebook.steps for passage in step.passages]
        if entry.kind in NOTE_KINDS:
            read += [("a cell's output", output) for output in self._printed()]
        found = list(dict.fromkeys(quotes.check(words, self._run.input, read)))
        reads = entry.reads | {name: listed[name] for name in names.values() if name in listed}
        return replace(
            entry, quotes=found, reads=reads, status="supported" if found or not draft.steps else entry.status
        )

    def _printed(self) -> list[str]:
        """Errors, and output that came from the input: a cell can print anything that it likes."""
        real = [s.output for s in self._flow.steps if s.output and self._flow.reads_data(s, asides=True)]
        return [*real, *(step.error for step in self._notebook.steps if step.error)]

    def _check_gist(self, draft: Draft, basis: Basis) -> None:
        entry = draft.entry
        if draft.proposal.kind != "ANSWER":
            gist.check_length(entry.gist)
        elif draft.steps:
            return None
        cited = [quote.text for each in basis.entries for quote in each.quotes]
        evidence = [draft.asked, *basis.describe(), *cited, *(each.code for each in basis.entries[:-1])]
        evidence += [_settings(entry.code), *map(str, [basis.input_rows, *basis.tables.values()])]
        if draft.steps:
            gist.check_names(entry.gist, draft.value, self._run.input, self._run.closed_sets(self._trace))
            return gist.check_numbers(entry.gist, [*evidence, gist.numbers_of(draft.value)])
        evidence += [
            gist.numbers_of(values.decode(self._context.value(number))) for number in entry.reads.values()
        ]
        if entry.kind in NOTE_KINDS:
            silent = (step.code for step in self._notebook.steps if not step.output)
            evidence += [*self._printed(), *map(_settings, silent)]
        return gist.check_numbers(values.as_text(draft.value), [*evidence, gist.totals(cited)])


def _typed_in() -> Rejection:
    return Rejection(
        "derived",
        "the value was typed in, not computed. Pass a variable computed from rows, context or shared; "
        "for a reading of the text, pass cites=[exact quotes].",
    )


def _settings(code: str) -> str:
    """The constants that a gist may repeat. It is written in the code too, but cannot vouch for itself."""
    return " ".join(str(each) for each in typed.constants(code) if " " not in str(each))
