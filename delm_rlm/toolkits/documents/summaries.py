"""A unit's summary: single claims, each tied to the words that support it. It serves every question."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from delm_rlm import prompts
from delm_rlm.concurrency import all_of
from delm_rlm.core.gate import quotes
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.replies import Messages, NoReply
from delm_rlm.llm import count_tokens
from delm_rlm.toolkits.documents.outline import Claim

GAP_TOKENS, GAP_PASSES = 500, 2
TOKENS_A_CLAIM = 250
"""Of the source. The claim itself takes about a fifth of that."""
_SHORTEST_QUOTE_TOKENS, _FIGURE_REACH = 4, 300
_CLAIM = re.compile(r"^[ \t]*(?:[-*•] |\d+[.)] )?(\S.*?)\|\|(.*)$", re.MULTILINE)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


def request(text: str, skipped: bool = False, faults: list[tuple[str, str]] | None = None) -> Messages:
    """It holds no question, file name or position, so the same text is never paid for twice."""
    claims = max(3, count_tokens(text) // TOKENS_A_CLAIM)
    return prompts.messages("summary", text=text, claims=claims, skipped=skipped, faults=faults)


def _is_usable(reply: str) -> bool:
    return bool(_CLAIM.search(reply) or re.match(r"\W*NONE\b", reply, re.IGNORECASE))


class Summariser:
    def __init__(self, gate: Gate, report: Callable[[Rejection], None]) -> None:
        self._replies, self._gate, self._report = gate.run.replies, gate, report

    async def summarise(self, text: str) -> list[Claim]:
        """In the order of the text. Empty if no claim passed."""
        try:
            claims = await self._read(text, 0, len(text), skipped=False)
        except NoReply as error:
            self._report(Rejection("summary", str(error)))
            return []
        for _ in range(GAP_PASSES):
            found = await all_of(*(self._fill(text, *gap) for gap in _gaps(text, claims)))
            claims += [claim for each in found for claim in each]
        return sorted(set(claims))

    async def _fill(self, text: str, start: int, stop: int) -> list[Claim]:
        with suppress(NoReply):
            return await self._read(text, start, stop, skipped=True)
        return []

    async def _read(self, text: str, start: int, stop: int, skipped: bool) -> list[Claim]:
        """Claims that fail are rewritten once, and dropped if they fail again."""
        span = text[start:stop]
        claims, faults = self._checked(await self._ask(request(span, skipped), span), text, start, stop)
        if faults:
            with suppress(NoReply):
                claims += self._checked(
                    await self._ask(request(span, skipped, faults), span), text, start, stop
                )[0]
        return claims

    async def _ask(self, messages: Messages, span: str) -> str:
        return await self._replies.ask("sub", messages, room=300 + count_tokens(span) // 2, usable=_is_usable)

    def _checked(
        self, reply: str, text: str, start: int, stop: int
    ) -> tuple[list[Claim], list[tuple[str, str]]]:
        """The claims that pass, and the lines that do not, each with its reason."""
        source, years, claims, faults = quotes.Source(text[start:stop]), _YEAR.findall(text), [], []
        for line in _CLAIM.finditer(reply):
            try:
                if count_tokens(line[2].strip()) < _SHORTEST_QUOTE_TOKENS or not (
                    span := source.find(line[2])
                ):
                    raise Rejection("quotes", "its first and last words are not in the text, in that order.")
                claim = Claim(start + span[0], start + span[1], " ".join(line[1].split()))
                # A year is often given once, in a heading. Any other figure must be near.
                near = text[max(0, claim.start - _FIGURE_REACH) : claim.stop + _FIGURE_REACH]
                self._gate.check_numbers(claim.text, [near, *years])
                claims.append(claim)
            except Rejection as rejection:
                self._report(rejection)
                faults.append((line[0].strip(), rejection.reason))
        return claims, faults


def _gaps(text: str, claims: list[Claim]) -> Iterator[tuple[int, int]]:
    covered = 0
    for start, stop, _ in [*sorted(claims), Claim(len(text), len(text), "")]:
        if count_tokens(" ".join(text[covered:start].split())) >= GAP_TOKENS:
            yield covered, start
        covered = max(covered, stop)
