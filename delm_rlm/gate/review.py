"""Review: a model reads a claim beside its evidence. It comes last, because it costs."""

import re
from typing import Any

from delm_rlm import prompts
from delm_rlm.gate.verdict import Rejection
from delm_rlm.semantic.free import FreeCalls, NoReply

_REJECTS = re.compile(
    r"\bREJECT(?:ED)?\b|(?i:\breject\b|(?:^|be |is |[:\"*] ?)rejected\b(?! \w)"
    r"|(?:\bnot|n't|cannot)(?: be)?\W+accept(?:ed)?\b)",
    re.MULTILINE,
)
_NOT_REJECTING = re.compile(r"(?i:\b(?:no (?:\w+ ){1,2}|nothing )to|\bnot|n't)\W+reject\b", re.IGNORECASE)
_ACCEPTS = re.compile(
    r"(?:\bACCEPT(?:ED)?\b|(?i:(?:^\W*|[:.]\W*|\bI )accept(?:ed)?\b(?! +\w)))"
    r"(?!\W*(?i:if|only|once|unless|after|provided)\b|\W*\?)",
    re.MULTILINE,
)
_TAKES_BACK = re.compile(
    r"(?:^|[.!…,;:(—–-])\W*(?:but |oh,? )?(?:wait|actually|hmm+|hold on|correction|no[,.:]|sorry)(?!\w)"
    r"|on (?:second thought|reflection|closer)|scratch that|take (?:that|it) back|retract|withdraw"
    r"|\b(?:but|however)\b(?:(?!\bno\w*\b)[^.])*\b(?:wrong|incorrect|miscount\w*|not correct)",
    re.IGNORECASE | re.MULTILINE,
)


def read_verdict(reply: str) -> tuple[bool, str] | None:
    """Whether it accepts, and if not, why. None if it is unclear. A rejection anywhere stands."""
    if rejection := _REJECTS.search(_NOT_REJECTING.sub(lambda match: " " * len(match[0]), reply)):
        after = reply[rejection.end() :].strip(' \n*:.,-—"}')
        leads = len(reply[: rejection.start()].split()) < 3
        return False, " ".join((after if leads else reply).split())[:600] or "the reviewer gave no reason."
    acceptance = _ACCEPTS.search(reply)
    return (True, "") if acceptance and not _TAKES_BACK.search(reply, acceptance.end()) else None


async def check(free: FreeCalls, subject: str, **evidence: Any) -> None:
    """`subject` names a prompt. No verdict is no acceptance."""
    messages = prompts.messages(f"review_{subject}", **evidence)
    try:
        verdict = read_verdict(await free.ask_reviewer(messages, read_verdict))
    except NoReply as error:
        raise Rejection("review", f"the reviewer gave no verdict ({error}).") from None
    assert verdict
    if not verdict[0]:
        raise Rejection("review", verdict[1])
