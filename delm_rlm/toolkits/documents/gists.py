"""Gists, written with a question in view from what has passed already, and grouped until they fit."""

from collections.abc import Callable

from delm_rlm import prompts
from delm_rlm.concurrency import all_of
from delm_rlm.core.gate import gist
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.replies import NoReply
from delm_rlm.inputs import Input
from delm_rlm.llm import count_tokens
from delm_rlm.toolkits.documents.outline import Node
from delm_rlm.values import shorten

TRIES, LARGEST_GROUP = 3, 16
LINE_TOKENS = gist.MAX_TOKENS + 25
"""A gist with its name and place."""


class GistWriter:
    def __init__(
        self,
        gate: Gate,
        report: Callable[[Rejection], None],
        question: str,
        unit_tokens: int,
    ) -> None:
        self._replies, self._gate, self._report = gate.run.replies, gate, report
        self.question = shorten(question, unit_tokens)  # so that it fits the window beside a summary
        self._largest_group = min(LARGEST_GROUP, unit_tokens // LINE_TOKENS)

    async def write(self, statements: list[str], names: list[str] | None = None) -> str:
        """The gist of a unit's claims, or of the gists with these `names`. Empty if none passed."""
        lines = [f"{n}: {text}" for n, text in zip(names, statements, strict=True)] if names else statements
        about = {"question": self.question, "lines": lines, "is_group": bool(names)}
        faults: list[tuple[str, str]] = []
        while statements and len(faults) < TRIES:
            messages = prompts.messages("gist", **about, faults=faults)
            try:
                text = " ".join((await self._replies.ask("sub", messages, room=300)).split())
                gist.check_length(text)
                self._gate.check_numbers(text, statements)
                await self._gate.review("gist", lines=lines, gist=text)
                return text
            except NoReply as error:
                self._report(Rejection("gist", str(error)))
                break
            except Rejection as rejection:
                self._report(rejection)
                faults.append((text, rejection.reason))
        return ""

    async def group(self, units: list[Node], input: Input, room: int) -> tuple[list[Node], list[Node]]:
        """The top level, which fits in `room` tokens, and all the groups that were made on the way."""
        level, groups = units, list[Node]()
        while len(level) > 1 and sum(count_tokens(node.line(input)) + 1 for node in level) > room:
            size = min(self._largest_group, max(2, -(-len(level) // max(1, room // LINE_TOKENS))))
            batches = [level[start : start + size] for start in range(0, len(level), size)]
            left_over = batches.pop() if len(batches[-1]) == 1 else []
            made = await all_of(
                *(self._group(f"g{n}", each) for n, each in enumerate(batches, len(groups) + 1))
            )
            level, groups = made + left_over, groups + made
        return level, groups

    async def _group(self, name: str, members: list[Node]) -> Node:
        passed = [member for member in members if member.gist]
        return Node(
            name,
            members[0].first_row,
            members[-1].last_row,
            await self.write([member.gist for member in passed], [member.name for member in passed]),
            members=[member.name for member in members],
            unsummarised=[
                name for member in members for name in (member.unsummarised if member.gist else [member.name])
            ],
        )
