import asyncio
import random
import threading
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from endpoint import Response

from delm_rlm.llm import ModelSettings
from delm_rlm.llm.limit import Limit

pytestmark = pytest.mark.anyio


async def ask_many(r, count, **options):
    return [reply.text for reply in await asyncio.gather(*(r.ask(**options) for _ in range(count)))]


async def test_it_starts_at_full_width(rig):
    everyone = threading.Barrier(128, timeout=30)
    r = rig(lambda _: str(everyone.wait()))
    assert len(set(await ask_many(r, 128))) == 128


async def test_both_roles_share_an_endpoints_limit(rig):
    r = rig("ok", latency=0.01, concurrency=3, sub_model="s")
    await asyncio.gather(ask_many(r, 15, role="root"), ask_many(r, 15))
    assert r.endpoint.peak <= 3


async def send_round(limit, is_refused):
    """As many requests as fit, all in flight at once. Refusals come back first, as from a real server."""
    sent = []
    for place in range(int(limit.width)):
        stack = AsyncExitStack()
        sent.append((is_refused(place), stack, await stack.enter_async_context(limit.deadline())))
    for refused, stack, flight in sorted(sent, key=lambda each: not each[0]):
        await stack.aclose()
        if refused:
            limit.throttled(flight, 0)
        else:
            limit.succeeded()
    return len(sent)


async def test_it_narrows_at_a_full_server_and_widens_again():
    limit = Limit(ModelSettings(concurrency=32))
    widths = [await send_round(limit, lambda place: place >= 4) for _ in range(40)]
    assert widths[0] == 32 and 4 <= min(widths[20:]) <= max(widths[20:]) <= 6
    widths = [await send_round(limit, lambda _: False) for _ in range(60)]
    assert widths == sorted(widths) and widths[-1] == 32


async def test_stray_429s_do_not_narrow_it():
    limit, dice = Limit(ModelSettings()), random.Random(0)
    assert {await send_round(limit, lambda _: dice.random() < 0.1) for _ in range(10)} == {128}


async def test_a_servers_429s_reach_the_limit(rig):
    r = rig(*[Response.rate_limit()] * 32, "ok", concurrency=32)
    limit, widths, everyone = r.client.model("sub").limit, [], threading.Barrier(32, timeout=60)
    script = r.endpoint.reply

    def reply(request):
        widths.append(limit.width)
        response = script(request)
        if response != "ok":
            everyone.wait()  # so that the refused requests are 32 in a row
        return response

    r.endpoint.reply = reply
    assert await ask_many(r, 32) == ["ok"] * 32
    assert min(widths) < 32


async def test_a_queued_request_times_out_only_once_the_queue_stops_moving(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("delm_rlm.llm.limit.time", clock)
    limit, now = Limit(ModelSettings(request_timeout=0.01)), 0.0
    with pytest.raises(TimeoutError):
        async with limit.deadline():
            for _ in range(10):
                now += 0.008
                limit.succeeded()
                await asyncio.sleep(0.02)
            now += 1
            await asyncio.Future()
    assert limit.replies == 10


async def test_a_stalled_request_times_out_while_others_keep_coming_back(rig):
    r = rig(Response.stall(), "ok", request_timeout=0.2, concurrency=2)
    stalled = asyncio.create_task(r.ask())
    while not r.requests:
        await asyncio.sleep(0.01)
    while not stalled.done():
        await r.ask()
    assert stalled.result().text == "ok"


# These assert only a least wait, which a slow machine cannot break.
@pytest.mark.parametrize(
    ("first", "options"),
    [
        (Response.rate_limit(0.3), {}),
        ("ok", {"requests_per_minute": 600}),
        ("ok", {"tokens_per_minute": 60_000}),
    ],
)
async def test_requests_wait_as_long_as_they_are_told(rig, first, options):
    r = rig(first, "ok", **options)
    r.client.model("sub").connect()
    start = time.monotonic()
    await ask_many(r, 4)
    assert time.monotonic() - start >= 0.3
