"""Cells that hold a list, as JSON text: several values, or the messages of a conversation."""

import ast
import json
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.inputs.model import TEXT, spell

_SPEAKERS = ("role", "from", "sender", "sender_name", "speaker", "author", "user")
_WORDS = ("content", "parts", "text", "value", "body", "message")
_NAMES = ("name", "title", "label", "login", "role", "value", "key", "id")


def as_list(cell: str) -> list[Any] | None:
    """Also as Python writes one, which is how pandas saves it."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith("[") and cell.endswith("]") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(items := parse(cell), list):
                return items
    return None


def values_of(cell: str) -> list[str]:
    """Each once. An object stands under its name."""
    items = as_list(cell)
    named = (_field(item, _NAMES, item) for item in ([cell] if items is None else items))
    return list(dict.fromkeys(filter(None, (spell(item).strip() for item in named if item is not None))))


def _field(item: Any, names: tuple[str, ...], default: Any = None) -> Any:
    fields = item if isinstance(item, dict) else {}
    return next((fields[name] for name in names if fields.get(name) not in (None, "", [])), default)


def words_of(content: Any) -> str:
    """Of a text, of a list of parts, or of an object around either."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(words_of, content)))
    if isinstance(content, dict):
        return words_of(_field(content, _WORDS) or _field(content, ("role", "name", "login")))
    return "" if content is None else str(content).strip()


def conversations(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A line for each message, after its speaker. None if the cells are not lists of messages."""
    if not pc.any(pc.starts_with(column.drop_null()[:100], "[{")).as_py():
        return None
    texts = []
    for cell in (cell for chunk in column.chunks for cell in chunk.to_pylist()):
        messages = as_list(cell or "[]")
        if messages is None or not all(
            isinstance(each, dict) and _field(each, _SPEAKERS) for each in messages
        ):
            return None
        if messages and all(each.keys().isdisjoint(_WORDS) for each in messages):
            return None
        said = ((words_of(_field(each, _SPEAKERS)), words_of(_field(each, _WORDS))) for each in messages)
        texts.append(
            "\n".join(f"{who}: {words}" for who, words in said if words).encode(errors="replace") or None
        )
    return pa.chunked_array([texts], TEXT)
