"""The input as a prompt shows it: enough to write code against, in a size that does not grow with it."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm import prompts
from delm_rlm.inputs.model import TEXT, Input
from delm_rlm.values import shorten

_HEAD, _TAIL, _COLUMNS, _FILES, _FEW_VALUES, _ROWS_SCANNED = 6, 4, 60, 20, 12, 200_000
_ROWS_COUNTED, _ROWS_SHAPED, _SHAPES = 50_000, 500, 5
_TABLES = 8


def _column(input: Input, name: str) -> str:
    column = input.rows[name]
    facts = [
        "str"
        if column.type == TEXT
        else "datetime" + f" in {column.type.tz}" * bool(column.type.tz)
        if pa.types.is_timestamp(column.type)
        else str(column.type)
    ]
    if name in input.in_utc:
        facts.append(f"local times; for order and durations use {json.dumps(input.in_utc[name])}")
    if column.null_count:
        facts.append(f"{column.null_count:,} missing")
    if name in input.ambiguous:
        facts.append(f"ambiguous, so nothing computed from it can be verified: {input.ambiguous[name]}")
    elif column.type == TEXT and len(pc.unique(column.slice(0, 200))) <= _FEW_VALUES:
        distinct = pc.unique(column.slice(0, _ROWS_SCANNED)).drop_null()
        if (
            len(distinct) <= _FEW_VALUES
            and len(text := json.dumps(distinct.to_pylist(), ensure_ascii=False)) < 250
        ):
            facts.append(f"values{' include' * (len(column) > _ROWS_SCANNED)} {text}")
    return f"{json.dumps(name, ensure_ascii=False)} ({', '.join(facts)})"


def _row(input: Input, position: int, width: int) -> str:
    row: dict[str, Any] = input.rows.slice(position, 1).to_pylist()[0]
    if input.is_text:
        return f"{position}| {shorten(' '.join((row['text'] or '').splitlines()), width)}"
    cells = [
        shorten(str(cell), 120) if isinstance(cell, str) else cell for cell in list(row.values())[:_COLUMNS]
    ]
    return f"{position}| {shorten(json.dumps(cells, ensure_ascii=False, default=str), 600)}"


def for_review(input: Input, code: str) -> str:
    """Each column's type and gaps, and for the texts that the code names, one of each shape."""
    if input.tables:
        used = [name for name in input.tables if name in code] or list(input.tables)[:_TABLES]
        others = ", ".join(name for name in input.tables if name not in used)
        described = [f"{name}, {for_review(input.tables[name], code)}" for name in used]
        return "\n".join(
            ["several tables:", *described, *[f"and also: {shorten(others, 500)}"] * bool(others)]
        )
    rows = input.rows
    if input.is_text:
        return f"a text of {len(rows):,} lines, such as:\n" + "\n".join(_shapes(rows["text"], 240))
    lines = (
        _column(input, name) + _spread(rows[name], name in code) for name in rows.column_names[:_COLUMNS]
    )
    return f"a table of {len(rows):,} rows:\n" + "\n".join(lines)


def _spread(column: pa.ChunkedArray, is_used: bool) -> str:
    kind = column.type
    is_ordered = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind)
    if not (is_ordered or kind == TEXT):
        return ""
    distinct = pc.count_distinct(column).as_py() if len(column) <= _ROWS_COUNTED else None
    spread = f", {distinct:,} distinct" if distinct else ""
    if is_used and is_ordered:
        return spread + ", from {min} to {max}".format(**pc.min_max(column).as_py())
    if is_used and (distinct is None or distinct > _FEW_VALUES):
        shapes = _shapes(column, 80)
        is_prose = any(len(shape.split()) > 5 for shape in shapes)
        return f"{spread}, such as {json.dumps(shapes[:2] if is_prose else shapes, ensure_ascii=False)}"
    return spread


def _shapes(column: pa.ChunkedArray, width: int) -> list[str]:
    """A few texts that between them show the commonest ways in which figures are written."""
    spread = (column[at].as_py() for at in range(0, len(column), max(1, len(column) // _ROWS_SHAPED)))
    texts = [shorten(" ".join(text.split()), width) for text in spread if text]
    forms = {text: {_form(word) for word in text.split()} for text in texts}
    unshown = Counter(form for text in texts for form in forms[text])
    shown: list[str] = []
    while len(shown) < _SHAPES and +unshown:
        shown.append(max(forms, key=lambda text: sum(unshown[form] for form in forms[text])))
        unshown -= Counter({form: len(texts) for form in forms[shown[-1]]})
    return shown


def _form(word: str) -> str:
    """Plain words are all alike."""
    return "a" if word.strip(".,:;!?").isalpha() else re.sub(r"\d+", "0", word)


def preview(input: Input, ranges: Sequence[Sequence[int]] | None = None) -> str:
    """Of the whole input, or of one slice."""
    if not input.tables:
        return _preview(input, ranges)
    largest_first = sorted(input.tables.values(), key=lambda table: -len(table.rows))
    rest = "; ".join(f"{table.name!r} ({len(table.rows)} rows)" for table in largest_first[_TABLES:])
    shown = [_preview(table, None, f"tables[{json.dumps(table.name)}]") for table in largest_first[:_TABLES]]
    return "\n\n".join([*shown, *[f"More tables: {shorten(rest, 2000)}"] * bool(rest)])


def _preview(input: Input, ranges: Sequence[Sequence[int]] | None, name: str = "") -> str:
    spans = np.array(ranges or [(0, len(input.rows))])
    ends = np.cumsum(spans[:, 1] - spans[:, 0])
    size = int(ends[-1])
    head, tail = (_HEAD, _TAIL) if input.is_text else (2, 1)
    middle = [size * quarter // 4 for quarter in (1, 2, 3)]
    shown = []
    for place in sorted({p for p in [*range(head), *middle, *range(size - tail, size)] if 0 <= p < size}):
        span = ends.searchsorted(place, side="right")
        # The first lines often explain the rest.
        width = 600 if place < 3 else 160 if place >= size - tail else 240
        shown.append(_row(input, int(spans[span, 1] - (ends[span] - place)), width))
    has_length = input.is_text and not ranges
    return prompts.render(
        "input",
        name=name,
        size=size,
        is_slice=ranges is not None,
        is_text=input.is_text,
        characters=pc.sum(pc.utf8_length(input.rows["text"])).as_py() if has_length else 0,
        columns=[_column(input, name) for name in input.rows.column_names[:_COLUMNS]],
        more_columns=max(0, input.rows.num_columns - _COLUMNS),
        files=input.files[:_FILES] if len(input.files) > 1 else [],
        file_count=len(input.files),
        shown=[row for row in shown if not row.endswith("| ")],
    )
