"""What some rows have in common, read from the user's columns, to say in plain words why it is those."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.report.own_columns import spelled

_MOST_VALUES, _LONGEST_VALUE, _FEWEST_ROWS = 3, 40, 10


def described(table: pa.Table | None, rows: np.ndarray) -> tuple[str, bool]:
    """Such as "region North", and whether no other row has that. Empty if nothing stands out."""
    if table is None or not 1 < len(rows) < len(table):
        return "", False
    is_chosen = np.zeros(len(table), bool)
    is_chosen[rows] = True
    shared, spans, everywhere = [], [], np.ones(len(table), bool)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not _is_simple(column.type) or (own := column.filter(is_chosen)).null_count:
            continue
        distinct = own.unique()
        names = spelled(pa.chunked_array([distinct.sort()])) if len(distinct) <= _MOST_VALUES else []
        if names and len(distinct) < len(rows) and max(map(len, names)) <= _LONGEST_VALUE:
            has_it = pc.is_in(column, distinct).to_numpy()
            if has_it.sum() == len(rows):
                return f"{name} {' or '.join(names)}", True
            if len(names) == 1 and not has_it.all():
                shared.append(f"{name} {names[0]}")
                everywhere &= has_it
        elif pa.types.is_temporal(column.type):
            spans.append((name, column, pc.min(own), pc.max(own)))
    if everywhere.sum() == len(rows):
        return " and ".join(shared), True
    for name, column, low, high in spans:
        within = pc.and_(pc.greater_equal(column, low), pc.less_equal(column, high)).fill_null(False)
        if (within.to_numpy() & everywhere).sum() == len(rows):
            first, last = spelled(pa.chunked_array([pa.array([low, high], column.type)]))
            return " and ".join([*shared, f"{name} from {first} to {last}"]), True
    # A few rows may be alike by chance.
    return " and ".join(shared[:_MOST_VALUES]) * (len(rows) >= _FEWEST_ROWS), False


def _is_simple(kind: pa.DataType) -> bool:
    types = pa.types
    tests = types.is_large_string, types.is_integer, types.is_boolean, types.is_timestamp, types.is_date
    return any(test(kind) for test in tests)
