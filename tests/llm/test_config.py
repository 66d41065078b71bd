import pickle
import subprocess
import sys

import pytest

from delm_rlm.errors import InputError
from delm_rlm.llm import Call, EndpointError, ModelSettings, OverBudget, Overflow, Refused, Reply, quirks

OPENAI, HERE, THERE = quirks.OPENAI_URL, "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


@pytest.mark.parametrize(
    ("options", "sub"),
    [
        ({"model": "gpt-6.2-sol"}, "gpt-6-luna"),
        ({"model": "gpt-5.2"}, "gpt-6-luna"),
        ({"model": "gpt-5-nano"}, "gpt-5-nano"),
        ({"model": "gpt-4.1"}, "gpt-4.1-mini"),
        ({"model": "unheard-of"}, "unheard-of"),
        ({"model": "gpt-5", "base_url": HERE}, "gpt-5"),
        ({"model": "gpt-5", "sub_model": "x"}, "x"),
    ],
)
def test_the_default_sub_model(options, sub):
    assert ModelSettings(**options).name("sub") == sub


def test_every_default_sub_model_is_listed_under_its_own_name():
    from genai_prices import Usage, calc_price

    for name in filter(None, dict(quirks.CHEAPER).values()):
        assert calc_price(Usage(), name, provider_id="openai").model.id == name


def test_no_model_says_how_to_name_one():
    with pytest.raises(InputError, match=r"(?s)--model.*OpenAI.*Ollama.*--base-url"):
        ModelSettings().name("root")


@pytest.mark.parametrize(
    ("key", "named_url", "options", "holders"),
    [
        ("sk-proj-1", None, {}, "root sub"),
        ("sk-proj-1", None, {"sub_base_url": HERE}, "root"),
        ("sk-proj-1", None, {"base_url": HERE}, ""),
        ("sk-proj-1", None, {"base_url": HERE, "sub_base_url": OPENAI}, "sub"),
        ("sk-proj-1", HERE + "/", {}, "root sub"),
        ("other", None, {"base_url": HERE}, "root sub"),
        ("other", None, {"base_url": HERE, "sub_base_url": OPENAI}, "root"),
        ("other", HERE, {"base_url": THERE}, ""),
        ("other", HERE, {"sub_base_url": HERE + "/"}, "root sub"),
    ],
)
def test_where_openai_api_key_goes(monkeypatch, key, named_url, options, holders):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", named_url or "")
    settings = ModelSettings(model="m", **options)
    assert [role for role in ("root", "sub") if settings.target(role).key] == holders.split()
    assert key not in repr(settings) + settings.model_dump_json()


def test_the_sub_model_inherits_only_if_it_is_the_same_model(monkeypatch):
    monkeypatch.setenv("DELM_RLM_EXTRA", '{"seed": 1}')
    options = {"model": "m", "base_url": HERE, "price": (1, 2), "window": 9000}
    same, other = (
        ModelSettings(**options).target("sub"),
        ModelSettings(**options, sub_model="s").target("sub"),
    )
    assert (same.extra, same.price, same.window) == ({"seed": 1}, (1, 2), 9000)
    assert (other.extra, other.price, other.window) == ({}, None, None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("price", "cheap"),
        ("price", "1,nan"),
        ("sub_price", "-1,2"),
        ("extra", "[1]"),
        ("extra", "{oops"),
        ("extra", {"n": 5}),
        ("extra", {"max_tokens": "many"}),
        ("max_cost", float("nan")),
        ("concurrency", 0),
        ("base_url", "localhost:11434"),
        ("base_url", "http://me:secret@localhost/v1"),
        ("api_key", "secret\nmore"),
    ],
)
def test_a_bad_value_names_its_option(name, value):
    with pytest.raises(InputError, match=f"^--{name.replace('_', '-')}: ") as raised:
        ModelSettings(**{name: value})
    assert "secret" not in str(raised.value)


def test_results_and_errors_pickle():
    for value in (Reply("a", True), Call("m", 1, 2, 0, 0, None), ModelSettings(model="m", api_key="k")):
        assert pickle.loads(pickle.dumps(value)) == value
    for kind in (OverBudget, EndpointError, Overflow, Refused):
        assert repr(pickle.loads(pickle.dumps(kind("why")))) == repr(kind("why"))


def test_making_a_client_loads_nothing_heavy():
    code = (
        "import sys; from delm_rlm.llm import *; Client(ModelSettings(model='gpt-5'));"
        "print(sys.modules.keys() & {'aiohttp', 'genai_prices', 'pandas'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
