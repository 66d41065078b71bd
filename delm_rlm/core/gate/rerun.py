"""An answer's whole program, for toolkits to run again in the kernel of its replay, with no call."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from delm_sandbox import Message, SandboxError

from delm_rlm.core.board.entries import Basis, Evidence
from delm_rlm.core.in_kernel.probes import digest_of
from delm_rlm.core.notebook import Notebook
from delm_rlm.core.run import Run
from delm_rlm.core.toolkit import Examined
from delm_rlm.core.trace import Readings, Step

MOST_SECONDS = 60
_FIELDS = ("id", "cells", "proposal", "rows", "reads", "joins")


async def examine(
    run: Run, replayed: Notebook, basis: Basis, value: Any, steps: Sequence[Step]
) -> Sequence[Evidence]:
    """What the toolkits can tell a reader about how the answer came about. It comes after all probes."""
    entries = [
        {name: getattr(each, name) for name in _FIELDS} for each in basis.entries if each.cells or each.joins
    ]
    reads = {name: number for each in basis.entries for name, number in each.reads.items()}
    replayed.trace.readings = Readings(reads, list(basis.evidence))

    async def rerun(module: str) -> Message | None:
        with suppress(TimeoutError, SandboxError):
            async with asyncio.timeout(MOST_SECONDS):
                return await replayed.rerun(module, entries, digest_of(value))
        return None

    examined = Examined(basis, value, steps, rerun)
    for toolkit in run.toolkits:
        examined.found.extend(await toolkit.examine(examined))
    return examined.found
