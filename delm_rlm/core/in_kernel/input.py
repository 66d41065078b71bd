"""Inside the kernel: the input. The template loads it once, and every fork shares that memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.in_kernel import older_pandas
from delm_rlm.dtypes import to_pandas
from delm_rlm.ranges import positions


@dataclass
class Table:
    whole: pd.DataFrame
    is_text: bool
    ends: list[int]
    """The positions where its files end."""
    ambiguous: list[str]
    rows: pd.DataFrame
    """What cells see: the whole, a task's slice, or a probe's change of it."""
    positions: np.ndarray | None = None
    """Where those rows are in the whole, unless they are all of it."""

    def as_text(self) -> str:
        if not self.is_text:
            return self.rows.to_csv(index=False, lineterminator="\n")
        lines = pa.chunked_array([pa.array(self.rows["text"], pa.large_string())]).combine_chunks()
        one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines.fill_null(""))
        return str(pc.binary_join(one_list, pa.scalar("\n", pa.large_string()))[0].as_buffer(), "utf-8")


class Data:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.is_of_format_1 = False
        self.probe = ""
        """While a probe or a rerun runs: how it has changed the input."""
        self._context: str | None = None

    @property
    def only(self) -> Table | None:
        return next(iter(self.tables.values())) if len(self.tables) == 1 else None

    def select(self, ranges: Sequence[Sequence[int]] | None) -> None:
        """Make a slice of the input stand for all of it. Rows keep their positions as their index."""
        if ranges is not None and (table := self.only):
            chosen = positions(ranges)
            self.use(table, table.whole.iloc[slice(*ranges[0]) if len(ranges) == 1 else chosen], chosen)

    def use(self, table: Table, rows: pd.DataFrame, at: np.ndarray | None, probe: str = "") -> None:
        table.rows, table.positions, self.probe, self._context = rows, at, probe, None

    def context(self) -> str:
        if self._context is None:
            titled = (f"# {name}\n{table.as_text()}" for name, table in self.tables.items())
            self._context = self.only.as_text() if self.only else "\n".join(titled)
        return self._context


DATA = Data()


def load(about: dict[str, Any], table: pa.Table) -> None:
    """Called for each of the input's tables."""
    if not DATA.tables:
        older_pandas.modernise()
    rows = to_pandas(table, split_blocks=True)
    DATA.tables[about["name"]] = Table(rows, about["is_text"], about["ends"], about["ambiguous"], rows)


def build_context(*_: Any) -> None:
    DATA.context()
