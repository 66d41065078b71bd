"""The parts of a value that were typed, not computed: figures, prose and quotes."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any

from delm_rlm import values
from delm_rlm.core.gate import numbers
from delm_rlm.core.gate.flow import without_asides
from delm_rlm.core.syntax import syntax_tree
from delm_rlm.core.trace import Step
from delm_rlm.llm import count_tokens

SMALL = 12
"""Any output is full of numbers up to this, so one may match by chance."""
PROSE_TOKENS, SHORT_OUTPUT = 4, 30
_UNITS = {24, 30, 52, 60, 100, 365, 1000, 1024, 3600, 86400, 1e6, 1e9}
_DISPLAYS = (ast.Dict, ast.List, ast.Tuple)
_QUOTED = re.compile(r'["“]((?:[^\s"“”]+ +){2,}[^\s"“”]+)["”]')


def constants(code: str) -> list[Any]:
    """Those that can reach a value."""
    return [n.value for n in ast.walk(without_asides(syntax_tree(code))) if isinstance(n, ast.Constant)]


def figures(leaves: Iterable[Any]) -> set[float]:
    found: set[float] = set()
    for leaf in leaves:
        if isinstance(leaf, str):
            found.update(map(float, numbers.stated(leaf)))
        elif isinstance(leaf, int | float) and not isinstance(leaf, bool) and abs(leaf) < 1e300:
            found.add(abs(float(leaf)))
    return found


def listed(found: Iterable[float]) -> str:
    return ", ".join(f"{number:.12g}" for number in sorted(found)[:5])


def like_earlier_results(steps: Sequence[Step], everything: Sequence[Step]) -> set[float]:
    """Numbers in the code that an earlier cell had printed among a few others, as a result is."""
    copied: set[float] = set()
    for step in steps:
        printed = (figures([each.output]) for each in everything if each.cell < step.cell and each.output)
        results = {number for each in printed if len(each) <= SHORT_OUTPUT for number in each}
        if results:
            copied |= results & figures(each for each in constants(step.code) if not isinstance(each, str))
    return {number for number in copied - _UNITS if number > SMALL}


def typed_texts(value: Any, code: str) -> list[str]:
    texts = [leaf for leaf in values.leaves(value) if isinstance(leaf, str)]
    pieces = (each.strip() for each in constants(code) if isinstance(each, str)) if texts else ()
    return [piece for piece in dict.fromkeys(pieces) if any(piece in text for text in texts)]


def _set_beside_results(value: Any, code: str) -> list[str]:
    """Texts that are whole items of the value, put there by hand and used for nothing else."""
    items = list(
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    )
    if not (texts := {each for each in items[:100] if isinstance(each, str)}):
        return []
    nodes, used = ast.walk(without_asides(syntax_tree(code))), constants(code)
    displays = (
        getattr(n, "elts", None) or getattr(n, "values", []) for n in nodes if isinstance(n, _DISPLAYS)
    )
    mixed = (parts for parts in displays if not all(isinstance(each, ast.Constant) for each in parts))
    fixed = (each.value for parts in mixed for each in parts if isinstance(each, ast.Constant))
    return [text for text in fixed if isinstance(text, str) and text in texts and used.count(text) == 1]


def is_prose(value: Any, code: str, known: str) -> bool:
    """Whether it says, in words of the model's own, more than what its figures are. `known` has the rest."""
    if any(text.casefold() not in known.casefold() for text in _set_beside_results(value, code)):
        return True
    old = set(re.findall(r"\w+", known.casefold()))
    phrases = " ".join(piece for piece in typed_texts(value, code) if count_tokens(piece) > 1)
    new = {word for word in re.findall(r"[^\W\d_]{3,}", phrases.casefold()) if word not in old}
    return sum(1 if word.isascii() else count_tokens(word) for word in new) >= PROSE_TOKENS


def quoted(texts: Iterable[str]) -> list[str]:
    """What stands in quotation marks, if it is three words or more."""
    return [passage for text in texts for passage in _QUOTED.findall(text)]
