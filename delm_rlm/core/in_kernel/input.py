"""Inside the kernel: the input. The template loads it once, and every fork shares that memory."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.in_kernel import older_pandas
from delm_rlm.dtypes import to_pandas
from delm_rlm.ranges import positions


class Data:
    def __init__(self) -> None:
        self.whole = self.rows = pd.DataFrame()
        self.is_text = False
        self.probe = ""
        """While a probe runs: how it has changed the input."""
        self._context: str | None = None

    def select(self, ranges: Sequence[Sequence[int]] | None) -> None:
        """Make a slice of the input stand for all of it. Rows keep their positions as their index."""
        if ranges is not None:
            self.use(self.whole.iloc[slice(*ranges[0]) if len(ranges) == 1 else positions(ranges)])

    def use(self, rows: pd.DataFrame, probe: str = "") -> None:
        self.rows, self.probe, self._context = rows, probe, None

    def context(self) -> str:
        if self._context is None and not self.is_text:
            self._context = self.rows.to_csv(index=False, lineterminator="\n")
        elif self._context is None:
            lines = pa.chunked_array([pa.array(self.rows["text"], pa.large_string())]).combine_chunks()
            one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines.fill_null(""))
            joined = pc.binary_join(one_list, pa.scalar("\n", pa.large_string()))[0]
            self._context = str(joined.as_buffer(), "utf-8")
        return self._context


DATA = Data()


def load(options: dict[str, Any], table: pa.Table) -> None:
    older_pandas.modernise()
    DATA.whole = DATA.rows = to_pandas(table, split_blocks=True)
    DATA.is_text = options["is_text"]


def build_context(*_: Any) -> None:
    DATA.context()
