"""Two ways to run work concurrently, which differ in what a failure does to the rest."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def all_of(*work: Awaitable[T]) -> list[T]:
    """Like `gather`, but a failure is raised only when the rest has finished and stored its results."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def side_by_side(work: Iterable[Awaitable[None]]) -> None:
    """A failure cancels the rest, and is raised as it is, once they have wound up."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
