"""Text columns that mean the same in pandas 2 and 3. Use these, not `astype("str")` or `Table.to_pandas`."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


def text_type() -> Any:
    """What this process's pandas makes of text: `str`, or in pandas 2 by default, `object`."""
    return pd.Series([""]).dtype


def to_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Each value as text. Missing ones stay missing, where pandas 2 would write "nan" or "None"."""
    text = column.astype("str")
    if text.dtype != object:
        return text
    return pd.Series(np.where(column.isna(), np.nan, text), column.index, object, column.name)


def to_pandas(table: pa.Table, **options: Any) -> pd.DataFrame:
    """Text gets `text_type`, and NaN where it is missing, whichever pandas wrote it."""
    if notes := table.schema.pandas_metadata:
        notes["columns"] = [column for column in notes["columns"] if column["numpy_type"] != "string"]
        table = table.replace_schema_metadata({"pandas": json.dumps(notes)})
    texts = dict.fromkeys([pa.string(), pa.large_string()], text_type())
    if isinstance(text_type(), pd.StringDtype):
        return table.to_pandas(types_mapper=texts.get, **options)
    frame = table.to_pandas(**options)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type in texts and column.null_count:
            frame[name] = pd.Series(np.where(column.is_null(), np.nan, frame[name]), frame.index, object)
    return frame
