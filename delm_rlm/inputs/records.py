"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.assemble import unite
from delm_rlm.inputs.frames import to_column, to_part
from delm_rlm.inputs.lists import words_of
from delm_rlm.inputs.model import Part
from delm_rlm.inputs.text import open_text
from delm_rlm.inputs.values import unique_names

BATCH_ROWS = 5000
MAX_FIELDS = 2000
_NOT_SPACE = re.compile(r"[^\s\x1e]")
# An object is a page if it has one list of records, and a field that only pages have. If the list has a usual
# name, a field that records may have too is enough, as long as there are no others.
_ONLY_OF_PAGES = re.compile(
    r"(?i)has_?more|cursor|next_?(page|link|token)|page_?(token|info)|pagination|total_?(count|results|pages)|startAt"
)
_USUAL_LIST = re.compile("data|items|results|records|rows|values?|issues|tickets|entries|hits|nodes|edges")
_OFTEN_OF_PAGES = re.compile("page|next|previous|offset|links|meta")
_BESIDE_THOSE = re.compile(
    "(per_)?pages?|size|limit|total|count|includes|ok|status|success|object|kind|etag|url"
)


def looks_like_records(data: bytes) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', data))


def read_records(data: bytes, name: str, wanted: str | None) -> list[Part]:
    """A part for each list of records that the file has, or for the `wanted` one."""
    try:
        lists = _lists(_documents(data, name), name, wanted)
        return [
            replace(
                _to_part(records, f"{name}#{title}" if title else name), title=title, is_apart=len(lists) > 1
            )
            for title, records in lists.items()
        ]
    except RecursionError:
        raise InputError(f"{name} is nested too deeply to be a table.") from None


def _to_part(records: Iterable[Any], name: str) -> Part:
    tables, fields, flat = [], set[str](), map(_flatten, records)
    while batch := list(islice(flat, BATCH_ROWS)):
        keys = dict.fromkeys(chain.from_iterable(batch)) or {"text": None}
        fields.update(keys)
        if len(fields) > MAX_FIELDS:
            raise InputError(f"{name} has more than {MAX_FIELDS} different fields, so it is not a table.")
        columns = [to_column([record.get(key) for record in batch]) for key in keys]
        tables.append(pa.table(columns, unique_names(keys)))
    return to_part(name, unite(tables))


def _documents(data: bytes, name: str) -> Iterator[Any]:
    """One, or several in a row. Lines are read one by one for as long as each is a whole document."""
    stream, decoder, number = open_text(data), json.JSONDecoder(strict=False), 1
    for number, text in enumerate(stream, 1):  # noqa: B007
        try:
            yield from [] if text.isspace() else [decoder.decode(text)]
        except ValueError:
            text += stream.read()
            break
    else:
        return
    end = 0
    while start := _NOT_SPACE.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except ValueError as error:
            line = number + text.count("\n", 0, min(getattr(error, "pos", 0), len(text.rstrip())))
            raise InputError(
                f"{name}, line {line} is not valid JSON: {getattr(error, 'msg', error)}."
            ) from None
        yield document


def _lists(documents: Iterator[Any], name: str, wanted: str | None) -> dict[str, Iterable[Any]]:
    head = list(islice(documents, 2))
    documents = chain(head, documents)
    if wanted:
        holders = (
            each for document in documents for each in (document if _all(document, dict) else [document])
        )
        found = [dict(_record_lists(holder, "")) for holder in holders if isinstance(holder, dict)]
        if not any(wanted in each for each in found):
            known = ", ".join(dict.fromkeys(chain.from_iterable(found))) or "none"
            raise InputError(f"{name} has no list {wanted!r}. Its lists are: {known}.")
        return {wanted: [record for each in found for record in each.get(wanted, ())]}
    is_line = re.search(r"\.(jsonl|ndjson)(\.gz)?$", name, re.I)
    if len(head) == 1 and isinstance(head[0], dict) and not is_line:
        return _lists_in(head[0])
    items = head[0] if len(head) == 1 and isinstance(head[0], list) else documents
    return {"": _unpaged(iter(items), name)}


def _unpaged(items: Iterator[Any], name: str) -> Iterator[Any]:
    """The first object shows whether they are pages, since the last may have nothing to say of paging."""
    head = list(islice(items, 1))
    key = _list_of_page(head[0]) if head and isinstance(head[0], dict) else None
    for item in chain(head, items):
        if key and isinstance(item, dict):
            yield from item.get(key) or ()
        elif not isinstance(item, list):
            yield item
        elif item and not _all(item, dict):
            raise InputError(
                f"{name} is a list of lists, with no field names. Save it as CSV or a list of objects."
            )
        elif item and all("role" in each and "content" in each for each in item):
            yield {"messages": item}
        else:
            yield from item


def _list_of_page(item: dict[str, Any]) -> str | None:
    lists = [key for key, value in item.items() if _all(value, dict)]
    usual = list(filter(_USUAL_LIST.fullmatch, lists))
    if len(usual or lists) != 1 or "id" in item:
        return None
    rest = [key for key in item if key not in (usual or lists)]
    others = [key for key in rest if not _OFTEN_OF_PAGES.fullmatch(key)]
    is_plain = usual and (len(others) < len(rest) or not rest) and all(map(_BESIDE_THOSE.fullmatch, others))
    return (usual or lists)[0] if is_plain or any(map(_ONLY_OF_PAGES.search, rest)) else None


def _lists_in(document: dict[str, Any]) -> dict[str, Iterable[Any]]:
    """The records of a whole document, in the shapes that APIs and pandas write."""
    values = list(document.values())
    if isinstance(document.get("columns"), list) and _all(document.get("data"), list):
        return {"": (dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"])}
    lists: dict[str, Iterable[Any]] = dict(_record_lists(document, ""))
    if _all(values, dict) and all(key.isdigit() for column in values for key in column):
        index = dict.fromkeys(chain.from_iterable(values))
        return {"": ({field: column.get(key) for field, column in document.items()} for key in index)}
    if len(lists) == 1:
        return {"": lists.popitem()[1]}
    if _all(values, dict) and len(values) > 1 and all(value.keys() & values[0].keys() for value in values):
        return {"": ({"key": key, **record} for key, record in document.items())}
    if not lists and _all(values, list) and len(set(map(len, values))) == 1:
        return {"": (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))}
    return lists or {"": [document]}


def _record_lists(holder: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in holder.items():
        if _all(value, dict):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _record_lists(value, f"{prefix}{key}.")


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _flatten(record: Any) -> dict[str, Any]:
    """Nested objects become columns such as `user.name`."""
    if not isinstance(record, dict):
        return {"text": record}
    if dict not in map(type, record.values()):
        return record
    if isinstance(record.get("mapping"), dict) and "current_node" in record:
        record = {key: value for key, value in record.items() if key != "mapping"} | {
            "messages": _branch(record)
        }
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": item for inner, item in _flatten(value).items()})
        else:
            flat[key] = value
    return flat


def _branch(conversation: dict[str, Any]) -> list[dict[str, str]]:
    """ChatGPT keeps every edit in a tree. This is the branch that the user last saw."""
    nodes, messages = dict(conversation["mapping"]), []
    node = nodes.pop(conversation["current_node"] or next(reversed(nodes), None), None)
    while isinstance(node, dict):
        if isinstance(message := node.get("message"), dict) and (text := words_of(message.get("content"))):
            messages.append({"role": words_of(message.get("author")), "content": text})
        node = nodes.pop(node.get("parent"), None)
    return messages[::-1]
