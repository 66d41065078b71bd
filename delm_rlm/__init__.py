"""Verified counts and answers over inputs too long for a model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from delm_rlm.errors import DelmError, InputError, NoAnswer, StoreError

if TYPE_CHECKING:
    from delm_rlm.core.board.record import Event
    from delm_rlm.results import Answer
    from delm_rlm.tally.result import Tally
    from delm_rlm.toolkits.semantic.codebook import Codebook
    from delm_rlm.workspace import Workspace, ask

__all__ = [
    "Answer",
    "Codebook",
    "DelmError",
    "Event",
    "InputError",
    "NoAnswer",
    "StoreError",
    "Tally",
    "Workspace",
    "ask",
]

# Loaded on first use, so that importing the package stays quick.
_HOMES = {
    "Answer": "results",
    "Codebook": "toolkits.semantic.codebook",
    "Event": "core.board.record",
    "Tally": "tally.result",
    "Workspace": "workspace",
    "ask": "workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'delm_rlm' has no attribute {name!r}")
    return getattr(import_module(f"delm_rlm.{_HOMES[name]}"), name)
