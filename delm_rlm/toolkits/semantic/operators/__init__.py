"""An operator says how a row is put to a model, and how the reply is read.

To add one, add a file to this folder that sets `OPERATOR` to its class. It is then a name in every kernel and
a line of the peers' prompt, and its rows are batched, accounted for, stored, budgeted and replayed like the
others'.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Protocol

import pandas as pd

from delm_rlm.errors import InputError
from delm_rlm.toolkits.semantic.definition import Definition, Reading

NUMBER_TOKENS = 4
"""Of a reply's line: the row's number, the line's end, and a mark of doubt or two brackets."""


class Operator(Protocol):
    name: ClassVar[str]
    """Of its function in a kernel."""
    kind: ClassVar[str]
    """What its terms are: that function's second parameter, and the kind of its stored definitions."""
    guide: ClassVar[str]
    """Its line of a peer's prompt."""
    default_description: ClassVar[str] = ""
    """For terms that are given as a plain list."""
    picks_a_term: ClassVar[bool] = False
    """Each value is one of the terms, so two models' values can be compared, and rows counted by them."""
    definition: Definition
    row_tokens: int
    """The most that a reply in its format should take for one row."""
    keys: Sequence[str] = ()
    """Names that its answers use, and that therefore do not stand for a row's number."""

    def __init__(self, definition: Definition) -> None:
        """Raises InputError if the definition does not suit it."""

    def prompt(self) -> str:
        """The system message for a batch of numbered rows."""

    def plain_question(self) -> tuple[str, str]:
        """For one row, and a model that cannot follow a format: what comes before the row, and after."""
        return self.prompt(), ""

    def read(self, said: Any, row: str) -> Reading | None:
        """`said` is a text, or a list or dict of values. None if it is no valid answer for this row."""

    def result(self, stored: pd.Series) -> pd.Series | pd.DataFrame:
        """What the caller gets for these stored values, on their index. A missing one is NA."""

    def exported(self, stored: str) -> dict[str, Any]:
        """One stored value, as fields of a line of `export --judgements`."""


@cache
def installed() -> dict[str, type[Operator]]:
    """By kind. Those that pick a term come first, as the ones most used."""
    modules = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    operators = sorted((module.OPERATOR for module in modules), key=lambda each: not each.picks_a_term)
    assert len({each.kind for each in operators}) == len(operators), "each operator needs a kind of its own"
    return {operator.kind: operator for operator in operators}


def operator_for(definition: Definition) -> Operator:
    return installed()[definition.kind](definition)


def picks_a_term(definition: Definition) -> bool:
    return installed()[definition.kind].picks_a_term


def define(
    kind: str,
    terms: Sequence[str] | Mapping[str, Any],
    instruction: str = "",
    examples: Mapping[str, Sequence[str]] | None = None,
) -> Operator:
    if examples and not installed()[kind].picks_a_term:
        raise InputError(f"Examples go with labels, and not with {kind}.")
    return operator_for(
        Definition.of(kind, terms, instruction, installed()[kind].default_description, examples)
    )
