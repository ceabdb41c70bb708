"""The keys of `hydra.sweeper` for Optuna. conf/hydra/sweeper/optuna.yaml has the defaults."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from ngnn.settings import Settings, UserPath

Direction = Literal["minimize", "maximize"]


class SweeperSettings(Settings):
    space: UserPath | None
    params: dict[str, Any] | None
    n_trials: NonNegativeInt
    sampler: dict[str, Any]
    pruner: dict[str, Any] | None
    study_name: str | None = Field(coerce_numbers_to_str=True)
    storage: str | None
    direction: Direction | None
    n_jobs: int
    max_failure_rate: float = Field(ge=0, le=1)
