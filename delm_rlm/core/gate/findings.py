"""What the ledger and the probes say of one computed value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from delm_rlm import values
from delm_rlm.core.board.entries import Entry, weakest
from delm_rlm.core.gate import numbers, typed
from delm_rlm.core.gate.flow import added_twice
from delm_rlm.core.gate.probes import ProbedValue
from delm_rlm.core.in_kernel.ledger.seen import Kind, Remark
from delm_rlm.core.rejection import Rejection, Warnings
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Step

MOST_FINDINGS = 8
COPIED = "is typed in the code, and was printed earlier"
_WARNING = re.compile(r"^(?:UserWarning|ChainedAssignmentError|SettingWithCopyWarning): .*", re.MULTILINE)


class Ledger:
    """The remarks on the statements that a value depends on."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._remarks = {each.key: each for step in steps for each in step.remarks}

    def of(self, kind: Kind) -> list[Remark]:
        return [remark for remark in self._remarks.values() if remark.kind == kind]

    def lines(self, kind: Kind) -> list[str]:
        return [remark.text for remark in self.of(kind) if remark.text]

    def numbers(self, *kinds: Kind) -> set[float]:
        return numbers.present(" ".join(remark.about for kind in kinds for remark in self.of(kind)))

    def samples(self) -> list[str]:
        return self.lines("sample") + [
            e.text for e in self.of("scaled") if ("part", e.about) in self._remarks
        ]

    def findings(self) -> list[str]:
        found = self.samples() + self.lines("finding") + self.lines("cut")
        found += [f"pandas warned: {line[:200]}" for s in self._steps for line in _WARNING.findall(s.output)]
        again = (values.shorten(step.code, 90) for step in added_twice(self._steps))
        return found + [f"`{code}` ran in two cells, and both runs count" for code in again]

    def ties(self, value: Any, warnings: Warnings | None) -> list[str]:
        """Those that the value hangs on and does not report. The peer is asked once to report them."""
        shown = values.preview(value, 100_000) if self.of("tie") else ""

        def is_named(name: str) -> bool:
            return all(re.search(rf"(?<![\w.]){re.escape(part)}(?!\w)", shown) for part in name.split(" / "))

        hidden = []
        for tie in (tie for tie in self.of("tie") if not all(map(is_named, tie.taken + tie.left))):
            if (is_in_value := any(map(is_named, tie.taken))) and warnings:
                warnings.once(
                    "ties",
                    f"{tie.text}. Report all that tie, as key_of_max does. "
                    "If the question says which to take, propose it again.",
                )
            hidden += [tie.text] * (is_in_value or tie.is_used)
        return hidden


async def observed(
    run: Run, entry: Entry, value: Any, steps: Sequence[Step], probed: ProbedValue, warnings: Warnings | None
) -> Entry:
    """The entry with its findings and ties, and no stronger than they allow. Raises Rejection."""
    ledger = Ledger(steps)
    if ledger.of("chance"):
        await probed.check_chance()
    ties, found = ledger.ties(value, warnings), ledger.findings()
    # A winner, a none or a no may well stay the same whatever changes.
    has_figure = typed.figures(values.leaves(value)) - {0}
    changes = [each for toolkit in run.toolkits for each in toolkit.probes(steps)]
    found += await probed.findings(changes if has_figure else [])
    found += await probed.on_bare_dates() if has_figure else []
    is_from_rows = not any(step.reads or step.passages for step in steps)
    if is_from_rows and has_figure and not found and await probed.ignores_rows(value):
        found.append("the value is the same whichever rows the code is given")
    status = weakest([entry.status, "estimate"]) if ledger.samples() else entry.status
    return replace(entry, ties=ties, findings=list(dict.fromkeys(found))[:MOST_FINDINGS], status=status)


async def typed_figures(
    entry: Entry, value: Any, steps: Sequence[Step], probed: ProbedValue, given: str
) -> set[float]:
    """Figures in the value that stand in its code, steer no work, and stay when the rows change."""
    steering = Ledger(steps).numbers("parameter", "factor")
    suspects = typed.figures(values.leaves(value)) & typed.figures(typed.constants(entry.code))
    if not (suspects := suspects - steering - numbers.present(given) - {0, 1, 2, 100}):
        return set()
    if not (halves := await probed.halves()):
        return {number for number in suspects if number > typed.SMALL}
    return suspects.intersection(*(typed.figures(half.leaves) for half in halves))


def on_typed(
    figures: set[float], printed: str, steps: Sequence[Step], everything: Sequence[Step], given: str
) -> list[str]:
    """Findings on numbers that were typed. Raises Rejection if a result was copied into the value."""
    if copied := {number for number in figures & typed.figures([printed]) if number > typed.SMALL}:
        advice = "was copied from earlier output. Use the variable that holds it."
        raise Rejection("derived", f"{typed.listed(copied)} {advice}")
    found = [f"the value holds {typed.listed(figures)}, which is typed in the code"] if figures else []
    ledger = Ledger(steps)
    in_sums = ledger.numbers("factor", "addend") - ledger.numbers("parameter") - numbers.present(given)
    copied = in_sums & typed.like_earlier_results(steps, everything)
    return found + [f"{typed.listed(copied)} {COPIED}"] * bool(copied)
