"""Results in plain words, the same in a terminal, a notebook and the page."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from delm_rlm.core.board.entries import Quote
    from delm_rlm.results import Answer
    from delm_rlm.tally.result import Tally

_MEANINGS = {
    "verified": "computed by code that passed all checks",
    "supported": "a model's words, which passed review, with real quotes and a source for each figure",
    "estimate": "a small local model labelled the rows",
    "unverified": "a best effort that did not pass the checks",
    "failed": "there is no answer",
}
MOST_LISTED = 12
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    """Text from the input or a model, with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def one_line(text: str, limit: int | None = None) -> str:
    flat = inert(" ".join(text.split()))
    return flat if limit is None or len(flat) <= limit else f"{flat[: limit - 3]}..."


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.12g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def span(bounds: Sequence[float] | None) -> str:
    return " to ".join(map(_short, bounds or ()))


def _short(value: float) -> str:
    return f"{value:,.4g}" if isinstance(value, float) and abs(value) < 1000 else f"{round(value):,}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?", "!")))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.{int(seconds < 10)}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def money(used: dict[str, Any]) -> str:
    if not used["calls"]:
        return "$0"
    if (cost := used["cost"]) is None:
        return "price unknown"
    return "under $0.0001" if 0 < cost < 0.0001 else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"


def meaning(answer: Answer[Any]) -> str:
    if answer.status == "estimate" and any("random sample" in line for line in answer.scope):
        return "only a random sample was labelled, and any range covers sampling only"
    if answer.status == "estimate" and answer.entry and answer.entry.cells:
        return "it rests on a sample, or on a model's free-form replies, which nothing checked"
    if answer.status == "verified" and (answer.labels or answer.findings):
        passed = "the counting passed the checks, which do not test the labels"
        passed = passed if answer.labels else "computed by code that passed the checks"
        return passed + "; there are findings to read before you quote it" * bool(answer.findings)
    return _MEANINGS[answer.status]


def status(answer: Answer[Any]) -> str:
    return " ".join(map(sentence, filter(None, [f"{answer.status}: {meaning(answer)}", answer.reason])))


def grounds(answer: Answer[Any]) -> list[str]:
    """What the answer rests on, and how far its labels and attempts agree."""
    from delm_rlm.toolkits.semantic.audits import LOW_AGREEMENT

    scope = [line for line in [*answer.why_these_rows, *answer.scope] if line not in answer.findings]
    lines = [sentence("; ".join(scope))] if scope else []
    lines += [sentence(f"Finding: {one_line(finding)}") for finding in answer.findings]
    for audit in answer.audits:
        lines.append(_audit(audit))
        if audit["agreement"] < LOW_AGREEMENT:
            lines.append(
                "Warning: that agreement is low, and the counts may be far off. "
                "Describe the labels more sharply, or name a stronger --sub-model."
            )
    if attempts := answer.attempts:
        others = "".join(
            f" Attempt {each['attempt']} gave {one_line(json.dumps(each['value'], ensure_ascii=False), 120)}."
            for each in attempts
            if not each["agrees"]
        )
        agreeing = sum(each["agrees"] for each in attempts)
        lines.append(f"Finished attempts that give this answer: {agreeing} of {len(attempts)}.{others}")
    return lines


def _audit(audit: dict[str, Any]) -> str:
    found = "a second model agreed on {agreed} of {sampled} sampled rows ({agreement:.0%})".format(**audit)
    if audit["margin"] is None:
        return (
            f"Audit: {found}, and might differ on up to {audit['margin_share']:.0%} of the labelled sample."
        )
    rest = f" It says nothing of the other {audit['other_rows']:,}." * bool(audit["other_rows"])
    bound = f"{audit['margin']:,} of the {audit['rows']:,} distinct rows that they were drawn from"
    return f"Audit: {found}, and might differ on up to {bound}.{rest}"


def quoted(quote: Quote) -> str:
    return f'"{one_line(quote.text, 160)}" ({one_line(quote.where)})'


def spending(usage: dict[str, Any]) -> list[str]:
    paid = {name: used for name, used in usage["models"].items() if used["calls"]}
    costs = "; ".join(
        f"{name} {money(used)} ({counted(used['calls'], 'call')}, "
        f"{used['tokens_in'] + used['tokens_out']:,} tokens)"
        for name, used in paid.items()
    )
    if len(paid) > 1 and usage["cost"] is not None:
        costs = f"{money(usage)} in all; {costs}"
    lines = []
    if usage["rows_judged"] or usage["rows_reused"]:
        lines.append(
            f"Distinct rows: {usage['rows_judged']:,} newly judged, {usage['rows_reused']:,} reused."
        )
    time = f" Time: {duration(usage['seconds'])}." if "seconds" in usage else ""
    return [*lines, f"Cost: {costs or 'nothing, as no endpoint was called'}.{time}"]


def labelled(tally: Tally) -> str:
    return f"Labelled the column{'s' * (len(tally.text) > 1)} {' and '.join(map(repr, tally.text))}."
