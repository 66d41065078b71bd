"""Results in plain words, the same in a terminal, a notebook and the page."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from delm_rlm.core.board.entries import Quote
    from delm_rlm.results import Answer
    from delm_rlm.tally.previewing import Preview
    from delm_rlm.tally.result import Tally

_MEANINGS = {
    "verified": "computed by code that passed all checks",
    "supported": "a model's words, which passed review, with real quotes and a source for each figure",
    "estimate": "a small local model labelled the rows",
    "unverified": "a best effort that did not pass the checks",
    "failed": "there is no answer",
}
MOST_LISTED = 12
_NO_INTERVAL = "That leaves out any mistake that it was sure of."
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
    if answer.status == "verified" and answer.findings:
        return "computed by code that passed the checks, with findings to read before you quote it"
    if answer.status == "verified" and answer.labels:
        return "the counting passed all checks, which do not test the labels"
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


def trust(answer: Answer[Any]) -> list[str]:
    """Who chose the labels, who has checked them, and how far doubtful rows could move the answer."""
    lines = []
    for each in answer.labels:
        check = next((check for check in answer.checks if check["definition"] == each["definition"]), None)
        own = f"{counted(each['by_user'], 'row')} that a person labelled" if each["by_user"] else ""
        chose = f"A model ({each['model']}) chose the labels" + f", but for {own}" * bool(own)
        lines += (
            [f"{chose}.", *checked(check)]
            if check
            else [f"{chose}. Nobody has checked a random sample of them."]
        )
        if check and check["counts"] and answer.entry and answer.entry.cells:
            lines.append(_corrected(check["counts"], each["rows"]))
    if not answer.labels or any(each["doubtful"] is None for each in answer.labels):
        return lines
    if not (doubtful := sum(each["doubtful"] for each in answer.labels)):
        return lines + ["It marked no row as doubtful, which does not show that none is wrong."] * (
            not answer.checks
        )
    doubt = f"It was in doubt about {counted(doubtful, 'row')}"
    if answer.entry and not answer.entry.cells:  # a tally's table has the ranges
        return [*lines, f"{doubt}."]
    if answer.close_call is None:
        return [*lines, f"{doubt}. How far that could move this answer is not known."]
    ranges = answer.range if isinstance(answer.range, dict) else {"": answer.range} if answer.range else {}
    if moving := [
        f"{one_line(name)} {span(each)}".strip() for name, each in ranges.items() if each[0] < each[1]
    ]:
        listed = "; ".join(moving[:MOST_LISTED]) + f"; and {len(moving) - MOST_LISTED:,} more" * (
            len(moving) > MOST_LISTED
        )
        lines.append(f"{doubt}. Other labels for those would give {listed}. {_NO_INTERVAL}")
    elif not answer.close_call:
        lines.append(f"{doubt}, and other labels for those did not change the answer.")
    if answer.close_call:
        into = " into " + " or ".join(f'"{one_line(each)}"' for each in answer.could_be)
        rows = counted(doubtful, "doubtful row")
        lines.append(f"Close call: its {rows} could turn this answer{into * bool(answer.could_be)}.")
    return lines


def _corrected(counts: dict[str, dict[str, int]], rows: int) -> str:
    largest = sorted(counts.items(), key=lambda item: -item[1]["estimate"])[:MOST_LISTED]
    listed = "; ".join(
        f"{name} {each['estimate']:,} ({span((each['low'], each['high']))})" for name, each in largest
    )
    return f"Corrected by that check, with 95% intervals, the {rows:,} judged rows hold: {one_line(listed)}."


def checked(check: dict[str, Any]) -> list[str]:
    rows, right = counted(check["checked"], "row"), f"{check['accuracy']:.0%}"
    if not check["accuracy_range"]:
        why = (
            "They are part of a sample"
            if check["random"]
            else "They were not drawn at random from these rows"
        )
        return [
            f"A person labelled {rows}, and the model agreed on {right}. {why}, so no count is corrected."
        ]
    low, high = check["accuracy_range"]
    found = f"the model is right on about {right} of all rows ({low:.0%} to {high:.0%})"
    notes = {
        "skipped": "{} of the sample had no label. If those were the hard ones, this is too hopeful.",
        "newer_rows": "The model is taken to do as well on the {} that came after the sample was drawn.",
        "ignored": "Left out: {} of the file, with no such text in this run.",
    }
    return [f"A person labelled {rows}, drawn at random: {found}."] + [
        note.format(counted(check[name], "row")) for name, note in notes.items() if check.get(name)
    ]


def with_examples(kinds: list[tuple[int, str, list[str]]]) -> list[str]:
    """Each is a number of rows, what they have in common, and some of their texts."""
    lines = []
    for size, what, texts in sorted(kinds, key=lambda kind: -kind[0])[:MOST_LISTED]:
        lines += [f"  {counted(size, 'row')}: {one_line(what)}", *_examples(texts[:2], "    ")]
    return lines + [f"  and {len(kinds) - MOST_LISTED:,} more kinds, in --json"] * (len(kinds) > MOST_LISTED)


def _examples(texts: list[str], margin: str) -> list[str]:
    return [f'{margin}"{one_line(text, 100)}"' for text in texts]


def moved(tally: Tally) -> list[str]:
    kinds = [
        (each["rows"], f"{each['was']} -> {each['now']}", each["examples"])
        for each in tally.summary()["moved"]
    ]
    size = counted(sum(size for size, _, _ in kinds), "row")
    return [f"Since the labels were edited, {size} moved{':' if kinds else '.'}", *with_examples(kinds)]


def themes(tally: Tally) -> list[str]:
    assert tally.codebook and tally.examples
    lines, terms = [], tally.codebook.definition.terms
    for name, texts in tally.examples.items():
        lines += ["", one_line(f"{name}: {terms[name]}"), *_examples(texts, "  ")]
    if tally.suggested:
        lines += ["", "Themes that the codebook lacks. To count one, add its line under [labels]:"]
        lines += [
            "  " + inert(" = ".join(json.dumps(part, ensure_ascii=False) for part in each))
            for each in tally.suggested.items()
        ]
    return lines


def preview(found: Preview, is_sampled: bool) -> list[str]:
    lines = []
    if trial := found.trial:
        if trial["right_now"] is None:
            lines.append(
                f"You have labelled no row, so it was tried on {counted(trial['rows'], 'random row')}."
            )
        else:
            before = f"; before the edit, {trial['right_before']}" * (trial["right_before"] is not None)
            yours = counted(trial["rows"], "label")
            lines.append(f"The model now agrees on {trial['right_now']} of your {yours}{before}.")
        kinds: dict[str, list[str]] = {}
        for row in trial["differences"]:
            parts = (
                f"{title} {row[name]}"
                for name, title in (("yours", "you said"), ("was", "was"), ("now", "now"))
                if row[name]
            )
            kinds.setdefault(", ".join(parts), []).append(row["text"])
        lines += with_examples([(len(texts), what, texts) for what, texts in kinds.items()])
    price = money({"calls": found.calls, "cost": found.cost})
    size = f"{'at most ' * is_sampled}{counted(found.to_judge, 'new text')} of {counted(found.rows, 'row')}"
    return [
        *lines,
        f"The tally would judge {size}: about {counted(found.calls, 'call')}, {price}.",
    ]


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


def caveats(tally: Tally) -> list[str]:
    """What a reader must know before quoting a tally's counts."""
    lines = [] if tally.rows else ["No row was selected."]
    if tally.repeats:
        whole = f"{tally.rows + tally.repeats:,}, for {counted(tally.rows, 'row')}"
        lines.append(f"A row with several values is counted under each, so the groups add up to {whole}.")
    if tally.plan.sampled:
        lines.append(
            "Estimated from a random sample. The 95% ranges cover sampling only, not the model's mistakes."
        )
    elif tally.status == "estimate":
        lines.append(
            "These counts are a small local model's estimate. "
            + (
                "Check some rows before you quote them." * (not tally.check)
                if tally.accuracy is None
                else f"Its cross-validated accuracy on your examples is {tally.accuracy:.0%}; "
                "the 95% ranges are for the true counts."
            )
        )
    lines += _doubts(tally)
    for size, what in [
        (tally.blank if tally.plan.order else 0, "(blank): {} with no text"),
        (tally.unsure, "(unsure): {} too close to call"),
        (tally.refused, "(refused): {} that the model would not label"),
        (
            sum(group["rows"] for group in tally.groups if None in group["by"].values()),
            "(none): {} with no value to group by",
        ),
        (tally.unmatched, "Unmatched: the pattern found no fields in {}"),
    ]:
        if size:
            lines.append(f"{what.format(counted(size, 'row'))}.")
    return lines


def _doubts(tally: Tally) -> list[str]:
    from delm_rlm.tally.result import contenders

    if not tally.range or all(low == high for low, high in tally.range.values()):
        return []
    is_corrected = tally.check and tally.check["counts"]
    lines = [] if is_corrected else [f"By doubtful rows: the count if they had other labels. {_NO_INTERVAL}"]
    if tally.close_call:
        first, *rest = map(one_line, contenders(tally.counts, tally.range))
        lines.append(
            f"Close call: {first} has the most, but doubtful rows could make that {' or '.join(rest[:3])}."
        )

    def is_open(label: str) -> bool:
        counts, spans = (
            {n: each[name][label] for n, each in enumerate(tally.groups)} for name in ("counts", "range")
        )
        return len(contenders(counts, spans)) > 1

    if tally.groups and (open_labels := list(filter(is_open, tally.counts))):
        named = (
            "every label" if len(open_labels) == len(tally.counts) else one_line(", ".join(open_labels), 200)
        )
        lines.append(f"Close call: doubtful rows could change which group has the most, for {named}.")
    return lines
