"""One copy of a table for every process."""

from __future__ import annotations

import mmap
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from delm_sandbox.errors import SandboxError

if TYPE_CHECKING:
    import pyarrow as pa


class SharedTable:
    """A table written once to a nameless file that the host, the template and all kernels map read-only."""

    def __init__(self, table: pa.Table) -> None:
        self._file = _read_only_copy(table)
        self.table = map_table(self.fileno())

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        """Stop sharing. The space is freed when the last view of it, in any process, is dropped."""
        self._file.close()


def map_table(fd: int) -> pa.Table:
    import pyarrow as pa

    pages = mmap.mmap(fd, 0, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    return pa.ipc.open_stream(pa.py_buffer(pages)).read_all()


def _read_only_copy(table: pa.Table) -> BinaryIO:
    import pyarrow as pa

    try:
        descriptor, path = tempfile.mkstemp(prefix="delm-input-")
        with os.fdopen(descriptor, "wb") as file, ExitStack() as on_failure:
            try:
                reader = on_failure.enter_context(Path(path).open("rb"))
            finally:
                Path(path).unlink()  # before any data is in it, so that a killed host leaves none behind
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            file.flush()
            on_failure.pop_all()
    except OSError as error:
        raise SandboxError(
            f"the input's copy for kernels cannot be written ({error}); set TMPDIR to a folder with room"
        ) from error
    return reader
