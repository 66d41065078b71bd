"""Keeping entries true to what they rest on, with no model turn."""

from dataclasses import replace

from delm_rlm import values
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.gate import numbers, replay, ties
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.trace import Readings


class Refresher:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._run, self._context = gate, gate.run, gate.run.board.context
        self._current: dict[int, Entry | None] = {}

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
        is_stale = (toolkit.is_stale(each) for each in evidence for toolkit in self._run.toolkits)
        if reads == entry.reads and not any(is_stale):
            return entry
        fresh = await self._run_again(entry, reads) if reads.keys() == entry.reads.keys() else None
        self._context.retire(entry.id)
        return fresh

    async def _run_again(self, entry: Entry, reads: dict[str, int]) -> Entry | None:
        if not entry.cells and not entry.joins:
            return None
        try:
            value, steps = await replay.reproduce(self._run, entry, Readings(reads))
        except Rejection:
            return None
        if any(step.missing for step in steps) and not entry.missing:
            return None  # the new labels lead to rows that nobody has judged yet
        decoded = values.decode(value)
        has_figures = entry.kind == "ANSWER" or any(numbers.stated(entry.gist))
        gist = f"recomputed from newer labels: {values.preview(decoded, 200)}" if has_figures else entry.gist
        tied = ties.check(decoded, steps)
        reads |= {name: number for step in steps for name, number in step.reads.items()}
        evidence = self._context.evidence([entry]) if entry.joins else [e for s in steps for e in s.evidence]
        fresh = replace(entry, reads=reads, gist=gist, shape=values.shape(decoded), ties=tied)
        return self._gate.admit(fresh, value, evidence)
