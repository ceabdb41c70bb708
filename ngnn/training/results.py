"""From finished folds to the run's record and its lines in the log."""

from collections.abc import Sequence
from statistics import fmean

from ngnn.config.training import TrainSettings
from ngnn.reporting.records import Model, Record, Score
from ngnn.training.selection import reselect_on_held_out_mean


def merge(earlier: Record | None, new: Record, settings: TrainSettings) -> Record:
    """One record with the folds of both."""
    parts = [earlier, new] if earlier else [new]
    by_fold = {run.fold: run for part in parts for run in part.runs}
    runs = [by_fold[fold] for fold in sorted(by_fold)]
    if settings.select == "held_out_mean":
        runs = reselect_on_held_out_mean(runs, settings, new.metric)
    return new.model_copy(
        update={
            "runs": runs,
            # Only the job that found the cache cold paid for the extraction.
            "preprocess_seconds": max(part.preprocess_seconds for part in parts),
            "peak_memory_mb": max(part.peak_memory_mb or 0 for part in parts),
            "throughput": fmean(part.throughput or 0 for part in parts for _ in part.runs),
        }
    )


def summarise(folds: Sequence[Model]) -> dict[str, Score]:
    """The mean and spread of each score that the folds have."""
    names = ("valid", "test", "valid_ensemble", "test_ensemble")
    scores = {
        name: [v for fold in folds if (v := getattr(fold, name)) is not None] for name in names
    }
    return {name: Score.of(values) for name, values in scores.items() if values}


def describe(folds: Sequence[Model]) -> str:
    """Such as `valid 0.8947 ± 0.042, test 0.8632 ± 0.055`."""
    scores = summarise(folds).items()
    return ", ".join(
        f"{name.replace('_', ' ')} {_format(score)}"
        + (f" (defined on {score.n} folds)" if score.n < len(folds) else "")
        for name, score in scores
    )


def _format(score: Score) -> str:
    return f"{score.mean:.4g}" + ("" if score.std is None else f" ± {score.std:.2g}")
