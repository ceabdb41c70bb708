"""The JSON files that runs write. Each states its kind and the version of its format."""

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
from ngnn.data.encoding import FeatureEncoding
from ngnn.data.graphs import Summary
from ngnn.errors import UserError
from ngnn.files import set_aside, write_text
from ngnn.runs import identity, migrations
from ngnn.settings.data import BINARY_METRICS, RELATIVE_ERROR, Metric

log = logging.getLogger(__name__)

RESULT_FILE = "result.json"
FAILURE_FILE = "failed.json"
MANIFEST_FILE = "run.json"
ENSEMBLE_FILE = "ensemble.json"
CURVES = ("train_loss", "valid_loss", "valid_score", "test_score")
# Runs are not compared by these keys, because the fingerprint and the metric show their effect.
_LABEL_SETTINGS = [
    f"dataset.{key}"
    for key in ("label_kind", "positive", "metric", "scale", "missing", "bounds", "unit")
]


def is_error(metric: str) -> bool:
    """Return whether lower is better."""
    return has_unit(metric) or metric == RELATIVE_ERROR or metric.startswith("min:")


def is_percentage(metric: str) -> bool:
    """Return whether reports show this metric as a percentage."""
    return metric in BINARY_METRICS


def has_unit(metric: str) -> bool:
    return metric in ("mae", "rmse")


def is_better(one: float, other: float, metric: str) -> bool:
    return one < other if is_error(metric) else one > other


class JsonModel(BaseModel):
    # A score can be undefined, such as ROC-AUC on one class. It is stored as "NaN", in valid JSON.
    model_config = ConfigDict(ser_json_inf_nan="strings")


class Stored(JsonModel):
    """The base class of models that are stored as a whole file."""

    kind: str
    format_version: Literal[2] = 2


class Score(JsonModel):
    """Holds the mean and standard deviation of `n` scores."""

    mean: float
    std: float | None
    """The sample standard deviation, or None for a single value."""
    n: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Score:
        """Summarise the values that are not NaN. If all of them are NaN, so is the mean."""
        values = [value for value in values if not math.isnan(value)] or values
        n = len(values)
        mean = statistics.fmean(values)
        # Not `statistics.stdev`, which raises on NaN.
        std = (sum((value - mean) ** 2 for value in values) / (n - 1)) ** 0.5 if n > 1 else None
        return cls(mean=mean, std=std, n=n)


class Scores(JsonModel):
    """Holds one model's scores under every metric that applies, by the metric's name."""

    valid: dict[str, float]
    test: dict[str, float]
    constant: dict[str, float]
    """The test score of the constant prediction that is best on the training labels."""
    targets: dict[str, Scores] = {}
    """Each target's own scores, in its own units. Empty if there is only one target."""

    @classmethod
    def mean(cls, folds: Sequence[Scores]) -> Scores:
        def means(part: str) -> dict[str, float]:
            each = [getattr(fold, part) for fold in folds]
            # A fold that an earlier release trained may lack a newer score.
            names = [name for name in each[0] if all(name in scores for scores in each)]
            return {name: Score.of([scores[name] for scores in each]).mean for name in names}

        targets = {name: cls.mean([f.targets[name] for f in folds]) for name in folds[0].targets}
        return cls(**{part: means(part) for part in ("valid", "test", "constant")}, targets=targets)

    def against_constant(self, metric: str) -> str:
        """Return `worse than` or `no better than`, or `""` if the model beats the constant."""
        ours, constant = self.test[metric], self.constant[metric]
        if math.isclose(ours, constant):
            return "no better than"
        return "worse than" if is_better(constant, ours, metric) else ""


class DatasetInfo(JsonModel):
    """Describes a run's data set, so that reports do not have to load it."""

    name: str
    num_graphs: int
    fingerprint: str
    targets: list[str] = []
    unit: str = ""
    """The unit of an error metric."""
    note: str = ""
    """A caveat to print beside every figure."""
    classes: dict[str, dict[str, int]] = {}
    """The number of examples in each class of each target."""
    positive: dict[str, str] = {}
    """The class of each binary target that ROC-AUC and AP take as positive."""
    repeats: dict[str, int] = {}
    """Counts of the molecules that occur more than once."""


class FoldStart(JsonModel):
    """Says which weights a fold took from the run that `train.init` names, and what they saw."""

    run_id: str
    fold: int
    """The source's fold."""
    tested: int = 0
    """The number of this fold's test examples."""
    overlap: int | None = None
    """How many of them the source's fold trained on. None if that cannot be known."""
    validated: int = 0
    """How many of the others were among the validation examples of the source's fold."""
    matched_by: str = ""
    unknown: str = ""
    """The reason why the overlap cannot be known."""
    taken: list[str] = []
    left: dict[str, str] = {}
    """The parts that were not copied as they are, each with the reason."""
    unused: list[str] = []
    """The source's parts that the new model lacks."""
    assumed: str = ""
    """What had to be assumed about the features to take the weights that read them."""


def overlap_note(runs: Sequence[FoldResult]) -> str:
    """Return a warning if these folds' sources saw their test examples or may have, else `""`."""
    return describe_overlap([run.init for run in runs if run.init])


def describe_overlap(starts: Sequence[FoldStart]) -> str:
    trained, validated = sum(s.overlap or 0 for s in starts), sum(s.validated for s in starts)
    total = f"of the {sum(start.tested for start in starts):,} test examples"
    total += f" of {len(starts)} models" * (len(starts) > 1)
    lines = []
    if trained:
        how = next(start.matched_by for start in starts if start.overlap)
        lines.append(
            f"Overlap: the source of train.init trained on {trained:,} {total} (matched by {how}), "
            "so the test score is optimistic."
        )
    if validated:
        lines.append(f"The source of train.init was validated on {validated:,} {total}.")
    if reason := next((start.unknown for start in starts if start.unknown), None):
        lines.append(
            "The overlap of the test examples with those that the source of train.init trained on "
            f"is unknown, since {reason}."
        )
    return " ".join(lines)


class FoldResult(JsonModel):
    """Holds the scores and learning curves of one model, trained on one fold with one seed."""

    fold: int
    seed: int
    best_epoch: int
    """The reported epoch, counted from 1."""
    valid: float
    test: float
    test_last: float
    criterion: float | None = None
    """The value that `train.select` minimised, at the reported epoch.

    This is the validation loss or error, or minus the validation score. A search compares runs by
    it, or by `valid` where it is None.
    """
    valid_ensemble: float | None = None
    test_ensemble: float | None = None
    scores: Scores | None = None
    """All metrics at the reported epoch. None in records of format 1."""
    baselines: dict[str, Scores] = {}
    """The scores of methods without a GNN on the same examples, by the method's name."""
    init: FoldStart | None = None
    """Where the fold's first weights came from, under `train.init`."""
    scores_by_epoch: list[Scores] = []
    """Kept only under `held_out_mean`, which chooses the epoch again whenever a fold finishes."""
    train_loss: list[float] = []
    valid_loss: list[float] = []
    valid_score: list[float] = []
    test_score: list[float] = []
    epoch_seconds: list[float] = []
    """The time of each epoch, without evaluation. An archived record keeps only the median."""
    curve_epochs: list[int] | None = None
    """The epochs that the curves' entries belong to. None if there is an entry for every epoch."""

    @property
    def epochs(self) -> list[int]:
        return self.curve_epochs or list(range(1, len(self.train_loss) + 1))


class Job(JsonModel):
    """Describes what a run was asked to do: its method, settings and data."""

    run_id: str
    method: str
    experiment: str | None = None
    budget: str | None = None
    """The label of a run that trains less than its recipe asks for, such as `quick`."""
    settings: dict[str, Any]
    """The settings that affect the numbers, by dotted key."""
    defaults: dict[str, Any] = {}
    """The default arguments of the policy, GNN and aggregation, for comparing with a recipe."""
    dataset: DatasetInfo

    @property
    def key(self) -> tuple[str, str]:
        """A value that is equal for all jobs of one run, even if a new release changed `run_id`.

        Compare the metric separately, because a default metric is not among the settings.
        """
        return self.dataset.fingerprint, identity.canonical(self.compared_settings)

    @property
    def compared_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key not in _LABEL_SETTINGS}


class Record(Job, Stored):
    """Holds the contents of a training run's `result.json`. `runs` has an entry for each fold."""

    kind: Literal["training"] = "training"
    metric: Metric
    complete: bool = True
    """True if every requested fold has finished."""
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
    """Holds the scores of a method without a GNN, averaged over folds."""

    valid: Score
    test: Score


def baselines_of(runs: Sequence[FoldResult], metric: str) -> dict[str, Baseline]:
    """Return the baselines that every fold has, so that their means compare with the model's."""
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
    """Holds `failed.json`, which a run writes on an error and removes on success."""

    kind: Literal["failure"] = "failure"
    error: str
    """One line: the exception's type and message."""
    fold: int | None = None


class Manifest(Stored):
    """Holds `run.json`: all that is needed to rebuild a run's models without its data."""

    kind: Literal["manifest"] = "manifest"
    job: Job
    config: dict[str, Any]
    summary: Summary
    targets: tuple[Target, ...]
    metric: Metric
    encoding: FeatureEncoding


class EnsembleFold(JsonModel):
    fold: int
    members: int
    valid: float
    """The score of the selected single model, averaged over the runs if there are several."""
    test: float
    valid_ensemble: float
    test_ensemble: float


class Ensemble(Stored):
    """Holds `ensemble.json`, the result of `task=ensemble`."""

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
    """Holds the fields that all expressivity tasks write. Each task adds its own."""

    kind: Literal["lab"] = "lab"
    task: str
    run_id: str
    settings: dict[str, Any]


S = TypeVar("S", bound=Stored)


def write(record: Stored, path: Path) -> None:
    text = record.model_dump_json(indent=1)
    if isinstance(record, Manifest):  # scores are protected by the receipts instead
        fields = json.loads(text)
        text = json.dumps(fields | {"checksum": _checksum(fields)}, indent=1, ensure_ascii=False)
    write_text(path, text + "\n")


def _checksum(fields: Mapping[str, Any]) -> str:
    """Hash the parsed content, not the bytes, so that a change of line endings does no harm."""
    return xxhash.xxh3_64_hexdigest(json.dumps(fields).encode())


def read(path: Path) -> Record:
    """Load the record of a training run. Records of older formats are upgraded in memory.

    Args:
        path: The run's `result.json`.

    Returns:
        The record. `valid` and `test` summarise the folds, and `runs` has each fold's result.

    Raises:
        UserError: If the file is damaged, or is not a training record that this version reads.
    """
    return load(Record, path)


def load(kind: type[S], path: Path) -> S:
    return checked(kind, content(path), path)


def content(path: Path) -> dict[str, Any]:
    """Parse a JSON file, and upgrade it to the current format if it is one of our records."""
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
    """Return `content(path)`, or None if the file is missing or damaged."""
    try:
        return content(path)
    except (FileNotFoundError, UserError):
        return None


def load_if_intact(kind: type[S], path: Path) -> S | None:
    """Return None if the file is missing or damaged. One of another kind or version raises."""
    fields = content_if_intact(path)
    return None if fields is None else checked(kind, fields, path)


def set_aside_damaged(path: Path) -> None:
    """Rename a damaged file, if it exists, so that a new one can be written in its place."""
    if path.exists():
        log.warning(f"{path} is damaged. It is kept as {set_aside(path, 'damaged').name}.")


def checked(kind: type[S], fields: Mapping[str, Any], path: Path) -> S:
    """Validate `fields` as a record of this kind. `path` only names the file in the error."""
    try:
        return kind.model_validate({"kind": None, "format_version": None, **fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path} is not a {kind.model_fields['kind'].default} record that this version reads "
            f"({'.'.join(map(str, first['loc']))}: {first['msg']}). "
            "Read it with the version of ngnn that wrote it, or delete it and repeat its command."
        ) from None
