"""Where endpoints and models differ, as data. Patterns are matched without regard to case."""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any
from urllib.parse import urlsplit

from .results import Role

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_HOST = r"(^|\.)api\.openai\.com$"
OPENAI_KEY = r"^sk-(proj|svcacct|admin)-|T3BlbkFJ"
# Only their makers serve these, so the name gives the price even behind a gateway.
HOSTED_ONLY = r"^(gpt-\d|o\d|claude-|gemini-|grok-)"
CAP_FIELDS = ("max_tokens", "max_completion_tokens")

# The sub-model that goes with a model of OpenAI's. The first match wins; with none, it is the model itself.
CHEAPER = (
    (r"-(mini|nano|luna)\b", None),
    (r"^gpt-5\.6", "gpt-5.6-luna"),
    (r"^gpt-5\.[45]", "gpt-5.4-mini"),
    (r"^gpt-(5\.|[6-9])", "gpt-6-luna"),
    # Each of these pairs is retired together. Rows that were judged under them are still found.
    (r"^gpt-5", "gpt-5-mini"),
    (r"^gpt-4\.1", "gpt-4.1-mini"),
    (r"^gpt-4", "gpt-4o-mini"),
    (r"^o[13]\b", "o4-mini"),
)
# These keep count of a full batch, and their row in LEAST_REASONING is exact. Others are tried first.
PROVEN = r"^gpt-(5\.[456]|6(\.[123])?)(-(mini|luna|terra|sol|astra))?(-20[\d-]+)?$"
# A small model can fill a batch's format with labels at random. These are signs that it may be one.
SMALL_NAME = r"(?<![\d.])((\d|1[0-4])(\.\d+)?b|\d{3}m)\b|tiny|smol"
SELF_HOSTED_FIELDS = ("timings", "stats", "prompt_logprobs")  # llama.cpp, LM Studio and vLLM
SELF_HOSTED_FINGERPRINT = r"ollama"

_NONE, _MINIMAL, _LOW = ({"reasoning_effort": effort} for effort in ("none", "minimal", "low"))
_DISABLED = {"thinking": {"type": "disabled"}}
_TEMPLATE_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
# Ways to ask for the least reasoning. The next is tried when one is refused, or fails to switch it off.
LEAST_REASONING = (
    (r"(^|/)o\d|gpt-oss|gpt-6[.\d]*-astra|gpt-6\.\d+-sol", (_LOW,)),
    (r"(^|/)gpt-5(?!\.)", (_MINIMAL, _LOW)),
    (r"(^|/)gpt-(5\.|6)", (_NONE, _LOW)),
    (r"claude-\w+-[5-9]|deepseek-(v[4-9]|flash)", (_DISABLED, _NONE, _LOW)),
    (r"qwen3", (_NONE, _TEMPLATE_OFF, _LOW)),
    (r"", (_NONE, _MINIMAL, _LOW)),
)
REASONING_FIELD = r"reason|think|effort|chat_template_kwargs"
_SWITCHED_OFF = r'"(none|disabled)"|(thinking|think|enabled)": false'

_OPENAI_REASONING = r"^(gpt-[5-9]|o\d)"
_THINKING = (
    r"(^|/)(gpt-[5-9]|o\d)|gpt-oss|gemini-(2\.5|[3-9]|[\w-]*latest)|claude-\w+-[5-9]"
    r"|deepseek-(v[4-9]|flash)|qwen3|qwq|-r1\b|think|reason|magistral"
)
_PAID_CACHE_WRITES = r"^gpt-(5\.[6-9]|[6-9])"
_OLLAMA_PORT, _OLLAMA_WINDOW, _USUAL_WINDOW = 11434, 4096, 32_768


class Fault(Enum):
    PASSING = auto()
    NO_CONTENT = auto()
    STALLED = auto()
    NO_SERVER = auto()
    THROTTLED = auto()
    OVERFLOW = auto()
    CAP_TOO_HIGH = auto()
    CAP_TOO_DEAR = auto()
    NO_SYSTEM_ROLE = auto()
    REFUSED = auto()
    BAD_KEY = auto()
    NO_QUOTA = auto()
    NO_MODEL = auto()
    REJECTED = auto()


# (fault, HTTP status, text of the error). The first row that matches both wins.
ERRORS = (
    (Fault.THROTTLED, "402", r"in.flight"),
    (Fault.CAP_TOO_DEAR, "402", r"can only afford"),
    (Fault.NO_QUOTA, "402", ""),
    (Fault.NO_QUOTA, "429", r"limit: 0(?!\.?\d)"),
    (Fault.NO_QUOTA, "", r"insufficient_quota|credit.balance|spend_limit_exceeded|billing_hard_limit"),
    (Fault.BAD_KEY, "401", ""),
    (Fault.BAD_KEY, "40[03]", r"api.key.(not.valid|invalid|expired)|(invalid|valid|incorrect).api.key"),
    (Fault.OVERFLOW, "413", ""),
    (Fault.OVERFLOW, "429", r"request too large"),
    (Fault.THROTTLED, "429|529", ""),
    (Fault.OVERFLOW, "", r"context.(length|size|window|limit)|(prompt|input) is too long|input token count"),
    (
        Fault.OVERFLOW,
        "400",
        r"maximum model length|max_model_len|string_above_max_length|input tokens exceed",
    ),
    (Fault.CAP_TOO_HIGH, "400|422", r"max_\w*tokens.*(too large|at most|maximum|less than|range)"),
    (Fault.NO_SYSTEM_ROLE, "4..|500", r"(system|developer) (role|instruction|message)s? (is |are )?not"),
    (Fault.NO_SYSTEM_ROLE, "4..|500", r"roles must alternate|not support '?(system|developer)"),
    (Fault.REFUSED, "200|4..", r"content.(filter|policy|management)|usage polic|flagged|inappropriate"),
    (Fault.REFUSED, "200|4..", r"invalid_prompt|policy.violation|prohibited.content|safety (sys|filt|reas)"),
    (Fault.NO_MODEL, "404", ""),
    (Fault.NO_MODEL, "4..", r"model_not_found|(invalid|unknown|not a valid) model"),
    (Fault.PASSING, "400", r"tool_use_failed"),
    (Fault.PASSING, "2..|408|409|425|499|5..", ""),
)
REFUSING_FINISH = r"content_filter|refusal|safety|prohibited"
CUT_OFF_FINISH = r"length|max_tokens"
STATED_WINDOW = (
    r"(?:context (?:length|size|window)(?: is| of)?(?: only)?|model length of|n_ctx\W+|limit of|allowed"
    r"|tokens >|max_model_len[a-z_= (]*|\(TPM\): Limit) ?\(?(\d[\d,]{2,})"
)
STATED_CAP = r"can only afford (\d+)"
# vLLM counts the output cap against the window, and Groq against what one request may take of a minute.
CAP_IN_OVERFLOW = r"max_\w*tokens|completion|output|tokens per min"


def matches(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


def is_openai(url: str) -> bool:
    return matches(OPENAI_HOST, urlsplit(url).hostname or "")


def cheaper(model: str) -> str:
    return next((sub for pattern, sub in CHEAPER if matches(pattern, model)), None) or model


def classify(status: int, text: str) -> Fault:
    rows = (row for row in ERRORS if matches(row[1], str(status)) and matches(row[2], text))
    return next((fault for fault, _, _ in rows), Fault.REJECTED)


def switches_thinking_off(fields: dict[str, Any]) -> bool:
    return matches(_SWITCHED_OFF, json.dumps(_about_reasoning(fields)))


def _about_reasoning(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if matches(REASONING_FIELD, name)}


@dataclass(frozen=True)
class Profile:
    """How to address a model, until its endpoint says otherwise."""

    cap_field: str
    optional: dict[str, Any]  # request fields that are dropped if the endpoint rejects them
    thinks: bool
    least_reasoning: tuple[dict[str, Any], ...]  # empty if the user has chosen how much it reasons
    window: int  # a guess, for a model that the price data does not list


def profile(url: str, model: str, role: Role, extra: dict[str, Any]) -> Profile:
    chosen = _about_reasoning(extra)
    can_think = matches(_THINKING, model) or any(chosen.values())
    # Some thinking models reject a temperature, and others loop at 0.
    optional: dict[str, Any] = {} if can_think else {"temperature": 0}
    if role == "sub" and is_openai(url) and matches(_PAID_CACHE_WRITES, model):
        optional["prompt_cache_options"] = {"mode": "explicit"}  # one-off prompts never earn a write back
    ways: tuple[dict[str, Any], ...] = next(ways for name, ways in LEAST_REASONING if matches(name, model))
    return Profile(
        cap_field=CAP_FIELDS[matches(_OPENAI_REASONING, model) or is_openai(url)],
        optional=optional,
        thinks=can_think and not switches_thinking_off(extra),
        least_reasoning=() if chosen else ways if can_think else ({}, *ways),
        window=_OLLAMA_WINDOW if urlsplit(url).port == _OLLAMA_PORT else _USUAL_WINDOW,
    )
