"""Finding the cell in a model's reply."""

import ast
import json
import keyword
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from delm_rlm.core.syntax import UNREADABLE, syntax_tree
from delm_rlm.llm.second_thoughts import takes_back
from delm_rlm.values import shorten

CUT_OFF = "\n[This reply was cut off.]"
"""Added to such a reply, so that what is left of its code cannot pass for the whole."""

_PYTHON = ("python", "python3", "py", "ipython", "repl", "tool_code")
_OPENING = re.compile(r"(`{3,}|~{3,})[ \t]*(?:([\w+-]*)[ \t]*\r?\n|(python) )")
_WRAPPERS = (
    re.compile(r"<(parameter|arg_value|code|python|execute\w*|repl|tool_code)\b[^<>]*>(.*?)</\1>", re.DOTALL),
    re.compile(r"<(tool_call|function)\b[^<>]*>(.*?)</\1>", re.DOTALL),
    re.compile(r"<\|(python_tag|message)\|>(.*?)(?:<\|\w+\|>|\Z)", re.DOTALL),
)
_CODE_KEY = re.compile(r'\\?"(?:code|cell|source|input|command)\\?"\s*:')
_ASIDE = re.compile(r"for (comparison|example|reference)|alternativ|if you|output|result", re.IGNORECASE)
_WARNS_OFF = re.compile(
    r"\b(?:do not|don't|never|avoid|would|naive|bad|wrong (?:way|version))\b", re.IGNORECASE
)
_SENTENCE = re.compile(r"\s*(?:</think>|[A-Za-z][\w'’]*[,:.!]?(?: [\w'’,;`-]+[:.!]?)*)\s*")
_MOST_TRIES = 50


@dataclass(frozen=True)
class Block:
    code: str
    start: int
    end: int
    """Where it stands in the reply."""


def find_cell(reply: str) -> Block | None:
    """The first block, since what follows it is invented. But an answer may turn out to be a draft."""
    blocks = _blocks(reply)
    if not blocks or not re.search(r"\banswer\(", (first := blocks[0]).code):
        return blocks[0] if blocks and blocks[0].code else None
    rest = reply[first.end :]
    following = next(iter(_blocks(rest)), None)
    between = rest[: following.start] if following else rest
    is_replaced = following and not _ASIDE.search(between) and re.search(r"^$|\banswer\(", following.code)
    if not (is_replaced or takes_back(between) or rest.endswith(CUT_OFF)):
        return first
    if following and _WARNS_OFF.search(re.split(r"[.!?]\s|\n", between.strip())[-1]):
        return None  # it may be said of either block
    later = find_cell(rest)
    return later and Block(later.code, first.end + later.start, first.end + later.end)


def _blocks(reply: str) -> list[Block]:
    return next(filter(None, (list(find(reply)) for find in (_fenced, _tool_calls, _wrapped, _bare))), [])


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
        fence, tag = opening[1], (opening[2] or opening[3] or "").lower()
        closings = re.compile(rf"^[ \t]*{fence}|{fence}[ \t]*$", re.MULTILINE).finditer(reply, opening.end())
        cells = [
            Block(textwrap.dedent(reply[opening.end() : closing.start()]), opening.start(), closing.end())
            for _, closing in zip(range(_MOST_TRIES), closings, strict=False)
        ]
        # A fence inside a string leaves that string open, so the code before it does not parse.
        unclosed = Block("", opening.start(), len(reply))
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
                yield from (Block(code, start.start(), end) for code in codes(call))
        except (ValueError, RecursionError):
            continue


def _wrapped(reply: str) -> Iterator[Block]:
    for wrapper in _WRAPPERS if not _is_code(reply) else ():
        cells = [Block(textwrap.dedent(match[2]), *match.span()) for match in wrapper.finditer(reply)]
        if cells := [cell for cell in cells if _is_code(cell.code)]:
            return iter(cells)
    return iter(())


def _bare(reply: str) -> Iterator[Block]:
    """The whole reply, less the sentences before and after its code."""
    lines = reply.splitlines(keepends=True)
    is_prose = [
        not line.strip() or bool(_SENTENCE.fullmatch(line) and not _opens_code(line)) for line in lines
    ]
    if False in is_prose and not reply.endswith(CUT_OFF):
        first, stop = is_prose.index(False), len(lines) - is_prose[::-1].index(False)
        start, end = (len("".join(lines[:count])) for count in (first, stop))
        if _is_code(code := textwrap.dedent(reply[start:end]).strip().strip("`")):
            yield Block(code, start, end)


def _opens_code(line: str) -> bool:
    return keyword.iskeyword(line.split()[0].rstrip(":"))
