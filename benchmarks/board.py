"""Claims and admissions a second on one board, and what a kernel costs on this machine and through Ray.

    python benchmarks/board.py

A claim takes a task and ends it. An admission publishes an entry with a small value. 1, 8 and 64 peers do
nothing else, on the store's own event loop, as in the product. Each figure is from a new store, and is the
median of the trials.

Kernels hold 1,000 short rows. The cluster is `local`, so no network is crossed. Loading is timed once, and
includes starting Ray. The rest are medians: starting a kernel, running `pass`, and an empty call to the host.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable
from contextlib import closing
from typing import Any

import harness
import pyarrow as pa
from delm_sandbox import Message

from delm_rlm import values
from delm_rlm.cluster.kernels import RayKernels
from delm_rlm.core.board import runs
from delm_rlm.core.board.entries import Entry
from delm_rlm.core.board.tasks import Questions, Task
from delm_rlm.core.gate.gate import Gate
from delm_rlm.core.kernels import Kernels, LocalKernels
from delm_rlm.engine import Engine
from delm_rlm.inputs import NOTHING, Input
from delm_rlm.llm import Client
from delm_rlm.settings import Settings

PEERS = (1, 8, 64)
JOBS = ("claims", "admissions")
KERNELS, STATEMENTS, CALLS = 10, 10, 50
CALLING = f"from delm_sandbox import Message, guest\nfor _ in range({CALLS}): guest.call('x', Message())"


async def keep_busy(gate: Gate, peer: str, job: str, operations: int) -> None:
    board = gate.run.board
    for number in range(operations):
        if job == "claims":
            board.queue.end(board.queue.claim(peer), "done")
        else:
            gate.admit(Entry(f"{peer} {number}", "VALUE", "a count", "verified"), values.encode(number))
        await asyncio.sleep(0)


async def timed(work: Awaitable[Any], seconds: list[float]) -> Any:
    started = time.perf_counter()
    result = await work
    seconds.append(time.perf_counter() - started)
    return result


async def rate(job: str, peers: int, total: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(store=folder)
        engine = Engine(NOTHING, settings, Client(settings))
        with closing(engine.store), runs.begin(engine.store, engine.new_run([], ("", ""))) as stored:
            return await rate_on(engine.open(stored), job, peers, total // peers)


async def rate_on(gate: Gate, job: str, peers: int, each: int) -> float:
    board, seconds = gate.run.board, []
    board.queue.start([Task(f"task {number}", Questions()) for number in range(each * peers)])
    await timed(asyncio.gather(*(keep_busy(gate, f"peer {n}", job, each) for n in range(peers))), seconds)
    done = [task for task in board.queue.tasks() if task.state == "done"]
    assert len(done if job == "claims" else board.context.of_run()) == each * peers
    return each * peers / seconds[0]


async def kernel_costs(kernels: Kernels) -> list[str]:
    async def reply(name: str, message: Message) -> Message:
        return Message()

    load, starts, statements, calls = [], [], [], []
    try:
        await timed(kernels.load(), load)
        for _ in range(KERNELS):
            kernel = await timed(kernels.start(reply, False), starts)
            for _ in range(STATEMENTS):
                await timed(kernel.run("pass"), statements)
            assert not (await timed(kernel.run(CALLING, trusted=True), calls)).error
            await kernel.close()
    finally:
        await kernels.close()
    medians = [statistics.median(starts), statistics.median(statements), statistics.median(calls) / CALLS]
    return [f"{load[0]:.1f} s", *(f"{1000 * seconds:.1f} ms" for seconds in medians)]


async def measure(operations: int, trials: int) -> None:
    await rate("admissions", 8, 64)  # imports
    harness.header("Peers", "Claims/s", "Admissions/s")
    for peers in PEERS:
        rates = [[await rate(job, peers, operations) for _ in range(trials)] for job in JOBS]
        harness.row(peers, *(f"{statistics.median(each):,.0f}" for each in rates))
    settings, input = Settings(), Input(pa.table({"text": [f"row {n}" for n in range(1000)]}), False, "rows")
    harness.header("Kernels run", "Load the input", "Start a kernel", "One statement", "One call")
    harness.row("on this machine", *await kernel_costs(LocalKernels(settings.sandbox, input)))
    harness.row("on Ray", *await kernel_costs(RayKernels("local", settings, input)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--operations", type=int, default=1024, help="in one trial, over all peers")
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    asyncio.run(measure(options.operations, options.trials))


if __name__ == "__main__":
    main()
