"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import os
import shlex
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from delm_rlm.report import trust, wording
from delm_rlm.report.wording import inert

if TYPE_CHECKING:
    from delm_rlm.results import Answer
    from delm_rlm.tally.result import Tally

MOST_QUOTES = 5
RESUME = "The same command goes on from there."
UNVERIFIED = "UNVERIFIED best effort:"


def say(text: str) -> None:
    """Flushed at once, so that a closed pipe ends the command quietly."""
    encoding = sys.stdout.encoding
    print(inert(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def complain(message: str) -> None:
    print(inert(message), file=sys.stderr)


def print_json(result: Any) -> None:
    say(json.dumps(result))


def print_answers(answers: Sequence[Answer[Any]]) -> None:
    for number, answer in enumerate(answers, 1):
        text = f"{UNVERIFIED} {answer.text}" if answer.status == "unverified" else answer.text
        if len(answers) > 1:
            text = "FAILED: no answer" if answer.status == "failed" else text
            say("\n" * (number > 1) + f"{number}. {wording.one_line(answer.question)}\n{text}")
        elif answer.status != "failed":
            say(text)


def print_tally(tally: Tally) -> None:
    from rich.console import Console
    from rich.text import Text

    from delm_rlm.report.tables import Tables

    if tally.status == "unverified":
        say(UNVERIFIED)
    console = Console()
    lines = Tables(tally, console).lines()
    if console.is_terminal:
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:
        say("\n".join(line.plain for line in lines))


def _standing(answers: Sequence[Answer[Any]]) -> Iterable[str]:
    """How far each answer can be trusted."""
    labels = [trust.of_labels(answer) for answer in answers]
    common = [line for line in labels[0] if len(answers) > 1 and all(line in own for own in labels)]
    for number, (answer, own) in enumerate(zip(answers, labels, strict=True), 1):
        lines = [
            wording.status(answer),
            *wording.grounds(answer),
            *(line for line in own if line not in common),
        ]
        lines += map(wording.quoted, answer.quotes[:MOST_QUOTES])
        if (more := len(answer.quotes) - MOST_QUOTES) > 0:
            lines.append(f"and {wording.counted(more, 'more quote')}")
        yield "\n".join(lines) if len(answers) == 1 else f"{number}. " + "\n   ".join(lines)
    yield from common


def store_option(settings: dict[str, Any]) -> list[str]:
    return ["--store", str(settings["store"])] if "store" in settings else []


def print_closing(answers: Sequence[Answer[Any]], settings: dict[str, Any]) -> None:
    store = store_option(settings)
    command = shlex.join(["delm-rlm", "show", answers[0].run, *store, "--html", "report.html"])
    text = "\n".join([*_standing(answers), *wording.spending(answers[0].usage)])
    if sys.stderr.isatty():  # a terminal would break the lines in the middle of a number
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        text = "".join(f"\n{textwrap.fill(line, width, subsequent_indent='  ')}" for line in text.split("\n"))
    if any(answer.labels and not answer.checks for answer in answers):
        text += f"\nCheck the labels: {shlex.join(['delm-rlm', 'check', answers[0].run, *store])}"
    complain(f"{text}\nSee more: {command}")
