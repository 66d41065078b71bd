"""Runs that share a store claim the rows that they are having judged, so that each is paid for once."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from delm_rlm.core.board import Board
from delm_rlm.errors import StoreError
from delm_rlm.toolkits.semantic.texts import NUMBER, numbers_of
from delm_rlm.values import digest


@dataclass
class Others:
    """The wanted rows that other runs have claimed."""

    keys: set[bytes] = field(default_factory=set)
    claims: list[str] = field(default_factory=list)


class Claims:
    def __init__(self, board: Board, definition: str) -> None:
        run, self._board, self._store = board.run, board, board.store
        self._job = digest(definition, run.settings.sub, run.settings.fresh and run.workspace)
        self._turn = asyncio.Lock()

    @contextmanager
    def claim(self, wanted: set[bytes]) -> Iterator[Others]:
        """Those that no other run has claimed are this one's meanwhile."""
        name = secrets.token_hex(12)
        if not wanted:
            yield Others()
            return
        with self._store.try_lock(name) or ExitStack():
            others = self._take(name, wanted)
            try:
                yield others
            finally:
                with suppress(StoreError):  # without its lock it claims nothing
                    self._delete(name)

    def _take(self, name: str, wanted: set[bytes]) -> Others:
        others, run = Others(), self._board.run.id
        numbers, is_taken = numbers_of(wanted), np.zeros(len(wanted), bool)
        with self._store.transaction():
            for claim in self._store.run("SELECT * FROM claims WHERE job = ?", [self._job]):
                if not self._store.is_locked(claim["name"]):
                    self._delete(claim["name"])
                elif claim["run"] != run:
                    overlap = np.isin(numbers, np.frombuffer(claim["texts"], NUMBER))
                    others.claims += [claim["name"]] * bool(overlap.any())
                    is_taken |= overlap
            own = numbers[~is_taken] if others.claims else numbers
            self._store.insert("claims", name=name, job=self._job, run=run, texts=own.data)
        others.keys = set(itertools.compress(wanted, is_taken))
        return others

    def _delete(self, name: str) -> None:
        self._store.run("DELETE FROM claims WHERE name = ?", [name])

    async def wait_for(self, others: Others) -> None:
        await self._until(lambda: not any(map(self._store.is_locked, others.claims)))

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """For an audit, whose rows are chosen by what is stored."""
        async with self._turn:
            with ExitStack() as held:
                await self._until(lambda: (lock := self._store.try_lock(self._job)) and held.push(lock))
                yield

    async def _until(self, is_free: Callable[[], object]) -> None:
        for tries in itertools.count():
            if is_free():
                return
            if tries % 10 == 5:
                self._board.record.event(
                    "waiting", cause="locked", reason="another run is judging these rows"
                )
            await asyncio.sleep(0.1)
