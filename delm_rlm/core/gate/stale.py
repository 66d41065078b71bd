"""Keeping entries true to what they rest on, with no model turn."""

import ast
from dataclasses import replace

from delm_rlm import values
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.premises import broken
from delm_rlm.core.gate import findings, replay, rerun, typed
from delm_rlm.core.gate.flow import without_asides
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.gate.probes import Probes
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Readings, Step


class Refresher:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._run, self._context = gate, gate.run, gate.run.board.context
        self._current: dict[int, Entry | None] = {}
        self._timely: set[int] = set()
        """Entries that have read the clock, and have given the same value again."""

    async def refresh_listed(self) -> None:
        """An entry that is retired may uncover an older one of its name."""
        while unchecked := [entry for entry in self._context.listed() if entry.id not in self._current]:
            for entry in unchecked:
                await self.current(entry)

    def look_anew(self) -> None:
        """After work that may have changed labels."""
        self._current.clear()

    async def current(self, entry: Entry) -> Entry | None:
        """The entry itself, or the one that replaces it. None if it cannot be made again."""
        if entry.id not in self._current:
            self._current[entry.id] = await self._refresh(entry)
        return self._current[entry.id]

    async def _refresh(self, entry: Entry) -> Entry | None:
        beneath = {
            name: await self.current(self._context.get(number)) for name, number in entry.reads.items()
        }
        reads = {name: each.id for name, each in beneath.items() if each}
        evidence = self._context.evidence([entry])
        is_stale = reads != entry.reads or any(
            toolkit.is_stale(each) for each in evidence for toolkit in self._run.toolkits
        )
        if not is_stale and (entry.id in self._timely or not broken(entry.premises, self._run.stored.facts)):
            return entry
        fresh = await self._run_again(entry, reads, is_stale) if reads.keys() == entry.reads.keys() else None
        if fresh is not entry:
            self._context.retire(entry.id)
        return fresh

    async def _run_again(self, entry: Entry, reads: dict[str, int], is_stale: bool) -> Entry | None:
        is_copied = any(findings.COPIED in finding for finding in entry.code_findings)
        if (is_copied and is_stale) or not (entry.cells or entry.joins):
            return None
        try:
            async with replay.reproduced(self._run, entry, Readings(reads), watched=True) as (value, clean):
                decoded, steps, fresh = values.decode(value), list(clean.steps), entry
                is_same = values.same(value, self._context.value(entry.id))
                if is_same and not is_stale and self._has_same_scope(entry, steps):
                    self._timely.add(entry.id)
                    return entry
                if steps:
                    probed = Probes(self._run, clean).of(steps[-1], entry.proposal)
                    fresh = await findings.observed(self._run, entry, decoded, steps, probed, None)
                reads |= {name: number for step in steps for name, number in step.reads.items()}
                fresh = replace(fresh, reads=reads, shape=values.shape(decoded))
                evidence = [each for step in steps for each in step.evidence]
                evidence = self._context.evidence([entry]) if entry.joins else evidence
                if entry.kind == "ANSWER":
                    evidence += await rerun.examine(
                        self._run, clean, self._context.basis(fresh, evidence), decoded, steps
                    )
        except Rejection:
            return None
        if any(step.missing for step in steps) and not entry.missing:
            return None  # the new labels lead to rows that nobody has judged yet
        if not is_same:
            if is_copied or (typed.is_prose(decoded, entry.code, "") and entry.status == "supported"):
                return None  # it was written for the old figures
            fresh = replace(fresh, gist=f"computed again: {values.preview(decoded, 200)}{_route(entry)}")
        timed = self._run.stored.premises(*entry.premises.keys() & {"clock"})
        return self._gate.admit(replace(fresh, premises=entry.premises | timed), value, evidence)

    def _has_same_scope(self, entry: Entry, steps: list[Step]) -> bool:
        now = [each for step in steps for each in step.evidence]
        then = self._context.evidence([entry])
        return self._context.basis_of([entry], now).scope() == self._context.basis_of([entry], then).scope()


def _route(entry: Entry) -> str:
    """What it is, in place of the old words: its last statement, less its gist."""
    if entry.kind != "VALUE" or not entry.cells:
        return ""
    statement = ast.unparse(without_asides(syntax_tree(entry.cells[-1][-1])))
    return f", by {values.shorten(' '.join(statement.split()), 160)}"
