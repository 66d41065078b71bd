"""Reading an HTTP response, whatever its shape, as a completion or a failure."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from . import quirks
from .quirks import Fault
from .results import Reply
from .tokens import count_tokens

# Some chat templates open the tag themselves, so that the reply holds only its end.
_THOUGHT = r"(?s)\s*<think>.*?(?:</think>|\Z)\s*|(?:(?!<think>|```).)*?(?:\A|\n)</think>(?:\n\s*|\Z)"
_EMPTY_THOUGHT = 16  # tokens: the tags alone, or the end of a turn


@dataclass(frozen=True)
class Usage:
    """As the server reported it: 0 where it did not."""

    tokens_in: int = 0
    tokens_out: int = 0
    cached: int = 0
    written: int = 0
    reasoning: int = 0
    cost: float | None = None


@dataclass(frozen=True)
class Completion:
    reply: Reply
    usage: Usage
    thought: int  # tokens of reasoning, reported or estimated
    is_self_hosted: bool


@dataclass(frozen=True)
class Failure:
    fault: Fault
    message: str
    detail: str = ""  # all that the server said, to match patterns in; never shown
    retry_after: float = 0
    usage: Usage = Usage()


def read(status: int, headers: Mapping[str, str], text: str) -> Completion | Failure:
    if 300 <= status < 400:
        place = headers.get("location", "").partition("?")[0]
        return Failure(Fault.REJECTED, f"HTTP {status}: redirects are not followed, and it points to {place}")
    try:
        body = _first(json.loads(text))
    except ValueError:
        body = {}
    choice, usage = _first(body.get("choices")), _usage(_first(body.get("usage")))
    error = body.get("error") or choice.get("error")
    if error or status >= 400:
        return _failure(status, headers, error or body or text, usage)
    message, finish = _first(choice.get("message")), str(choice.get("finish_reason"))
    if message.get("refusal") or quirks.matches(quirks.REFUSING_FINISH, finish):
        return Failure(Fault.REFUSED, str(message.get("refusal") or finish), usage=usage)
    if not choice or finish == "error":
        return Failure(Fault.PASSING, f"HTTP {status} without a chat completion", usage=usage)
    content, cut_off = message.get("content"), quirks.matches(quirks.CUT_OFF_FINISH, finish)
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in map(_first, content))
    if calls := message.get("tool_calls"):  # no tool was offered, so the server has parsed the model's text
        content = f"{content or ''}\n{json.dumps(calls)}".strip()
    if not isinstance(content, str):
        if not cut_off:
            return Failure(Fault.NO_CONTENT, "a reply with null content", usage=usage)
        content = ""
    thought = str(message.get("reasoning") or message.get("reasoning_content") or "")
    if "think>" in content and (found := re.match(_THOUGHT, content)):
        thought, content = thought + found[0], content[found.end() :]
    written = content.encode(errors="replace")
    # No token is shorter than a byte, so any beyond that are thinking that the server does not show.
    unseen = usage.tokens_out - len(written)
    thinking = usage.reasoning or max(count_tokens(thought), unseen)
    thinking *= thinking > _EMPTY_THOUGHT or bool(usage.reasoning)
    tokens = usage.tokens_out - thinking if usage.reasoning or not thinking else 0
    visible = min(len(written), max(tokens, 0) or count_tokens(content))
    is_self_hosted = any(name in body for name in quirks.SELF_HOSTED_FIELDS) or quirks.matches(
        quirks.SELF_HOSTED_FINGERPRINT, str(body.get("system_fingerprint"))
    )
    return Completion(Reply(written.decode(), cut_off, visible), usage, thinking, is_self_hosted)


def _first(value: Any) -> dict[str, Any]:
    """An object, or the first of a list of them; empty for anything else."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 < float(value) < math.inf:
            return float(value)
    return 0


def _usage(usage: dict[str, Any]) -> Usage:
    fields = (
        _first(usage.get("prompt_tokens_details")) | _first(usage.get("completion_tokens_details")) | usage
    )
    names = ("prompt", "completion", "total", "cached", "cache_write", "reasoning")
    tokens_in, out, total, cached, written, reasoning = (
        int(_number(fields.get(f"{n}_tokens"))) for n in names
    )
    if cached + written > tokens_in:  # counted apart from the prompt
        tokens_in += cached + written
    hidden = max(0, total - tokens_in - out) if tokens_in else 0  # Gemini's thinking is only in the total
    cost = _number(usage.get("cost")) or None
    return Usage(tokens_in, out + hidden, cached, written, reasoning or hidden, cost)


def _failure(status: int, headers: Mapping[str, str], error: Any, usage: Usage) -> Failure:
    fields = _first(error)
    if status < 300 and re.fullmatch(r"[45]\d\d", str(fields.get("code"))):
        status = int(fields["code"])
    message = str(fields.get("message") or fields.get("detail") or error)
    # OpenRouter passes on the provider's own error as `metadata.raw`.
    if raw := _first(fields.get("metadata")).get("raw"):
        message = f"{message}: {raw}"
    named = _first(fields.get("metadata")) | fields
    labels = [f"{name}: {named[name]}" for name in ("code", "type", "param", "n_ctx") if named.get(name)]
    labels += [str(named.get("reason", ""))]
    detail = " ".join([*labels, message])[:4000]
    fault = quirks.classify(status, detail)
    return Failure(fault, f"HTTP {status}: {message}", detail, _retry_after(headers, detail), usage)


def _retry_after(headers: Mapping[str, str], detail: str) -> float:
    header = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    said = re.search(r"(?:retry|try again) in (?:(\d+)m(?!s))?([\d.]+)(m?)s", detail)
    seconds = 60 * _number(said[1]) + _number(said[2]) / (1000 if said[3] else 1) if said else 0
    return _number(headers.get("retry-after-ms")) / 1000 or _number(header) or seconds
