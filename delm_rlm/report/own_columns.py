"""The user's own columns for the page: read again if they are still the run's, or from the store's copy."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm import inputs
from delm_rlm.core.board import inputs as copies
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.errors import InputError
from delm_rlm.inputs.columns import find_column
from delm_rlm.inputs.model import as_text, digest

MOST_COLUMNS = 40


def reading_of(run: StoredRun) -> dict[str, Any]:
    """The options of `inputs.read` that the run was given."""
    return {name: getattr(run.settings, name) for name in ("dayfirst", "decimal", "header", "footer")}


def spelled(column: pa.ChunkedArray) -> list[str]:
    text = as_text(column)
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1")
        if pc.all(pc.ends_with(text, " 00:00:00")).as_py():
            text = pc.utf8_slice_codeunits(text, 0, -len(" 00:00:00"))
    return list(text.fill_null("").to_pylist())


class OwnColumns:
    """With `chosen`, those columns only. The input is read when a table is first wanted."""

    def __init__(self, store: Store, run: StoredRun, chosen: Sequence[str] = ()) -> None:
        self._store, self._run = store, run
        self.why_absent = ""
        self.chosen = [find_column(self._all_names(), name) for name in chosen]

    def _all_names(self) -> list[str]:
        if not self._tables:
            raise InputError(f"--column has no columns to choose from: {self.why_absent}.")
        return list(dict.fromkeys(name for table in self._tables.values() for name in table.column_names))

    def table(self, name: str) -> pa.Table | None:
        if (table := self._whole(name)) is None:
            return None
        names = [each for each in table.column_names if each in self.chosen]
        return table.select(names if self.chosen else table.column_names[:MOST_COLUMNS])

    def too_many(self, name: str) -> list[str]:
        table = self._whole(name)
        return [] if table is None or self.chosen else list(table.column_names[MOST_COLUMNS:])

    def is_withheld(self, column: str) -> bool:
        return bool(self.chosen) and column not in self.chosen and column in self._all_names()

    def _whole(self, name: str) -> pa.Table | None:
        return self._tables.get(name, self._tables.get(""))

    @cached_property
    def _tables(self) -> dict[str, pa.Table]:
        run = self._run
        if tables := copies.kept(self._store, run):
            return tables
        if not copies.can_be_read_again(run.request.paths):
            return self._absent("the input was no file, and the store has no copy of it")
        try:
            input = inputs.read([Path(path) for path in run.request.paths], **reading_of(run))
        except InputError:
            return self._absent("the input has moved, or can no longer be read")
        if input.digest == run.input:
            return copies.as_written(input)
        if digest(input.rows.slice(0, run.request.rows), input.is_text) == run.input:
            return {"": copies.as_written(input)[""].slice(0, run.request.rows)}
        return self._absent("the input has changed since the run")

    def _absent(self, why: str) -> dict[str, pa.Table]:
        self.why_absent = why
        return {}
