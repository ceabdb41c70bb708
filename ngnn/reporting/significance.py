"""Measures the difference between two results against their variation over folds or seeds."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from ngnn.reporting.search import FoldSeed
from ngnn.runs.records import Score


def standard_errors_apart(scores: Mapping[FoldSeed, float], theirs: Score) -> float | None:
    """Return our mean minus theirs in standard errors, or None if either has a single run."""
    ours, _ = _observations(scores)
    if ours.std is None or theirs.std is None:
        return None
    error = math.sqrt(ours.std**2 / ours.n + theirs.std**2 / theirs.n)
    return (ours.mean - theirs.mean) / error if error > 0 else None


@dataclass(frozen=True)
class PairedTest:
    difference: Score
    over: str
    """What was paired: "folds" or "seeds"."""
    p_value: float | None
    """The p-value of a two-sided paired t-test, or None if the differences do not vary."""


def paired_test(
    one: Mapping[FoldSeed, float], other: Mapping[FoldSeed, float]
) -> PairedTest | None:
    """Test the scores on the folds and seeds that both have. Return None for under two pairs."""
    units = sorted(one.keys() & other.keys())
    if len(units) < 2:
        return None
    difference, over = _observations({unit: one[unit] - other[unit] for unit in units})
    return PairedTest(difference, over, _p_value(difference))


def _observations(scores: Mapping[FoldSeed, float]) -> tuple[Score, str]:
    """Summarise over folds, or over seeds if there is one fold, and say which it was.

    The seeds of a fold have the same test examples, so they are averaged into one observation.
    """
    by_fold = len({fold for fold, _ in scores}) > 1
    groups: dict[int, list[float]] = {}
    for (fold, seed), score in scores.items():
        groups.setdefault(fold if by_fold else seed, []).append(score)
    means = [statistics.fmean(values) for values in groups.values()]
    return Score.of(means), "folds" if by_fold else "seeds"


def _p_value(difference: Score) -> float | None:
    from scipy.special import stdtr

    # Equal differences leave only rounding noise as their spread.
    if not difference.std or not difference.std > 1e-9 * abs(difference.mean):
        return None
    t = difference.mean / difference.std * math.sqrt(difference.n)
    return float(2 * stdtr(difference.n - 1, -abs(t)))
