"""Which of an answer's statements a part of its value comes from. The code is read, and never run."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_CASTS = ("int", "float", "str")


@dataclass(frozen=True)
class Origin:
    expression: str
    code: str
    """The expression, and all the statements that feed it."""
    picked: frozenset[str]
    """The keys that it looks up, as in `counts["bug"]`."""
    compared: frozenset[str] = frozenset()
    """The words that it tests for, as in `topic == "bug"`."""
    is_arithmetic: bool = False
    is_own: bool = False
    """The expression gives this part alone, and not a table that holds it."""


def normal(code: str) -> str:
    try:
        return ast.unparse(ast.parse(code.strip()))
    except (SyntaxError, ValueError):
        return code


class Dataflow:
    def __init__(self, cells: Sequence[Sequence[str]]) -> None:
        try:
            statements = [each for cell in cells for code in cell for each in ast.parse(code).body]
        except (SyntaxError, ValueError):
            statements = []
        self._writers: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in statements:
            for name in set(_written(statement)):
                self._writers[name].append(statement)
        calls = [node for each in statements[-1:] for node in ast.walk(each) if _calls(node, ["answer"])]
        self._answer = next((call.args[0] for call in calls if isinstance(call, ast.Call)), None)
        self._origins: dict[ast.expr, Origin] = {}

    def origin(self, path: Sequence[str | int]) -> Origin:
        if self._answer is None:
            return Origin("", "", frozenset())
        node, is_own = self._resolved(self._answer), True
        for step in path:
            if (part := _part(node, step)) is None:
                is_own = False
                break
            node = self._resolved(part)
        if node not in self._origins:
            nodes = self._feeding(node)
            parts = [part for each in nodes for part in ast.walk(each)]
            picked = frozenset(key for part in parts for key in _picked(part))
            compared = frozenset(word for part in parts for word in _compared(part))
            code = list(map(ast.unparse, nodes))
            self._origins[node] = Origin(
                code[0], "\n".join(code), picked, compared, isinstance(node, ast.BinOp), is_own
            )
        return self._origins[node]

    def _resolved(self, node: ast.expr) -> ast.expr:
        """Through casts, and names that were given a value once."""
        for _ in range(20):
            writers = self._writers.get(node.id, []) if isinstance(node, ast.Name) else []
            match node, writers:
                case ast.Call(args=[inner]), _ if _calls(node, _CASTS):
                    node = inner
                case _, [ast.Assign(targets=[ast.Name()], value=inner)]:
                    node = inner
                case _:
                    break
        return node

    def _feeding(self, node: ast.expr) -> list[ast.AST]:
        found: list[ast.AST] = [node]
        for each in found:
            names = {inner.id for inner in ast.walk(each) if isinstance(inner, ast.Name)}
            found += {writer for name in names for writer in self._writers.get(name, [])} - set(found)
        return found


def _calls(node: ast.AST, names: Sequence[str]) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in names and bool(node.args)


def _written(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        is_target = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Attribute):
            node, is_target = node.value.func, True  # type: ignore[attr-defined]
        while is_target and isinstance(node, ast.Subscript | ast.Attribute):
            node = node.value
        if is_target and isinstance(node, ast.Name):
            yield node.id


def _part(node: ast.expr, step: str | int) -> ast.expr | None:
    match node:
        case ast.Dict(keys=keys, values=parts):
            pairs = zip(keys, parts, strict=True)
            return next((part for key, part in pairs if str(getattr(key, "value", None)) == step), None)
        case ast.Tuple(elts=parts) | ast.List(elts=parts) if isinstance(step, int) and step < len(parts):
            return None if any(isinstance(part, ast.Starred) for part in parts) else parts[step]
    return None


def _compared(node: ast.AST) -> list[str]:
    match node:
        case ast.Compare(ops=[ast.Eq()], comparators=[ast.Constant(value=str(word))]):
            return [word]
    return []


def _picked(node: ast.AST) -> list[str]:
    match node:
        case ast.Subscript(value=ast.Attribute(attr="iloc" | "iat" | "index" | "shape" | "values")):
            return []
        case ast.Subscript(slice=key) | ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]):
            parts = key.elts if isinstance(key, ast.Tuple) else [key]
            return [str(part.value) for part in parts if isinstance(part, ast.Constant)]
    return []
