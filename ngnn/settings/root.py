"""The whole config of one job."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from ngnn.settings import Settings, UserPath
from ngnn.settings.data import DatasetSettings, SplitSettings
from ngnn.settings.expressivity import BrecSettings, DistinguishSettings, SimulateSettings
from ngnn.settings.loss import LossSettings
from ngnn.settings.model import (
    EncoderSettings,
    EngineSettings,
    GnnSettings,
    PolicySettings,
    SchemeSettings,
)
from ngnn.settings.reports import ReportSettings
from ngnn.settings.tables import TableSettings
from ngnn.settings.training import (
    OptimizerSettings,
    PredictSettings,
    ScheduleSettings,
    TrainSettings,
    WandbSettings,
)

RUNS = Path("runs")


def _folder(variable: str, name: str) -> Any:
    return Field(
        default_factory=lambda: Path(os.environ.get(variable) or f"~/.cache/ngnn/{name}"),
        validate_default=True,
    )


class Config(Settings):
    """Holds the validated config of one job. docs/configuration.md lists its keys."""

    task: str = "train"
    """The task to run: a module in `ngnn.tasks`, or the dotted path of your own module."""
    reads: list[str] = []
    """The sections and keys that the task reads. Its file in `conf/task` lists them."""
    experiment: str | None = None
    """The name of the chosen recipe. Choosing `experiment=NAME` sets it."""
    sweep_job: bool = Field(False, exclude=True)
    """True if the job is part of a sweep. `output_dir` is then the parent of the run's folder."""

    dataset: DatasetSettings = DatasetSettings()
    split: SplitSettings = SplitSettings()
    policy: PolicySettings = PolicySettings()
    gnn: GnnSettings = GnnSettings()
    aggregation: SchemeSettings = SchemeSettings()
    encoder: EncoderSettings = EncoderSettings()
    engine: EngineSettings = EngineSettings()
    train: TrainSettings = TrainSettings()
    loss: LossSettings = LossSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    wandb: WandbSettings = WandbSettings()
    predict: PredictSettings = PredictSettings()
    distinguish: DistinguishSettings = DistinguishSettings()
    simulate: SimulateSettings = SimulateSettings()
    brec: BrecSettings = BrecSettings()
    report: ReportSettings = ReportSettings()
    table: TableSettings = TableSettings()

    seed: int = Field(0, ge=0, lt=2**32)
    """The seed for the initial weights, the order of batches and all sampling. The folds do not
    depend on it."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The device to run on. `auto` uses a GPU if there is one."""
    precision: Literal["float32", "tf32", "bfloat16", "float64"] = "float32"
    """The floating-point precision. `tf32` rounds the inputs of matrix products to 11 bits on GPUs
    from Ampere on, and is `float32` elsewhere. `bfloat16` is mixed precision with float32
    weights."""
    data_dir: UserPath = _folder("NGNN_DATA_DIR", "data")
    """The folder of raw data sets, in their publishers' layouts. By default it is `NGNN_DATA_DIR`,
    or else `~/.cache/ngnn/data`."""
    cache_dir: UserPath = _folder("NGNN_CACHE_DIR", "cache")
    """The folder of cached, preprocessed data. By default it is `NGNN_CACHE_DIR`, or else
    `~/.cache/ngnn/cache`."""
    output_dir: UserPath | None = None
    """The run's folder or, in a sweep, the parent of the runs' folders. By default each run gets a
    folder in `runs`."""
    checkpoint: UserPath | list[UserPath] | None = None
    """The run folder, or folders, that `task=predict` and `task=ensemble` load."""
    budget: str | None = None
    """A label, such as `50 epochs`, for a run that is shorter than the full recipe. Reports list
    such runs separately."""

    @field_validator("split")
    @classmethod
    def _check_split_column(cls, split: SplitSettings, info: ValidationInfo) -> SplitSettings:
        given = split.kind == "given" or (split.kind == "auto" and split.folds is None)
        if getattr(info.data.get("dataset"), "split_column", None) and not given:
            raise ValueError(
                "these settings would train on the test rows of dataset.split_column. "
                "Set split.kind=given, or leave the column out."
            )
        return split

    def is_read(self, key: str) -> bool:
        """Return whether the task reads this dotted key."""
        return is_under(key, self.reads)


def is_under(key: str, prefixes: Iterable[str]) -> bool:
    """Return whether a dotted key is one of the prefixes, or lies inside one of them."""
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def sections() -> dict[str, type[Settings]]:
    """Return the settings class of each section of the config, by name."""
    kinds = {name: field.annotation for name, field in Config.model_fields.items()}
    return {
        name: kind
        for name, kind in kinds.items()
        if isinstance(kind, type) and issubclass(kind, Settings)
    }


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config's values in one dictionary, keyed by `key` or `section.key`."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{key}": item for key, item in value.items()}
        else:
            flat[name] = value
    return flat
