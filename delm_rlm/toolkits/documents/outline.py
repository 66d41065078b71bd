"""One question's gists as a tree, and unfolding it: from a group to units, to claims, to the raw text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from delm_rlm import values
from delm_rlm.core.board.context import SharedContext
from delm_rlm.core.board.entries import Quote
from delm_rlm.errors import InputError
from delm_rlm.inputs import Input
from delm_rlm.llm import count_tokens
from delm_rlm.toolkits.documents.units import split, units_of

NAME_PREFIX = "outline "
PLACE = re.compile(r"([ug]\d+)(?:\.(\d+))?")
"""A group (g2), a unit (u7), or a claim of its summary (u7.3)."""
PART_TOKENS, NEIGHBOUR_TOKENS = 2200, 200


class Claim(NamedTuple):
    """`start` and `stop` are the span of its unit that supports it."""

    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class Node:
    """A unit, or a group of nodes. Without a gist, it is unsummarised."""

    name: str
    first_row: int
    last_row: int
    gist: str
    summary: int = 0
    """The entry that holds a unit's claims."""
    members: list[str] = field(default_factory=list)
    unsummarised: list[str] = field(default_factory=list)
    """The units under a group that have no gist."""

    def line(self, input: Input) -> str:
        gaps = f" [unsummarised: {values.shorten(', '.join(self.unsummarised), 60)}]"
        about = f"{self.gist or '[unsummarised]'}{gaps * bool(self.unsummarised)}"
        return f"{self.name} ({_between(input, self.first_row, self.last_row)}): {about}"


def claims_of(context: SharedContext, summary: int) -> list[Claim]:
    return [Claim(*claim) for claim in values.decode(context.value(summary))]


def _between(input: Input, first: int, last: int) -> str:
    start, end = (values.shorten(input.locate(row), 80) for row in (first, last))
    if start == end:
        return start
    kind, _, number = end.rpartition(" ")
    return f"{start}-{number}" if start.rpartition(" ")[0] == kind else f"{start} to {end}"


def _neighbour_chars(text: str) -> int:
    return max(1, len(text) * NEIGHBOUR_TOKENS // max(count_tokens(text), 1))


def _heading(title: str, parts: Sequence[str], part: int) -> str:
    if part > len(parts):
        raise InputError(f"{title} has only {len(parts)} part{'s' * (len(parts) > 1)}")
    return title + (f", part {part} of {len(parts)} (pass part=N for another)" if len(parts) > 1 else "")


class Outline:
    """Whatever it gives fits one observation. Longer texts come in parts."""

    def __init__(self, context: SharedContext, entry: int, input: Input) -> None:
        stored = values.decode(context.value(entry))
        self._context, self._input, self._units = context, input, units_of(input, stored["unit_tokens"])
        self._part_tokens: int = stored["part_tokens"]
        self._nodes = {node["name"]: Node(**node) for node in stored["nodes"]}

    def _find(self, name: str) -> tuple[Node, Claim | None]:
        if not (place := PLACE.fullmatch(name)) or place[1] not in self._nodes:
            raise InputError(f"there is no entry, group or unit {name!r}")
        node = self._nodes[place[1]]
        if place[2] is None:
            return node, None
        claims = self._claims(node)
        if not 0 < int(place[2]) <= len(claims):
            raise InputError(f"there is no claim {name!r}: {node.name} has {len(claims)}")
        return node, claims[int(place[2]) - 1]

    def _claims(self, node: Node) -> list[Claim]:
        return claims_of(self._context, node.summary) if node.summary else []

    def unfold(self, name: str, part: int) -> str:
        """A group's gists, or a unit's claims. What has neither gives its raw text."""
        node, claim = self._find(name)
        lines = [self._nodes[member].line(self._input) for member in node.members]
        lines += [f"{name}.{number} {each.text}" for number, each in enumerate(self._claims(node), 1)]
        if claim or not lines:
            return self.source(name, part)
        parts = split("\n".join(lines), self._part_tokens)
        title = f"{name} ({_between(self._input, node.first_row, node.last_row)})"
        return f"{_heading(title, parts, part)}:\n{parts[part - 1].strip()}"

    def source(self, name: str, part: int) -> str:
        """The raw text of a claim or a unit, between <<< and >>>, amid its neighbours."""
        node, claim = self._find(name)
        if node.members:
            raise InputError(f"{name} is a group. Unfold it, and then choose a unit")
        number = int(node.name[1:]) - 1
        unit = self._units[number]
        start, stop = claim[:2] if claim else (0, len(unit.text))
        parts = split(unit.text[start:stop], self._part_tokens)
        heading = _heading(name, parts, part)
        start += sum(map(len, parts[: part - 1]))
        stop = start + len(text := parts[part - 1])
        before = self._beside(number, -1) + unit.text[:start]
        after = unit.text[stop:] + self._beside(number, 1)
        before, after = before[-_neighbour_chars(before[-800:]) :], after[: _neighbour_chars(after[:800])]
        where = _between(self._input, unit.row_at(start), unit.row_at(stop - 1))
        return f"{heading} [{where}]:\n{before}<<<{text}>>>{after}"

    def _beside(self, number: int, step: int) -> str:
        other = self._units[number + step] if 0 <= number + step < len(self._units) else None
        return other.text if other and other.document == self._units[number].document else ""

    def quote(self, name: str) -> Quote:
        node, claim = self._find(name)
        if not claim:
            raise InputError(f'{name} is too much to cite: cite exact words, or single claims as in "u1.2"')
        unit = self._units[int(node.name[1:]) - 1]
        row = unit.row_at(claim.start)
        return Quote.of(unit.text, (claim.start, claim.stop), self._input.locate(row), row)
