"""The JSON files that runs leave. Each names its kind and the version of its format."""

from __future__ import annotations

import json
import logging
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import xxhash
from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from ngnn.data.dataset import Target
from ngnn.data.graphs import Summary
from ngnn.errors import UserError
from ngnn.files import set_aside, write_text
from ngnn.runs import identity, migrations
from ngnn.settings.data import RELATIVE_ERROR, Metric

log = logging.getLogger(__name__)

RESULT_FILE = "result.json"
FAILURE_FILE = "failed.json"
MANIFEST_FILE = "run.json"
ENSEMBLE_FILE = "ensemble.json"
CURVES = ("train_loss", "valid_loss", "valid_score", "test_score")
# What these decide is in the fingerprint or the metric, whether it was typed or a default.
_OF_LABELS = [
    f"dataset.{key}"
    for key in ("label_kind", "positive", "metric", "scale", "missing", "bounds", "unit")
]


def is_error(metric: str) -> bool:
    """Errors are better when low. The other metrics are fractions, shown as percentages."""
    return has_unit(metric) or metric == RELATIVE_ERROR


def has_unit(metric: str) -> bool:
    return metric in ("mae", "rmse")


def is_better(one: float, other: float, metric: str) -> bool:
    return one < other if is_error(metric) else one > other


class JsonModel(BaseModel):
    # A score can be undefined, such as ROC-AUC on one class. It is stored as "NaN", in valid JSON.
    model_config = ConfigDict(ser_json_inf_nan="strings")


class Stored(JsonModel):
    kind: str
    format_version: Literal[2] = 2


class Score(JsonModel):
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


class Scores(JsonModel):
    """Every metric that applies, by name."""

    valid: dict[str, float]
    test: dict[str, float]
    constant: dict[str, float]
    """The test scores of the constant that is best, by each metric, for the training labels."""
    targets: dict[str, Scores] = {}
    """Where there are several, those of each one, in its own units."""

    @classmethod
    def mean(cls, folds: Sequence[Scores]) -> Scores:
        def means(part: str) -> dict[str, float]:
            each = [getattr(fold, part) for fold in folds]
            return {name: Score.of([scores[name] for scores in each]).mean for name in each[0]}

        targets = {name: cls.mean([f.targets[name] for f in folds]) for name in folds[0].targets}
        return cls(**{part: means(part) for part in ("valid", "test", "constant")}, targets=targets)

    def against_constant(self, metric: str) -> str:
        """`worse than` or `no better than`, unless the model beats the constant predictor."""
        ours, constant = self.test[metric], self.constant[metric]
        if math.isclose(ours, constant):
            return "no better than"
        return "worse than" if is_better(constant, ours, metric) else ""


class DatasetInfo(JsonModel):
    name: str
    num_graphs: int
    fingerprint: str
    targets: list[str] = []
    unit: str = ""
    """The unit of an error metric."""
    note: str = ""
    """A caveat to print beside every figure."""
    classes: dict[str, dict[str, int]] = {}
    """For each target, the graphs in each class."""
    positive: dict[str, str] = {}
    """For each target of two classes, the one that ROC-AUC and AP take as positive."""
    repeats: dict[str, int] = {}
    """Counts of the molecules that occur more than once."""


class FoldResult(JsonModel):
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
    scores: Scores | None = None
    """At the reported epoch. Records of format 1 have none."""
    baselines: dict[str, Scores] = {}
    """By name, those of methods without a GNN on the same graphs."""
    scores_by_epoch: list[Scores] = []
    """Only under `held_out_mean`, which chooses the epoch anew whenever a fold finishes."""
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


class Job(JsonModel):
    """What was asked for."""

    run_id: str
    method: str
    experiment: str | None = None
    budget: str | None = None
    """The label of a run that stays below its full recipe."""
    settings: dict[str, Any]
    """The settings that affect the numbers, by dotted key."""
    defaults: dict[str, Any] = {}
    """What the parts' own keys would be if no file set them. Reports compare recipes by it."""
    dataset: DatasetInfo

    @property
    def key(self) -> tuple[str, str]:
        """Equal for jobs of one run. Unlike `run_id`, it follows a record through migrations.

        The metric is to be compared apart: a default one is not among the settings.
        """
        return self.dataset.fingerprint, identity.canonical(self.compared_settings)

    @property
    def compared_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key not in _OF_LABELS}


class Record(Job, Stored):
    kind: Literal["training"] = "training"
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
    runs: list[FoldResult] = Field(min_length=1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def valid(self) -> Score:
        return Score.of([run.valid for run in self.runs])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def test(self) -> Score:
        return Score.of([run.test for run in self.runs])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scores(self) -> Scores | None:
        return mean_scores(self.runs)


def mean_scores(runs: Sequence[FoldResult]) -> Scores | None:
    scores = [run.scores for run in runs if run.scores]
    return Scores.mean(scores) if len(scores) == len(runs) else None


class Baseline(NamedTuple):
    """A method without a GNN, over the folds of some runs."""

    valid: Score
    test: Score


def baselines_of(runs: Sequence[FoldResult], metric: str) -> dict[str, Baseline]:
    """Those that every run has, so that they compare with the runs' own mean."""
    by_name = {name: [run.baselines.get(name) for run in runs] for name in runs[0].baselines}
    return {
        name: Baseline(
            *(
                Score.of([getattr(each, part)[metric] for each in folds])
                for part in Baseline._fields
            )
        )
        for name, folds in by_name.items()
        if all(folds)
    }


class Failure(Job, Stored):
    """Marks a run that raised. The run removes it when it succeeds."""

    kind: Literal["failure"] = "failure"
    error: str
    """One line: the exception's type and message."""
    fold: int | None = None


class Manifest(Stored):
    """What it takes to rebuild a run's models without its data."""

    kind: Literal["manifest"] = "manifest"
    job: Job
    config: dict[str, Any]
    summary: Summary
    targets: tuple[Target, ...]
    metric: Metric
    encoding: dict[str, Any]


class EnsembleFold(JsonModel):
    fold: int
    members: int
    valid: float
    """Of the selected single model. With several runs, the mean of theirs."""
    test: float
    valid_ensemble: float
    test_ensemble: float


class Ensemble(Stored):
    kind: Literal["ensemble"] = "ensemble"
    run_ids: list[str]
    metric: Metric
    unit: str = ""
    valid: Score
    test: Score
    valid_ensemble: Score
    test_ensemble: Score
    runs: list[EnsembleFold]


class LabHeader(Stored):
    """How the result of a task of the expressivity lab starts. The rest is the task's own."""

    kind: Literal["lab"] = "lab"
    task: str
    run_id: str
    settings: dict[str, Any]


S = TypeVar("S", bound=Stored)


def write(record: Stored, path: Path) -> None:
    text = record.model_dump_json(indent=1)
    if isinstance(record, Manifest):  # receipts vouch for the others
        fields = json.loads(text)
        text = json.dumps(fields | {"checksum": _checksum(fields)}, indent=1, ensure_ascii=False)
    write_text(path, text + "\n")


def _checksum(fields: Mapping[str, Any]) -> str:
    """Of the content, so that it survives a change of line ends."""
    return xxhash.xxh3_64_hexdigest(json.dumps(fields).encode())


def read(path: Path) -> Record:
    """The record of a training run, from its `result.json`."""
    return load(Record, path)


def load(kind: type[S], path: Path) -> S:
    return checked(kind, content(path), path)


def content(path: Path) -> dict[str, Any]:
    """A file's JSON, in today's format if it is one of our records."""
    try:
        fields = json.loads(path.read_bytes())
        stated = fields.pop("checksum", None) if path.name == MANIFEST_FILE else None
        if stated and stated != _checksum(fields):
            raise ValueError
        return migrations.upgraded(fields, path.name)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(
            f"{path} is damaged. Restore it from a copy, or repeat the command that wrote it."
        ) from None


def content_if_intact(path: Path) -> dict[str, Any] | None:
    """For the command that writes the file, and can therefore write it again."""
    try:
        return content(path)
    except (FileNotFoundError, UserError):
        return None


def load_if_intact(kind: type[S], path: Path) -> S | None:
    """A sound file of another kind or version is an error, since it is not ours to replace."""
    fields = content_if_intact(path)
    return None if fields is None else checked(kind, fields, path)


def clear_away(path: Path) -> None:
    """Make room for writing a file anew, if a damaged one is in the way."""
    if path.exists():
        log.warning(f"{path} is damaged. It is kept as {set_aside(path, 'damaged').name}.")


def checked(kind: type[S], fields: Mapping[str, Any], path: Path) -> S:
    try:
        return kind.model_validate({"kind": None, "format_version": None, **fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path} is not a {kind.model_fields['kind'].default} record that this version reads "
            f"({'.'.join(map(str, first['loc']))}: {first['msg']}). "
            "Read it with the version of ngnn that wrote it, or delete it and repeat its command."
        ) from None
