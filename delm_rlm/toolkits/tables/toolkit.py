from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from delm_sandbox import CallError, Message
from pydantic import PositiveInt, TypeAdapter

from delm_rlm import prompts
from delm_rlm.core.board.entries import Basis
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.tasks import Payload, Ranges, Task
from delm_rlm.core.calls import BriefText, CellText, Name, Tables, one_table
from delm_rlm.core.delegation import subtask
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.run import Run
from delm_rlm.core.toolkit import Examined, Handler, KernelNames, Toolkit, Worker
from delm_rlm.core.trace import Step, Trace
from delm_rlm.ranges import size_of
from delm_rlm.toolkits.tables.evidence import Figures, Parsed
from delm_rlm.toolkits.tables.parsing import FLAGS
from delm_rlm.toolkits.tables.slices import Slices, Slicing, checked_slices
from delm_rlm.values import shorten

MOST_TRACED_ROWS = 200_000
NO_ROWS = (
    "no row was in scope. Check the pattern, and the filter's types and spelling (parsed columns are "
    "str). If there really are none, propose it again."
)


class TablesToolkit(Toolkit):
    def __init__(self, run: Run, gate: Gate) -> None:
        self._run, self._slicing = run, Slicing(run, gate)

    @staticmethod
    def prompt(run: StoredRun, may_delegate: bool) -> str:
        return prompts.render("peer_tables", may_delegate=may_delegate, has_tables=bool(run.request.tables))

    @staticmethod
    def kernel_names() -> KernelNames:
        return KernelNames(f"{__package__}.kernel", ["parse", "add_task"], sources=["parse"])

    def handlers(self) -> dict[str, Handler]:
        return {"parsed": self.parsed, "add_slices": self.add_slices}

    def workers(self) -> dict[type[Payload], Worker]:
        return {Slices: self._slicing.advance}

    async def parsed(self, trace: Trace, tables: Tables, pattern: str, column: str, table: str) -> Message:
        input, within, flags = self._run.input, trace.task.rows, one_table(tables, FLAGS)
        rows = input.tables.get(table, input).rows
        size = len(rows) if within is None else size_of(within)
        if column not in rows.column_names or len(flags) != size:
            raise CallError("parse reads a column of the input")
        trace.step.evidence.append(replace(Parsed.of(pattern, rows[column], within, flags), table_name=table))
        return Message()

    async def add_slices(
        self,
        trace: Trace,
        _: Tables,
        name: Name,
        brief: BriefText,
        cell: CellText,
        after: list[str],
        over: Ranges | None = None,
        size: PositiveInt | None = None,
        slices: list[Ranges] | None = None,
    ) -> Message:
        def task() -> Task:
            cut = checked_slices(len(self._run.input.rows), over, size, slices)
            return subtask(trace.task, name, brief, cell, after, Slices(cut, brief, cell))

        trace.step.propose(task)
        return Message()

    def check(self, trace: Trace, steps: Sequence[Step], basis: Basis) -> list[str]:
        own = [each for step in steps for each in step.evidence if isinstance(each, Parsed)]
        for lines in ("\n".join(parsed.dropped) for parsed in own if parsed.dropped):
            advice = "Widen the pattern, or declare lines that are not records with skip=."
            raise Rejection(
                "coverage", f"parse left out lines between its matches, such as:\n{lines}\n{advice}"
            )
        if own and not trace.task.rows and not any(parsed.matched for parsed in own):
            trace.warnings.once("coverage", NO_ROWS)
        return [
            f"{each.joined:,} lines do not match, and were taken for part of the record before them, "
            f"such as {shorten(each.joined_sample[0], 100)}"
            for each in (Parsed.totals(basis) if not trace.task.rows else ())
            if each.joined
        ]

    async def examine(self, answer: Examined) -> list[Figures]:
        is_small = self._run.input.size <= MOST_TRACED_ROWS
        if not (is_small and (traced := await answer.rerun(f"{__package__}.lineage"))):
            return []
        with suppress(Exception):  # it came from the kernel
            found = [
                _figures().validate_python(
                    about | {name: table[name].to_numpy() for name in ("rows", "cells")}
                )
                for about, table in zip(traced.data, traced.tables, strict=True)
            ]
            return [each for each in found if _fits(each, answer.basis.size_of(each.table_name))]
        return []

    def for_reviewer(self, basis: Basis) -> list[str]:
        totals = Parsed.totals(basis)
        samples = {
            "Left-out lines, a sample:": [line for parsed in totals for line in parsed.sample],
            "Lines that were taken for part of the record before them, a sample:": [
                line for parsed in totals for line in parsed.joined_sample
            ],
        }
        return ["\n".join([title, *lines]) for title, lines in samples.items() if lines]


@cache
def _figures() -> TypeAdapter[Figures]:
    return TypeAdapter(Figures)


def _fits(figures: Figures, size: int) -> bool:
    bounds = ((figures.rows, size), (figures.cells, len(figures.values)))
    are_within = all(at.dtype.kind == "i" and ((at >= 0) & (at < most)).all() for at, most in bounds)
    return are_within and len(figures.keys) == len(figures.values)
