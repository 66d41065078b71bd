"""Finding the cell in a model's reply."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from delm_rlm.core.syntax import UNREADABLE, syntax_tree
from delm_rlm.values import shorten

CUT_OFF = "\n[This reply was cut off.]"
"""Added to such a reply, so that what is left of its code cannot pass for the whole."""

_PYTHON = ("python", "python3", "py", "ipython", "repl", "tool_code")
_OPENING = re.compile(r"(`{3,}|~{3,})[ \t]*([\w+-]*)[ \t]*\r?\n")
_WRAPPERS = (
    re.compile(r"<(parameter|arg_value|code|python|execute\w*|repl|tool_code)\b[^<>]*>(.*?)</\1>", re.DOTALL),
    re.compile(r"<(tool_call|function)\b[^<>]*>(.*?)</\1>", re.DOTALL),
    re.compile(r"<\|(python_tag|message)\|>(.*?)(?:<\|\w+\|>|\Z)", re.DOTALL),
)
_CODE_KEY = re.compile(r'\\?"(?:code|cell|source|input|command)\\?"\s*:')
_MOST_TRIES = 50


@dataclass(frozen=True)
class Block:
    code: str
    end: int
    """Where it ends in the reply."""


def find_cell(reply: str) -> Block | None:
    """The first block, since what follows it is invented. But an answer that more code follows is a draft."""
    blocks = list(_fenced(reply)) or list(_tool_calls(reply)) or list(_wrapped(reply)) or list(_bare(reply))
    cell = next((block for block in blocks[:-1] if not re.search(r"\banswer\(", block.code)), None)
    cell = cell or (blocks[-1] if blocks else None)
    return cell if cell and cell.code else None


def spoken(reply: str) -> str:
    """A reply up to the end of its cell. What follows is invented, and must not come back as if seen."""
    cell = find_cell(reply)
    return reply[: cell.end] if cell else shorten(reply, 1500) or "(nothing)"


def _parsed(code: str) -> ast.Module | None:
    try:
        return syntax_tree(code)
    except UNREADABLE:
        return None


def _is_code(text: str) -> bool:
    """A word, a number or a dict is valid Python too, but is prose or output."""
    tree = _parsed(text)
    return tree is not None and any(isinstance(node, ast.Call | ast.Assign) for node in ast.walk(tree))


def _fenced(reply: str) -> Iterator[Block]:
    at = 0
    while opening := _OPENING.search(reply, at):
        fence, tag = opening[1], opening[2].lower()
        closings = re.compile(rf"^[ \t]*{fence}|{fence}[ \t]*$", re.MULTILINE).finditer(reply, opening.end())
        cells = [
            Block(textwrap.dedent(reply[opening.end() : closing.start()]), closing.end())
            for _, closing in zip(range(_MOST_TRIES), closings, strict=False)
        ]
        # A fence inside a string leaves that string open, so the code before it does not parse.
        unclosed = Block("", len(reply))
        broken = cells[0] if cells and not reply.endswith(CUT_OFF) else unclosed
        cell = next((cell for cell in cells if _parsed(cell.code)), broken)
        if tag in _PYTHON or (not tag and (cell is unclosed or _is_code(cell.code))):
            yield cell
        at = cell.end


def _tool_calls(reply: str) -> Iterator[Block]:
    def codes(node: Any) -> Iterator[str]:
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, dict | list):
                yield from codes(value)
            elif isinstance(value, str) and _CODE_KEY.match(f'"{key}":'):
                yield cell.code if (cell := next(_fenced(value), None)) else value
            elif isinstance(value, str):  # arguments are often JSON inside JSON
                yield from (cell.code for cell in _tool_calls(value))

    decoder, end = json.JSONDecoder(strict=False), 0
    starts = re.finditer(r'\{\s*"', reply) if _CODE_KEY.search(reply) and not _is_code(reply) else ()
    for _, start in zip(range(_MOST_TRIES), starts, strict=False):
        try:
            if start.start() >= end:
                call, end = decoder.raw_decode(reply, start.start())
                yield from (Block(code, end) for code in codes(call))
        except (ValueError, RecursionError):
            continue


def _wrapped(reply: str) -> Iterator[Block]:
    for wrapper in _WRAPPERS if not _is_code(reply) else ():
        cells = [Block(textwrap.dedent(match[2]), match.end()) for match in wrapper.finditer(reply)]
        if cells := [cell for cell in cells if _is_code(cell.code)]:
            return iter(cells)
    return iter(())


def _bare(reply: str) -> Iterator[Block]:
    """The whole reply, or all that follows one line that leads in to it."""
    lead, _, rest = reply.strip("\n").partition("\n")
    is_lead_in = re.fullmatch(r"[A-Z][^=(\[]* [^=(\[]*[:.]\s*", lead)
    for code in map(textwrap.dedent, [reply, rest if is_lead_in else "", reply.strip().strip("`")]):
        if _is_code(code):
            yield Block(code, len(reply))
            return
