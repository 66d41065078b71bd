"""The errors that users see. Each message names the cause, in a line or a few."""

from typing import Any


class DelmError(Exception):
    """The base of them all."""


class InputError(DelmError, ValueError):
    """Bad usage or input. The command line exits 2."""


class MissingExtra(InputError):
    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(extra, purpose)

    def __str__(self) -> str:
        extra, purpose = self.args
        return f'{purpose} needs the `{extra}` extra. In a clone of delm-rlm: pip install ".[{extra}]"'


class StoreError(DelmError):
    """The store is damaged, too new, or cannot be written."""


class Stopped(DelmError):
    """Work cannot go on until the user acts: a spent budget, a bad key, a dead endpoint.

    All that was paid for is kept, and the same command goes on from there.
    """


class NoAnswer(DelmError):
    """A value was asked of a result that is `unverified` or `failed`. `answer` is that `Answer`."""

    def __init__(self, answer: Any) -> None:
        super().__init__(answer)
        self.answer = answer
