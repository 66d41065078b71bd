import asyncio
import json
import random
import socket
import time

import pytest
from endpoint import Response
from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.llm import EndpointError, Overflow, Refused, Reply, wire

pytestmark = pytest.mark.anyio

KEY = "sk-test-0123456789"
PASSING = [
    Response.rate_limit(),
    Response.error(500),
    Response.error(529, "Overloaded"),
    Response(502, "<html>Bad gateway</html>"),
    Response.hang_up(),
    Response.error_in_200(),
    Response.null_content(),
    Response(200, {"choices": None}),
    Response(200, '{"choices": [{"mess'),
    Response(200, "not gzip", {"Content-Encoding": "gzip"}),
    Response.text("half a repl", finish="error"),
    Response(429, [{"error": {"code": 429, "message": "You exceeded your current quota. Retry in 0.01s"}}]),
]


@pytest.mark.parametrize("fault", PASSING)
async def test_a_passing_fault_is_retried_and_counted(rig, fault):
    r = rig(fault, "fine")
    assert await r.ask() == Reply("fine", False)
    assert len(r.requests) == len(r.calls) == r.budget.spent.calls == 2


async def test_a_stalled_request_is_retried(rig):
    assert (await rig(Response.stall(), "fine", request_timeout=0.2).ask()).text == "fine"


async def test_every_call_gets_through_when_30_percent_fail(rig):
    def reply(request):
        attempt = attempts[request.last] = attempts.get(request.last, 0) + 1
        dice = random.Random(f"{request.last} {attempt}")
        return dice.choice(PASSING) if dice.random() < 0.3 else request.last

    attempts = {}
    r = rig(reply)
    texts = [str(number) for number in range(1000)]
    assert [reply.text for reply in await asyncio.gather(*map(r.ask, texts))] == texts
    assert len(r.requests) == len(r.calls) > 1300


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Response.error(401, f"Incorrect API key provided: {KEY[:12]}***"), "rejected the API key"),
        (Response(400, [{"error": {"message": "API key not valid."}}]), "rejected the API key"),
        (Response.error(404, "The model does not exist"), "no model 'm'"),
        (Response.error(400, "m is not a valid model ID"), "no model 'm'"),
        (Response.no_quota(), "quota"),
        (Response.error(429, "x", code="project_spend_limit_exceeded"), "quota"),
        (Response.error(200, "Insufficient credits", code=402), "quota"),
        (Response.error(402, "You requested up to 1124 tokens, but can only afford 40."), "quota"),
        (Response.error(429, "Quota exceeded for metric: requests, limit: 0\nRetry in 3s"), "quota"),
        (Response.error(400, "Your credit balance is too low"), "quota"),
        (Response.error(400, f"odd\n\x1b[2Jheader: Bearer {KEY}"), "odd"),
        (Response.error(400, "Unknown name safety_settings"), "rejected the request"),
        (Response.rate_limit(86_400), "wait of 86,400 s"),
    ],
)
async def test_a_final_fault_is_one_line_and_not_retried(rig, fault, words):
    r = rig(fault, api_key=KEY)
    with pytest.raises(EndpointError, match=words) as raised:
        await r.ask()
    assert str(raised.value).isprintable() and KEY[:12] not in str(raised.value)
    assert len(r.requests) == len(r.calls) == 1


async def test_a_final_fault_stops_the_calls_that_wait_but_not_later_ones(rig):
    r = rig(Response.no_quota(), concurrency=2)
    errors = await asyncio.gather(*(r.ask() for _ in range(50)), return_exceptions=True)
    assert all(isinstance(error, EndpointError) and "quota" in str(error) for error in errors)
    assert len(r.requests) == 2
    r.endpoint.reply = lambda _: "paid up"
    assert (await r.ask()).text == "paid up"


async def test_no_server(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        r = rig("", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1?key=hidden")
        with pytest.raises(EndpointError, match="Is the server running") as raised:
            await r.ask()
    assert len(r.calls) == 1 and "hidden" not in str(raised.value)


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        (Response.error(500), {"request_retries": 3}),
        (Response.null_content(), {"request_retries": 3}),
        (Response.stall(), {"request_timeout": 0.05}),
    ],
)
async def test_retries_are_bounded(rig, fault, options):
    with pytest.raises(EndpointError, match="failed on attempt 4"):
        await rig(fault, **options).ask()


@pytest.mark.parametrize(
    "fault",
    [
        Response.content_filter(),
        Response.text(None, refusal="I can't help with that."),
        Response.error(400, "The response was filtered", code="content_filter"),
        Response.error(400, "Invalid prompt: it may violate our usage policy", code="invalid_prompt"),
        Response.error(403, "m requires moderation. Your input was flagged for violence"),
    ],
)
async def test_a_refusal(rig, fault):
    r = rig(fault)
    with pytest.raises(Refused):
        await r.ask()
    assert len(r.requests) == 1


async def test_null_content_for_one_prompt_alone_is_a_refusal(rig):
    r = rig(lambda request: Response.null_content() if request.last == "bad" else "ok", request_retries=5)
    bad, good = await asyncio.gather(r.ask("bad"), r.ask("good"), return_exceptions=True)
    assert isinstance(bad, Refused) and good.text == "ok"


@pytest.mark.parametrize(
    ("fault", "window"),
    [
        (Response.overflow(2048), 2048),
        (Response.error(400, "request is too big", type="exceed_context_size_error", n_ctx=2304), 2304),
        (Response.error(400, "prompt is too long: 3100 tokens > 2000 maximum"), 2000),
        (Response.error(400, "The input token count (3100) exceeds the maximum allowed (2500)."), 2500),
        (Response.overflow(), 2253),
        (Response(413, "Payload Too Large"), 2253),
        (Response.error(429, "Request too large for m on tokens per min"), 2253),
    ],
)
async def test_an_overflow_teaches_the_window(rig, fault, window):
    r = rig(fault)
    with pytest.raises(Overflow):
        await r.ask("row " * 3000)
    assert (len(r.requests), r.models.window("sub")) == (1, window)


async def test_silent_truncation_is_an_overflow_that_is_paid_for(rig):
    r = rig(Response.text("1 spam", usage={"prompt_tokens": 2050, "completion_tokens": 3}))
    with pytest.raises(Overflow, match="read only 2,050"):
        await r.ask("row " * 4200)
    assert 2050 <= r.models.window("sub") <= 4096 and r.calls[0].tokens_in == 2050


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, 0),
    ],
)
def test_retry_after(headers, seconds):
    assert wire.read(429, headers, "").retry_after == seconds


WORDS = "choices message content error code usage prompt_tokens total_tokens cost finish_reason text metadata"
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS.split()), inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from([200, 400, 500]), JSON, JSON, JSON)
def test_any_body_is_read_as_a_completion_or_a_failure(status, content, usage, other):
    for body in (other, {"error": other}, {"choices": [{"message": {"content": content}}], "usage": usage}):
        outcome = wire.read(status, {}, json.dumps(body))
        assert outcome.usage.tokens_in >= 0 and outcome.usage.tokens_out >= 0
        assert isinstance(outcome, wire.Failure) or (status == 200 and isinstance(outcome.reply.text, str))


async def test_credit_that_is_held_by_calls_in_flight_comes_back(rig):
    held = Response.error(
        402, "Not enough credit", {"Retry-After": "0"}, metadata={"reason": "in_flight_budget_exhausted"}
    )
    assert (await rig(held, "fine").ask()).text == "fine"


@pytest.mark.parametrize(
    "refusal",
    [
        lambda cap, _: (
            cap > 900 and Response.error(402, f"You requested up to {cap} tokens, but can only afford 900.")
        ),
        lambda cap, _: (
            cap > 4096
            and Response.error(
                400, f"max_tokens={cap} cannot be greater than max_model_len=max_total_tokens=4096."
            )
        ),
        lambda cap, prompt: (
            prompt + cap > 8000
            and Response.error(
                413,
                f"Request too large on tokens per minute (TPM): Limit 8000, Requested {prompt + cap}",
                code="rate_limit_exceeded",
            )
        ),
    ],
    ids=["OpenRouter", "vLLM", "Groq"],
)
async def test_a_cap_that_the_server_will_not_grant_is_lowered_once(rig, refusal):
    r = rig(lambda request: refusal(request.cap, len(request.text) // 4) or "fine", model="qwen3")
    assert [(await r.ask("row " * 2500, expected=2000)).text for _ in range(2)] == ["fine"] * 2
    assert len(r.requests) == 3


@pytest.mark.parametrize("words", ["System role not supported", "Developer instruction is not enabled for m"])
async def test_a_model_with_no_system_role_gets_it_in_the_first_message(rig, words):
    r = rig(lambda request: Response.error(400, words) if len(request.messages) > 1 else request.last)
    messages = [{"role": "system", "content": "rules"}, {"role": "user", "content": "rows"}]
    for _ in range(2):
        assert (await r.models.complete("sub", messages, expected_output=9)).text == "rules\n\nrows"
    assert len(r.requests) == 3


async def test_the_pace_of_tokens_counts_the_cap(rig):
    r = rig("ok", tokens_per_minute=600_000, extra={"max_tokens": 4000})
    start = time.monotonic()
    await r.ask()
    await r.ask()
    assert time.monotonic() - start >= 0.3
