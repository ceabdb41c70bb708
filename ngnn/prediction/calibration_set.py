"""Loads what runs stored for calibration: held-out predictions and the training molecules."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ngnn.data import censoring
from ngnn.errors import UserError
from ngnn.prediction.calibration import HeldOutErrors, Platt
from ngnn.prediction.saved_run import SavedRun
from ngnn.runs import training_set
from ngnn.runs.held_out import FOLD_FILE, HeldOutAnswers
from ngnn.runs.receipts import Receipt
from ngnn.runs.training_set import TrainingSet

MAX_ERRORS = 5000
"""The most held-out errors used per target, since each needs a search of the training set. This
many fix a coverage of 90% to within 1%."""


class _FoldExamples(NamedTuple):
    """Holds one fold's test examples for one target, on its fitted scale."""

    run: int
    fold: int
    ids: np.ndarray
    y: np.ndarray
    answers: np.ndarray
    bounds: np.ndarray


class CalibrationSet:
    """Fits intervals and probabilities to the test predictions of several runs.

    Validation examples are not used: they chose the epoch, so their errors are too low.
    """

    def __init__(self, runs: Sequence[SavedRun]) -> None:
        self.runs = runs
        self._held_out = [saved.folder.held_out() for saved in runs]
        self._training_sets = [TrainingSet.read(saved.folder.path) for saved in runs]
        for kept in zip(runs, self._held_out, self._training_sets, strict=True):
            _require_complete(*kept)
        self._similarities: dict[tuple[int, int, int], float] = {}

    @property
    def has_errors(self) -> bool:
        return all(self._held_out)

    @property
    def has_molecules(self) -> bool:
        return all(self._training_sets)

    def platt(self, column: int) -> Platt:
        """Fit Platt scaling for a target of classes. It starts by undoing any class weights."""
        shift = np.mean([_class_weight_shift(saved, column) for saved in self.runs], axis=0)
        if not self.has_errors:
            return Platt(offsets=shift)
        tested = list(self._test_examples(column))
        logits, y = np.vstack([t.answers for t in tested]), np.hstack([t.y for t in tested])
        fitted = Platt.fit(logits + shift, y)
        return Platt(fitted.slope, fitted.offsets + fitted.slope * shift)

    def errors(self, column: int) -> HeldOutErrors:
        """Return up to about `MAX_ERRORS` held-out errors of a real target."""
        tested = list(self._test_examples(column))
        kept = np.s_[:: max(-(-sum(len(each.ids) for each in tested) // MAX_ERRORS), 1)]
        parts = [
            (y[kept], answers[kept], self._similarity(run, fold, ids[kept].tolist()), bounds[kept])
            for run, fold, ids, y, answers, bounds in tested
        ]
        return HeldOutErrors(*map(np.concatenate, zip(*parts, strict=True)))

    def limits(self, column: int) -> tuple[float, float]:
        """Return the values below and above which a target's labels are mostly censored."""
        folds = [held_out for run in self._held_out for held_out in run.values()]
        y = np.concatenate([[], *(held_out.y[:, column] for held_out in folds)])
        bounds = np.concatenate([[], *(held_out.sides(column) for held_out in folds)])
        return censoring.limit(y, bounds, -1), censoring.limit(y, bounds, 1)

    def nearest(self, smiles: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Return each molecule's most similar training molecule in any fold, and the similarity."""
        from ngnn.prediction import neighbours

        known = {
            molecules.smiles[i]: None
            for saved, molecules in zip(self.runs, self._training_sets, strict=True)
            if molecules
            for i in np.flatnonzero(molecules.trained[saved.folds].any(axis=0))
        }
        names, among = list(known), [self._fingerprints[name] for name in known]
        place, similarity = neighbours.nearest(neighbours.fingerprints(smiles), among)
        return [names[i] for i in place], similarity

    def _test_examples(self, column: int) -> Iterator[_FoldExamples]:
        for run, (saved, folds) in enumerate(zip(self.runs, self._held_out, strict=True)):
            for fold, held_out in folds.items():
                by_ensemble = held_out.ensemble and saved.settings.members != "selected"
                answers = (held_out.ensemble if by_ensemble else held_out.selected)[column]
                y, bounds = held_out.y[:, column], held_out.sides(column)
                rows = held_out.test & ~np.isnan(y)
                y, answers = map(saved.manifest.targets[column].to_fitted, (y[rows], answers[rows]))
                yield _FoldExamples(run, fold, held_out.ids[rows], y, answers, bounds[rows])

    def _similarity(self, run: int, fold: int, ids: list[int]) -> np.ndarray:
        """Return the similarity of held-out examples to the training set of their own fold."""
        if not (self.has_molecules and (molecules := self._training_sets[run])):
            return np.ones(len(ids))
        from ngnn.prediction import neighbours

        missing = [i for i in ids if (run, fold, i) not in self._similarities]
        queries, among = (
            [self._fingerprints[molecules.smiles[i]] for i in chosen]
            for chosen in (missing, np.flatnonzero(molecules.trained[fold]))
        )
        for i, found in zip(missing, neighbours.nearest(queries, among).similarity, strict=True):
            self._similarities[run, fold, i] = found
        return np.array([self._similarities[run, fold, i] for i in ids])

    @cached_property
    def _fingerprints(self) -> dict[str, Any]:
        from ngnn.prediction import neighbours

        names = list({name for each in self._training_sets if each for name in each.smiles})
        return dict(zip(names, neighbours.fingerprints(names), strict=True))


def _class_weight_shift(saved: SavedRun, column: int) -> np.ndarray:
    """Return what turns a run's logits into those of the classes' true frequencies.

    Balanced weights train a model as if all classes were equally common. Platt's prior would undo
    only a part of that when a class has few held-out examples.
    """
    target = saved.manifest.targets[column]
    if not saved.config.train.class_weights:
        return np.zeros(len(target.classes))
    counts = saved.record.dataset.classes[target.name]
    shift = np.log([max(counts[name], 1) for name in target.classes])
    return shift - shift.mean()


def _require_complete(
    saved: SavedRun, held_out: dict[int, HeldOutAnswers], molecules: TrainingSet | None
) -> None:
    """Raise a `UserError` if a missing file would silently change the intervals."""
    if not held_out:  # such a run gives no intervals at all, and the predictor says so
        return
    missing = [
        files.held_out
        for files in map(saved.folder.fold, sorted(set(saved.folds) - held_out.keys()))
        if (receipt := Receipt.read(files.path)) and FOLD_FILE in receipt.checksums
    ]
    if molecules is None and saved.config.dataset.reader in ("smiles", "chembl"):
        missing.append(saved.folder.path / training_set.FILE)
    if missing:
        message = (
            f"{missing[0]} is missing, and this run's predictions need it. Restore it from a copy, "
            "or repeat the command that trained the run, which writes it again without retraining."
        )
        if saved.manifest.encoding.revision is None:
            message += " If this version refuses that command, run it with ngnn 0.2.0."
        raise UserError(message)
