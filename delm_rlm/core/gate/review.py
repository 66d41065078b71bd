"""Review: a model reads a claim beside its evidence. It comes last, because it costs."""

import re
from typing import Any

from delm_rlm import prompts
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.replies import NoReply, StoredReplies
from delm_rlm.llm.second_thoughts import affirmed, takes_back

_REJECTS = re.compile(
    r"\bREJECT(?:ED)?\b|(?i:\breject\b(?! (?:condition|criteri|reason|rule))|(?:verdict\W+|be )rejected\b"
    r"|(?:^|is |[:\"*] ?)rejected\b(?! \w)|(?:\bnot|n't|cannot)(?: be)?\W+accept(?:ed)?\b)",
    re.MULTILINE,
)
_NOT_REJECTING = re.compile(r"(?:\b(?:no (?:\w+ ){1,2}|nothing )to|\bnot|n't)\W+reject\b", re.IGNORECASE)
# The verdict starts a clause, so that nothing negates it, and the rest of its sentence does not hedge it.
_ACCEPTS = re.compile(
    r"(?:^|[.:!—–]|\b(?i:so|therefore|thus|hence|verdict is)\b)[^\w\n]*(?i:I (?:would )?)?"
    r"(?:ACCEPT(?:ED)?\b|(?i:accept(?:ed)?\b(?! (?!this|it\b|the (?:code|answer|claim))\w)))"
    r"(?!(?i:\W*(?:no|false|is|was)\b(?! \w+ (?:found|apply))(?:\W*$|\W* not\b|[,.])|\W*\?"
    r"|[^.\n]*\b(?:if|only|once|unless|provided|assuming)\b))",
    re.MULTILINE,
)
_FINDS_FAULT = re.compile(
    r"\b(?:miscount\w*|instead of|must|should be|omits?|drops|ignores|fails"
    r"|(?:another|different) question)\b",
    re.IGNORECASE,
)


def read_verdict(reply: str) -> tuple[bool, str] | None:
    """Whether it accepts, and if not, why. None if it is unclear. A rejection anywhere stands."""
    if rejection := _REJECTS.search(_NOT_REJECTING.sub(lambda match: " " * len(match[0]), reply)):
        after = reply[rejection.end() :].strip(' \n*:.,-—"}')
        leads = len(reply[: rejection.start()].split()) < 3
        return False, " ".join((after if leads else reply).split())[:600] or "the reviewer gave no reason."
    if not (acceptance := _ACCEPTS.search(reply)):
        return None
    after = reply[acceptance.end() :]
    return None if takes_back(after) or _FINDS_FAULT.search(affirmed(after)) else (True, "")


async def check(replies: StoredReplies, subject: str, **material: Any) -> None:
    """`subject` names a prompt. No verdict is no acceptance."""
    messages = prompts.messages(f"review_{subject}", **material)
    try:
        verdict = read_verdict(await replies.ask_reviewer(messages, read_verdict))
    except NoReply as error:
        raise Rejection("review", f"the reviewer gave no verdict ({error}).") from None
    assert verdict
    if not verdict[0]:
        raise Rejection("review", verdict[1])
