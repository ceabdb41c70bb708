"""Shows how a run did on its test examples: plots of its predictions, and its worst errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngnn.data import censoring
from ngnn.data.dataset import Target
from ngnn.reporting.plots import Dot, SquarePlot
from ngnn.runs import records
from ngnn.runs.held_out import FOLD_FILE, HeldOutAnswers
from ngnn.runs.training_set import TrainingSet

MOST_TARGETS, MOST_CLASSES, MOST_DOTS, MISSES = 12, 6, 2000, 8


class Miss(NamedTuple):
    """Holds one badly predicted example, formatted for the page."""

    row: int
    smiles: str
    measured: str
    predicted: str

    @property
    def picture(self) -> str:
        if not self.smiles:
            return ""
        from ngnn.reporting.drawing import molecule_svg  # imports RDKit

        return molecule_svg(self.smiles)


class Diagnosis(NamedTuple):
    """Holds the plots and the worst predictions for one target."""

    target: str
    examples: int
    plots: list[SquarePlot]
    misses: list[Miss]


@dataclass(frozen=True)
class _TestExamples:
    """Holds one target's labelled test examples from all folds."""

    rows: np.ndarray
    smiles: list[str]
    y: np.ndarray
    bounds: np.ndarray
    answers: np.ndarray

    @classmethod
    def of(cls, folds: Sequence[HeldOutAnswers], column: int, smiles: list[str]) -> _TestExamples:
        parts = []
        for fold in folds:
            y, rows = fold.y[:, column], fold.ids if fold.rows is None else fold.rows
            arrays = fold.ids, rows + 1, y, fold.sides(column), fold.selected[column]
            parts.append([array[fold.test & ~np.isnan(y)] for array in arrays])
        ids, rows, *others = map(np.concatenate, zip(*parts, strict=True))
        return cls(rows, [smiles[i] if smiles else "" for i in ids], *others)


def diagnose(path: Path) -> list[Diagnosis]:
    """Diagnose a run's first `MOST_TARGETS` targets, if its folder has held-out predictions."""
    if not (folds := list(map(HeldOutAnswers.read, sorted(path.glob(f"fold-*/{FOLD_FILE}"))))):
        return []
    manifest = records.load(records.Manifest, path / records.MANIFEST_FILE)
    molecules, found = TrainingSet.read(path), []
    for column, target in enumerate(manifest.targets[:MOST_TARGETS]):
        tested = _TestExamples.of(folds, column, molecules.smiles if molecules else [])
        if len(tested.y):
            diagnosed = _diagnose_classification if target.classes else _diagnose_regression
            found.append(diagnosed(target, tested))
    if manifest.job.settings.get("dataset.level") == "link":  # a fold's pairs have no row numbers
        return [each._replace(misses=[]) for each in found]
    return found


def _diagnose_regression(target: Target, tested: _TestExamples) -> Diagnosis:
    y, answers, bounds = tested.y, tested.answers, tested.bounds
    across, up = target.to_fitted(y), target.to_fitted(answers)
    error = np.abs(up - censoring.nearest(up, across, bounds))
    worst = np.argsort(-error, kind="stable")

    def miss(i: int) -> Miss:
        measured = f"{censoring.SIGNS[bounds[i]]}{y[i]:.4g}"
        return Miss(tested.rows[i], tested.smiles[i], measured, f"{answers[i]:.4g}")

    shown = np.append(across, up[np.isfinite(up)])
    margin, unit = 0.04 * np.ptp(shown) or 1.0, f" ({target.unit})" if target.unit else ""
    unit += ", log₁₀" * target.log
    limits = shown.min() - margin, shown.max() + margin
    title = "Predicted against measured" + ", with bounds as arrowheads" * bool(bounds.any())
    plot = SquarePlot(title, f"Measured{unit}", f"Predicted{unit}", limits, guide=limits)
    for i in np.union1d(worst[:MISSES], worst[:: -(-len(y) // MOST_DOTS)]):
        tooltip = "Row {0}: measured {2}, predicted {3}".format(*miss(i))
        plot.dots.append(Dot(across[i], up[i], tooltip, int(bounds[i])))
    misses = [miss(i) for i in worst[:MISSES] if error[i]]
    return Diagnosis(target.name, len(y), [plot], misses)


def _diagnose_classification(target: Target, tested: _TestExamples) -> Diagnosis:
    classes, y, logits = target.classes, tested.y.astype(int), tested.answers
    log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    roc = SquarePlot("ROC curve", "False positive rate", "True positive rate", guide=(0, 1))
    recall = SquarePlot("Precision against recall", "Recall", "Precision")
    commonest = np.argsort(-np.bincount(y, minlength=len(classes)), kind="stable")
    for number in [1] if len(classes) == 2 else commonest[:MOST_CLASSES]:
        if 0 < (fraction := np.mean(y == number)) < 1:
            others = np.logaddexp.reduce(np.delete(logits, number, axis=1), axis=1)
            hits, alarms = _counts_from_the_top(logits[:, number] - others, y == number)
            found, precision = np.append(0, hits / hits[-1]), hits / (hits + alarms)
            roc.lines[classes[number]] = np.append(0, alarms / alarms[-1]), found
            recall.lines[classes[number]] = found.repeat(2)[1:-1], precision.repeat(2)
            recall.guide = (fraction, fraction) if len(classes) == 2 else None
    best, worst = log_p.argmax(axis=1), np.argsort(log_p[np.arange(len(y)), y], kind="stable")
    misses = [
        Miss(
            tested.rows[i],
            tested.smiles[i],
            classes[y[i]],
            f"{classes[best[i]]} ({np.exp(log_p[i, best[i]]):.1%})",
        )
        for i in worst[best[worst] != y[worst]][:MISSES]
    ]
    return Diagnosis(target.name, len(y), [roc, recall] if roc.lines else [], misses)


def _counts_from_the_top(score: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the positives and the negatives at or above each distinct score."""
    level = np.unique(-score, return_inverse=True)[1]
    return np.bincount(level, positive).cumsum(), np.bincount(level, ~positive).cumsum()
