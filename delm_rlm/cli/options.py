"""Options that commands share. Those for settings are made from `Settings`, so each is declared once."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from delm_rlm.errors import InputError
from delm_rlm.settings import Settings

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, globs or folders; - is standard input.")
]
RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's name, or its start. Default: the latest.")
]
AsJson = Annotated[bool, typer.Option("--json", envvar="DELM_RLM_JSON", help="Print the result as JSON.")]
Examples = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of texts and their `label`, to guide the model.")
]
Corrections = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Your labels: from --out or the page, or a table of texts and their `label`."
    ),
]

# A key on a command line would show in the process list and the shell's history.
_VARIABLES_ONLY = ("api_key", "sub_api_key")
_TYPES = {"store": Path | None, "decimal": str | None}


def _option(name: str, hidden: bool) -> inspect.Parameter:
    field, flag = Settings.model_fields[name], f"--{name.replace('_', '-')}"
    has_default = isinstance(field.default, int | float) and not isinstance(field.default, bool)
    described = f"{field.description} Default: {field.default:g}." if has_default else field.description
    option = typer.Option(
        f"{flag}/--monthfirst" if name == "dayfirst" else flag,
        help=described,
        show_default=False,
        hidden=hidden,
    )
    kind: Any = field.annotation
    annotation = Annotated[_TYPES.get(name) or kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_settings(
    *only: str, without: Collection[str] = (), unused: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each setting. It gets those that were given as its `settings`.

    `unused` ones are accepted, so that scripts which pass them keep working, but are left out of the help.
    """
    names = only or [name for name in Settings.model_fields if name not in (*_VARIABLES_ONLY, *without)]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: value for name in names if (value := arguments.pop(name)) is not None}
            command(settings=given, **arguments)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "settings"]
        parameters = [*own, *(_option(name, name in unused) for name in names)]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate


class Command(TyperCommand):
    """Of an option that takes one value, the parser would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for option, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            is_harmless = getattr(option, "is_flag", False) and not option.secondary_opts
            if times > 1 and not option.multiple and not is_harmless:
                raise InputError(
                    f"{' or '.join([*option.opts, *option.secondary_opts])} can be given only once."
                )
        return super().parse_args(ctx, args)


def as_source(inputs: list[str]) -> list[str | Path]:
    """Paths, so that none is taken for a row of text."""
    return [name if name == "-" else Path(name) for name in inputs]
