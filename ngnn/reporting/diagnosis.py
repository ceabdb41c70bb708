"""How a run did on its test examples: plots of its predictions, and its worst misses."""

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
    target: str
    examples: int
    plots: list[SquarePlot]
    misses: list[Miss]


@dataclass(frozen=True)
class _Labelled:
    """One target's labelled test examples, over all folds."""

    rows: np.ndarray
    smiles: list[str]
    y: np.ndarray
    bounds: np.ndarray
    answers: np.ndarray

    @classmethod
    def of(cls, folds: Sequence[HeldOutAnswers], column: int, smiles: list[str]) -> _Labelled:
        parts = []
        for fold in folds:
            y, rows = fold.y[:, column], fold.ids if fold.rows is None else fold.rows
            arrays = fold.ids, rows + 1, y, fold.sides(column), fold.selected[column]
            parts.append([array[fold.test & ~np.isnan(y)] for array in arrays])
        ids, rows, *others = map(np.concatenate, zip(*parts, strict=True))
        return cls(rows, [smiles[i] if smiles else "" for i in ids], *others)


def diagnose(path: Path) -> list[Diagnosis]:
    """Of the first targets of the run in this folder. Empty if it kept no held-out predictions."""
    if not (folds := list(map(HeldOutAnswers.read, sorted(path.glob(f"fold-*/{FOLD_FILE}"))))):
        return []
    manifest = records.load(records.Manifest, path / records.MANIFEST_FILE)
    molecules, found = TrainingSet.read(path), []
    for column, target in enumerate(manifest.targets[:MOST_TARGETS]):
        tested = _Labelled.of(folds, column, molecules.smiles if molecules else [])
        if len(tested.y):
            found.append((_of_classes if target.classes else _of_values)(target, tested))
    if manifest.job.settings.get("dataset.level") == "link":  # a fold's pairs have no row numbers
        return [each._replace(misses=[]) for each in found]
    return found


def _of_values(target: Target, tested: _Labelled) -> Diagnosis:
    y, answers, bounds = tested.y, tested.answers, tested.bounds
    across, up = target.to_fitted(y), target.to_fitted(answers)
    error = np.abs(up - censoring.nearest(up, across, bounds))
    worst = np.argsort(-error, kind="stable")

    def miss(i: int) -> Miss:
        measured = f"{censoring.SIGNS[bounds[i]]}{y[i]:.4g}"
        return Miss(tested.rows[i], tested.smiles[i], measured, f"{answers[i]:.4g}")

    low, high = min(across.min(), up.min()), max(across.max(), up.max())
    margin, unit = 0.04 * (high - low) or 1.0, f" ({target.unit})" if target.unit else ""
    unit += ", log₁₀" * target.log
    low, high = low - margin, high + margin
    title = "Predicted against measured" + ", with bounds as arrowheads" * bool(bounds.any())
    plot = SquarePlot(title, f"Measured{unit}", f"Predicted{unit}", low, high, (low, high))
    for i in np.union1d(worst[:MISSES], worst[:: -(-len(y) // MOST_DOTS)]):
        hint = "Row {0}: measured {2}, predicted {3}".format(*miss(i))
        plot.dots.append(Dot(plot.pixel(across[i]), plot.pixel(up[i]), hint, bounds[i]))
    misses = [miss(i) for i in worst[:MISSES] if error[i]]
    return Diagnosis(target.name, len(y), [plot], misses)


def _of_classes(target: Target, tested: _Labelled) -> Diagnosis:
    classes, y, logits = target.classes, tested.y.astype(int), tested.answers
    log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    roc = SquarePlot("ROC curve", "False positive rate", "True positive rate", guide=(0, 1))
    recall = SquarePlot("Precision against recall", "Recall", "Precision")
    commonest = np.argsort(-np.bincount(y, minlength=len(classes)), kind="stable")
    for number in [1] if len(classes) == 2 else commonest[:MOST_CLASSES]:
        if 0 < (share := np.mean(y == number)) < 1:
            others = np.logaddexp.reduce(np.delete(logits, number, axis=1), axis=1)
            hits, alarms = _counts_from_the_top(logits[:, number] - others, y == number)
            found, precision = np.append(0, hits / hits[-1]), hits / (hits + alarms)
            roc.add_line(classes[number], np.append(0, alarms / alarms[-1]), found)
            recall.add_line(classes[number], found.repeat(2)[1:-1], precision.repeat(2))
            recall.guide = (share, share) if len(classes) == 2 else None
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
    """The positives and the negatives at or above each distinct score."""
    level = np.unique(-score, return_inverse=True)[1]
    return np.bincount(level, positive).cumsum(), np.bincount(level, ~positive).cumsum()
