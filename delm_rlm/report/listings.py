"""Kinds of rows, each with examples: themes, rows that moved, and a trial's differences."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from delm_rlm.report.wording import MOST_LISTED, counted, inert, money, one_line

if TYPE_CHECKING:
    from delm_rlm.tally.previewing import Preview
    from delm_rlm.tally.result import Tally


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
    return [
        f"Since the earlier version of these labels, {size} moved{':' if kinds else '.'}",
        *with_examples(kinds),
    ]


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
