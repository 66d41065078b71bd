"""Copies of inputs that cannot be read again, such as a DataFrame, so that the page can show their rows."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.core.board.runs import StoredRun
from delm_rlm.core.board.store import Store
from delm_rlm.inputs import Input, output

MOST_BYTES = 64 << 20


def can_be_read_again(paths: Sequence[str]) -> bool:
    """A pipe has a path too, and reading it again would wait for ever."""
    are_streams = (path.exists() and not path.is_file() and not path.is_dir() for path in map(Path, paths))
    return bool(paths) and not any(are_streams)


def as_written(input: Input) -> dict[str, pa.Table]:
    """Each table with the user's own spellings, under the name that evidence knows it by."""
    tables = input.tables or {"": input}
    return {name: output.as_given(table, "rows.csv")[0] for name, table in tables.items()}


def keep(store: Store, run: StoredRun, input: Input) -> None:
    if can_be_read_again(input.paths) or store.scalar("SELECT 1 FROM inputs WHERE input = ?", [run.input]):
        return
    tables = as_written(input)
    if input.size and sum(table.nbytes for table in tables.values()) <= MOST_BYTES:
        copy = values.to_bytes(Message(list(tables), tuple(tables.values())))
        store.run("INSERT INTO inputs (input, run, tables) VALUES (?, ?, ?)", [run.input, run.id, copy])


def kept(store: Store, run: StoredRun) -> dict[str, pa.Table]:
    copy = store.scalar("SELECT tables FROM inputs WHERE input = ?", [run.input])
    message = values.from_bytes(copy) if copy else Message([])
    return dict(zip(message.data, message.tables, strict=True))
