"""Quotes: each is in the source, word for word and in order. White space and quote marks may differ."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from delm_rlm.core.board.entries import Quote
from delm_rlm.core.rejection import Rejection
from delm_rlm.inputs import Input
from delm_rlm.values import shorten

MAX_SPAN = 5000
"""From a head to its tail, not counting white space."""
_MARKS = "'\"`´‘’‚‛“”„‟«»‹›「」『』"
_ELLIPSIS = re.compile(r"\[?(?:…+|\.{3,})\]?")
_ROWS_AT_ONCE, _OVERLAP = 50_000, 200


def _bare(text: str) -> str:
    for mark in _MARKS:
        text = text.replace(mark, "")
    return "".join(text.split())


class Source:
    """A text made ready for finding many quotes."""

    def __init__(self, text: str) -> None:
        self._text, self._bare = text, _bare(text)

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where each character of the bare text stands in the real one."""
        ignored = [ord(c) for c in set(self._text) if not _bare(c)]
        codes = np.frombuffer(self._text.encode("utf-32-le", "surrogatepass"), np.uint32)
        return np.flatnonzero(np.isin(codes, ignored, invert=True))

    def _span(self, first: int, stop: int) -> tuple[int, int]:
        return int(self._positions[first]), int(self._positions[stop - 1]) + 1

    def _matches(self, piece: str, start: int, stop: int, whole_words: bool) -> Iterator[int]:
        """Whole numbers only, so that "5 million" is not found in "25 million" or "2.5 million"."""
        while (at := self._bare.find(piece, start, stop)) >= 0:
            first, last = self._span(at, at + len(piece))
            before, after = self._text[max(0, first - 2) : first], self._text[last : last + 2]
            if not _joins(before, piece[0], whole_words) and not _joins(after[::-1], piece[-1], whole_words):
                yield at
            start = at + 1

    def find(self, quote: str) -> tuple[int, int] | None:
        """The span of a whole quote, or of one given as head…tail. In a short span the two may overlap.

        A word that the quote cuts is given whole, so that a reader sees "unsafe" where it has "safe".
        """
        forms = dict.fromkeys([(quote,), tuple(_ELLIPSIS.split(quote))])
        for whole_words, written in itertools.product((True, False), forms):
            if not (pieces := [_bare(piece) for piece in written if any(map(str.isalnum, piece))]):
                continue
            for head in self._matches(pieces[0], 0, len(self._bare), whole_words):
                at, end = head, head + len(pieces[0])
                for piece in pieces[1:]:
                    after = max(at, end - len(piece)) + 1
                    if (at := next(self._matches(piece, after, head + MAX_SPAN, whole_words), -1)) < 0:
                        break
                    end = at + len(piece)
                else:
                    return self._widened(*self._span(head, end))
        return None

    def _widened(self, start: int, stop: int) -> tuple[int, int]:
        text = self._text
        while start and _joins(text[start - 1], text[start], whole_words=True):
            start -= 1
        while stop < len(text) and _joins(text[stop], text[stop - 1], whole_words=True):
            stop += 1
        return start, stop


def _joins(outside: str, edge: str, whole_words: bool) -> bool:
    if edge.isdigit() and re.search(r"\d[.,]?\Z", outside):
        return True
    return whole_words and edge.isascii() and edge.isalpha() and bool(re.search(r"[A-Za-z]\Z", outside))


def find(quote: str, text: str) -> tuple[int, int] | None:
    return Source(text).find(quote)


def in_input(quote: str, input: Input) -> Quote | None:
    for table, (first, last) in ((each, span) for each in input.each_table for span in each.spans):
        for start in range(first, last, _ROWS_AT_ONCE):
            text = table.text(start, min(start + _ROWS_AT_ONCE + _OVERLAP, last))
            if span := find(quote, text):
                row = start + text.count("\n", 0, span[0])
                return Quote.of(text, span, table.locate(row), row)
    return None


def check(quotes: Sequence[str | Quote], input: Input, read: Sequence[tuple[str, str]]) -> list[Quote]:
    """`read` is what else the proposer has really read, as (where, text)."""
    found = []
    for quote in quotes:
        if isinstance(quote, Quote):
            found.append(quote)
            continue
        elsewhere = (Quote.of(text, span, where) for where, text in read if (span := find(quote, text)))
        if not (located := in_input(quote, input) or next(elsewhere, None)):
            raise Rejection(
                "quotes",
                f"{shorten(quote, 160)!r} is not an entry's name, and is not in the input or in anything "
                "that you read. Copy the words exactly, whole or as 'first words … last words'.",
            )
        found.append(located)
    return found
