"""Inside the kernel: tables whose index marks rows of the input, and the numbers that are made from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm import values
from delm_rlm.core.in_kernel.input import DATA
from delm_rlm.core.in_kernel.ledger.seen import TABLES, is_number

MOST_CELLS, ROW_BITS = 2000, 47
GROUPS = (pd.api.typing.DataFrameGroupBy, pd.api.typing.SeriesGroupBy, pd.api.typing.Resampler)
Key = tuple[Any, ...]
Cell = tuple[float, np.ndarray]
"""A number, and the index of its rows."""


def marked_index(table: int, size: int) -> pd.Index:
    return pd.RangeIndex((table + 1) << ROW_BITS, ((table + 1) << ROW_BITS) + size)


def is_marked(index: pd.Index) -> bool:
    if index.dtype.kind != "i" or not len(index):
        return not len(index)
    first, last = int(index.min()), int(index.max())
    marks = (marked_index(number, len(each.whole)) for number, each in enumerate(DATA.tables.values()))
    return any(first in each and last in each for each in marks)


def cell_of(number: Any, table: Any, index: np.ndarray, at: np.ndarray) -> Cell:
    """A sum or a share of truths comes from the true ones, and any other from the values that are there."""
    if isinstance(table, pd.Series) and number != len(at):
        column = table.iloc[at]
        is_truth = pd.api.types.is_bool_dtype(column)
        at = at[(column.fillna(False) if is_truth else column.notna()).to_numpy(bool)]
    rows = index[at]
    return values.plain(number), rows if (rows[1:] > rows[:-1]).all() else np.unique(rows)


def by_key(
    subject: Any, table: Any, operands: list[Any], result: Any, wants_rows: bool
) -> tuple[list[str], dict[Key, Cell]]:
    """The cells of a result whose keys are values that the rows have."""
    result = pd.Series(dict(result)) if isinstance(result, Mapping) else result
    if not isinstance(result, TABLES) or len(result) > MOST_CELLS or is_marked(result.index):
        return [], {}
    is_grouped = isinstance(subject, GROUPS)
    if is_grouped and not getattr(subject, "as_index", True):
        result = result.set_index(list(result.columns[: len(_as_key(next(iter(subject.indices))))]))
    axes = list(result.index.names)
    numbers = {_as_key(key): number for key, number in pd.DataFrame(result).iloc[:, 0].items()}
    if result.ndim == 2:
        axes += list(result.columns.names)
        numbers = {(*_as_key(k), *_as_key(c)): n for c, column in result.items() for k, n in column.items()}
    if not wants_rows:
        return [], {
            key: (number, np.arange(0))
            for key, number in numbers.items()
            if is_number(number) and number == number
        }
    if is_grouped:
        groups = {_as_key(key): np.asarray(at) for key, at in subject.indices.items()}
        if result.index.nlevels > len(next(iter(groups))):  # each group's values have been counted
            inner = _named(table, axes[len(next(iter(groups))) : result.index.nlevels])
            groups = {
                (*key, *part): at[within]
                for key, at in groups.items()
                for part, within in _groups([each.iloc[at] for each in inner]).items()
            }
    else:
        given = [each for each in operands if isinstance(each, pd.Series) and each.index.equals(table.index)]
        groups = _groups(given[: len(axes)] if len(given) >= len(axes) else _named(table, axes))
    width, cells, index = len(next(iter(groups))), {}, table.index.to_numpy(np.int64)
    for key, number in numbers.items():
        if is_number(number) and pd.notna(number) and (key[:width] in groups or not number):
            column = table[key[-1]] if len(key) > width and table.ndim == 2 and key[-1] in table else table
            at = groups.get(key[:width], np.arange(0))
            cells[key] = cell_of(number, column if is_grouped else None, index, at)
    return [str(name or "") for name in axes], cells


def _as_key(key: Any) -> Key:
    return tuple(None if pd.isna(part) else part for part in (key if isinstance(key, tuple) else (key,)))


def _named(table: Any, names: list[Any]) -> list[pd.Series]:
    return [table] if table.ndim == 1 else [table[name] for name in names]


def _groups(columns: list[pd.Series]) -> dict[Key, np.ndarray]:
    keys = pd.DataFrame({number: column.array for number, column in enumerate(columns)})
    found = keys.groupby(list(keys.columns), dropna=False, observed=True).indices
    return {_as_key(key): np.asarray(at) for key, at in found.items()}


def with_its_rows(result: Any, method: str, operands: list[Any], named: dict[str, Any]) -> Any:
    """These make a new index. A joined row is that of the table whose rows each stand in it once."""
    tables = [each for each in operands if isinstance(each, TABLES)]
    if method == "reset_index":
        return result.set_axis(tables[0].index) if is_marked(tables[0].index) and len(result) else result
    left, right = (pd.DataFrame(each).assign(**{f"#{n}": each.index}) for n, each in enumerate(tables))
    rest = [each for each in operands[1 : len(operands) - len(named)] if not isinstance(each, TABLES)]
    joined = pd.merge(left, right, *rest, **{k: v for k, v in named.items() if k not in ("left", "right")})
    indexes = (pd.Index(joined[name].to_numpy()) for name in ("#0", "#1"))
    return result.set_axis(next(each for each in indexes if each.is_unique and is_marked(each)))
