"""Planning many jobs, and running them through one of Hydra's launchers."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from ngnn import identity
from ngnn.config.root import Config
from ngnn.errors import UserError
from ngnn.launch import checks, job
from ngnn.launch.composer import Composer, parse

KILLED = "Its process was killed, perhaps for lack of memory."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    overrides: list[str]
    config: Config | None = None
    refusal: str = ""
    """Why there is no config."""


def multirun(composer: Composer, overrides: Sequence[str]) -> None:
    own, for_hydra = split_overrides(overrides)
    with checks.explained(composer, overrides):
        sweeper = composer.load(overrides, RunMode.MULTIRUN).hydra.sweeper
    if not sweeper._target_.endswith(BasicSweeper.__name__):
        raise UserError("hydra/sweeper: only the basic sweeper, a grid, is supported.")
    own = [f"{key}={values}" for key, values in (sweeper.params or {}).items()] + own
    jobs = [plan(composer, line) for line in expand(composer, own)]
    configs = [planned.config for planned in jobs if planned.config]
    if not configs:
        raise UserError(jobs[0].refusal)
    checks.refuse_unused(own, configs)
    if failures := launch(composer, distinct(jobs), for_hydra):
        raise UserError(failures)


def split_overrides(overrides: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those for the jobs, and those for Hydra itself."""
    for_hydra = [override for override in overrides if parse(override).is_hydra_override()]
    return [override for override in overrides if override not in for_hydra], for_hydra


def expand(composer: Composer, overrides: Sequence[str]) -> list[list[str]]:
    """Every combination of the swept values. Of two overrides of a key, the later one counts."""
    with checks.explained(composer, overrides):
        parsed = OverridesParser.create(composer.loader).parse_overrides(list(overrides))
        return BasicSweeper.split_arguments(parsed, max_batch_size=None)[0]


def plan(composer: Composer, overrides: list[str]) -> Job:
    """A mistake in typing stops the sweep. An impossible combination only fails its own job."""
    with checks.explained(composer, overrides):
        composed, choices = composer.preview(overrides)
    try:
        return Job(overrides, checks.validate(composed, choices, sweep_job=True))
    except UserError as error:
        return Job(overrides, refusal=str(error))


def distinct(jobs: Iterable[Job]) -> list[Job]:
    """`policy=none,ego policy.hops=2,3` is three runs, since a plain GNN has no hops."""
    first: dict[str, Job] = {}
    for planned in jobs:
        config = planned.config
        idle = identity.unused(config) if config else {}
        used = [line for line in planned.overrides if parse(line).key_or_group not in idle]
        first.setdefault(repr(sorted(used)), planned)
    return list(first.values())


def launch(composer: Composer, jobs: Sequence[Job], for_hydra: Sequence[str]) -> str:
    """Run the jobs. Return an account of those that failed, which is empty if none did."""
    with checks.explained(composer, for_hydra):
        master = composer.load(["hydra.mode=MULTIRUN", *for_hydra], RunMode.MULTIRUN)
    # Fixed now: workers compose the config again, and each job's folder is its number.
    root = Path(master.hydra.sweep.dir).absolute()
    master.hydra.overrides.hydra.append(f"hydra.sweep.dir='{root}'")
    master.hydra.overrides.hydra.append("hydra.sweep.subdir=${hydra.job.num}")
    log.info("Starting %d jobs. Their logs are in %s", len(jobs), root)

    folders = _Attempts(composer, master, root).run([planned.overrides for planned in jobs])
    lines = []
    for planned, folder in zip(jobs, folders, strict=True):
        if (status := job.status(folder)) != job.DONE:
            reason = {job.RUNNING: KILLED, None: "It has not started."}.get(status, status)
            lines.append(f"{' '.join(planned.overrides)}\n  {reason}\n  {folder / job.LOG_FILE}")
    return "\n".join([f"{len(lines)} of {len(jobs)} jobs failed.", *lines]) if lines else ""


@dataclass
class _Attempts:
    """Gives jobs to the launcher, again if a killed worker took the pool down with it."""

    composer: Composer
    master: DictConfig
    root: Path
    launched: int = 0

    def run(self, jobs: list[list[str]]) -> list[Path]:
        """The folder of each job's last attempt."""
        first, self.launched = self.launched, self.launched + len(jobs)
        folders = [self.root / str(number) for number in range(first, self.launched)]
        context = HydraContext(self.composer.loader, Callbacks(self.master))
        launcher = Plugins.instance().instantiate_launcher(context, job.run_in_sweep, self.master)
        try:
            launcher.launch(jobs, initial_job_idx=first)
        except BrokenProcessPool:
            statuses = [job.status(folder) for folder in folders]
            if len(jobs) > 1 and any(statuses):
                log.warning("A worker was killed. The interrupted jobs get another try, alone.")
                suspects = [[i] for i, status in enumerate(statuses) if status == job.RUNNING]
                waiting = [i for i, status in enumerate(statuses) if status is None]
                for batch in filter(None, [*suspects, waiting]):
                    for i, folder in zip(batch, self.run([jobs[i] for i in batch]), strict=True):
                        folders[i] = folder
        return folders
