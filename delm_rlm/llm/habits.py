"""What a model's replies have taught about it. The store keeps this, so that it is learned once."""

from dataclasses import dataclass, field

BATCH_ROWS = 50


@dataclass
class Habits:
    is_known: bool = False
    """It takes requests in the form below."""
    cap_field: str | None = None
    """Set if the usual name of the output cap was refused."""
    refused_fields: list[str] = field(default_factory=list)
    takes_system: bool = True
    effort_step: int = 0
    """How many of the ways to ask for the least reasoning were refused or ignored."""
    thinking_tokens: int = 0
    """The most tokens that it has spent thinking about a batch of rows."""
    may_be_small: bool = False
    """Its batches are checked against single rows before they are believed."""
    batch_rows: int | None = None
    """Set if it cannot keep count of a full batch."""
    proven_rows: int = 0
    """The largest batch that it has answered."""
    miscounts: int = 0
    """How many sizes of batch it has failed at."""
    wordiness: float = 1.0
    """The length of its reply for a row, as a multiple of what the format needs."""

    @property
    def is_weak(self) -> bool:
        return self.miscounts > 1 and (self.batch_rows or BATCH_ROWS) <= 3
