"""Review: a model reads a claim beside its evidence. It comes last, because it costs."""

import re
from typing import Any

from delm_rlm import prompts
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.replies import NoReply, StoredReplies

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
_UNDECIDED = re.compile(
    r"(?:\b(?:never|neither|nor|not|or|whether|if|to)\b|n't)[^.,;:\n]{0,40}\Z", re.IGNORECASE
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
    if not acceptance or _UNDECIDED.search(reply[: acceptance.end()]):
        return None
    return None if _TAKES_BACK.search(reply, acceptance.end()) else (True, "")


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
