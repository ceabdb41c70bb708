"""What a run leaves for reports to read: `result.json`, and `failed.json` if it broke."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from ngnn.config.data import Metric
from ngnn.errors import UserError
from ngnn.files import write_text

RESULT_FILE = "result.json"
FAILURE_FILE = "failed.json"
MANIFEST_FILE = "run.json"
CURVES = ("train_loss", "valid_loss", "valid_score", "test_score")


def is_error(metric: Metric) -> bool:
    """Errors are better when low. The other metrics are fractions, shown as percentages."""
    return metric in ("mae", "rmse")


class Model(BaseModel):
    # A score can be undefined, such as ROC-AUC on one class. It is stored as "NaN", in valid JSON.
    model_config = ConfigDict(ser_json_inf_nan="strings")


class Score(Model):
    mean: float
    std: float | None
    """The sample standard deviation. One value has none."""
    n: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Score:
        """Of the values that are defined, if any are."""
        values = [value for value in values if not math.isnan(value)] or values
        n = len(values)
        mean = statistics.fmean(values)
        # Not `statistics.stdev`, which raises on NaN.
        std = (sum((value - mean) ** 2 for value in values) / (n - 1)) ** 0.5 if n > 1 else None
        return cls(mean=mean, std=std, n=n)


class DatasetInfo(Model):
    name: str
    num_graphs: int
    fingerprint: str
    targets: list[str] = []
    unit: str = ""
    """The unit of an error metric."""
    note: str = ""
    """A caveat to print beside every figure."""


class Run(Model):
    """One model trained on one fold with one seed."""

    fold: int
    seed: int
    best_epoch: int
    """The reported epoch, counted from 1."""
    valid: float
    test: float
    test_last: float
    criterion: float | None = None
    """What `train.select` minimised, at the reported epoch: the validation loss or error, or minus
    the validation score. A search compares it. If absent, `valid` is compared."""
    valid_ensemble: float | None = None
    test_ensemble: float | None = None
    train_loss: list[float] = []
    valid_loss: list[float] = []
    valid_score: list[float] = []
    test_score: list[float] = []
    epoch_seconds: list[float] = []
    """The training pass only. An archived record keeps just the median."""
    curve_epochs: list[int] | None = None
    """The epochs at which the losses and scores are given, if not at every epoch."""

    @property
    def epochs(self) -> list[int]:
        return self.curve_epochs or list(range(1, len(self.train_loss) + 1))


class Job(Model):
    """What was asked for."""

    format_version: Literal[1] = 1
    run_id: str
    method: str
    experiment: str | None = None
    budget: str | None = None
    """The label of a run that stays below its full recipe."""
    settings: dict[str, Any]
    """The settings that affect the numbers, by dotted key."""
    dataset: DatasetInfo


class Record(Job):
    metric: Metric
    complete: bool = True
    """Whether every requested fold has finished."""
    num_folds: int = 1
    """How many folds the split has, whether or not they were requested."""
    num_parameters: int
    preprocess_seconds: float
    peak_memory_mb: float | None = None
    throughput: float | None = None
    """Training graphs per second."""
    config: dict[str, Any] = {}
    environment: dict[str, Any] = {}
    runs: list[Run] = Field(min_length=1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def valid(self) -> Score:
        return Score.of([run.valid for run in self.runs])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def test(self) -> Score:
        return Score.of([run.test for run in self.runs])


class Failure(Job):
    """Marks a run that raised. The run removes it when it succeeds."""

    error: str
    """One line: the exception's type and message."""
    fold: int | None = None


J = TypeVar("J", bound=Job)


def write(job: Job, path: Path) -> None:
    write_text(path, job.model_dump_json(indent=1) + "\n")


def read(path: Path) -> Record:
    return _read(Record, path)


def read_failure(path: Path) -> Failure:
    return _read(Failure, path)


def _read(kind: type[J], path: Path) -> J:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UserError(
            f"{path} is not a training record of format 1 ({place}: {first['msg']}). "
            "Repeat the run, or read it with the version of ngnn that wrote it."
        ) from None
