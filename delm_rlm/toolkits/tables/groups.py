"""What rows are grouped by."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from delm_rlm.inputs.dates import Unit, periods


class GroupBy(NamedTuple):
    title: str
    column: str
    unit: Unit | None
    """For a column of dates."""


def group_keys(table: pd.DataFrame, by: Sequence[GroupBy], dayfirst: bool | None) -> pd.DataFrame:
    """A column for each title. An empty value is missing."""
    keys = {}
    for title, name, unit in by:
        column = periods(table[name], unit, dayfirst) if unit else table[name]
        if not pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_datetime64_any_dtype(column):
            column = column.astype("category")
            column = column.cat.remove_categories([c for c in column.cat.categories if not str(c).strip()])
        keys[title] = column
    return pd.DataFrame(keys, index=table.index)
