"""Inside the kernel: pandas 2 is made to act as pandas 3, so that a cell means the same on both.

This changes pandas for the whole process, so only the template calls it, never the host. Text stays `object`:
with pandas 2.2's `future.infer_string`, `replace` and `str.match` give wrong results.
"""

from functools import partialmethod
from typing import Any

import pandas as pd


def modernise() -> None:
    if not pd.__version__.startswith("2."):
        return
    # Without copy-on-write, a cell's change to `rows` would reach the input that later cells see.
    pd.set_option("mode.copy_on_write", True)
    pd.set_option("future.no_silent_downcasting", True)
    classes: list[Any] = [pd.Series, pd.DataFrame, pd.arrays.NumpyExtensionArray]
    series, frame, objects = classes
    convert, map_text = series.astype, objects._str_map

    def astype(self: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        """Missing values do not become the text "nan"."""
        result = convert(self, dtype, *args, **kwargs)
        is_text = isinstance(dtype, type | str) and dtype in (str, "str")
        return result.where(self.notna().to_numpy()) if is_text else result

    def str_map(self: Any, f: Any, na_value: Any = None, dtype: Any = None, convert: bool = True) -> Any:
        """`str.contains` and the like are False for a missing value, so that they can be negated."""
        is_open = na_value is pd.api.extensions.no_default or pd.isna(na_value) is True
        return map_text(self, f, False if is_open and dtype == "bool" else na_value, dtype, convert)

    objects._str_map = str_map
    for each in (series, frame):
        each.astype, each.groupby = astype, partialmethod(each.groupby, observed=True)
