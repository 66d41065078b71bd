"""What a call gives back or raises."""

from dataclasses import dataclass, field
from typing import Literal

from delm_rlm.errors import DelmError, Stopped

Role = Literal["root", "sub"]


@dataclass(frozen=True)
class Reply:
    text: str  # without reasoning; may be empty
    cut_off: bool = False
    tokens: int = field(default=0, compare=False)  # of the text
    used_its_room: bool = field(
        default=False, compare=False
    )  # cut off by our cap, and not by the server's own

    @property
    def said(self) -> str:
        """For an error about a reply that could not be understood."""
        line = " ".join(self.text[:1000].split())
        return f"wrote {line[:120] + '...' * (len(line) > 120)!r}{', and was cut off' * self.cut_off}"


@dataclass(frozen=True)
class Call:
    """One request sent. `tokens_in` includes the cached tokens, and `tokens_out` the reasoning."""

    model: str
    tokens_in: int = 0
    tokens_out: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None  # in dollars; None when the price is unknown


@dataclass(frozen=True)
class Delay:
    """Why calls are waiting."""

    cause: Literal["throttled", "retrying", "stalled", "paced"]
    reason: str


class OverBudget(Stopped):
    """A call or a job does not fit in what is left of the budget."""


class EndpointError(Stopped):
    """A bad key, an unknown model, an empty quota, no server, or too many failures in a row."""


class ModelGone(EndpointError):
    """The endpoint has no model of that name."""


class Overflow(DelmError):
    """The prompt is too long for the model, or the server truncated it."""


class Refused(DelmError):
    """The provider refuses this content."""
