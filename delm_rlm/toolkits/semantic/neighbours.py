"""Rows that are judged with those around them. Their keys cover those, and a batch shows each line once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

MOST_NEIGHBOURS = 20
GAP = "> …"


class Placed(str):
    """A row's text, which knows where it stands among the others."""

    lines: Sequence[str]
    at: int
    window: range

    def __new__(cls, lines: Sequence[str], at: int, window: range) -> Self:
        placed = super().__new__(cls, lines[at])
        placed.lines, placed.at, placed.window = lines, at, window
        return placed

    @property
    def in_full(self) -> str:
        """All that its judgement rests on. No line holds a line end, so two of them mark the row's place."""
        before, after = self.lines[self.window.start : self.at], self.lines[self.at : self.window.stop]
        return "\n".join(before) + "\n\n" + "\n".join(after)


def in_order(texts: Iterable[str]) -> list[int]:
    """The places of a batch's texts, in the order in which they are shown."""
    places = [(id(text.lines), text.at) if isinstance(text, Placed) else (0, 0) for text in texts]
    return sorted(range(len(places)), key=places.__getitem__)


def added_by(text: str, earlier: str | None) -> Iterable[str]:
    """The lines that a batch gains with this row, after the `earlier` one."""
    if not isinstance(text, Placed):
        return [text]
    follows = isinstance(earlier, Placed) and earlier.lines is text.lines and earlier.at < text.at
    start = max(text.window.start, earlier.window.stop) if follows else text.window.start  # type: ignore[union-attr]
    return text.lines[start : text.window.stop]


def shown(texts: Sequence[str]) -> Iterator[str]:
    """The rows after their numbers, and the lines around them after a mark."""
    placed = [text for text in texts if isinstance(text, Placed)]
    if not placed:
        yield from (f"{number} {text}" for number, text in enumerate(texts, 1))
        return
    numbers = {(id(text.lines), text.at): number for number, text in enumerate(placed, 1)}
    last: Placed | None = None
    for text in placed:
        is_same_file = last is not None and last.lines is text.lines
        start = max(text.window.start, last.window.stop) if last and is_same_file else text.window.start
        if last and not (is_same_file and start == last.window.stop):
            yield GAP
        yield from (
            f"{numbers.get((id(text.lines), at), '>')} {text.lines[at]}"
            for at in range(start, text.window.stop)
        )
        last = text
