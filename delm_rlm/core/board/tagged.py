"""Small typed parts that are stored as JSON, and told apart by their kind.

Toolkits add kinds of their own.
"""

from dataclasses import fields
from typing import Any, ClassVar

_KINDS: dict[str, type] = {}


class Tagged:
    """Subclass it as a frozen dataclass with `kind="name"`. A field with `compare=False` is not stored."""

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            cls.kind, _KINDS[kind] = kind, cls

    def stored(self) -> dict[str, Any]:
        return {"kind": self.kind} | {f.name: getattr(self, f.name) for f in fields(self) if f.compare}

    @staticmethod
    def restored(stored: dict[str, Any]) -> Any:
        return _KINDS[stored["kind"]](**{name: value for name, value in stored.items() if name != "kind"})
