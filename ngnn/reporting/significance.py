"""How far apart two results are, measured by their own noise."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from ngnn.reporting.search import Unit
from ngnn.runs.records import Score


def standard_errors_apart(scores: Mapping[Unit, float], theirs: Score) -> float | None:
    """Ours minus theirs, over the standard error of that difference, if both have a spread."""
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
    """Of a two-sided paired t-test. None if the differences do not vary."""


def paired_test(first: Mapping[Unit, float], second: Mapping[Unit, float]) -> PairedTest | None:
    """Compare on the folds and seeds that both have, if these make two pairs or more."""
    units = sorted(first.keys() & second.keys())
    if len(units) < 2:
        return None
    difference, over = _observations({unit: first[unit] - second[unit] for unit in units})
    return PairedTest(difference, over, _p_value(difference))


def _observations(scores: Mapping[Unit, float]) -> tuple[Score, str]:
    """Over folds, or else seeds. A fold's seeds share its test graphs, and so count as one."""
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
