"""Rewrites a statement so that each operation shows its operands and result, and keeps the ledger.

`f(x)` becomes `op.give(f(op.take(0, x))) if group.is_on else f(x)`. The operation itself stays where it was,
so it means what it meant. In a loop it is switched off once more passes can tell nothing new.
"""

import ast
import copy
import json
import random
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from sys import exception
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from delm_sandbox import Message, guest

from delm_rlm.core.in_kernel import ASIDES, clock
from delm_rlm.core.in_kernel.ledger import comparisons, gaps, rows, ties
from delm_rlm.core.in_kernel.ledger.comparisons import Tries
from delm_rlm.core.in_kernel.ledger.rankings import Scored
from delm_rlm.core.in_kernel.ledger.seen import TABLES, Remark, Seen
from delm_rlm.values import shorten

WATCHED_PASSES, MOST_REMARKS, MOST_MISSES = 12, 100, 20
Node = TypeVar("Node", bound=ast.AST)
_WATCHERS, _CHANGED = "_watchers_", -1
_OPERATIONS = (ast.Call, ast.Subscript, ast.Compare, ast.BinOp, ast.Attribute)


class Ledger:
    def __init__(self, own_names: Container[str]) -> None:
        """A call of one of `own_names` is the product's, and accounts for its rows itself."""
        self.own_names = own_names
        self.watchers: list[Any] = []
        self.tries: dict[Operation, Tries] = {}
        self.new_names = {""}
        """Those that the code has put into a column, and so may look for among labels."""
        self._error: BaseException | None = None
        self._caught: dict[str, tuple[int, str]] = {}
        self._remarks: dict[tuple[str, str], Remark] = {}
        self._rules: list[Callable[[Seen], Iterable[Remark]]] = [
            *(rows.counts, rows.unpaired, rows.repeated, rows.Samples()),
            *(gaps.keyless, gaps.Losses(), gaps.dropped, gaps.counted),
            *(comparisons.ordered_as_text, comparisons.parameters, ties.Ties(), ties.level),
        ]

    def see(self, seen: Seen) -> None:
        result = seen.result
        if seen.passes > 1 and seen.subject is None:
            return
        if isinstance(result, pd.Series | np.ndarray) and result.dtype.kind in "OU":
            renamed = (name for each in seen.others if isinstance(each, dict) for name in each.values())
            self.new_names.update(name for name in [*seen.words, *renamed] if isinstance(name, str))
        for rule in self._rules:
            with suppress(Exception):  # a rule that errs says nothing
                self._remarks |= {each.key: each for each in rule(seen)}

    def catch(self) -> None:
        """Called as an error enters an `except` block, or leaves the body of a `with`, which may drop it."""
        if (error := exception()) is self._error:
            return
        self._error, name = error, type(error).__name__
        times, first = self._caught.get(name) or (0, shorten(f"{name}: {error}", 160))
        self._caught[name] = times + 1, first

    @contextmanager
    def watching(self, statement: ast.Module, namespace: dict[str, Any]) -> Iterator[None]:
        """Raises CallError if the statement has looked for a label that does not exist."""
        names_clock = False
        with suppress(RecursionError):
            names_clock = clock.is_named_in(ast.unparse(statement))
            statement.body = ast.fix_missing_locations(_Rewriter(self).visit(statement)).body
        namespace[_WATCHERS], dice, readings = self.watchers, _dice(), clock.readings()
        try:
            yield
        finally:
            tries, caught, remarks = self.tries, self._caught, self._remarks
            self.tries, self._caught, self._remarks, self._error = {}, {}, {}, None
            for operation in tries:
                operation.reset()
        found = [*remarks.values(), *[Remark("chance", "")] * (_dice() != dice)]
        found += [Remark("clock", "")] * (names_clock or clock.readings() != readings)
        for times, first in caught.values():
            errors = f"{times:,} error{'s' * (times > 1)}"
            found.append(Remark("finding", first, f"the code caught {errors} and went on: {first}"))
        misses = []
        for operation, each in tries.items():
            with suppress(Exception):
                found += [] if operation.is_aside else each.remarks()
                if not each.is_input and (absent := set(each.absent()) - self.new_names):
                    misses.append([sorted(absent), sorted(each.among)])
        if found or misses:
            found.sort(key=lambda remark: (remark.kind != "clock", remark.kind == "rows" or not remark.text))
            report = {"remarks": list(map(asdict, found[:MOST_REMARKS])), "misses": misses[:MOST_MISSES]}
            whole_characters = json.dumps(report, ensure_ascii=False).encode(errors="replace")
            guest.call("ledger", Message(json.loads(whole_characters)))


def _dice() -> Any:
    """The state of the generators that need no seed."""
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2]


class Group:
    """The operations of one expression, which are switched off together."""

    def __init__(self) -> None:
        self.is_on = True
        self.open: set[Operation] = set()


class Operation:
    def __init__(self, ledger: Ledger, group: Group, node: ast.AST, is_aside: bool) -> None:
        self._ledger, self._group, self._node, self.is_aside = ledger, group, node, is_aside
        self.literals: list[Any] = []
        self._operands: dict[int, Any] = {}

    def take(self, slot: int, value: Any) -> Any:
        self._operands[slot] = value
        return value

    def take_key(self, slot: int, key: Any) -> Any:
        return self.take(slot, Scored(key) if callable(key) else key)

    def take_changing(self, slot: int, value: Any) -> Any:
        """What is changed in place is the result, and a copy from before is the operand."""
        self._operands |= {slot: value.copy(deep=False), _CHANGED: value} if isinstance(value, TABLES) else {}
        return value

    def give(self, result: Any) -> Any:
        taken, self._operands = self._operands, {}
        if threading.current_thread() is threading.main_thread():
            with suppress(Exception):
                self._see(
                    [taken.get(slot, literal) for slot, literal in enumerate(self.literals)],
                    taken.get(_CHANGED, result),
                )
        return result

    def _see(self, operands: list[Any], result: Any) -> None:
        ledger, group = self._ledger, self._group
        if not (tries := ledger.tries.get(self)):
            tries = ledger.tries[self] = Tries(self._node)
            group.open.add(self)
        if self not in group.open:
            return
        tries.times += 1
        is_open = tries.add_one(operands, result)
        if tries.times <= WATCHED_PASSES:
            seen = Seen(self._node, operands, result, tries.times)
            if operands and not self.is_aside:
                ledger.see(seen)
            if seen.subject is not None:
                tries.add(seen)
        elif not is_open:
            tries.is_whole = False
            group.open.discard(self)
            group.is_on = bool(group.open)

    def reset(self) -> None:
        """For a function's body, which a later statement may run again."""
        self._group.is_on, self._operands = True, {}
        self._group.open.clear()


class _Rewriter(ast.NodeTransformer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._group: Group | None = None
        self._is_aside = False

    def _watcher(self, watcher: Any, attribute: str) -> ast.Attribute:
        self._ledger.watchers.append(watcher)
        place = ast.Constant(len(self._ledger.watchers) - 1)
        return ast.Attribute(
            ast.Subscript(ast.Name(_WATCHERS, ast.Load()), place, ast.Load()), attribute, ast.Load()
        )

    def visit(self, node: ast.AST) -> Any:
        before = self._group, self._is_aside
        self._is_aside |= (
            isinstance(node, ast.Assert) or getattr(getattr(node, "func", None), "id", "") in ASIDES
        )
        try:
            if isinstance(node, ast.pattern | ast.arguments) or _changes_a_temporary(node):
                return node
            if isinstance(node, _OPERATIONS) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
                return self._operation(node)
            if isinstance(node, ast.Lambda | ast.comprehension) or hasattr(node, "generators"):
                self._group = None  # these run many times
            return super().visit(_copied(node))
        finally:
            self._group, self._is_aside = before

    def _operation(self, plain: ast.expr) -> ast.expr:
        is_outermost, node = self._group is None, _copied(plain)
        group = self._group = self._group or Group()
        is_own = getattr(getattr(plain, "func", None), "id", "") in self._ledger.own_names
        operation = Operation(self._ledger, group, plain, self._is_aside or is_own)

        def operand(child: ast.expr, take: str = "take") -> ast.expr:
            slot = ast.Constant(len(operation.literals))
            operation.literals.append(
                getattr(child, "value", None) if isinstance(child, ast.Constant) else None
            )
            if isinstance(child, ast.Constant | ast.Starred):
                return self.visit(child)
            if isinstance(child, ast.Attribute) and not slot.value and child.attr in _ACCESSORS:
                child = ast.Attribute(operand(child.value), child.attr, child.ctx)
            else:
                child = self.visit(child)
            return ast.Call(self._watcher(operation, take), [slot, child], [])

        match node:
            case ast.Call(function, arguments, keywords):
                if isinstance(function, ast.Attribute):
                    node.func = ast.Attribute(
                        operand(function.value, "take_changing" if _is_in_place(node) else "take"),
                        function.attr,
                        function.ctx,
                    )
                node.args = list(map(operand, arguments))
                node.keywords = [
                    ast.keyword(each.arg, operand(each.value, "take_key" if each.arg == "key" else "take"))
                    for each in keywords
                ]
            case ast.Subscript():
                node.value, node.slice = operand(node.value), operand(node.slice)
            case ast.Compare():
                node.left, node.comparators = operand(node.left), list(map(operand, node.comparators))
            case ast.BinOp():
                node.left, node.right = operand(node.left), operand(node.right)
            case ast.Attribute():
                node.value = operand(node.value)
        watched = ast.copy_location(ast.Call(self._watcher(operation, "give"), [node], []), node)
        return ast.IfExp(self._watcher(group, "is_on"), watched, plain) if is_outermost else watched

    def visit_Assign(self, node: ast.Assign) -> Any:
        """`table[name] = column` is an operation on the two, and the table is its result."""
        if isinstance(node.value, ast.Constant) and isinstance(node.targets[0], ast.Subscript):
            self._ledger.new_names.add(str(node.value.value))
        match node:
            case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant())], value):
                operation = Operation(self._ledger, Group(), _copied(node), self._is_aside)
                operation.literals = [None, None]
                take, give = self._watcher(operation, "take"), self._watcher(operation, "give")
                node.value = ast.Call(take, [ast.Constant(1), self.visit(value)], [])
                table = ast.Call(take, [ast.Constant(0), ast.Name(name, ast.Load())], [])
                return ast.If(ast.Constant(True), [node, ast.Expr(ast.Call(give, [table], []))], [])
        node.value = self.visit(node.value)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        self.generic_visit(node)
        node.body.insert(0, self._catch())
        return node

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        node.body = [
            ast.Try(node.body, [ast.ExceptHandler(None, None, [self._catch(), ast.Raise()])], [], [])
        ]
        return node

    def _catch(self) -> ast.stmt:
        return ast.Expr(ast.Call(self._watcher(self._ledger, "catch"), [], []))


def _copied(node: Node) -> Node:
    """The original stays as it is, for the times when nothing is watched."""
    twin = copy.copy(node)
    vars(twin).update({name: list(part) for name, part in ast.iter_fields(node) if isinstance(part, list)})
    return twin


_ACCESSORS = {"str", "dt", "loc", "iloc", "at", "iat"}
"""Pandas reaches a table's rows through these, so the table itself is an operand too."""


def _is_in_place(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and any(keyword.arg == "inplace" for keyword in node.keywords)


def _changes_a_temporary(node: ast.AST) -> bool:
    """Pandas warns of that by counting references to it, so the ledger must hold none."""
    return _is_in_place(node) and not isinstance(
        getattr(getattr(node, "func", None), "value", None), ast.Name
    )
