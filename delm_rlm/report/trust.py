"""How far a result's labels can be trusted, in plain words."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from delm_rlm.report.wording import MOST_LISTED, counted, one_line, span

if TYPE_CHECKING:
    from delm_rlm.results import Answer
    from delm_rlm.tally.result import Tally

_IN_PROSE = re.compile(r"figure \d+$")
_NO_INTERVAL = "That leaves out any mistake that the model was sure of."


def of_labels(answer: Answer[Any]) -> list[str]:
    """Who chose them, how far doubtful rows could move the answer, and who has checked them."""
    chosen, checks = [], []
    for each in answer.labels:
        own = f", but for {counted(each['by_user'], 'row')} that a person labelled" if each["by_user"] else ""
        chosen.append(f"A model ({each['model']}) chose the labels{own}.")
        if check := next(
            (check for check in answer.checks if check["definition"] == each["definition"]), None
        ):
            checks += checked(check)
            checks += (
                [_corrected(check["counts"], each["rows"])] if check["counts"] and _is_asked(answer) else []
            )
        else:
            chosen[-1] += " Nobody has checked a random sample of them."
    return [*dict.fromkeys(chosen), *_sway(answer), *checks]


def _is_asked(answer: Answer[Any]) -> bool:
    """A tally has its figures in its table."""
    return bool(answer.entry and answer.entry.cells)


def _sway(answer: Answer[Any]) -> list[str]:
    if not answer.labels or any(each["doubtful"] is None for each in answer.labels):
        return []
    if not (doubtful := sum(each["doubtful"] for each in answer.labels)):
        return [] if answer.checks else ["The model marked no row as doubtful, but it may still be wrong."]
    doubt = f"The model was in doubt about {counted(doubtful, 'row')}."
    if not _is_asked(answer):
        return [doubt]
    if answer.close_call is None:
        return [f"{doubt} How far that could move this answer is not known."]
    moving = [
        f"{one_line(_IN_PROSE.sub('', name))} {span(each)}".strip()
        for name, each in answer.named_ranges.items()
        if each[0] < each[1]
    ]
    if moving:
        more = [f"and so on for {len(moving) - MOST_LISTED:,} more"] * (len(moving) > MOST_LISTED)
        doubt += (
            f" Other labels for those could give {'; '.join(moving[:MOST_LISTED] + more)}. {_NO_INTERVAL}"
        )
    elif not answer.close_call:
        doubt += " No other labels that were tried for those changed the answer."
    into = " into " + " or ".join(f'"{one_line(each)}"' for each in answer.could_be)
    turned = f"Close call: the doubtful rows could turn this answer{into * bool(answer.could_be)}."
    return [doubt, turned] if answer.close_call else [doubt]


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
            "They were drawn from only a part of these rows"
            if check["random"]
            else "They were not drawn at random"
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


def caveats(tally: Tally) -> list[str]:
    """What a reader must know before quoting a tally's counts."""
    lines = [] if tally.rows else ["No row was selected."]
    if tally.repeats:
        whole = f"{tally.rows + tally.repeats:,}, for {counted(tally.rows, 'row')}"
        lines.append(f"A row with several values is counted under each, so the groups add up to {whole}.")
    if tally.plan.sampled:
        only = " The 95% ranges cover sampling only, not the model's mistakes."
        lines.append("Estimated from a random sample." + only * (not _is_corrected(tally)))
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


def _is_corrected(tally: Tally) -> bool:
    return bool(tally.check and tally.check["counts"])


def _doubts(tally: Tally) -> list[str]:
    from delm_rlm.toolkits.semantic.sway import contenders

    if not tally.range or all(low == high for low, high in tally.range.values()):
        return []
    lines = (
        []
        if _is_corrected(tally)
        else [f"By doubtful rows: the count if they had other labels. {_NO_INTERVAL}"]
    )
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
