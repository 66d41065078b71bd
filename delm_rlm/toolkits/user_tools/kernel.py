"""Inside the kernel: any name here is a call of the user's tool of that name."""

import functools as _functools
import typing as _typing

import delm_sandbox as _sandbox
import delm_sandbox.guest as _guest

from delm_rlm.values import plain as _plain


def _call(name: str, /, *args: _typing.Any, **kwargs: _typing.Any) -> _typing.Any:
    return _guest.call(
        "tool", _sandbox.Message({"name": name, "args": _plain(args), "kwargs": _plain(kwargs)})
    ).data


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return _functools.partial(_call, name)
