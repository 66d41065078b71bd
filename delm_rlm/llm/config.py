"""The settings for models, endpoints and budgets, and how the sub-model's follow from the root's."""

import hashlib
import json
import math
import os
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from delm_rlm.errors import InputError

from . import quirks
from .results import Role

NO_MODEL = """Name a language model with --model, or set DELM_RLM_MODEL:
  OpenAI     --model gpt-6.2-sol, with OPENAI_API_KEY set
  Ollama     --model qwen3 --base-url http://localhost:11434/v1
  any other  --model NAME --base-url URL, with DELM_RLM_API_KEY set if it needs a key
With no key, `tally` can label with a small embedded model: --model local"""
_FIXED_FIELDS = ("model", "messages", "stream", "n")


@dataclass(frozen=True)
class Target:
    """The settings of one role, with defaults filled in."""

    role: Role
    name: str
    url: str
    key: SecretStr | None
    extra: dict[str, Any]
    price: tuple[float, float] | None
    window: int | None
    is_chosen_for_user: bool

    @property
    def identity(self) -> str:
        """The same for the same model, reached the same way. A hash, since a URL may hold a key."""
        extra = json.loads(json.dumps(self.extra), parse_int=float)
        return hashlib.sha256(json.dumps([self.url, self.name, extra], sort_keys=True).encode()).hexdigest()

    @property
    def origin(self) -> str:
        """The URL without its path and query, either of which may hold a key."""
        return urlsplit(self.url)._replace(path="", query="", fragment="").geturl()

    def flag(self, option: str) -> str:
        return f"--sub-{option}" if self.role == "sub" else f"--{option}"


class ModelSettings(BaseSettings):
    """A bad value raises InputError, which names the option and never shows the value."""

    model_config = SettingsConfigDict(env_prefix="DELM_RLM_", env_ignore_empty=True, allow_inf_nan=False)

    model: str | None = Field(None, description="The root model, which plans and writes code.")
    sub_model: str | None = Field(
        None, description="The model that reads rows. Default: the root model, or on OpenAI a cheaper match."
    )
    base_url: str | None = Field(
        None, description="An OpenAI-compatible endpoint. Default: OPENAI_BASE_URL, or else OpenAI."
    )
    sub_base_url: str | None = Field(None, description="The sub-model's endpoint, if it is another one.")
    api_key: SecretStr | None = Field(None, description="The endpoint's key. Default: OPENAI_API_KEY.")
    sub_api_key: SecretStr | None = Field(None, description="The key for the sub-model's endpoint.")
    extra: str | None = Field(
        None, description='More request fields for the root model, as JSON: {"reasoning_effort": "low"}.'
    )
    sub_extra: str | None = Field(None, description="More request fields for the sub-model, as JSON.")
    price: str | None = Field(None, description="The root model's dollars per million tokens, as IN,OUT.")
    sub_price: str | None = Field(None, description="The sub-model's dollars per million tokens, as IN,OUT.")
    window: int | None = Field(None, gt=0, description="The root model's context window, in tokens.")
    sub_window: int | None = Field(None, gt=0, description="The sub-model's context window, in tokens.")
    max_cost: float | None = Field(
        None, ge=0, description="The most dollars to spend. With no cap named: $10 and 5,000 calls."
    )
    max_calls: int | None = Field(None, ge=0, description="The most requests to send, retries included.")
    concurrency: int = Field(128, gt=0, description="The most requests in flight at one endpoint.")
    requests_per_minute: float | None = Field(None, gt=0, description="A cap on each endpoint's requests.")
    tokens_per_minute: float | None = Field(None, gt=0, description="A cap on each endpoint's tokens.")
    request_timeout: float = Field(
        300, gt=0, description="Seconds to wait for a reply, not counting time in the server's queue."
    )
    request_retries: int = Field(13, ge=0, description="How many times a failed request is sent again.")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = [_explain(problem["loc"], problem["msg"]) for problem in error.errors()]
            raise InputError("\n".join(problems)) from None

    @field_validator("base_url", "sub_base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        return _clean_url(url) if url else None

    @field_validator("api_key", "sub_api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        return _clean_key(key.get_secret_value()) if key else None

    @field_validator("extra", "sub_extra", mode="before")
    @classmethod
    def _check_extra(cls, extra: Any) -> str | None:
        if extra is None:
            return None
        try:
            fields = json.loads(extra) if isinstance(extra, str) else extra
            text = json.dumps(fields, allow_nan=False)
        except (TypeError, ValueError):
            fields = None
        if not isinstance(fields, dict):
            raise ValueError('must be a JSON object, such as {"reasoning_effort": "low"}')
        if fixed := [name for name in _FIXED_FIELDS if name in fields]:
            raise ValueError(f"cannot set `{fixed[0]}`")
        for name in fields.keys() & quirks.CAP_FIELDS:
            if not isinstance(fields[name], int) or fields[name] < 1:
                raise ValueError(f"`{name}` must be a positive whole number")
        return text

    @field_validator("price", "sub_price", mode="before")
    @classmethod
    def _check_price(cls, price: Any) -> str | None:
        if price is None:
            return None
        text = ",".join(map(str, price)) if isinstance(price, tuple | list) else str(price)
        _parse_price(text)
        return text

    @model_validator(mode="after")
    def _read_openai_variables(self) -> Self:
        """OPENAI_API_KEY serves the root's endpoint, unless it is plainly meant for another."""
        try:
            named = os.environ.get("OPENAI_BASE_URL")
            home = _clean_url(named) if named else quirks.OPENAI_URL
            key = _clean_key(os.environ.get("OPENAI_API_KEY", ""))
        except ValueError as error:
            raise ValueError(f"OPENAI_BASE_URL or OPENAI_API_KEY: {error}") from None
        if named and not self.base_url:
            self.base_url = home
        if key is None:
            return self
        bound = named or quirks.matches(quirks.OPENAI_KEY, key.get_secret_value())

        def is_home(url: str) -> bool:
            return url == home or (quirks.is_openai(url) and quirks.is_openai(home))

        if self.api_key is None and (is_home(self.url("root")) or not bound):
            self.api_key = key
        elif self.sub_api_key is None and self.url("sub") != self.url("root") and is_home(self.url("sub")):
            self.sub_api_key = key
        return self

    def url(self, role: Role) -> str:
        return (self.sub_base_url if role == "sub" else None) or self.base_url or quirks.OPENAI_URL

    def name(self, role: Role) -> str:
        if role == "sub" and self.sub_model:
            return self.sub_model
        if not self.model:
            raise InputError(NO_MODEL)
        return (
            quirks.cheaper(self.model) if role == "sub" and quirks.is_openai(self.url(role)) else self.model
        )

    def target(self, role: Role) -> Target:
        """The sub-model shares the root's key on the same endpoint, and the rest if it is the same model."""
        name, url = self.name(role), self.url(role)
        key = self.api_key if url == self.url("root") else None
        same = url == self.url("root") and name == self.model
        extra, price, window = (self.extra, self.price, self.window) if same else (None, None, None)
        if role == "sub":
            key, extra = self.sub_api_key or key, self.sub_extra or extra
            price, window = self.sub_price or price, self.sub_window or window
        fields = json.loads(extra or "{}")
        chosen = name not in (self.model, self.sub_model)
        return Target(role, name, url, key, fields, _parse_price(price) if price else None, window, chosen)


def _explain(location: tuple[int | str, ...], message: str) -> str:
    option = f"--{location[0]}: ".replace("_", "-") if location else ""
    return option + message.removeprefix("Value error, ")


def _clean_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.username or parts.password:
        raise ValueError("a URL cannot hold a password; put the key in DELM_RLM_API_KEY")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("a URL looks like http://localhost:11434/v1")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions")).geturl()


def _clean_key(key: str) -> SecretStr | None:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError("a key is one line of ASCII")
    return SecretStr(key) if key else None


def _parse_price(text: str) -> tuple[float, float]:
    try:
        price_in, price_out = map(float, text.split(","))
        if 0 <= price_in < math.inf and 0 <= price_out < math.inf:
            return price_in, price_out
    except ValueError:
        pass
    raise ValueError("must be IN,OUT in dollars per million tokens, such as 0.25,2")
