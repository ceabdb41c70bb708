"""Turns a trial's sampled hyperparameters into a training job and its validation score."""

import itertools
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import optuna
import torch

from ngnn import data
from ngnn.config.composer import Composer
from ngnn.errors import UnusedSettingError, UserError
from ngnn.launch import checks, sweep
from ngnn.ops.cpu.process import keep_freed_memory, release_freed_memory
from ngnn.runtime.runtime import Runtime
from ngnn.settings.data import DatasetSettings
from ngnn.settings.root import Config
from ngnn.tuning.space import Space
from ngnn.tuning.validation_job import ValidationJob

MOST_PROBES = 32


class TrialFailure(Exception):
    """One trial failed because of its hyperparameters. The search continues."""


class TrialFactory:
    """Builds a validation job from sampled hyperparameters."""

    def __init__(self, composer: Composer, space: Space) -> None:
        self._composer, self._space = composer, space
        self.example = self._probe()
        """One valid config from the space, for the settings that all trials have in common."""
        if self.example.task != "train":
            raise UserError(f"hydra/sweeper=optuna tunes training, not task={self.example.task}.")
        self._runtime = Runtime.start(self.example.device, self.example.precision)
        if self._runtime.processes.size > 1:
            raise UserError("A search runs in one process; start it without torchrun.")
        keep_freed_memory(self.example.engine.release_mb)
        self._data = lru_cache(maxsize=2)(self._load)

    def job(self, config: Config) -> ValidationJob:
        release_freed_memory()  # or the last trial's memory would shrink this one's budget
        dataset = self._data(config.dataset.model_dump_json(by_alias=True))
        runtime = Runtime(self._runtime.device, config.precision, self._runtime.processes)
        return ValidationJob(config, dataset, runtime)

    def config(self, values: Mapping[str, Any]) -> Config:
        planned = self._plan(values)
        if planned.config is None:
            raise TrialFailure(planned.refusal)
        return planned.config

    def overrides(self, values: Mapping[str, Any]) -> list[str]:
        """Return a trial's overrides, without those that a command would refuse as unused."""
        config = self.config(values)
        return [line for line in self._plan(values).overrides if _has_effect(line, config)]

    def _plan(self, values: Mapping[str, Any]) -> sweep.PlannedJob:
        return sweep.plan(self._composer, [*self._space.fixed, *self._space.overrides(values)])

    def _probe(self) -> Config:
        """Try the extremes of the space to find mistakes early, and return one valid config."""
        extremes = self._space.extremes()
        whole = math.prod(map(len, extremes.values())) <= MOST_PROBES
        in_step = zip(*map(itertools.cycle, extremes.values()), strict=False)
        count = min(max(map(len, extremes.values())), MOST_PROBES)
        corners = itertools.product(*extremes.values())
        probes = [*itertools.islice(corners, MOST_PROBES), *itertools.islice(in_step, count)]
        jobs = [
            self._plan(dict(zip(extremes, each, strict=True))) for each in dict.fromkeys(probes)
        ]
        if not (configs := [job.config for job in jobs if job.config]):
            # `interval(1,5)` gives floats. See whether whole numbers would have been accepted.
            ends = {key: _rounded(values[0]) for key, values in extremes.items()}
            hint = " For whole numbers, search range(a,b)." if self._plan(ends).config else ""
            raise UserError(jobs[0].refusal + hint)
        if whole:
            checks.refuse_unused(jobs[0].overrides, configs)
        return configs[0]

    def _load(self, settings: str) -> data.Dataset:
        dataset = DatasetSettings.model_validate_json(settings)
        return data.load(dataset, self.example.data_dir, self.example.cache_dir)


def score(trial: optuna.Trial, job: ValidationJob) -> float:
    def report(value: float, step: int) -> None:
        if not math.isnan(value):
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned

    try:
        value = job.score(f"Trial {trial.number}", report)
    except (UserError, torch.OutOfMemoryError) as error:
        raise TrialFailure(str(error)) from None
    if math.isnan(value):
        raise TrialFailure(f"{job.dataset.metric} is undefined on the validation graphs.")
    return value


def _rounded(value: Any) -> Any:
    """Round a float to an integer, unless it is a small one such as a learning rate."""
    return round(value) if isinstance(value, float) and not 0 < abs(value) < 1 else value


def _has_effect(line: str, config: Config) -> bool:
    try:
        checks.refuse_unused([line], [config])
    except UserError as error:
        return not isinstance(error, UnusedSettingError)
    return True
