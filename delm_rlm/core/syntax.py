"""A cell's syntax tree, and its top-level statements."""

import ast
import warnings

UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
"""What parsing a model's code can raise."""


def syntax_tree(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # a model's "\d" is not for the user's terminal
        return ast.parse(code)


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
