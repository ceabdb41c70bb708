"""The settings of the tasks `distinguish`, `simulate` and `brec`."""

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
    """The number of refinement rounds, each of which matches one layer of a network. By default
    refinement runs until the colours are stable."""
    limit: PositiveInt | None = None
    """Use only the first N graphs."""


class SimulateSettings(Settings):
    sizes: list[PositiveInt] = Field([10, 20, 40, 80, 160, 320, 640, 1280], min_length=1)
    """The graph sizes to try, as numbers of nodes."""
    graphs: int = Field(100, ge=2)
    """The number of random regular graphs of each size."""
    degree: int = Field(3, ge=3)
    """The degree of every node."""
    max_hops: PositiveInt = 10
    """The largest radius of the ego networks. Every radius from 1 up to it is tried."""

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
    """The pairs to run, by number, range or category, as in `[0,60-64,cfi]`. If empty, all pairs
    run."""
    loss_limit: NonNegativeFloat = 0.2
    """Training on a pair stops once an epoch's loss falls below this value."""
