"""The shared context as a peer reads it."""

import json

from delm_rlm.board.entries import Entry, Listing
from delm_rlm.board.queue import Task
from delm_rlm.board.runs import Run
from delm_rlm.llm import count_tokens
from delm_rlm.values import shorten

VIEW_TOKENS = 4000


def visible(entries: list[Entry], run: Run, task: Task) -> list[Entry]:
    """With sharing off, a peer has only what its own task, and the tasks that it added, have found."""
    asked = run.request["questions"][task.questions[0]]["text"] if len(task.questions) == 1 else ""
    entries = [entry for entry in entries if entry.question in ("", asked)]
    if run.settings["sharing"]:
        return entries
    return [entry for entry in entries if (entry.run, entry.family) == (run.id, task.family)]


def definition_line(listing: Listing) -> str:
    terms, instruction = listing.spec["terms"], listing.spec["instruction"]
    shown = shorten(json.dumps(terms if any(terms.values()) else list(terms), ensure_ascii=False), 1500)
    return f'definition "{listing.name}": {shown}' + (f"; instruction: {instruction}" if instruction else "")


def _line(item: Entry | Listing) -> str:
    if isinstance(item, Listing):
        return f"- {definition_line(item)}" + f"; used on texts like {item.example!r}" * bool(item.example)
    caveat = "" if item.status in ("verified", "supported") else f" [{item.status}]"
    if item.kind == "OUTLINE":
        return item.gist
    if item.kind == "VALUE":
        return f'- shared["{item.name}"] ({item.shape}): {item.gist}{caveat}'
    return f'- {item.kind} "{item.name}": {item.gist}{caveat}'


def _never_folds(item: Entry | Listing) -> bool:
    return isinstance(item, Entry) and item.kind in ("CONSTRAINT", "OUTLINE")


def render(items: list[Entry | Listing], room: int = VIEW_TOKENS) -> str:
    """Oldest first, so that prompts share a prefix. Past the cap the oldest fold away."""
    lines, folded = [], 0
    room -= sum(count_tokens(_line(item)) for item in items if _never_folds(item))
    for item in sorted(items, key=lambda item: item.time, reverse=True):
        line = _line(item)
        if _never_folds(item) or (room := room - count_tokens(line)) >= 0:
            lines.append(line)
        else:
            folded += 1
    if folded:
        lines.append(
            f"- ({folded} older entries are folded away: list(shared) names them, and unfold reads one)"
        )
    return "\n".join(reversed(lines))
