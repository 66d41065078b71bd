"""A cell's syntax tree, and its top-level statements."""

import ast
import threading
import warnings
from typing import Any

UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
"""What parsing a model's code can raise."""
_PARSING = threading.RLock()
"""Python 3.11 raises SystemError if two threads parse at once, as those of two workspaces may."""


def syntax_tree(code: str) -> ast.Module:
    tree: ast.Module = _parsed(code, "exec")
    return tree


def expression_tree(code: str) -> ast.Expression:
    tree: ast.Expression = _parsed(code, "eval")
    return tree


def _parsed(code: str, mode: str) -> Any:
    with _PARSING, warnings.catch_warnings(action="ignore"):  # a model's "\d" is not for the user's terminal
        return ast.parse(code, mode=mode)


def statements(code: str) -> list[str]:
    """Raises SyntaxError."""
    lines, found = code.replace("\r\n", "\n").replace("\r", "\n").encode().split(b"\n"), []
    for node in syntax_tree(code).body:
        decorators = getattr(node, "decorator_list", None)
        first, column = (decorators[0].lineno, 0) if decorators else (node.lineno, node.col_offset)
        own = lines[first - 1 : node.end_lineno]
        own[-1] = own[-1][: node.end_col_offset]
        found.append(b"\n".join(own)[column:].decode())
    return found
