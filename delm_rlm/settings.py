"""Every setting. Each is a keyword of Workspace, an option of the command line and a DELM_RLM_* variable."""

from pathlib import Path
from typing import Any, Literal

from delm_sandbox import Limits, Sandbox, SandboxUnavailable
from platformdirs import user_data_path
from pydantic import Field

from delm_rlm.errors import InputError
from delm_rlm.llm.config import NO_MODEL, ModelSettings

LOCAL = "local"
_KERNEL_MODULES = ["delm_rlm.toolkits.preload"]


class Settings(ModelSettings):
    peers: int = Field(4, ge=1, le=256, description="How many peers work at once.")
    store: Path = Field(
        default_factory=lambda: user_data_path("delm-rlm"),
        description="The folder that keeps all that was paid for.",
    )
    fresh: bool = Field(False, description="Ignore what is stored.")
    same_model: str | None = Field(
        None, description="A model has a new URL or new extra fields, and is the one stored under this name."
    )
    cluster: str | None = Field(None, description="Run kernels on a Ray cluster: its address, or `local`.")
    attempts: int = Field(
        1, ge=1, le=16, description="How many peers try each question, by different routes."
    )
    tolerance: float | None = Field(
        None,
        gt=0,
        lt=0.5,
        description="Label only a sample, until shares are known to within this, as in 0.02.",
    )
    max_turns: int = Field(10, ge=1, description="The most model turns for one task.")
    max_depth: int = Field(2, ge=0, description="How deep tasks may add tasks.")
    cell_timeout: float = Field(
        120,
        gt=0,
        description="Seconds for one statement, not counting waits on a model; or for --pattern on a line.",
    )
    dayfirst: bool | None = Field(
        None, description="Whether 01/02/2024 is in February, where the file leaves it open."
    )
    yearfirst: bool = Field(False, description="24/05/09 is in 2024, where the file leaves it open.")
    header: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The row with the column names; rows such as 1-3, if the header has several; 0 for none.",
    )
    footer: int | None = Field(None, ge=0, description="How many of a table's last rows are no data.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, where the file leaves it open."
    )
    embedder: str | None = Field(
        None, description="For --model local: an ONNX embedder's hub name or folder."
    )
    unsafe_no_jail: bool = Field(False, description="Run the model's code with full access to this machine.")

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `inputs.read`."""
        if self.yearfirst and self.dayfirst is not None:
            raise InputError("--yearfirst does not go with --dayfirst or --monthfirst.")
        given = {name: getattr(self, name) for name in ("decimal", "header", "footer")}
        return given | {"dayfirst": "year" if self.yearfirst else self.dayfirst}

    def require_planning_model(self) -> None:
        """Raises InputError, saying what to do, if there is none."""
        if LOCAL in (self.model, self.sub_model):
            raise InputError(
                f"The local model only labels rows, for `tally`. A question needs more.\n{NO_MODEL}"
            )
        self.name("root")

    def sandbox(self) -> Sandbox:
        """It starts in the background."""
        limits = Limits(cell_seconds=self.cell_timeout, output_chars=12_000)
        try:
            return Sandbox(_KERNEL_MODULES, limits=limits, unsafe=self.unsafe_no_jail)
        except SandboxUnavailable as error:
            raise InputError(f"Cannot run here: {error}.") from None
