"""What every section of the config has in common."""

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def unused(self) -> dict[str, str]:
        """The keys that have no effect given the others, each with the reason."""
        return {}


class Pluggable(Settings):
    """A section that names a class. Keys beyond the declared ones go to its constructor."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(None, alias="_target_")
    """The dotted path of the class."""
