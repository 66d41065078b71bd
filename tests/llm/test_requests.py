import asyncio

import pytest
from endpoint import Response

from delm_rlm.llm import Call, EndpointError, Reply, count_tokens, quirks
from delm_rlm.llm.tokens import was_truncated

pytestmark = pytest.mark.anyio


async def test_each_key_goes_to_its_own_endpoint(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "root-secret")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin-secret")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: header-secret\nauthorization: Bearer secret")
    other = rig("sub")
    for sub_key, header in [(None, None), ("its-own", "Bearer its-own")]:
        r = rig("root", sub_base_url=other.endpoint.url, sub_api_key=sub_key)
        assert [(await r.ask(role=role)).text for role in ("root", "sub")] == ["root", "sub"]
        assert r.requests[0].headers["authorization"] == "Bearer root-secret"
        assert other.requests[-1].headers.get("authorization") == header
    assert "secret" not in repr(other.requests)


async def test_a_redirect_is_not_followed(rig):
    other = rig("elsewhere")
    r = rig(Response(307, "", {"Location": other.endpoint.url + "/chat/completions"}), api_key="secret")
    with pytest.raises(EndpointError, match="redirect"):
        await r.ask()
    assert other.requests == []


async def test_a_query_in_the_url_is_kept(rig):
    other = rig("ok")
    await rig("", base_url=other.endpoint.url + "/?api-version=1").ask()
    assert other.requests[0].path == "/v1/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({}, {"max_tokens": 1124, "temperature": 0}),
        ({"model": "gpt-5"}, {"max_completion_tokens": 8292}),
        ({"model": "qwen3:8b"}, {"max_tokens": 8292}),
        ({"extra": {"reasoning_effort": "low"}}, {"max_tokens": 8292, "reasoning_effort": "low"}),
        ({"extra": {"temperature": None, "max_tokens": 50}}, {"max_tokens": 50}),
        ({"window": 505}, {"max_tokens": 499, "temperature": 0}),
    ],
)
async def test_the_fields_sent(rig, options, fields):
    r = rig("ok", **options)
    r.client.warm()
    await r.ask()
    assert {k: v for k, v in r.requests[0].body.items() if k not in ("model", "messages")} == fields


def test_only_sub_calls_to_openai_opt_out_of_paid_cache_writes():
    def opts_out(url, model, role):
        return "prompt_cache_options" in quirks.profile(url, model, role, {}).optional

    assert opts_out(quirks.OPENAI_URL, "gpt-5.6-luna", "sub")
    assert not opts_out(quirks.OPENAI_URL, "gpt-5.6-luna", "root")
    assert not opts_out(quirks.OPENAI_URL, "gpt-5-mini", "sub")
    assert not opts_out("http://127.0.0.1/v1", "gpt-5.6-luna", "sub")


async def test_rejected_fields_are_changed_once(rig):
    def reply(request):
        for field in request.body.keys() & {"max_tokens", "temperature"}:
            return Response.error(400, f"Unsupported parameter: '{field}' is not supported with this model.")
        if request.cap > 1000:
            return Response.error(400, f"max_tokens is too large: {request.cap}. It supports at most 1000.")
        return "ok"

    r = rig(reply)
    assert [(await r.ask()).text for _ in range(2)] == ["ok", "ok"]
    assert len(r.requests) == 5 and r.requests[-1].body["max_completion_tokens"] == 1000


async def test_a_rejected_field_of_the_users_is_reported(rig):
    r = rig(Response.error(400, "Unsupported value: 'temperature'"), extra={"temperature": 0.3})
    with pytest.raises(EndpointError, match="temperature"):
        await r.ask()
    assert len(r.requests) == 1


@pytest.mark.parametrize("true_prompt", [2000, 3000])
async def test_room_to_think_gives_way_to_a_small_window(rig, true_prompt):
    message = "This model's maximum context length is 4096 tokens, for the messages and the completion."
    r = rig(lambda q: "ok" if true_prompt + q.cap <= 4096 else Response.error(400, message), model="qwen3")
    assert (await r.ask("row " * 2000)).text == "ok"


@pytest.mark.parametrize(
    ("response", "reply"),
    [
        ("<think>hm</think>\n\n1 a", Reply("1 a")),
        ("hm\n</think>\n\n1 a", Reply("1 a")),
        ("1 the tag </think> and <think>x</think>", Reply("1 the tag </think> and <think>x</think>")),
        (Response.text("1 a", reasoning_content="hm"), Reply("1 a")),
        (Response.text([{"type": "thinking"}, {"type": "text", "text": "1 a"}], usage=False), Reply("1 a")),
        ("", Reply("")),
        ("a\ud800", Reply("a?")),
        (Response.cut_off("1 a\n2"), Reply("1 a\n2", cut_off=True)),
    ],
)
async def test_the_reply(rig, response, reply):
    r = rig(response)
    assert await r.ask("a lone \udc80") == reply
    assert len(r.requests) == 1


@pytest.mark.parametrize("content", [None, "", "<think>and then"])
async def test_thinking_that_uses_up_the_cap_gets_more_room(rig, content):
    def reply(request):
        usage = {"prompt_tokens": 5, "completion_tokens": request.cap}
        return "ok" if request.cap > 3000 else Response.text(content, finish="length", usage=usage)

    r = rig(reply)
    assert [(await r.ask()).text for _ in range(2)] == ["ok", "ok"]
    assert len(r.requests) == 3


async def test_endless_thinking_ends_as_an_empty_cut_off_reply(rig):
    r = rig(Response.cut_off(""))
    assert await r.ask() == Reply("", cut_off=True)
    assert len(r.requests) == 4


DETAILED = {
    "prompt_tokens": 100,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 80},
    "completion_tokens_details": {"reasoning_tokens": 40},
}


@pytest.mark.parametrize(
    ("options", "usage", "counts", "millionths"),
    [
        ({"model": "gpt-5"}, DETAILED, (100, 50, 80, 40), 20 * 1.25 + 80 * 0.125 + 50 * 10),
        ({"price": "1,2"}, DETAILED, (100, 50, 80, 40), 200),
        ({}, DETAILED | {"cost": 0.001}, (100, 50, 80, 40), 1000),
        (
            {"price": "1,2"},
            {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 30},
            (9, 21, 0, 20),
            51,
        ),
        ({"price": "1,2"}, False, (6, 1, 0, 0), 8),
        ({}, DETAILED, (100, 50, 80, 40), None),
    ],
)
async def test_usage_and_cost(rig, options, usage, counts, millionths):
    r = rig(Response.text("ok", usage=usage), **options)
    await r.ask()
    assert r.calls == [Call(r.models.name("sub"), *counts, millionths and pytest.approx(millionths / 1e6))]


async def test_the_window_is_listed_or_given_or_guessed(rig):
    windows = [rig("", **o).models.window("root") for o in ({"model": "gpt-4o"}, {"window": 5000}, {})]
    assert windows == [128_000, 5000, 32_768]


def test_scripts_without_spaces_are_not_undercounted():
    assert [count_tokens(text) for text in ("", "four" * 10, "退款" * 10, "да" * 10)] == [0, 10, 20, 10]


@pytest.mark.parametrize(
    ("text", "reported", "truncated"),
    [
        ("a refund, please " * 1000, 4000, False),
        ("a refund, please " * 1000, 2500, True),
        ("a refund, please " * 1100, 4096, True),
        ("a refund, please " * 1000, 10, False),
        ("12,7,3\n" * 750, 2050, True),
        ("我想申请退款。" * 1000, 2050, True),
        ("我想申请退款。" * 1000, 4000, False),
        ("-" * 20_000 + " " * 20_000, 500, False),
        ("internationalization " * 1000, 2000, False),
    ],
    ids=range(9),
)
def test_truncation_is_told_from_text_that_tokenizes_well(text, reported, truncated):
    assert was_truncated([{"role": "user", "content": text}], reported) == truncated


async def test_a_model_that_rambles_gets_less_room(rig):
    r = rig(lambda request: Response.cut_off("and so on " * 50))
    await r.ask()
    await r.ask()
    assert r.requests[0].cap - r.requests[1].cap == 1024 - 128


async def test_a_proxy_is_used_and_never_sees_the_key(rig, monkeypatch):
    async def proxy(reader, writer):
        seen.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    seen = []
    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"http://{address}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(EndpointError):
            await rig("", base_url=f"https://{address}/v1", api_key="secret", request_retries=0).ask()
    assert seen[0].startswith(b"CONNECT") and b"secret" not in seen[0]
