"""Words that a definition took from the input. If they have left the input, it is not shown to a model."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.toolkits.semantic.definition import Definition

_RUN = 5
"""So many words in a row are a quotation, with or without marks."""
_QUOTED = re.compile(r"""(?<!\w)["'“‘«]([^"'“”‘’«»]{8,200})["'”’»](?!\w)|(\S+@\S+\w|\d{5,})""")
_MOST_PHRASES = 500


def borrowed(definition: Definition, rows: pa.Table) -> list[str]:
    phrases = []
    for text in (definition.instruction, *definition.terms, *definition.terms.values()):
        words = re.findall(r"\w+", text)
        phrases += [" ".join(words[at : at + _RUN]) for at in range(len(words) - _RUN + 1)]
        phrases += [" ".join(re.findall(r"\w+", quoted or code)) for quoted, code in _QUOTED.findall(text)]
    return found_in(rows, phrases[:_MOST_PHRASES])


def found_in(rows: pa.Table, phrases: Iterable[str]) -> list[str]:
    """Case, spacing and punctuation do not matter."""
    patterns = {phrase: r"[^\pL\pN]+".join(phrase.split()) for phrase in phrases if phrase}
    found: set[str] = set()
    for column in rows.columns if patterns else []:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            hits = column.filter(
                pc.match_substring_regex(column, "|".join(patterns.values()), ignore_case=True)
            )
            for phrase, pattern in patterns.items() if len(hits) else []:
                if pc.any(pc.match_substring_regex(hits, pattern, ignore_case=True)).as_py():
                    found.add(phrase)
    return sorted(found)
