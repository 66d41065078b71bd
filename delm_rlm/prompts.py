"""Prompts are strict templates: the text files in each package's `prompts` folder, or short ones inline."""

import json
from functools import cache, partial
from pathlib import Path

import jinja2


@cache
def _environment() -> jinja2.Environment:
    package = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*package.glob("*/prompts"), *package.glob("toolkits/*/prompts")]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # The built-in one escapes for HTML.
    environment.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    return environment


def render(name: str, /, **values: object) -> str:
    return _environment().get_template(f"{name}.txt").render(values).strip()


def render_text(template: str, /, **values: object) -> str:
    return _environment().from_string(template).render(values).strip()


def messages(name: str, /, **values: object) -> list[dict[str, str]]:
    """For a prompt in two parts: rules above a line of `---`, and the material that they apply to below."""
    rules, _, material = render(name, **values).partition("\n---\n")
    return [{"role": "system", "content": rules}, {"role": "user", "content": material}]
