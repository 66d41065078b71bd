"""A definition: what to decide about each row, and how a model's word for it is read."""

import datetime as dt
import itertools
import json
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import GenericAlias
from typing import Any, Literal

from pydantic import FiniteFloat, TypeAdapter

from delm_rlm import prompts
from delm_rlm.errors import InputError
from delm_rlm.llm import count_tokens
from delm_rlm.semantic.label_reader import LabelReader, Reading
from delm_rlm.semantic.replies import TableRow
from delm_rlm.values import INVISIBLE, digest

MAX_TERMS = 1000
FIELD_TYPES: dict[str, Any] = {"str": str, "int": int, "float": FiniteFloat, "bool": bool, "date": dt.date}
_FIELD_TOKENS = {"str": 24, "int": 5, "float": 7, "bool": 2, "date": 10}
_NUMBER_TOKENS = 4  # a row's number, the line's end, and a mark of doubt or two brackets
_EMPTY_CELLS = ("", "-", "null", "none", "n/a")


def flatten(text: str) -> str:
    """One line, so that no row can pose as another. Empty if nothing in it can be seen."""
    flat = " ".join(text.split())
    return flat if flat.strip(INVISIBLE) else ""


@dataclass(frozen=True)
class Definition:
    kind: Literal["labels", "fields"]
    terms: dict[str, str]
    """Each label's description, or each field's `type` or `type: description`."""
    instruction: str

    @staticmethod
    def of(
        kind: Literal["labels", "fields"], terms: Sequence[str] | Mapping[str, Any], instruction: str = ""
    ) -> "Definition":
        """The order of the terms and their spacing make no new definition, so they cost nothing."""
        default = "" if kind == "labels" else "str"
        pairs = list(terms.items()) if isinstance(terms, Mapping) else [(term, default) for term in terms]
        pairs = [(name, getattr(described, "__name__", described)) for name, described in pairs]
        if isinstance(terms, str) or not all(isinstance(part, str) for pair in pairs for part in pair):
            raise InputError(f"Give the {kind} as a list of strings, or a dict of strings.")
        flat = {flatten(name): flatten(description) for name, description in pairs}
        if "" in flat or len({name.casefold() for name in flat}) < len(pairs):
            raise InputError(f"Each of the {kind} needs a name of its own: {[name for name, _ in pairs]}")
        least = 2 if kind == "labels" else 1
        if not least <= len(flat) <= MAX_TERMS:
            hint = ' Every row gets one, so add a label such as "other".' if len(flat) == 1 else ""
            raise InputError(f"Give between {least} and {MAX_TERMS} {kind}, not {len(flat)}.{hint}")
        definition = Definition(kind, dict(sorted(flat.items())), flatten(instruction))
        if kind == "fields" and not set(definition.types.values()) <= set(FIELD_TYPES):
            raise InputError(
                f"A field is 'TYPE' or 'TYPE: description'; the types are {', '.join(FIELD_TYPES)}."
            )
        return definition

    @property
    def spec(self) -> dict[str, Any]:
        return {"kind": self.kind, "terms": self.terms, "instruction": self.instruction}

    @cached_property
    def id(self) -> str:
        return digest(self.spec)

    @property
    def types(self) -> dict[str, str]:
        return {name: described.partition(":")[0].strip() for name, described in self.terms.items()}

    @cached_property
    def codes(self) -> dict[str, str]:
        """Replies are most of the cost, so labels longer than a token get a letter or two."""
        if all(name.isascii() and name.isalnum() and len(name) <= 8 for name in self.terms):
            return {}
        taken = {name.casefold() for name in self.terms}
        letters = itertools.chain.from_iterable(
            itertools.product(string.ascii_lowercase, repeat=n) for n in (1, 2, 3)
        )
        free = (code for code in map("".join, letters) if code not in taken)
        codes: dict[str, str] = {}
        for name in self.terms:
            # An initial is easier to keep straight than an arbitrary letter.
            initials = [name.casefold()[:n] for n in (1, 2) if name[:n].isascii() and name[:n].isalpha()]
            codes[name] = next(code for code in itertools.chain(initials, free) if code not in taken)
            taken.add(codes[name])
        return codes

    @cached_property
    def system_prompt(self) -> str:
        return prompts.render(self.kind, definition=self)

    @property
    def reply_tokens(self) -> int:
        """For one row, as most replies run."""
        return 3 if self.kind == "labels" else 3 + 8 * len(self.terms)

    @cached_property
    def plain_prompt(self) -> str:
        """For one row, and a model that cannot follow a format."""
        return prompts.render("label_one", definition=self) if self.kind == "labels" else self.system_prompt

    @cached_property
    def row_tokens(self) -> int:
        """The most that a reply in the format is expected to take for one row."""
        if self.kind == "fields":
            return _NUMBER_TOKENS + sum(_FIELD_TOKENS[name] for name in self.types.values())
        return _NUMBER_TOKENS + max(map(count_tokens, self.codes.values() or self.terms))

    @property
    def fields(self) -> list[str]:
        return list(self.terms) if self.kind == "fields" else []

    @cached_property
    def _labels(self) -> LabelReader:
        return LabelReader(self.terms, self.codes)

    def read(self, said: Any, row: str) -> Reading | None:
        """None if what the model said of this row is no valid answer."""
        return self._read_fields(said) if self.kind == "fields" else self._labels.read(said, row)

    def _read_fields(self, said: Any) -> Reading | None:
        try:
            if isinstance(said, str):
                text = said.strip("`* ")
                said, end = json.JSONDecoder().raw_decode(text)
                if not isinstance(said, list | dict) or any(mark in text[end:] for mark in "[{"):
                    return None
            if isinstance(said, TableRow):
                said = {
                    name: None if cell.casefold() in _EMPTY_CELLS else cell for name, cell in said.items()
                }
            if isinstance(said, dict):
                named = {name.casefold(): value for name, value in said.items()}
                said = [named[name.casefold()] for name in self.terms]
            adapter = _fields_adapter(tuple(self.types.values()))
            return adapter.dump_json(adapter.validate_python(said)).decode(), False
        except (ValueError, KeyError, RecursionError):
            return None


@cache
def _fields_adapter(types: tuple[str, ...]) -> TypeAdapter[Any]:
    row: Any = GenericAlias(tuple, tuple(FIELD_TYPES[name] | None for name in types))
    return TypeAdapter(row, config={"coerce_numbers_to_str": True})
