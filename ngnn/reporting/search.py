"""Chooses among searched settings by validation results. Nothing here reads a test score."""

import math
import statistics
from dataclasses import dataclass

from ngnn.runs.records import FoldResult, Record, is_error
from ngnn.settings.reports import Rule

RULES: dict[Rule, str] = {
    "per_fold": "each fold takes the settings that did best on its own validation part",
    "pooled": "all folds take the settings with the best validation result averaged over folds, "
    "which is optimistic because each test part is another fold's validation part",
}

FoldSeed = tuple[int, int]
"""A fold and a seed."""


@dataclass(frozen=True)
class RecordedRun:
    """Holds one fold's result together with the record that has its settings."""

    record: Record
    run: FoldResult

    @property
    def criterion(self) -> float:
        """The validation result, signed so that lower is better."""
        value = self.run.criterion
        if value is None:
            value = self.run.valid if is_error(self.record.metric) else -self.run.valid
        return math.inf if math.isnan(value) else value


Candidate = dict[FoldSeed, RecordedRun]
"""The runs of one combination of the searched settings."""


def comparable(candidates: list[Candidate]) -> list[Candidate]:
    """Return the candidates that have the same folds and seeds as the most complete one."""
    fullest = max(candidates, key=len)
    return [candidate for candidate in candidates if candidate.keys() == fullest.keys()]


def choose(candidates: list[Candidate], rule: Rule) -> dict[FoldSeed, RecordedRun]:
    """Choose a run for each fold and seed. A fold's seeds are averaged; the first wins ties."""
    units = sorted(candidates[0])
    chosen = {}
    for fold, seed in units:
        voters = [unit for unit in units if rule == "pooled" or unit[0] == fold]
        means = [statistics.fmean(runs[unit].criterion for unit in voters) for runs in candidates]
        chosen[fold, seed] = candidates[means.index(min(means))][fold, seed]
    return chosen
