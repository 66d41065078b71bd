"""Inside the kernel: picking a winner without hiding a tie."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
from delm_sandbox import Message, guest

from delm_rlm.values import as_text


def _keys_at(counts: Mapping[Any, Any] | pd.Series, place: str | int) -> list[Any]:
    series = counts if isinstance(counts, pd.Series) else pd.Series(dict(counts))
    wanted = series.agg(place) if isinstance(place, str) else series.iloc[place]
    return series.index[(series == wanted).fillna(False)].tolist()


def key_of_max(counts: Mapping[Any, Any] | pd.Series) -> Any:
    return keys[0] if len(keys := _keys_at(counts, "max")) == 1 else keys


def key_of_min(counts: Mapping[Any, Any] | pd.Series) -> Any:
    return keys[0] if len(keys := _keys_at(counts, "min")) == 1 else keys


def _tied(ranked: Any, place: str | int, key: Callable[[Any], Any] | None, axis: Any) -> list[Any]:
    if place == "all":
        return list(ranked) if isinstance(ranked, pd.Series) else []
    if isinstance(ranked, pd.DataFrame) and axis is not False:
        lines = (ranked.T if axis in (1, "columns") else ranked).iloc[:, :1000].items()
        return next((tied for _, line in lines if len(tied := _keys_at(line, place)) > 1), [])
    if key and isinstance(ranked, Collection):
        ranked = {item[0] if isinstance(item, tuple) else item: key(item) for item in ranked}
    if not isinstance(ranked, Mapping | pd.Series):
        return []
    counts = ranked if isinstance(ranked, pd.Series) else pd.Series(dict(ranked))
    is_ranked = isinstance(place, str) or counts.is_monotonic_decreasing or counts.is_monotonic_increasing
    return _keys_at(counts, place) if is_ranked and counts.dtype.kind in "iuf" else []


def watch_for_ties(
    ranked: Any, place: str | int, key: Callable[[Any], Any] | None = None, axis: Any = False
) -> Any:
    """Returns `ranked` as it is, and tells the host if several share that place."""
    with suppress(TypeError, ValueError, IndexError):  # not a ranking after all
        if len(tied := _tied(ranked, place, key, axis)) > 1:
            guest.call("tie", Message({"tied": [as_text(name)[:80] for name in tied[:10]]}))
    return ranked


NAMES = {helper.__name__: helper for helper in (key_of_max, key_of_min, watch_for_ties)}
