"""Inside the kernel: which rows are behind each count that an answer's code makes.

The code runs again with an index that no operation makes by itself, so a table that still has it is known to
hold those rows of the input. Whatever call turns such a table into numbers has made a figure.
"""

import ast
import time
from collections.abc import Callable, Mapping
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

MOST_FIGURES, MOST_CELLS = 12, 2000
_ROW_BITS = 47
_CALL, _SIZE = "_traced_call_", "_traced_size_"
_GROUPS = (pd.api.typing.DataFrameGroupBy, pd.api.typing.SeriesGroupBy, pd.api.typing.Resampler)
_SLOW_SECONDS = 0.001
_kept: dict[tuple[str, int], Any] = {}
Key = tuple[Any, ...]
Cell = tuple[float, np.ndarray]
"""A number, and the index of its rows."""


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
        if len(owners := np.unique(ids >> _ROW_BITS)) <= 1:
            table = "" if DATA.only or not len(owners) else list(DATA.tables)[owners[0] - 1]
            keys = [[str(values.plain(part)) for part in key] for key in figure.cells]
            about = {"code": figure.code, "names": figure.names, "keys": keys, "values": numbers}
            found.append(about | {"table_name": table})
            tables.append(pa.table({"rows": ids % (1 << _ROW_BITS), "cells": cells}))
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
        return self._program.value(_marked_index, self._compile, {_CALL: self._call, _SIZE: self._size})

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
        subject = next((each for each in operands if isinstance(each, (*TABLES, *_GROUPS))), None)
        if self._depth:  # a function that pandas calls for each group is part of that call
            return function(*given, **named)
        if subject is None and function is not parse and not _is_of_pandas(function):
            return function(*given, **named)
        result = self._result(function, given, named)
        with suppress(Exception):  # what cannot be traced is no figure
            if getattr(function, "__name__", "") in ("merge", "reset_index"):
                return _with_its_rows(result, function.__name__, operands, named)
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
        if not _is_marked(table.index) or len(self.figures) > MOST_CELLS:
            return
        if is_number(result):
            names, cells = (
                list[str](),
                {(): _cell(result, table, table.index.to_numpy(np.int64), np.arange(len(table)))},
            )
        else:
            names, cells = _by_key(subject, table, operands, result, self._wants_rows)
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


def _marked_index(table: int, size: int) -> pd.Index:
    return pd.RangeIndex((table + 1) << _ROW_BITS, ((table + 1) << _ROW_BITS) + size)


def _is_marked(index: pd.Index) -> bool:
    if index.dtype.kind != "i" or not len(index):
        return not len(index)
    first, last = int(index.min()), int(index.max())
    marks = (_marked_index(number, len(each.whole)) for number, each in enumerate(DATA.tables.values()))
    return any(first in each and last in each for each in marks)


def _cell(number: Any, table: Any, index: np.ndarray, at: np.ndarray) -> Cell:
    """A sum or a share of truths comes from the true ones, and any other from the values that are there."""
    if isinstance(table, pd.Series) and number != len(at):
        column = table.iloc[at]
        is_truth = pd.api.types.is_bool_dtype(column)
        at = at[(column.fillna(False) if is_truth else column.notna()).to_numpy(bool)]
    rows = index[at]
    return values.plain(number), rows if (rows[1:] > rows[:-1]).all() else np.unique(rows)


def _by_key(
    subject: Any, table: Any, operands: list[Any], result: Any, wants_rows: bool
) -> tuple[list[str], dict[Key, Cell]]:
    """The cells of a result whose keys are values that the rows have."""
    result = pd.Series(dict(result)) if isinstance(result, Mapping) else result
    if not isinstance(result, TABLES) or len(result) > MOST_CELLS or _is_marked(result.index):
        return [], {}
    is_grouped = isinstance(subject, _GROUPS)
    if is_grouped and not getattr(subject, "as_index", True):
        result = result.set_index(list(result.columns[: len(_as_key(next(iter(subject.indices))))]))
    axes = list(result.index.names)
    numbers = {_as_key(key): number for key, number in pd.DataFrame(result).iloc[:, 0].items()}
    if result.ndim == 2:
        axes += list(result.columns.names)
        numbers = {(*_as_key(k), *_as_key(c)): n for c, column in result.items() for k, n in column.items()}
    if not wants_rows:
        return [], {
            key: (number, np.arange(0))
            for key, number in numbers.items()
            if is_number(number) and number == number
        }
    if is_grouped:
        groups = {_as_key(key): np.asarray(at) for key, at in subject.indices.items()}
        if result.index.nlevels > len(next(iter(groups))):  # each group's values have been counted
            inner = _named(table, axes[len(next(iter(groups))) : result.index.nlevels])
            groups = {
                (*key, *part): at[within]
                for key, at in groups.items()
                for part, within in _groups([each.iloc[at] for each in inner]).items()
            }
    else:
        given = [each for each in operands if isinstance(each, pd.Series) and each.index.equals(table.index)]
        groups = _groups(given[: len(axes)] if len(given) >= len(axes) else _named(table, axes))
    width, cells, index = len(next(iter(groups))), {}, table.index.to_numpy(np.int64)
    for key, number in numbers.items():
        if is_number(number) and pd.notna(number) and (key[:width] in groups or not number):
            column = table[key[-1]] if len(key) > width and table.ndim == 2 and key[-1] in table else table
            at = groups.get(key[:width], np.arange(0))
            cells[key] = _cell(number, column if is_grouped else None, index, at)
    return [str(name or "") for name in axes], cells


def _as_key(key: Any) -> Key:
    return tuple(None if pd.isna(part) else part for part in (key if isinstance(key, tuple) else (key,)))


def _named(table: Any, names: list[Any]) -> list[pd.Series]:
    return [table] if table.ndim == 1 else [table[name] for name in names]


def _groups(columns: list[pd.Series]) -> dict[Key, np.ndarray]:
    keys = pd.DataFrame({number: column.array for number, column in enumerate(columns)})
    found = keys.groupby(list(keys.columns), dropna=False, observed=True).indices
    return {_as_key(key): np.asarray(at) for key, at in found.items()}


def _with_its_rows(result: Any, method: str, operands: list[Any], named: dict[str, Any]) -> Any:
    """These make a new index. A joined row is that of the table whose rows each stand in it once."""
    tables = [each for each in operands if isinstance(each, TABLES)]
    if method == "reset_index":
        return result.set_axis(tables[0].index) if _is_marked(tables[0].index) and len(result) else result
    left, right = (pd.DataFrame(each).assign(**{f"#{n}": each.index}) for n, each in enumerate(tables))
    rest = [each for each in operands[1 : len(operands) - len(named)] if not isinstance(each, TABLES)]
    joined = pd.merge(left, right, *rest, **{k: v for k, v in named.items() if k not in ("left", "right")})
    indexes = (pd.Index(joined[name].to_numpy()) for name in ("#0", "#1"))
    return result.set_axis(next(each for each in indexes if each.is_unique and _is_marked(each)))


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
