"""Words that a definition took from the input. If they have left the input, it is not shown to a model."""

import re
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.board.record import Turn
from delm_rlm.inputs import Input
from delm_rlm.toolkits.semantic.definition import Definition

_RUN = 5
"""So many words in a row are no coincidence."""
_MOST_PHRASES, _ROWS_AT_ONCE = 500, 500


def borrowed(definition: Definition, input: Input, turns: Sequence[Turn]) -> list[str]:
    """Fewer words count too, if a model had read them, or if its code put them there."""
    read, typed = _plain(turn.prompt for turn in turns), _plain(turn.reply for turn in turns)
    texts = [
        _plain([text]).split()
        for text in (definition.instruction, *definition.terms, *definition.terms.values())
    ]
    phrases = dict.fromkeys(
        phrase
        for size in (1, _RUN, *range(2, _RUN))
        for words in texts
        for phrase in (" ".join(words[at : at + size]) for at in range(len(words) - size + 1))
        if size == _RUN or f" {phrase} " in read or phrase not in typed
    )
    return found_in(input, list(phrases)[:_MOST_PHRASES])


def found_in(input: Input, phrases: Sequence[str]) -> list[str]:
    """Case, spacing and punctuation do not matter."""
    missing = set(phrases)
    for column in (column for table in input.each_table for column in table.rows.columns):
        while missing and len(column) and column.type in (pa.string(), pa.large_string()):
            # Common words are in the first rows. Only for the others are all rows searched.
            text, column = _plain(column[:_ROWS_AT_ONCE].drop_null().to_pylist()), column[_ROWS_AT_ONCE:]
            missing = {phrase for phrase in missing if phrase not in text}
            if missing and len(column):
                pattern = "|".join(missing).replace(" ", r"[^a-z0-9]+")
                column = column.filter(pc.match_substring_regex(column, pattern, ignore_case=True))
    return sorted(set(phrases) - missing)


def _plain(texts: Iterable[str]) -> str:
    return "\n".join(re.sub(r"[\W_]+", " ", f" {text.lower()} ") for text in texts)
