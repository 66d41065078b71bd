"""Review: a model reads a claim beside its evidence. It comes last, because it costs."""

import json
import re
from typing import Any

from delm_rlm import prompts, values
from delm_rlm.core.board.entries import NOTE_KINDS, Basis
from delm_rlm.core.board.tasks import Cell
from delm_rlm.core.gate.drafts import Draft
from delm_rlm.core.gate.findings import Ledger
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.replies import NoReply, StoredReplies
from delm_rlm.core.run import Run
from delm_rlm.inputs.preview import for_review
from delm_rlm.llm.second_thoughts import affirmed, takes_back

MOST_PROSE, MOST_LEDGER_LINES = 40_000, 12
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


async def of_draft(run: Run, notebook: Notebook, draft: Draft, basis: Basis) -> None:
    """Prose is reviewed against its evidence, a result against its question, and a gist against its value."""
    entry, task, context = draft.entry, notebook.trace.task, run.board.context
    is_planned = task.rows is not None or isinstance(task.payload, Cell)
    if not draft.steps or (draft.is_result and not is_planned):
        subject = "code" if draft.steps else "claim"
    elif entry.listed and draft.proposal.text:
        subject = "share"
    else:
        return
    shown = values.preview(draft.value, MOST_PROSE if isinstance(draft.value, str) else 1500)
    if not draft.steps or draft.is_prose:
        shown = _whole(draft.value)
    code = [each for each in dict.fromkeys(each.code for each in basis.entries) if each]
    cited = [] if draft.steps else [each for each in basis.entries if each.id in entry.reads.values()]
    lines = Ledger(draft.steps).lines("rows")
    await check(
        run.replies,
        subject,
        asked=draft.asked,
        kind=entry.kind,
        number=draft.proposal.question,
        value=shown,
        shape=entry.shape,
        gist=entry.gist if draft.proposal.text else "",
        data=for_review(run.input, "\n".join(code)) if subject == "code" else "",
        code=[values.shorten(each, 6000) for each in code],
        figures=[*basis.scope(), *(line for each in run.toolkits for line in each.for_reviewer(basis))],
        ledger=lines[:MOST_LEDGER_LINES],
        findings=basis.findings(),
        quotes=[quote for each in reversed(basis.entries) for quote in each.quotes][:30],
        cited=[(each, values.preview(values.decode(context.value(each.id)))) for each in cited],
        steps=[step for step in notebook.steps if step is not draft.step][-12:] * (entry.kind in NOTE_KINDS),
        shorten=values.shorten,
    )


def _whole(value: Any) -> str:
    if len(text := json.dumps(values.plain(value), ensure_ascii=False)) > MOST_PROSE:
        raise Rejection("review", f"prose of over {MOST_PROSE:,} characters cannot be reviewed. Shorten it.")
    return text
