"""Trains a search's trial, without looking at test examples and without writing a run folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from ngnn.data.dataset import Dataset
from ngnn.engine.interleaving import run_alone
from ngnn.errors import UserError
from ngnn.runs.records import Score
from ngnn.runtime.progress import Progress
from ngnn.runtime.runtime import Runtime, threads
from ngnn.settings.root import Config
from ngnn.training.job import TrainingJob
from ngnn.training.trainer import Trainer

STEPS_IN_A_FOLD = 10


class ValidationJob(TrainingJob):
    """Computes the validation scores that a training run with the same settings would get."""

    def __init__(self, config: Config, dataset: Dataset, runtime: Runtime) -> None:
        super().__init__(config, dataset, runtime)
        if config.train.select == "held_out_mean":
            raise UserError(
                "train.select=held_out_mean picks the epoch on test graphs, which a search must "
                "not see. Add train.select=valid_score split.validation=separate."
            )
        if any(np.intersect1d(split.valid, split.test).size for split in self.splits.values()):
            raise UserError(
                "This split validates on its test graphs, which a search must not see. "
                "Add split.validation=separate."
            )
        self.splits = {fold: replace(each, test=each.valid) for fold, each in self.splits.items()}

    @property
    def validation_fingerprint(self) -> str:
        """A hash of the metric and the validation labels. Trials compare only if it is equal."""
        digest = hashlib.sha256(f"{self.dataset.metric} {self.config.train.eval_limit}".encode())
        for split in self.splits.values():
            digest.update(np.nan_to_num(self.dataset.y[split.valid], nan=np.inf).tobytes())
            if (bounds := self.dataset.bounds_of(split.valid)) is not None:
                digest.update(bounds.tobytes())
        return digest.hexdigest()[:12]

    def score(self, label: str, report: Callable[[float, int], None]) -> float:
        """Train every fold, and return the mean validation score.

        `report` is called after each tenth of a fold, with the mean so far and a step number.
        """
        scores: list[float] = []
        for number, fold in enumerate(self.splits):
            setup = self.setup_for(fold)
            with (
                threads(setup.extract().threads()),
                closing(setup.new_trainer(fold)) as trainer,
            ):
                for step, score in self._steps(label, trainer):
                    scores[number:] = [score]
                    step += STEPS_IN_A_FOLD * number
                    if step < STEPS_IN_A_FOLD * len(self.splits):  # a finished trial is not stopped
                        report(Score.of(scores).mean, step)
        return Score.of(scores).mean

    def _steps(self, label: str, trainer: Trainer) -> Iterator[tuple[int, float]]:
        """Train a fold. After each tenth, yield its number and the selected epoch's score."""
        fold, epochs, done = trainer.fold, self.config.train.epochs, 0
        with Progress(f"{label}, fold {fold}", 0, epochs, self.dataset.metric, True) as progress:
            while not trainer.finished:
                run_alone(trainer.run_epoch(progress.advance))
                progress.finish_epoch(trainer.epoch, trainer.curves.at(trainer.epoch))
                step = STEPS_IN_A_FOLD * (epochs if trainer.finished else trainer.epoch) // epochs
                if step > done:
                    done = step
                    yield step, trainer.curves.valid_score[trainer.best_epoch - 1]
