"""Reading a reply about numbered rows in whatever layout it has, and trusting no more than is certain."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from delm_rlm.llm.second_thoughts import takes_back

T = TypeVar("T")

_ROW = r"(?:(?:row|item|line|text|no)\.? ?#? ?)?"
_LINE = re.compile(
    rf"[\s*_`>#\[({{\"•-]{{0,12}}{_ROW}(\d{{1,9}})(?!\d)[*_`\]\"]*(?:[.):,|]|\s{{0,9}}(?:->|=>|→|[–—:=])|\s{{1,9}}[-|]\s)?"
    r"(?:\*\*(?=\s|$))?\s*(.*)",
    re.IGNORECASE,
)
_CONTINUATION = re.compile(
    r"(?:[*_>•-]{0,4} ?(?:label|category|answer|code)[*_]*:|->|→|[-•] ?\*\*(?!.*:)).*", re.IGNORECASE
)
_NAMED_ROW = re.compile(r"(?:\b(?:row|item|line) ?#?|#)(\d{1,9})\b", re.IGNORECASE)
_AFTERTHOUGHT = re.compile(r"\b(?:rows|items|lines|numbers?) ?#?\d|\d (?:should|ought)\b", re.IGNORECASE)
_PROSE = re.compile(r"[^\W\d]+(?:\W+\w.*|s\W*)|total|done", re.IGNORECASE)
_SHORTEST_ECHO, _NEIGHBOURS = 12, 3
_NUMBER_KEYS = ("row", "row_number", "row number", "number", "#", "no", "no.", "n", "index", "id", "line")
_JSON_NUMBER = re.compile(r'(?:\{\s*"\w+":\s*"?|["\[])(\d{1,9})\b')
_JSON_START = re.compile(
    r"^(?:[^\W\d][^\n\[{\d]{0,200}:)?[ \t]*(?:```(?:json)?[ \t]*)?(?=[\[{])", re.MULTILINE
)


class TableRow(dict[str, str]):
    """A table's cells, under its headings. Unlike JSON's values, all are text."""


def read_reply(
    text: str, rows: Sequence[str], read: Callable[[Any, str], T | None], fields: Collection[str] = ()
) -> dict[int, T]:
    """Answers by position in the batch. A row that is absent has to be asked again.

    `read` takes what was said of a row (a text, or a list or dict of values), and the row.
    `fields` are names that belong to an answer, and so are not a row's number.
    """
    said = _said(text, fields)
    # "50 rows labelled." is no answer for row 50, and must not conflict with the real one.
    for end in (0, -1):
        number, words = said[end] if said else (0, None)
        is_prose = isinstance(words, str) and _PROSE.fullmatch(words) and (end == 0 or number == len(rows))
        if is_prose and not (0 < number <= len(rows) and read(words, rows[number - 1])):
            del said[end]
    answers = _accounted_for(said, rows, read)
    # One row cannot be miscounted, so its answer needs no number.
    is_bare = not said or (len(said) == 1 and (said[0][0] != 1 or not said[0][1]))
    if len(rows) == 1 and not answers and is_bare and not text.strip().startswith("1 "):
        whole = next((document for document, _ in _documents(text)), text.strip())
        return {0: answer} if (answer := read(whole, rows[0])) else {}
    return answers


def rows_reached(
    text: str, rows: Sequence[str], read: Callable[[Any, str], Any], fields: Collection[str] = ()
) -> int:
    """How many rows an untrusted reply has an answer for, which tells how it went wrong."""
    if text.lstrip("` \njson").startswith(("{", "[")):  # JSON that is cut off does not parse
        return len({number for number in map(int, _JSON_NUMBER.findall(text)) if 0 < number <= len(rows)})
    return len({n for n, said in _said(text, fields) if 0 < n <= len(rows) and read(said, rows[n - 1])})


def _said(text: str, fields: Collection[str]) -> list[tuple[int, Any]]:
    """All of it, so that a second version in another layout shows as a conflict."""
    said: list[tuple[int, Any]] = []
    rest, done = "", 0
    for document, (start, end) in _documents(text):
        if found := list(_from_json(document, fields)):
            said, rest, done = said + found, rest + text[done:start], end
    return said + _from_lines(rest + text[done:], fields)


def _repeats_another_row(said: Any, at: int, rows: Sequence[str]) -> bool:
    written, own = str(said).casefold(), rows[at].casefold()
    if len(written) < _SHORTEST_ECHO or own in written:
        return False
    near = (row.casefold() for row in rows[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1])
    echoes = (echo for row in near for echo in (row, row[:30]) if len(echo) >= _SHORTEST_ECHO)
    return any(echo in written and echo not in own for echo in echoes)


def _accounted_for(
    said: list[tuple[int, Any]], rows: Sequence[str], read: Callable[[Any, str], T | None]
) -> dict[int, T]:
    size = len(rows)
    by_row: dict[int, list[Any]] = defaultdict(list)
    for number, answer in said:
        by_row[number - 1].append(answer)
    if not by_row or min(by_row) < 0 or max(by_row) >= size:
        return {}  # invented or shifted numbers
    # A model that drops a row and counts on then repeats a number, or has no answer for the last one.
    if len(by_row) < size and len(said) > len(by_row):
        return {}
    if any(_repeats_another_row(answer, number - 1, rows) for number, answer in said):
        return {}
    answers = {at: [read(answer, rows[at]) for answer in given] for at, given in by_row.items()}
    if not any(answers.get(size - 1, ())):
        return {}
    return {at: first for at, (first, *rest) in answers.items() if first and all(first == r for r in rest)}


def _from_lines(text: str, fields: Collection[str]) -> list[tuple[int, Any]]:
    found: list[tuple[int, Any]] = []
    header: list[str] = []
    for line in map(str.strip, text.split("\n")):
        if line.startswith("|"):
            cells = [cell.strip(" \t*`").replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:]]
            cells = cells[:-1] if line.endswith("|") else cells
            if cells and (number := _number(cells[0])) is not None:
                if len(header) == len(cells) == len(set(header)):
                    found.append((number, TableRow(zip(header[1:], cells[1:], strict=True))))
                else:  # without headings, nothing says which field a cell is
                    found.append((number, " | ".join(cells[1:]) if fields else cells[1:]))
            elif not found and line.strip("|-: "):
                header = cells
        elif match := _LINE.fullmatch(line):
            found.append((int(match[1]), match[2]))
        elif found and isinstance(found[-1][1], str) and _CONTINUATION.fullmatch(line) and not fields:
            number, before = found.pop()
            found.append((number, [before, line]))
        elif (named := _NAMED_ROW.search(line)) or _AFTERTHOUGHT.search(line) or takes_back(line):
            # As in "Wait, 2 and 5 should be bug." A bare number is a row's only if that has an answer.
            numbers = set(map(int, re.findall(r"\b\d{1,9}\b", line))) & {number for number, _ in found}
            found += [(number, line) for number in numbers | ({int(named[1])} if named else set())]
    return found


def _number(value: Any) -> int | None:
    match = isinstance(value, int | str) and _LINE.fullmatch(str(value).replace("_", " "))
    return int(match[1]) if match and not match[2] else None


class _Object(dict[str, Any]):
    """A JSON object that keeps a repeated key, which a dict would hide."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _documents(text: str) -> Iterator[tuple[Any, tuple[int, int]]]:
    """The JSON objects and arrays that stand on lines of their own, each with its span."""
    decoder, done = json.JSONDecoder(object_pairs_hook=_Object), 0
    for start in _JSON_START.finditer(text):
        if start.end() >= done:
            try:
                document, done = decoder.raw_decode(text, start.end())
            except (ValueError, RecursionError):
                continue
            if not text[done : done + 200].partition("\n")[0].strip(" \t\r,`"):
                yield document, (start.end(), done)


def _from_json(document: Any, fields: Collection[str]) -> Iterator[tuple[int, Any]]:
    def rows(node: Any, is_item: bool) -> Iterator[tuple[int, Any]]:
        if isinstance(node, _Object):
            keys = {key.casefold(): key for key in node if key not in fields}
            key = next((keys[name] for name in _NUMBER_KEYS if name in keys), None)
            if key and (number := _number(node[key])) is not None:
                yield number, {name: value for name, value in node.items() if name != key}
            elif None not in (numbers := [_number(name) for name, _ in node.pairs]):
                yield from ((n or 0, value) for n, (_, value) in zip(numbers, node.pairs, strict=True))
            elif not is_item:  # a wrapper, as in {"labels": [...]}
                yield from (row for value in node.values() for row in rows(value, False))
        elif isinstance(node, list) and not is_item:
            yield from (row for item in node for row in rows(item, True))
        # With fields, [7, "Ann"] may be two values and no number.
        elif isinstance(node, list) and len(node) == 2 and not fields and (number := _number(node[0])):
            yield number, node[1]

    return rows(document, False)
