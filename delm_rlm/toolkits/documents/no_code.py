"""The cells of a run without code: calls that unfold, note, delegate and answer, on literal values."""

import ast

_CALLS = ("print", "summarise", "unfold", "deep_unfold", "note", "add_task", "answer")
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.UnaryOp, ast.USub)
_SYNTAX = (ast.Module, ast.Expr, ast.keyword, ast.Load)


def _is_allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("add_task"), arguments, keywords):
            return len(arguments) <= 2 and all(each.arg in ("name", "brief", "after") for each in keywords)
        case ast.Call(ast.Name(name)) | ast.Name(name):
            return name in _CALLS
    return isinstance(node, _LITERALS + _SYNTAX)


def check(cell: ast.Module) -> None:
    if not all(map(_is_allowed, ast.walk(cell))):
        raise ValueError(
            f"this run allows no code, only calls of {', '.join(_CALLS)} with literal values. "
            "A task takes a brief, not a cell."
        )
