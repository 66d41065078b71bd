"""DataFrames, Parquet and Python values become Arrow columns of a few plain types."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.dtypes import to_text
from delm_rlm.errors import InputError
from delm_rlm.inputs.model import TEXT, Part, as_text, spell
from delm_rlm.inputs.values import tidy, unique_names

BATCH_ROWS = 20_000


def to_part(name: str, table: pa.Table) -> Part:
    """Columns of plain types and tidy text, with the originals of those that then say something else."""
    columns, originals = {}, {}
    for title, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        plain = _plain(column)
        if _is_reworded(column.type):
            originals[title] = column
        if plain.type == TEXT:
            batches = (plain.slice(start, BATCH_ROWS) for start in range(0, len(plain), BATCH_ROWS))
            tidied = pa.chunked_array([tidy(batch.combine_chunks()) for batch in batches], TEXT)
            if not tidied.equals(plain):
                originals.setdefault(title, plain)
                plain = tidied
        columns[title] = plain
    return Part(name, pa.table(columns), originals=originals)


def from_frame(frame: pd.DataFrame) -> Part:
    """The frame's columns. A named index holds data, so it becomes columns too."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    names = [".".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    columns = [pd.Series(frame.index.get_level_values(level)) for level in levels]  # type: ignore[arg-type]
    columns += [column for _, column in frame.items()]
    # Arrow would share a numpy column's memory, and see the user's later changes to it.
    return to_part(
        "", pa.table([to_column(column.copy()) for column in columns], unique_names(levels + names))
    )


def read_parquet(data: bytes, name: str) -> Part:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None
    table = table.drop_columns(
        [column for column in table.column_names if column.startswith("__index_level_")]
    )
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return to_part(name, table.rename_columns(unique_names(table.column_names)))


def to_column(values: pd.Series | Sequence[object]) -> pa.Array | pa.ChunkedArray:
    """Values of one type keep it. A mix becomes text."""
    if isinstance(getattr(values, "dtype", None), pd.PeriodDtype | pd.IntervalDtype):
        values = to_text(pd.Series(values))
    try:
        column = pa.array(values, from_pandas=True)
        if not isinstance(getattr(column.type, "value_type", None), pa.ExtensionType):  # as pd.cut makes
            return column.cast(TEXT) if column.type == pa.string() else column
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        pass
    return pa.array([_spell(value) for value in values], TEXT)


def _spell(value: object) -> str | None:
    if pd.isna(value) is True:
        return None
    return spell(value).encode(errors="replace").decode()  # half of an emoji is not valid text


def _is_reworded(kind: pa.DataType) -> bool:
    """Whether a value of this type is written out differently once it is plain."""
    types = pa.types
    is_bytes = kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind)
    is_time = types.is_time(kind) and kind.unit != "ns"  # pandas cannot hold those
    return is_bytes or is_time or types.is_date(kind) or types.is_nested(kind) or types.is_float32(kind)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind, types = column.type, pa.types
    if types.is_floating(kind):
        return pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
    if types.is_boolean(kind) or types.is_duration(kind) or types.is_decimal(kind):
        return column
    if types.is_timestamp(kind) or types.is_date(kind):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", getattr(kind, "tz", None)))
        return column
    if types.is_integer(kind):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    text = as_text(column)
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])
