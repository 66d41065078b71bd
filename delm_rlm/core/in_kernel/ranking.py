"""Inside the kernel: picking a winner without hiding a tie."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def _keys_at(counts: Mapping[Any, Any] | pd.Series, place: str) -> Any:
    series = counts if isinstance(counts, pd.Series) else pd.Series(dict(counts))
    keys = series.index[(series == series.agg(place)).fillna(False)].tolist()
    return keys[0] if len(keys) == 1 else keys


def key_of_max(counts: Mapping[Any, Any] | pd.Series) -> Any:
    return _keys_at(counts, "max")


def key_of_min(counts: Mapping[Any, Any] | pd.Series) -> Any:
    return _keys_at(counts, "min")
