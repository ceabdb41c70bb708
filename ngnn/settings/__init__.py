"""The config's keys, with their types and defaults. Nothing here imports torch.

A key that only some policies, base GNNs or schemes take is declared in their own classes.
The docstring under each key becomes its entry in docs/configuration.md.
"""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

# Hydra parses a folder named 2024 as a number, and not every shell expands the ~ in key=~/folder.
UserPath = Annotated[
    Path,
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
    AfterValidator(Path.expanduser),
]


class Settings(BaseModel):
    """The base class of config sections: immutable, and strict about unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    def unused(self) -> dict[str, str]:
        """Return the keys that have no effect given the other keys, each with the reason."""
        return {}


class Pluggable(Settings):
    """A config section that names a class. Undeclared keys are passed to its constructor."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(None, alias="_target_")
    """The dotted path of the class."""
