"""Inside the kernel: which rows are behind each count that an answer's code makes.

The code runs again with an index that no operation makes by itself, so a table that still has it is known to
hold those rows of the input. Whatever call turns such a table into numbers has made a figure.
"""

import ast
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from delm_rlm import values
from delm_rlm.core.in_kernel import ASIDES
from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.core.in_kernel.ledger.seen import TABLES, is_number, source_of
from delm_rlm.core.in_kernel.rerun import Program, Spec, report
from delm_rlm.toolkits.tables.kernel import parse
from delm_rlm.toolkits.tables.marked_rows import (
    GROUPS,
    MOST_CELLS,
    ROW_BITS,
    Cell,
    Key,
    by_key,
    cell_of,
    is_marked,
    marked_index,
    with_its_rows,
)

MOST_FIGURES = 12
_CALL, _SIZE = "_traced_call_", "_traced_size_"
_SLOW_SECONDS = 0.001
_kept: dict[tuple[str, int], Any] = {}


@dataclass
class Figure:
    code: str
    names: list[str] = field(default_factory=list)
    cells: dict[Key, Cell] = field(default_factory=dict)


def run(entries: list[Spec], digest: str) -> None:
    tracer = Tracer(Program(entries, digest))
    figures = list(tracer.figures.values()) if tracer.reproduces() else []
    found, tables = [], []
    for figure in figures[-MOST_FIGURES:]:
        numbers, rows = zip(*figure.cells.values(), strict=True)
        ids, cells = np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))
        if len(owners := np.unique(ids >> ROW_BITS)) <= 1:
            table = "" if DATA.only or not len(owners) else list(DATA.tables)[owners[0] - 1]
            keys = [[str(values.plain(part)) for part in key] for key in figure.cells]
            about = {"code": figure.code, "names": figure.names, "keys": keys, "values": numbers}
            found.append(about | {"table_name": table})
            tables.append(pa.table({"rows": ids % (1 << ROW_BITS), "cells": cells}))
    report(found, *tables)


class Tracer:
    def __init__(self, program: Program) -> None:
        self._program, self._depth = program, 0
        self._sites: list[tuple[str, list[str]]] = []
        """Each call's code, and the variables of the loops around it."""
        self._compiled: dict[str, CodeType] = {}
        self.figures: dict[tuple[int, int], Figure] = {}
        """Of the latest run, by the call's site and its turn there."""
        self.is_as_judged = self._wants_rows = True
        """Whoever changes a label in a run says so here."""
        self._calls = 0

    def value(self, wants_rows: bool = True) -> Any:
        self.figures, self.is_as_judged, self._wants_rows = {}, True, wants_rows
        return self._program.value(marked_index, self._compile, {_CALL: self._call, _SIZE: self._size})

    def reproduces(self) -> bool:
        """Code that looks rows up by their numbers does not."""
        with suppress(Exception):
            return self._program.reproduces(self.value())
        return False

    def _compile(self, code: str) -> CodeType:
        self._calls = 0
        if code not in self._compiled:
            tree = ast.fix_missing_locations(_Rewriter(self._sites).visit(ast.parse(code)))
            self._compiled[code] = compile(tree, "<cell>", "exec")
        return self._compiled[code]

    def _call(self, site: int, loop: Callable[[], Key], function: Any, /, *given: Any, **named: Any) -> Any:
        operands = [getattr(function, "__self__", None), *given, *named.values()]
        subject = next((each for each in operands if isinstance(each, (*TABLES, *GROUPS))), None)
        if self._depth:  # a function that pandas calls for each group is part of that call
            return function(*given, **named)
        if subject is None and function is not parse and not _is_of_pandas(function):
            return function(*given, **named)
        result = self._result(function, given, named)
        with suppress(Exception):  # what cannot be traced is no figure
            if getattr(function, "__name__", "") in ("merge", "reset_index"):
                return with_its_rows(result, function.__name__, operands, named)
            self._note(site, loop, subject, operands, result)
        return result

    def _result(self, function: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """An answer runs many times, and answers share statements, so a slow one's table is made once."""
        self._calls += 1
        step, since = (self._program.trail, self._calls), time.monotonic()
        is_pure = function is parse or _is_of_pandas(function)
        may_keep = (
            self.is_as_judged
            and is_pure
            and getattr(function, "__name__", "pop") != "pop"
            and "inplace" not in named
        )
        if may_keep and step in _kept:
            return _kept[step].copy(deep=False)
        self._depth += 1
        try:
            result = function(*given, **named)
        finally:
            self._depth -= 1
        is_slow = time.monotonic() > since + _SLOW_SECONDS
        if (
            may_keep
            and is_slow
            and isinstance(result, TABLES)
            and not any(map(callable, [*given, *named.values()]))
        ):
            _kept[step] = result.copy(deep=False)
        return result

    def _size(self, site: int, loop: Callable[[], Key], table: Any, name: str) -> Any:
        if isinstance(table, TABLES) and not self._depth:
            with suppress(Exception):
                self._note(site, loop, table, [], len(table))
        return getattr(table, name)

    def _note(
        self, site: int, loop: Callable[[], Key], subject: Any, operands: list[Any], result: Any
    ) -> None:
        table = subject if isinstance(subject, TABLES) else subject.obj
        if not is_marked(table.index) or len(self.figures) > MOST_CELLS:
            return
        if is_number(result):
            names, cells = (
                list[str](),
                {(): cell_of(result, table, table.index.to_numpy(np.int64), np.arange(len(table)))},
            )
        else:
            names, cells = by_key(subject, table, operands, result, self._wants_rows)
        if not 0 < len(cells) <= MOST_CELLS:
            return
        code, variables = self._sites[site]
        passed = {
            name: each for name, each in zip(variables, loop(), strict=True) if pd.api.types.is_scalar(each)
        }
        keyed = {(*passed.values(), *key): cell for key, cell in cells.items()}
        turn = sum(own == site for own, _ in self.figures)
        if not turn or self.figures[site, turn - 1].cells.keys() & keyed:
            self.figures[site, (turn := turn + 1) - 1] = Figure(code, [*passed, *names])
        self.figures[site, turn - 1].cells |= keyed


def _is_of_pandas(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("pandas")


class _Rewriter(ast.NodeTransformer):
    """`f(x)` becomes `call(site, lambda: loop variables, f, x)`."""

    def __init__(self, sites: list[tuple[str, list[str]]]) -> None:
        self._sites, self._variables = sites, list[str]()

    def _through(self, helper: str, code: str, *arguments: ast.expr) -> ast.Call:
        self._sites.append((code, list(self._variables)))
        loop = ast.parse(f"lambda: ({''.join(f'{name}, ' for name in self._variables)})", mode="eval").body
        return ast.Call(
            ast.Name(helper, ast.Load()), [ast.Constant(len(self._sites) - 1), loop, *arguments], []
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        code = source_of(node)
        if getattr(node.func, "id", "") in (*ASIDES, "super"):
            return node
        self.generic_visit(node)
        call = self._through(_CALL, code, node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        code = source_of(node)
        self.generic_visit(node)
        is_size = node.attr == "shape" and isinstance(node.ctx, ast.Load)
        return self._through(_SIZE, code, node.value, ast.Constant(node.attr)) if is_size else node

    def _looping(self, node: Any) -> ast.AST:
        loops, before = getattr(node, "generators", [node]), self._variables
        source = self.visit(loops[0].iter)  # it is evaluated before the variables have values
        loops[0].iter = ast.Constant(None)
        targets = (each.id for loop in loops for each in ast.walk(loop.target) if isinstance(each, ast.Name))
        self._variables = [*before, *targets]
        self.generic_visit(node)
        loops[0].iter, self._variables = source, before
        return node

    visit_For = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _looping

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.body = list(map(self.visit, node.body))
        return node
