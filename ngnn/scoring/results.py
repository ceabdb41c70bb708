"""Merges the results of folds into a run's record, and logs its scores."""

import logging
from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from ngnn.data.dataset import Dataset
from ngnn.runs.records import (
    DatasetInfo,
    Record,
    Score,
    baselines_of,
    has_unit,
    is_better,
    overlap_note,
)
from ngnn.scoring.held_out import STANDARD_UNIT
from ngnn.scoring.selection import reselect_on_held_out_mean
from ngnn.settings.data import RELATIVE_ERROR
from ngnn.settings.training import TrainSettings

log = logging.getLogger(__name__)

MOST_TARGETS_SHOWN = 20


def dataset_info(dataset: Dataset) -> DatasetInfo:
    targets, metric = dataset.targets, dataset.metric
    unit = targets[0].unit if has_unit(metric) or metric == RELATIVE_ERROR else ""
    return DatasetInfo(
        name=dataset.name,
        num_graphs=len(dataset.graphs),
        fingerprint=dataset.fingerprint,
        targets=[target.name for target in targets],
        unit=STANDARD_UNIT if targets[1:] and has_unit(metric) else unit,
        note=dataset.note,
        classes={
            target.name: {name: int((y == i).sum()) for i, name in enumerate(target.classes)}
            for target, y in zip(targets, dataset.y.T, strict=True)
            if target.classes
        },
        positive={t.name: t.classes[-1] for t in targets if len(t.classes) == 2},
        repeats=dataset.repeats,
    )


def merge(earlier: Record | None, new: Record, settings: TrainSettings) -> Record:
    """Return a record with the folds of both records. Where both have a fold, `new` wins."""
    parts = [earlier, new] if earlier else [new]
    by_fold = {run.fold: run for part in parts for run in part.runs}
    runs = [by_fold[fold] for fold in sorted(by_fold)]
    if settings.select == "held_out_mean":
        runs = reselect_on_held_out_mean(runs, settings, new.metric)
    return new.model_copy(
        update={
            "runs": runs,
            # Only the first job extracted subgraphs. The others read them from the cache.
            "preprocess_seconds": max(part.preprocess_seconds for part in parts),
            "peak_memory_mb": max(part.peak_memory_mb or 0 for part in parts),
            "throughput": fmean(part.throughput or 0 for part in parts for _ in part.runs),
        }
    )


def announce(record: Record) -> None:
    """Log the run's scores beside those of its baselines and of a constant prediction."""
    metric, runs, scores = record.metric, record.runs, record.scores
    unit = f" in {record.dataset.unit}" if record.dataset.unit else ""
    folds = f" over {len(runs)} folds" if len(runs) > 1 else ""
    log.info(f"{metric}{unit}{folds}: {describe(runs)}")
    if overlap := overlap_note(runs):
        log.warning(overlap)
    for name, (valid, test) in baselines_of(runs, metric).items():
        log.info(f"{name}, on the same folds: valid {_format(valid)}, test {_format(test)}")
        if is_better(test.mean, record.test.mean, metric):
            log.warning(f"By test {metric}, {name} beats this model.")
    if scores is None:
        return
    shown = {"Test": scores} | {f"Test, {name}": each for name, each in scores.targets.items()}
    for title, each in list(shown.items())[: 1 + MOST_TARGETS_SHOWN]:
        pairs = (f"{m} {v:.4g} (constant {each.constant[m]:.4g})" for m, v in each.test.items())
        log.info(f"{title}: {', '.join(pairs)}")
    if verdict := scores.against_constant(metric):
        log.warning(f"By test {metric}, this model is {verdict} a constant prediction.")


def summarise(folds: Sequence[BaseModel]) -> dict[str, Score]:
    """Return the mean and standard deviation over the folds of each score that they have."""
    names = ("valid", "test", "valid_ensemble", "test_ensemble")
    scores = {
        name: [v for fold in folds if (v := getattr(fold, name)) is not None] for name in names
    }
    return {name: Score.of(values) for name, values in scores.items() if values}


def describe(folds: Sequence[BaseModel]) -> str:
    """Format the folds' scores, as in `valid 0.8947 ± 0.042, test 0.8632 ± 0.055`."""
    scores = summarise(folds).items()
    return ", ".join(
        f"{name.replace('_', ' ')} {_format(score)}"
        + (f" (defined on {score.n} folds)" if score.n < len(folds) else "")
        for name, score in scores
    )


def _format(score: Score) -> str:
    return f"{score.mean:.4g}" + ("" if score.std is None else f" ± {score.std:.2g}")
