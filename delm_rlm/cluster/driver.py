"""All use of Ray. Each connection to the driver's socket gets an actor, and carries bytes to and from it.

A client sends one line, with the ids of nodes to avoid. It gets a line with its node's id, then a line that
is blank or says why that node cannot run kernels. The connection ends when the actor does, and the reverse.
"""

import asyncio
import os
import shutil
import socket
import sys
from collections import Counter
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_CHUNK_BYTES = 2**24


class Actor:
    async def open(self) -> str:
        """Returns this node's version of delm-rlm."""
        from delm_rlm.cluster.node import Node  # slow, and the driver has no use for it

        self._incoming, self._outgoing = asyncio.StreamReader(), asyncio.StreamReader()
        self._serving = asyncio.create_task(Node(self._outgoing.feed_data).serve(self._incoming))
        self._serving.add_done_callback(lambda _: self._outgoing.feed_eof())
        return version("delm-rlm")

    async def write(self, data: bytes) -> None:
        self._incoming.feed_data(data)

    async def read(self) -> bytes:
        return await self._outgoing.read(_CHUNK_BYTES)

    async def close(self) -> None:
        self._incoming.feed_eof()
        await self._serving


async def serve(path: Path, control: socket.socket) -> None:
    """Sends a byte on `control` when ready, and returns when its other end closes."""
    actors_on: Counter[str] = Counter()
    relays: list[asyncio.Task[Any]] = []

    async def place(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(RayError, OSError):
            avoided = (await reader.readline()).decode().split()
            able = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
            if node := min((n for n in able if n not in avoided), key=actors_on.__getitem__, default=None):
                actors_on[node] += 1
                try:
                    await _relay(node, reader, writer)
                finally:
                    actors_on[node] -= 1

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays[:] = [*(r for r in relays if not r.done()), asyncio.create_task(place(reader, writer))]

    with control:
        async with await asyncio.start_unix_server(accept, path, limit=_CHUNK_BYTES):
            control.send(b"1")
            control.setblocking(False)
            with suppress(ConnectionError):
                await asyncio.get_running_loop().sock_recv(control, 1)
            await asyncio.gather(*relays)


async def _relay(node: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(f"{node}\n".encode())
    here = NodeAffinitySchedulingStrategy(node, soft=False)
    remote: Any = ray.remote(Actor)
    actor = remote.options(num_cpus=0, scheduling_strategy=here, enable_task_events=False).remote()

    async def to_node() -> None:
        while data := await reader.read(_CHUNK_BYTES):
            await actor.write.remote(data)

    async def from_node() -> None:
        writer.write(f"{await _open(actor)}\n".encode())
        while data := await actor.read.remote():
            writer.write(data)

    directions = [asyncio.create_task(to_node()), asyncio.create_task(from_node())]
    await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    writer.close()
    for direction in directions:
        direction.cancel()
    # A killed actor would leave its kernels' files behind.
    await asyncio.gather(*directions, asyncio.wait_for(actor.close.remote(), 5), return_exceptions=True)
    ray.kill(actor)


async def _open(actor: Any) -> str:
    """Returns why the node cannot run kernels, or an empty string."""
    try:
        theirs = await actor.open.remote()
    except (RayActorError, RayTaskError) as error:
        if isinstance(error, RayActorError) and not error.actor_init_failed:
            raise
        lines = str(error).strip().splitlines()
        return next((line for line in reversed(lines) if "Error: " in line), lines[-1]).strip()
    return "" if theirs == version("delm-rlm") else f"it has delm-rlm {theirs}"


def main() -> None:
    address, path = sys.argv[1], Path(sys.argv[2])
    # Having found an accelerator, Ray may ask a metadata service about it.
    own_node: dict[str, Any] = {"include_dashboard": False, "num_gpus": 0, "resources": {"TPU": 0}}
    try:
        ray.init(address, log_to_driver=False, **(own_node if address == "local" else {}))
    except Exception as error:
        print(" ".join(str(error).split()) or repr(error), flush=True)  # the user is shown the last line
    else:
        asyncio.run(serve(path, socket.socket(fileno=os.dup(0))))
    finally:
        ray.shutdown(wait_for_processes=True)
        shutil.rmtree(path.parent, ignore_errors=True)  # the parent cannot if it was killed
