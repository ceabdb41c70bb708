"""Makes copies of runs' records that are small and portable enough to commit."""

import statistics
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ngnn.errors import UserError
from ngnn.files import write_text
from ngnn.runs import records
from ngnn.runs.records import CURVES, FoldResult, Record

CURVE_POINTS = 20
LOCAL_KEYS = {"data_dir", "cache_dir", "output_dir", "checkpoint", "wandb", "report", "table"}


def archive(run_folder: Path, results: Path) -> Path:
    """Copy a run's record to `results/<run folder's name>/result.json`, and return that path.

    Scores stay exact. Curves are thinned and rounded, and local paths are left out. Folds that
    only an earlier copy has are kept.
    """
    record = records.read(run_folder / records.RESULT_FILE)
    path = results / run_folder.name / records.RESULT_FILE
    runs = {run.fold: _thinned(run) for run in record.runs}
    if earlier := _same_run(path, record):
        kept = {run.fold: run for run in earlier.runs if run.fold not in runs}
        if kept and record.settings.get("train.select") == "held_out_mean":
            return path  # all folds report one common epoch, so two records cannot be mixed
        runs |= kept
    compact = record.model_copy(
        update={
            "config": _portable({k: v for k, v in record.config.items() if k not in LOCAL_KEYS}),
            "environment": _portable(record.environment),
            "runs": [runs[fold] for fold in sorted(runs)],
        }
    )
    write_text(path, compact.model_dump_json() + "\n")
    return path


def _same_run(path: Path, record: Record) -> Record | None:
    try:
        earlier = records.read(path)
    except (FileNotFoundError, UserError):
        return None
    return earlier if (earlier.key, earlier.metric) == (record.key, record.metric) else None


def _portable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if isinstance(value, str) and PurePath(value).is_absolute():
        return PurePath(value).name
    return value


def _thinned(run: FoldResult) -> FoldResult:
    epochs = run.epochs
    if not epochs:
        return run
    kept = np.unique(np.linspace(0, len(epochs) - 1, CURVE_POINTS).round().astype(int))
    update: dict[str, Any] = {
        name: [_rounded(curve[index]) for index in kept if index < len(curve)]
        for name in CURVES
        for curve in [getattr(run, name)]
    }
    update["scores_by_epoch"] = []
    update["curve_epochs"] = [epochs[index] for index in kept]
    if run.epoch_seconds:
        update["epoch_seconds"] = [_rounded(statistics.median(run.epoch_seconds))]
    return run.model_copy(update=update)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
