"""Ties: `idxmax()` and its kin pick one of several equals without a word. Replay watches them."""

import ast
from collections.abc import Iterable
from typing import Any

from delm_rlm import values
from delm_rlm.core.rejection import Warnings
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Step

_PICKS = {"idxmax": "max", "argmax": "max", "idxmin": "min", "argmin": "min"}
_FIRSTS = {"most_common": "max", "nlargest": "max", "nsmallest": "min", "head": 0}


def _watch(ranked: ast.expr, place: ast.expr | Any, **how: ast.expr) -> ast.Call:
    place = place if isinstance(place, ast.expr) else ast.Constant(place)
    keywords = [ast.keyword(name, value) for name, value in how.items() if name in ("key", "axis")]
    return ast.Call(ast.Name("watch_for_ties", ast.Load()), [ranked, place], keywords)


def _options(call: ast.Call) -> dict[str, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg in ("key", "axis")}


def _watch_pick(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(ranked, name) as method, []) if name in _PICKS:
            method.value = _watch(ranked, _PICKS[name], **_options(node))
        case ast.Call(ast.Attribute(ranked, name) as method, [ast.Constant(1)]) if name in _FIRSTS:
            method.value = _watch(ranked, _FIRSTS[name])
        case ast.Call(ast.Name("max" | "min" as how), [ranked]) if _options(node):
            node.args = [_watch(ranked, how, **_options(node))]
        case ast.Subscript(_, ast.Constant(int()) | ast.UnaryOp(_, ast.Constant(int()))):
            return _watch_place(node)
        case _:
            return False
    return True


def _watch_place(node: ast.Subscript) -> bool:
    match node.value:
        case ast.Attribute(ranked, "index") as holder:
            holder.value = _watch(ranked, node.slice)
        case ast.Attribute(ast.Call(ast.Attribute(_, "mode")), "iloc" | "iat" | "values") as holder:
            holder.value = _watch(holder.value, "all")
        case ast.Call(ast.Attribute(_, "mode")):
            node.value = _watch(node.value, "all")
        case ast.Call(ast.Attribute(_, "most_common")):
            node.value = _watch(
                node.value, node.slice, key=ast.parse("lambda pair: pair[1]", mode="eval").body
            )
        case ast.Call(ast.Name("sorted")) as call if _options(call):
            node.value = _watch(call, node.slice, **_options(call))
        case _:
            return False
    return True


def watched(code: str) -> str:
    """The same statement, with each ranking passed through the kernel's `watch_for_ties` on its way."""
    tree = syntax_tree(code)
    return ast.unparse(tree) if sum(map(_watch_pick, list(ast.walk(tree)))) else code


def check(value: Any, steps: Iterable[Step], warnings: Warnings | None = None) -> list[str]:
    """The ties that the value does not report, for the user to be told of."""
    unreported = []
    for tied in dict.fromkeys(tuple(sorted(tied)) for step in steps for tied in step.ties):
        named = [name in values.preview(value, 100_000) for name in tied]
        if not all(named):
            unreported.append(f"{', '.join(tied)} are tied")
            if warnings and any(named):
                warnings.once(
                    "ties", f"{unreported[-1]}, and the code picks one. Report all, as key_of_max does."
                )
    return unreported
