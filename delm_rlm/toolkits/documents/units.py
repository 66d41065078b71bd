"""Documents cut at their own structure into units, each small enough for one call."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import finalize

from semantic_text_splitter import MarkdownSplitter

from delm_rlm.inputs import Input
from delm_rlm.llm import count_tokens

UNIT_TOKENS = 6000
"""At most 24,000 characters."""
_STEP = 500
_PIECES_AT_ONCE = 16
"""On one long line, the splitter's time grows with the square of what it is given."""
_CUT: dict[tuple[int, int], list["Unit"]] = {}


@dataclass(frozen=True)
class Unit:
    """A document's units, joined, are its text."""

    document: int
    row: int
    text: str

    def row_at(self, offset: int) -> int:
        return self.row + self.text.count("\n", 0, offset)


def unit_size(window: int) -> int:
    """In tokens. It moves in steps, so that a slightly different window finds the same summaries."""
    return max(_STEP, min(UNIT_TOKENS, window // 3 // _STEP * _STEP))


def _pieces(text: str, tokens: int) -> Iterator[str]:
    """The splitter counts characters, so a piece denser than the rest of its text is cut again."""
    if (size := count_tokens(text)) <= tokens:
        yield text
        return
    capacity, start = len(text) * tokens * 19 // (size * 20), 0
    splitter = MarkdownSplitter(capacity, trim=False)
    while start < len(text):
        stop = start + _PIECES_AT_ONCE * capacity
        pieces = splitter.chunks(text[start:stop])
        for piece in pieces[:-1] if stop < len(text) else pieces:
            yield from _pieces(piece, tokens)
            start += len(piece)


def split(text: str, tokens: int) -> list[str]:
    """Short neighbours, such as a heading before a long section, are joined where they fit."""
    joined: list[str] = []
    for piece in _pieces(text, tokens):
        if joined and count_tokens(joined[-1] + piece) <= tokens:
            joined[-1] += piece
        else:
            joined.append(piece)
    return joined


def _cut(input: Input, tokens: int) -> Iterator[Unit]:
    for document, (row, stop) in enumerate(input.spans):
        for text in split(input.text(row, stop), tokens):
            if text.strip():
                yield Unit(document, row, text)
            row += text.count("\n")


def units_of(input: Input, tokens: int) -> list[Unit]:
    """Cut once, and kept as long as the input is."""
    if (key := (id(input), tokens)) not in _CUT:
        _CUT[key] = list(_cut(input, tokens))
        finalize(input, _CUT.pop, key)
    return _CUT[key]
