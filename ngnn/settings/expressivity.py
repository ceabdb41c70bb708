"""The settings of the expressivity lab's three tasks."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from ngnn.settings import Settings


class DistinguishSettings(Settings):
    rounds: PositiveInt | None = None
    """Stop after this many rounds, one for each layer of a network. By default, when stable."""
    limit: PositiveInt | None = None
    """Use only the first N graphs."""


class SimulateSettings(Settings):
    sizes: list[PositiveInt] = Field([10, 20, 40, 80, 160, 320, 640, 1280], min_length=1)
    """The numbers of nodes."""
    graphs: int = Field(100, ge=2)
    """The random regular graphs of each size."""
    degree: int = Field(3, ge=3)
    """The degree of every node."""
    max_hops: PositiveInt = 10
    """Ego networks of every depth from 1 to this are tried."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for size in self.sizes:
            if size <= self.degree or size * self.degree % 2:
                raise ValueError(
                    f"no graph of {size} nodes is {self.degree}-regular; each of simulate.sizes "
                    "must exceed the degree, and be even if the degree is odd"
                )
        return self


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class BrecSettings(Settings):
    pairs: Annotated[list[NonNegativeInt | str], BeforeValidator(_as_list)] = []
    """The pairs to run, by number, range or category, as in `[0,60-64,cfi]`. Empty means all."""
    loss_limit: NonNegativeFloat = 0.2
    """Training on a pair stops once an epoch's loss is under this."""
