"""How far apart two results are, measured by their own noise."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from ngnn.reporting.search import Unit
from ngnn.runs.records import Score


def standard_errors_apart(ours: Score, theirs: Score) -> float | None:
    """Ours minus theirs, over the standard error of that difference, if both have a spread."""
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
    by_fold = len({fold for fold, _ in units}) > 1
    # The seeds of one fold share its test graphs, so together they are one observation.
    pairs: dict[int, list[float]] = {}
    for fold, seed in units:
        pairs.setdefault(fold if by_fold else seed, []).append(
            first[fold, seed] - second[fold, seed]
        )
    if len(pairs) < 2:
        return None
    difference = Score.of([statistics.fmean(values) for values in pairs.values()])
    return PairedTest(difference, "folds" if by_fold else "seeds", _p_value(difference))


def _p_value(difference: Score) -> float | None:
    from scipy.special import stdtr

    # Equal differences leave only rounding noise as their spread.
    if not difference.std or not difference.std > 1e-9 * abs(difference.mean):
        return None
    t = difference.mean / difference.std * math.sqrt(difference.n)
    return float(2 * stdtr(difference.n - 1, -abs(t)))
