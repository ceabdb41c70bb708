"""Plans a sweep's jobs, and runs them through one of Hydra's launchers."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

# Private, but a launcher cannot be set up without it.
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from ngnn.config.composer import Composer, parse, quoted
from ngnn.errors import UserError
from ngnn.launch import checks, disk_failures, job, slurm
from ngnn.launch.protocols import RunsSideBySide, RunsTogether, task_of
from ngnn.runs import identity
from ngnn.runtime import workers
from ngnn.runtime.allocations import Allocation
from ngnn.settings.root import RUNS, Config, flatten

MOST_JOBS_AT_ONCE = 10
COMMON_ON_A_GPU = {"task", "dataset", "policy", "device", "precision", "data_dir", "cache_dir"}
KILLED = "It has not finished. Its process may have been killed, or the disk may be full."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedJob:
    overrides: list[str]
    config: Config | None = None
    refusal: str = ""
    """The error message, if the job's settings are invalid and it has no config."""


def multirun(composer: Composer, sweeper: DictConfig, overrides: Sequence[str]) -> None:
    own, _ = split_overrides(overrides)
    if not sweeper._target_.endswith("BasicSweeper"):
        raise UserError("hydra/sweeper: choose basic, for a grid, or optuna.")
    own = [f"{key}={values}" for key, values in (sweeper.params or {}).items()] + own
    jobs = [plan(composer, line) for line in expand(composer, own)]
    configs = [planned.config for planned in jobs if planned.config]
    if not configs:
        raise UserError(jobs[0].refusal if jobs else "The sweep is empty. Check its ranges.")
    checks.refuse_unused(own, configs)
    if failures := launch(composer, distinct(jobs), overrides):
        raise UserError(failures)


def split_overrides(overrides: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the overrides for the jobs, and those for Hydra itself."""
    for_hydra = [override for override in overrides if parse(override).is_hydra_override()]
    return [override for override in overrides if override not in for_hydra], for_hydra


def expand(composer: Composer, overrides: Sequence[str]) -> list[list[str]]:
    """Return every combination of the swept values. The last override of a key wins."""
    values: dict[str, list[str]] = {}
    with checks.explained(composer, overrides):
        for override in map(parse, overrides):
            key = override.get_key_element()
            if not override.is_sweep_override():
                values[key] = [f"{key}={override.get_value_element_as_str()}"]
            elif override.is_discrete_sweep():
                swept = replace(override, config_loader=composer.loader)  # for glob(*)
                values[key] = [f"{key}={value}" for value in swept.sweep_string_iterator()]
            else:
                raise UserError(f"{override.input_line}: a grid needs values, as in {key}=1,2.")
    return [list(line) for line in itertools.product(*values.values())]


def plan(composer: Composer, overrides: list[str]) -> PlannedJob:
    """Compose and validate a job. A typo stops the sweep, but invalid values fail only this job."""
    with checks.explained(composer, overrides):
        composed, choices = composer.preview(overrides)
    try:
        return PlannedJob(overrides, checks.validate(composed, choices, sweep_job=True))
    except UserError as error:
        return PlannedJob(overrides, refusal=str(error))


def distinct(jobs: Iterable[PlannedJob]) -> list[PlannedJob]:
    """Drop jobs that differ only in settings that have no effect.

    For example, `policy=none,ego policy.hops=2,3` is three runs, since a plain GNN has no hops.
    """
    first: dict[str, PlannedJob] = {}
    for planned in jobs:
        first.setdefault(repr(_effective_settings(planned.config) or planned.overrides), planned)
    return list(first.values())


def _effective_settings(config: Config | None) -> dict[str, Any]:
    if config is None:
        return {}
    idle = identity.unused(config)
    values = flatten(config.model_dump(by_alias=True))
    used = {key: values[key] for key in values if config.is_read(key) and key not in idle}
    return used | {"task": config.task, "experiment": None}


def launch(composer: Composer, jobs: Sequence[PlannedJob], overrides: Sequence[str]) -> str:
    """Run the jobs with the launcher that `overrides` choose. Return a list of failures as text."""
    with checks.explained(composer, overrides):
        master = composer.load([*overrides, "hydra.mode=MULTIRUN"], RunMode.MULTIRUN)
    if master.hydra.launcher._target_.endswith("SlurmLauncher"):
        slurm.prepare(master.hydra.launcher)
    root = _log_folder(master, jobs)
    # For the launcher, and for the workers, which compose the config again.
    master.hydra.sweep.dir = str(root)
    master.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted(str(root))}")
    master.hydra.overrides.hydra.append("hydra.sweep.subdir=${hydra.job.num}")
    job.claim_folders(master.hydra, range(len(jobs)))
    log.info("Starting %d jobs. Their logs are in %s", len(jobs), root)

    typed = any(parse(override).key_or_group == "hydra/launcher" for override in overrides)
    if job.runs_in_turn(master.hydra) and not typed:
        folders = _run_here(composer, master, root, jobs)
    else:
        folders = _RetryingLauncher(composer, master, root).run(
            [planned.overrides for planned in jobs]
        )
    lines = []
    for planned, folder in zip(jobs, folders, strict=True):
        if (status := job.status(folder)) != job.DONE:
            reason = {job.RUNNING: KILLED, None: "It has not started."}.get(status, status)
            lines.append(f"{' '.join(planned.overrides)}\n  {reason}\n  {folder / job.LOG_FILE}")
    return "\n".join([f"{len(lines)} of {len(jobs)} jobs failed.", *lines]) if lines else ""


def _run_here(
    composer: Composer, master: DictConfig, root: Path, jobs: Sequence[PlannedJob]
) -> list[Path]:
    """Run the jobs on this machine, in workers where their task plans some. Return the folders."""
    groups_by_key: dict[str, list[int]] = {}
    for number, planned in enumerate(jobs):
        groups_by_key.setdefault(repr(_group_key(planned.config) or number), []).append(number)
    folders = [root / str(number) for number in range(len(jobs))]
    for numbers in groups_by_key.values():
        if allocations := _plan_workers([config for n in numbers if (config := jobs[n].config)]):
            from ngnn.runtime import pool  # imports torch

            log.info("Running %d jobs, %d at a time", len(numbers), len(allocations))
            work = partial(_run_group, None, master, root, jobs)
            groups = pool.groups(numbers, allocations)
            pool.run(work, groups, allocations, lambda group: "" if group[1:] else f"[{group[0]}] ")
        left = [n for n in numbers if job.status(folders[n]) in (None, job.RUNNING)]
        _run_group(composer, master, root, jobs, left if allocations else numbers)
    return folders


def _group_key(config: Config | None) -> dict[str, Any]:
    """Return the settings that jobs must have in common to run as one group.

    On a CPU these are all settings but the seed and the fold.
    """
    if config is None:
        return {}
    if _runs_together(config):
        return config.model_dump(include=COMMON_ON_A_GPU)
    return _effective_settings(config) | {"seed": None, "split.only": None}


def _runs_together(config: Config | None) -> bool:
    with suppress(UserError):  # the job itself will report it
        task = config and task_of(config)
        return bool(config and isinstance(task, RunsTogether) and task.runs_together(config))
    return False


def _run_group(
    composer: Composer | None,
    master: DictConfig,
    root: Path,
    jobs: Sequence[PlannedJob],
    numbers: list[int],
) -> None:
    """Run one group's jobs in this process. A worker passes no `composer`, and builds its own."""
    composer = composer or Composer.of(master.hydra)
    for start in range(0, len(numbers), MOST_JOBS_AT_ONCE):
        some = numbers[start : start + MOST_JOBS_AT_ONCE]
        configs = [config for number in some if (config := jobs[number].config)]
        if configs[1:] and _runs_together(configs[0]):
            with suppress(Exception), disk_failures.explained(), ExitStack() as stack:
                turns = [stack.enter_context(closing(job.Turn(root, number))) for number in some]
                cast(RunsTogether, task_of(configs[0])).run_together(configs, turns)
        for number in some:
            _RetryingLauncher(composer, master, root, number).run([jobs[number].overrides])


def _plan_workers(configs: Sequence[Config]) -> list[Allocation]:
    # An error here recurs in each job, which reports it in its own log and status file.
    with suppress(Exception), disk_failures.explained():  # which lets an interruption through
        if configs[1:] and isinstance(task := task_of(configs[0]), RunsSideBySide):
            return task.plan_workers(configs)
    return []


def _log_folder(master: DictConfig, jobs: Sequence[PlannedJob]) -> Path:
    """Return the sweep's log folder, which is under `output_dir` if all jobs have the same one."""
    folder = Path(master.hydra.sweep.dir)
    parents = {planned.config.output_dir or RUNS for planned in jobs if planned.config}
    if len(parents) == 1 and folder.is_relative_to(RUNS / "sweeps"):
        return parents.pop() / folder.relative_to(RUNS)
    return folder


@dataclass
class _RetryingLauncher:
    """Runs jobs through Hydra's launcher, and launches them again if a worker is killed."""

    composer: Composer
    master: DictConfig
    root: Path
    launched: int = 0

    def run(self, jobs: list[list[str]]) -> list[Path]:
        """Run the jobs, and return the folder of each one's last attempt."""
        # Imported here, since it would slow the start of every command.
        from submitit.core.utils import FailedSubmissionError, UncompletedJobError

        first, self.launched = self.launched, self.launched + len(jobs)
        folders = [self.root / str(number) for number in range(first, self.launched)]
        context = HydraContext(self.composer.loader, Callbacks(self.master))
        launcher = Plugins.instance().instantiate_launcher(context, job.run_in_sweep, self.master)
        try:
            launcher.launch(jobs, initial_job_idx=first)
        except FailedSubmissionError as error:
            raise UserError(str(error)) from None
        except UncompletedJobError as error:
            slurm.raise_if_refused(error)
            log.error("%s\nThe jobs that are still in the cluster's queue carry on.", error)
        except BrokenProcessPool:
            statuses = [job.status(folder) for folder in folders]
            if len(jobs) > 1 and any(statuses):
                interrupted = [i for i, status in enumerate(statuses) if status == job.RUNNING]
                waiting = [i for i, status in enumerate(statuses) if status is None]
                for batch in workers.retry_groups(interrupted, waiting):
                    numbers = range(self.launched, self.launched + len(batch))
                    job.claim_folders(self.master.hydra, numbers)
                    for i, folder in zip(batch, self.run([jobs[i] for i in batch]), strict=True):
                        folders[i] = folder
        return folders
