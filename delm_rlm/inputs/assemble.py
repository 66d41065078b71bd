"""Unites the parts of an input and settles the type of each column."""

from collections.abc import Sequence
from itertools import accumulate

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.inputs.columns import name_key
from delm_rlm.inputs.dates import Ambiguous, DayFirst
from delm_rlm.inputs.lists import conversations
from delm_rlm.inputs.model import TEXT, File, Input, Part, as_text, digest
from delm_rlm.inputs.values import (
    has_currency,
    has_offsets,
    is_written_otherwise,
    to_booleans,
    to_dates,
    to_numbers,
    unique_names,
)

# A column's values in each table that has it, by the table's position.
Pieces = dict[int, pa.ChunkedArray]

# Values that depend on the order of day and month, or on the decimal mark.
TWO_WAYS = "^(\\d\\d?[-/.]\\d\\d?[-/.]\\d\\d|\\D{0,5}\\d{1,3}[.,]\\d{3}\\D{0,5}$)"


def assemble(parts: list[Part], dayfirst: DayFirst, decimal: str | None) -> Input:
    """`parts` are alike, and not all empty."""
    notices = [notice for part in parts for notice in part.notices]
    parts = [part for part in parts if part.rows.num_rows]
    is_text = parts[0].is_text
    tables = [part.rows for part in parts]
    columns, ambiguous, originals, spellings, in_utc = {}, {}, {}, {}, {}
    texts = parts[0].texts
    for name, titles in _match(tables).items():
        pieces = {n: tables[n][title] for n, title in titles.items()}
        columns[name] = column = _stack(pieces, tables)
        if column.type == TEXT and not is_text:
            try:
                columns[name] = _typed_by_file(column, name, pieces, parts, dayfirst, decimal)
            except Ambiguous as error:
                ambiguous[name] = f"Column {name!r}: {error}"
            if (said := conversations(column)) is not None:
                columns[name], originals[name] = said, column
        if given := {n: parts[n].originals[t] for n, t in titles.items() if t in parts[n].originals}:
            originals[name] = _stack(pieces | given, tables)
        elif column.type == TEXT != columns[name].type:
            typed = columns[name]
            if _loses_by_its_type(column, typed):
                originals[name] = column
            elif not pa.types.is_timestamp(typed.type) and is_written_otherwise(column, typed):
                spellings[name] = column
        if column.type == TEXT and columns[name].type == pa.timestamp("us") and has_offsets(column):
            in_utc[name] = unique_names([*_match(tables), f"{name}_utc"])[-1]
            columns[in_utc[name]] = to_dates(column, dayfirst, in_utc=True)
            notices.append(f"took {name} in each row's local time; {in_utc[name]} has it in UTC")
    if lacking := [name for name, titles in _match(tables).items() if len(titles) < len(tables)]:
        notices.append(
            f"read {len(parts):,} files as one table, though not all have {', '.join(lacking[:3])}"
        )
    if len(parts) > 1:
        name = "source"
        while name in map(str.casefold, columns):
            name += "_file"
        columns[name] = pa.chunked_array(pa.repeat(pa.scalar(p.name, TEXT), p.rows.num_rows) for p in parts)
    rows = _keep_integers(pa.table(columns))
    starts = accumulate((part.rows.num_rows for part in parts), initial=0)
    files = tuple(
        File(part.name, start, start + part.rows.num_rows, tuple(start + page for page in part.pages))
        for part, start in zip(parts, starts, strict=False)
        if part.name
    )
    return Input(
        rows,
        is_text,
        digest(rows, is_text),
        files=files,
        ambiguous=ambiguous,
        notices=tuple(notices),
        spellings=spellings,
        in_utc=in_utc,
        texts=texts,
        originals=originals,
    )


def unite(tables: Sequence[pa.Table]) -> pa.Table:
    """Stacks tables. Types that disagree become text."""
    if len(tables) == 1:
        return tables[0]
    return pa.table(
        {
            name: _stack({n: tables[n][title] for n, title in titles.items()}, tables)
            for name, titles in _match(tables).items()
        }
    )


def _match(tables: Sequence[pa.Table]) -> dict[str, dict[int, str]]:
    """Each column's name in the tables that have it. Names match as they do for `find_column`."""
    found: dict[str, dict[int, str]] = {}
    spellings: dict[str, str] = {}
    for position, table in enumerate(tables):
        own = set(table.column_names)
        for name in table.column_names:
            known = spellings.setdefault(name_key(name), name)
            is_taken = name in found or known in own or position in found.get(known, ())
            found.setdefault(name if is_taken else known, {})[position] = name
    return found


def _stack(pieces: Pieces, tables: Sequence[pa.Table]) -> pa.ChunkedArray:
    if len(tables) == 1:
        return pieces[0]
    pieces = {position: piece for position, piece in pieces.items() if piece.null_count < len(piece)}
    try:
        schemas = [pa.schema({"": piece.type}) for piece in pieces.values()] or [pa.schema({"": TEXT})]
        kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        pieces = {position: piece.cast(kind) for position, piece in pieces.items()}
    except pa.ArrowException:
        kind, pieces = TEXT, {position: as_text(piece) for position, piece in pieces.items()}
    stacked = [pieces[n] if n in pieces else pa.nulls(table.num_rows, kind) for n, table in enumerate(tables)]
    return pa.chunked_array([chunk for piece in stacked for chunk in getattr(piece, "chunks", [piece])], kind)


def _typed_by_file(
    column: pa.ChunkedArray,
    name: str,
    pieces: Pieces,
    parts: list[Part],
    dayfirst: DayFirst,
    decimal: str | None,
) -> pa.ChunkedArray:
    """All files together decide the type, but one file's values never settle how another's are read."""
    untyped = any(parts[n].untyped for n in pieces)
    whole = _typed(column, name, untyped, dayfirst, decimal)
    if len(pieces) == 1 or not pc.any(pc.match_substring_regex(column, TWO_WAYS)).as_py():
        return whole
    starts = list(accumulate((part.rows.num_rows for part in parts), initial=0))
    own = {}
    for n, piece in pieces.items():
        try:
            own[n] = _typed(piece, name, untyped, dayfirst, decimal) if piece.type == TEXT else piece
        except Ambiguous as error:
            raise Ambiguous(f"in {parts[n].name}, {error}") from None
        if own[n].type == TEXT:
            own[n] = whole.slice(starts[n], len(piece))
        elif pa.types.is_timestamp(whole.type) and pa.types.is_timestamp(own[n].type):
            own[n] = (own[n] if whole.type.tz else pc.local_timestamp(own[n])).cast(whole.type, safe=False)
    return whole if whole.type == TEXT else _stack(own, [part.rows for part in parts])


def _loses_by_its_type(text: pa.ChunkedArray, typed: pa.ChunkedArray) -> bool:
    """An offset, what is less than a microsecond, or a currency."""
    if not pa.types.is_timestamp(typed.type):
        return has_currency(text)
    return bool(
        typed.type.tz or has_offsets(text) or pc.any(pc.match_substring_regex(text, r"[.,]\d{7}")).as_py()
    )


def _typed(
    column: pa.ChunkedArray, name: str, untyped: bool, dayfirst: DayFirst, decimal: str | None
) -> pa.ChunkedArray:
    typed = to_dates(column, dayfirst)
    if typed is None and (untyped or has_currency(column)):
        typed = to_booleans(column) or to_numbers(column, name, decimal)
    return column if typed is None else typed


def _keep_integers(rows: pa.Table) -> pa.Table:
    """Marks integers and booleans with gaps, so that `to_pandas` does not make floats and objects."""
    nullable = {pa.int64(): "Int64", pa.bool_(): "boolean"}
    gapped = {
        name: pd.Series(dtype=nullable[column.type])
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if column.null_count and column.type in nullable
    }
    if not gapped:
        return rows
    return rows.replace_schema_metadata(
        pa.Schema.from_pandas(pd.DataFrame(gapped), preserve_index=False).metadata
    )
