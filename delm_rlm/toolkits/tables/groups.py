"""What rows are grouped by."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from delm_rlm.dtypes import to_text
from delm_rlm.inputs.dates import DayFirst, Unit, periods
from delm_rlm.inputs.lists import as_list, values_of


class GroupBy(NamedTuple):
    title: str
    column: str
    unit: Unit | None
    """For a column of dates."""


def group_keys(
    table: pd.DataFrame, by: Sequence[GroupBy], dayfirst: DayFirst, splits_lists: bool
) -> pd.DataFrame:
    """A column for each title. An empty value is missing. A row with a list stands once for each value."""
    keys = pd.DataFrame(index=table.index)
    for title, name, unit in by:
        column = _one_value_each(table[name]) if splits_lists else table[name]
        column = periods(column, unit, dayfirst) if unit else column
        if not pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_datetime64_any_dtype(column):
            column = column.astype("category")
            column = column.cat.remove_categories([c for c in column.cat.categories if not str(c).strip()])
        if keys.index.equals(column.index) and keys.index.is_unique:
            keys[title] = column
        else:
            keys = keys.join(column.rename(title))
    return (
        keys if keys.index.is_unique else keys[~keys.assign(**{"#row": keys.index}).duplicated().to_numpy()]
    )


def _one_value_each(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_string_dtype(column.dropna()) or not column.dropna().str.startswith("[").any():
        return column
    distinct = column.dropna().unique()
    if any(cell.startswith("[") and as_list(cell) is None for cell in distinct):
        return column
    return to_text(column.map({cell: values_of(cell) for cell in distinct}).explode())
