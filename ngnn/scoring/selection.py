"""Learning curves, and the rules that pick the reported epoch from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ngnn.runs.records import FoldResult, is_error
from ngnn.settings.data import Metric
from ngnn.settings.training import TrainSettings


@dataclass
class Curves:
    """Holds a fold's learning curves, each with one entry per finished epoch."""

    train_loss: list[float] = field(default_factory=list)
    valid_loss: list[float] = field(default_factory=list)
    valid_score: list[float] = field(default_factory=list)
    test_score: list[float] = field(default_factory=list)
    epoch_seconds: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.train_loss)

    def append(self, **values: float) -> None:
        for name, value in values.items():
            getattr(self, name).append(value)

    def at(self, epoch: int) -> dict[str, float]:
        return {name: curve[epoch - 1] for name, curve in vars(self).items()}


def costs(curve: Sequence[float] | np.ndarray, name: str, metric: Metric) -> np.ndarray:
    """Return the curve called `name`, negated if necessary so that lower is better."""
    rising = name.endswith("_score") and not is_error(metric)
    return -np.asarray(curve) if rising else np.asarray(curve)


def lowest(cost: np.ndarray, settings: TrainSettings) -> int:
    """Return the epoch, counted from 1, with the lowest cost. An undefined cost is the worst."""
    cost = np.where(np.isnan(cost), np.inf, cost)
    if settings.ties == "latest":
        return len(cost) - int(cost[::-1].argmin())
    return int(cost.argmin()) + 1


def reselect_on_held_out_mean(
    runs: list[FoldResult], settings: TrainSettings, metric: Metric
) -> list[FoldResult]:
    """Apply ESAN's rule: every fold reports the epoch with the best mean test score."""
    epochs = min(len(run.test_score) for run in runs)
    curves = np.ma.masked_invalid([run.test_score[:epochs] for run in runs])
    # Rounded, so that the order of summation does not decide between equally good epochs.
    mean = curves.mean(axis=0).filled(np.nan).round(12)
    epoch = lowest(costs(mean, "test_score", metric), settings)
    return [
        run.model_copy(
            update={
                "best_epoch": epoch,
                "valid": run.valid_score[epoch - 1],
                "test": run.test_score[epoch - 1],
                "scores": run.scores_by_epoch[epoch - 1]
                if len(run.scores_by_epoch) == len(run.test_score)
                else None,
                "criterion": float(costs(run.valid_score, "valid_score", metric)[epoch - 1]),
            }
        )
        for run in runs
    ]
