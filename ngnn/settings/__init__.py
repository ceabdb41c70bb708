"""Every key with its type and default, but for the parts' own. Nothing here imports torch."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

# The command line gives the name 2024 as a number, and not every shell expands key=~/folder.
UserPath = Annotated[
    Path,
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
    AfterValidator(Path.expanduser),
]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    def unused(self) -> dict[str, str]:
        """The keys that have no effect given the others, each with the reason."""
        return {}


class Pluggable(Settings):
    """A section that names a class. Keys beyond the declared ones go to its constructor."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(None, alias="_target_")
    """The dotted path of the class."""
