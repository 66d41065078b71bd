"""A definition: what to decide about each row. Judgements are stored under its id."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from delm_rlm.errors import InputError
from delm_rlm.values import INVISIBLE, digest

MAX_TERMS = 1000

Reading = tuple[str, bool]
"""A value to store, and whether the labeller marked it as doubtful."""


def flatten(text: str) -> str:
    """One line, so that no row can pose as another. Empty if nothing in it can be seen."""
    flat = " ".join(text.split())
    return flat if flat.strip(INVISIBLE) else ""


@dataclass(frozen=True)
class Definition:
    kind: str
    """Which operator it is for."""
    terms: dict[str, str]
    """Each label's or field's description."""
    instruction: str
    examples: dict[str, list[str]] = field(default_factory=dict)
    """Texts, by the label that the user gave them."""

    @staticmethod
    def of(
        kind: str,
        terms: Sequence[str] | Mapping[str, Any],
        instruction: str = "",
        default: str = "",
        examples: Mapping[str, Sequence[str]] | None = None,
    ) -> "Definition":
        """The order of the terms and their spacing make no new definition, so they cost nothing."""
        pairs = list(terms.items()) if isinstance(terms, Mapping) else [(term, default) for term in terms]
        pairs = [(name, getattr(described, "__name__", described)) for name, described in pairs]
        if isinstance(terms, str) or not all(isinstance(part, str) for pair in pairs for part in pair):
            raise InputError(f"Give the {kind} as a list of strings, or a dict of strings.")
        flat = {flatten(name): flatten(description) for name, description in pairs}
        if "" in flat or len({name.casefold() for name in flat}) < len(pairs):
            raise InputError(f"Each of the {kind} needs a name of its own: {[name for name, _ in pairs]}")
        if not 0 < len(flat) <= MAX_TERMS:
            raise InputError(f"Give some {kind}, and at most {MAX_TERMS}, not {len(flat)}.")
        return Definition(
            kind, dict(sorted(flat.items())), flatten(instruction), _tidied(examples or {}, flat)
        )

    @staticmethod
    def from_json(spec: str) -> "Definition":
        return Definition(**json.loads(spec))

    @property
    def spec(self) -> dict[str, Any]:
        examples = {"examples": self.examples} if self.examples else {}
        return {"kind": self.kind, "terms": self.terms, "instruction": self.instruction} | examples

    @cached_property
    def id(self) -> str:
        return digest(self.spec)

    @property
    def name(self) -> str:
        """What peers know it by."""
        return f"{self.kind}_{self.id[:5]}"


def _tidied(examples: Mapping[str, Sequence[str]], terms: Mapping[str, str]) -> dict[str, list[str]]:
    """Each text once, in an order that does not depend on the user's."""
    names, found = {name.casefold(): name for name in terms}, dict[str, set[str]]()
    for given, texts in examples.items():
        if not (label := names.get(flatten(given).casefold())):
            raise InputError(f"An example has the label {given!r}, which is not one of: {', '.join(terms)}.")
        found.setdefault(label, set()).update(
            filter(None, map(flatten, [texts] if isinstance(texts, str) else texts))
        )
    return {label: sorted(texts, key=digest) for label, texts in sorted(found.items()) if texts}
