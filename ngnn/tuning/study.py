"""Runs an Optuna study, resumes it if it was interrupted, and reports the best trial's command."""

import hashlib
import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import yaml
from hydra.errors import InstantiationException
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from optuna.exceptions import StorageInternalError
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from ngnn.config.composer import CONFIG_NAME, Composer, parse
from ngnn.errors import UserError
from ngnn.files import locked
from ngnn.launch import checks, job
from ngnn.output_folder import OutputFolder
from ngnn.runs import identity
from ngnn.runs.records import is_error
from ngnn.runtime.runtime import derive_seed
from ngnn.settings.root import RUNS, is_under
from ngnn.settings.sweeper import Direction, SweeperSettings
from ngnn.tuning.space import Space
from ngnn.tuning.trials import TrialFactory, TrialFailure, score
from ngnn.tuning.validation_job import ValidationJob

RESULTS_FILE = "optimization_results.yaml"
FINGERPRINT_KEY = "yardstick"
"""The name under which stored studies keep their validation fingerprint."""
AFRESH = "To start afresh, set another hydra.sweeper.study_name."

log = logging.getLogger(__name__)


def run(composer: Composer, master: DictConfig, typed: Sequence[str]) -> None:
    """Run a search. `master` is Hydra's config for the sweep, and `typed` the user's overrides."""
    settings = _settings(master)
    space = Space.of(composer, settings, typed)
    trials = TrialFactory(composer, space)
    example = trials.job(trials.example)
    name = settings.study_name or _study_name(example, space)
    folder = Path(master.hydra.sweep.dir)
    if folder.is_relative_to(RUNS / "sweeps"):  # the default, which changes with each command
        folder = (trials.example.output_dir or RUNS) / "tuning" / re.sub(r"[^\w-]", "_", name)
    metric = example.dataset.metric
    direction: Direction = "minimize" if is_error(metric) else "maximize"
    if settings.direction not in (None, direction):
        raise UserError(f"A search must {direction} {metric}. Leave hydra.sweeper.direction out.")
    pruner = _instantiate("pruner", settings.pruner or {"_target_": "optuna.pruners.NopPruner"})
    _instantiate("sampler", settings.sampler)
    outputs = OutputFolder(folder, "hydra.sweep.dir")
    outputs.claim([RESULTS_FILE])
    with _open_study(folder, settings.storage, name, direction, pruner) as study:
        search = Search(study, settings, space, trials, example.validation_fingerprint, metric)
        log.info(f"To {direction} the validation {metric}. The study {name} is in {folder}")
        search.run()
        best = search.best()
    overrides = trials.overrides(best.params)
    command = shlex.join(["ngnn", *_flags(composer, master, overrides), *overrides])
    results = {
        "metric": metric,
        "best_value": best.value,
        "best_trial": best.number,
        "best_params": best.params,
        "overrides": overrides,
        "command": command,
    }
    outputs.write_text(RESULTS_FILE, yaml.safe_dump(results, sort_keys=False))
    if len(example.splits) > 1:
        log.info(
            "One fold's validation graphs can be another's test graphs, so test scores on these "
            "folds will be somewhat optimistic."
        )
    log.info(f"The best is trial {best.number}, with valid {metric} {best.value:.4g}. To train it:")
    log.info(command)


@dataclass(frozen=True)
class Search:
    """Adds trials to a study until it has `n_trials` finished ones."""

    study: optuna.Study
    settings: SweeperSettings
    space: Space
    trials: TrialFactory
    validation_fingerprint: str
    metric: str

    def run(self) -> None:
        self._require_same_search()
        for interrupted in self._trials_in(TrialState.RUNNING):
            if interrupted.params.keys() == self.space.searched.keys():
                self.study.enqueue_trial(interrupted.params)
            self.study.tell(interrupted.number, state=TrialState.FAIL)
        total = self.settings.n_trials
        if done := len(self._trials_in(TrialState.COMPLETE, TrialState.PRUNED) + self._failed()):
            log.info(f"{done} of {total} trials are done.")
        for count in range(done, total):
            self._add_trial(count)
            if len(failed := self._failed()) > self.settings.max_failure_rate * total:
                raise UserError(
                    f"{len(failed)} trials failed, more than hydra.sweeper.max_failure_rate allows."
                )

    def best(self) -> FrozenTrial:
        if not self._trials_in(TrialState.COMPLETE):
            reason = "".join(f" {trial.user_attrs['error']}" for trial in self._failed()[:1])
            raise UserError(f"No trial has a score.{reason}")
        return self.study.best_trial

    def _add_trial(self, count: int) -> None:
        # Seed each trial, so that a resumed search samples what an uninterrupted one would.
        seed = self.settings.sampler.get("seed")
        seeded = {} if seed is None else {"seed": derive_seed(seed, count)}
        self.study.sampler = _instantiate("sampler", self.settings.sampler | seeded)
        try:
            trial = self.study.ask(self.space.searched)
        except ValueError as error:
            raise UserError(f"The study has another space: {error} {AFRESH}") from None
        log.info(f"Trial {trial.number}: {' '.join(self.space.overrides(trial.params))}")
        try:
            value = self._score(trial)
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
            log.info(f"Trial {trial.number} stopped early, since it was behind earlier trials.")
        except TrialFailure as failure:
            trial.set_user_attr("error", str(failure))
            self.study.tell(trial, state=TrialState.FAIL)
            log.warning(f"Trial {trial.number} failed. {failure}")
        else:
            self.study.tell(trial, value)
            best = f"the best so far is {self.study.best_value:.4g}"
            log.info(f"Trial {trial.number}: valid {self.metric} {value:.4g}; {best}")

    def _score(self, trial: optuna.Trial) -> float:
        job = self.trials.job(self.trials.config(trial.params))
        if job.validation_fingerprint != self.validation_fingerprint:
            raise UserError(
                "This trial would be scored on other graphs, or by another metric, than the rest. "
                "Remove the keys that decide the split or the metric from the search space."
            )
        trial.set_user_attr("run_id", run_id := job.manifest.job.run_id)
        for earlier in self._trials_in(TrialState.COMPLETE, TrialState.PRUNED):
            if earlier.user_attrs.get("run_id") == run_id:
                log.info(f"That is the run of trial {earlier.number}, so it is not trained again.")
                for step, value in earlier.intermediate_values.items():
                    trial.report(value, step)
                if earlier.state == TrialState.PRUNED or earlier.value is None:
                    raise optuna.TrialPruned
                return earlier.value
        return score(trial, job)

    def _require_same_search(self) -> None:
        """Raise unless the study's earlier trials had the same data, settings and code."""
        same = self.study.user_attrs.get(FINGERPRINT_KEY) in (None, self.validation_fingerprint)
        for trial in self._trials_in(TrialState.COMPLETE)[:1]:
            try:
                run_id = self.trials.job(self.trials.config(trial.params)).manifest.job.run_id
            except (KeyError, TrialFailure):
                run_id = ""
            same &= run_id == trial.user_attrs.get("run_id")
            same &= trial.params.keys() == self.space.searched.keys()
        if not same:
            raise UserError(
                f"The trials of the study {self.study.study_name} had other data, settings, "
                f"searched keys or code, so new ones could not be compared with them. {AFRESH}"
            )
        self.study.set_user_attr(FINGERPRINT_KEY, self.validation_fingerprint)

    def _failed(self) -> list[FrozenTrial]:
        """Return the trials that failed with an error, as opposed to being interrupted."""
        return [trial for trial in self._trials_in(TrialState.FAIL) if "error" in trial.user_attrs]

    def _trials_in(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states)


def _settings(master: DictConfig) -> SweeperSettings:
    given: Any = OmegaConf.to_container(master.hydra.sweeper, resolve=True)
    try:
        settings = SweeperSettings(**{k: v for k, v in given.items() if k != "_target_"})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"hydra.sweeper.{first['loc'][0]}: {first['msg']}.") from None
    if not job.runs_in_turn(master.hydra):
        raise UserError("A search runs all trials in this process. Leave hydra/launcher out.")
    if settings.n_jobs != 1:
        log.warning("hydra.sweeper.n_jobs is ignored: trials run one at a time in this process.")
    return settings


def _study_name(example: ValidationJob, space: Space) -> str:
    """Derive the default name of a study. The device and `n_trials` do not affect it."""
    idle = set(identity.WITHOUT_EFFECT_ON_NUMBERS) - {"split.only", "experiment", "dataset.path"}
    fixed = sorted(line for line in space.fixed if not is_under(parse(line).key_or_group, idle))
    searched = {k: optuna.distributions.distribution_to_json(d) for k, d in space.searched.items()}
    text = repr([example.manifest.job.run_id, fixed, sorted(searched.items())])
    return f"{example.config.dataset.name}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _instantiate(key: str, settings: Mapping[str, Any]) -> Any:
    try:
        return instantiate(dict(settings), _convert_="all")
    except InstantiationException as error:
        raise UserError(f"hydra.sweeper.{key} cannot be built: {error.__cause__}") from None


@contextmanager
def _open_study(
    folder: Path,
    url: str | None,
    name: str,
    direction: Direction,
    pruner: optuna.pruners.BasePruner,
) -> Iterator[optuna.Study]:
    """Open the study under a lock, so that a trial marked as running was interrupted."""
    folder.mkdir(parents=True, exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    own = URL.create("sqlite", database=str(folder / "study.db")).render_as_string()
    try:
        with locked(folder / ".lock", f"Waiting for another command that searches in {folder}"):
            storage = _storage(url or own)
            try:
                yield optuna.create_study(
                    storage=storage,
                    study_name=name,
                    direction=direction,
                    pruner=pruner,
                    load_if_exists=True,
                )
            finally:
                storage.remove_session()
                storage.engine.dispose()
    except (SQLAlchemyError, StorageInternalError) as error:
        where = "hydra.sweeper.storage" if url else folder / "study.db"
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise UserError(f"The study cannot be kept in {where}: {reason}") from None


def _storage(url: str) -> optuna.storages.RDBStorage:
    try:
        return optuna.storages.RDBStorage(url)
    except ImportError as error:  # the message leaves out the URL, which may hold a password
        raise UserError(
            f"hydra.sweeper.storage needs a database driver that is not installed: "
            f"{error.__cause__ or error}. Install it, or leave the key out to use a SQLite file."
        ) from None


def _flags(composer: Composer, master: DictConfig, overrides: Sequence[str]) -> list[str]:
    """Return the flags that a command needs to train a single run with these overrides."""
    sources = master.hydra.runtime.config_sources
    flags = [f"--config-dir={source.path}" for source in sources if source.provider == "user"]
    flags += [f"--config-name={composer.config_name}"] * (composer.config_name != CONFIG_NAME)
    with checks.explained(composer, overrides):
        searches_again = composer.load(overrides).hydra.mode == RunMode.MULTIRUN
    return flags + ["hydra.mode=RUN"] * searches_again
