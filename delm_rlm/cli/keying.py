"""Labelling rows in a terminal, a key for each. Every label is stored as it is given."""

import string
import sys
import textwrap
from contextlib import suppress
from shutil import get_terminal_size

import typer

from delm_rlm.checking import Checking
from delm_rlm.cli.printing import complain
from delm_rlm.report.wording import one_line

KEYS = string.digits[1:] + string.ascii_lowercase.replace("q", "")
SKIP, BACK, STOP = "skip", "back", "stop"
_COMMANDS = {" ": SKIP, "\x7f": BACK, "\b": BACK, "q": STOP, "\x1b": STOP, "": STOP}


def ask_for_labels(checking: Checking, size: int) -> None:
    rows, labels, at = checking.draw(size), checking.labels, 0
    # With more labels than keys, each has a number, and all numbers are equally long.
    digits = len(str(len(labels)))
    codes = KEYS if len(labels) <= len(KEYS) else [f"{n:0{digits}}" for n in range(1, len(labels) + 1)]
    keys, terms = dict(zip(codes, labels, strict=False)), checking.checks.definition.terms
    width = get_terminal_size().columns - 1
    described = (f"{name}: {about}" for name, about in terms.items() if about)
    complain("\n".join([checking.checks.definition.instruction, *described]).strip())
    choices = "  ".join(f"[{key}]\N{NO-BREAK SPACE}{one_line(label)}" for key, label in keys.items())
    with suppress(KeyboardInterrupt, EOFError):
        while at < len(rows):
            _, (_, text), before, after = rows[at]
            lines = [
                *(f"> {line}" for line in before.splitlines()),
                text,
                *(f"> {line}" for line in after.splitlines()),
            ]
            shown = textwrap.indent("\n".join(textwrap.fill(line, width - 2) for line in lines), "  ")
            complain(f"\n{at + 1} of {len(rows)}\n{shown}\n")
            complain(textwrap.fill(choices, width) + "\nSpace skips, Backspace goes back, q stops.")
            if (key := _read_key(keys)) == STOP:
                break
            if key in keys:
                checking.label([(rows[at].row, keys[key])])
                complain(f"-> {keys[key]}")
            at = max(0, at - 1) if key == BACK else at + 1
    print(file=sys.stderr)


def _read_key(keys: dict[str, str]) -> str:
    typed = ""
    while typed not in keys:
        if (pressed := typer.getchar().lower()) in _COMMANDS:
            return _COMMANDS[pressed]
        typed = typed + pressed if any(key.startswith(typed + pressed) for key in keys) else ""
    return typed
