"""Cross-validate a model, or train it on the data set's own split."""

import logging
import os
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import chain
from typing import TypeVar

import torch

from ngnn import data
from ngnn.engine import interleaving
from ngnn.engine.interleaving import Work
from ngnn.errors import raise_interruption_in
from ngnn.ops.cpu.process import keep_freed_memory, release_freed_memory
from ngnn.reporting.run_page import write_run_page
from ngnn.runs.folder import RunFolder
from ngnn.runtime import devices
from ngnn.runtime.allocations import Allocation
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config
from ngnn.training.job import TrainingJob, interleaves
from ngnn.training.tracking import Tracker
from ngnn.training.workload import may_start_workers

T = TypeVar("T")

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    trained(config)


def trained(config: Config) -> RunFolder:
    runtime = Runtime.start(config.device, config.precision)
    with runtime.processes.ending_together():
        dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
        keep_freed_memory(config.engine.release_mb)
        job = TrainingJob(config, dataset, runtime)
        try:
            job.run()
        finally:  # leave the memory free for a sweep's next job
            release_freed_memory()
    if runtime.processes.is_main:
        log.info(f"Wrote {write_run_page(job.folder.path)}")
    return job.folder


def plan_workers(configs: Sequence[Config]) -> list[Allocation]:
    """Plan workers for whole jobs, but only if that runs more at once than their folds would."""
    first = configs[0]
    runtime = Runtime.start(first.device, first.precision)
    if not may_start_workers(first, runtime):
        return []
    dataset = data.load(first.dataset, first.data_dir, first.cache_dir)
    jobs = [TrainingJob(config, dataset, runtime) for config in configs]
    left = [len(folds) for job in jobs if (folds := job.missing_folds())]
    if len(left) <= (most := max(left, default=0)):
        return []
    by_job = jobs[0].plan_workers(len(left), sum(left))
    return by_job if len(by_job) > len(jobs[0].plan_workers(most, most)) else []


def runs_together(config: Config) -> bool:
    device = devices.choose(config.device)
    alone = int(os.environ.get("WORLD_SIZE", 1)) == 1
    return alone and interleaves(config, Runtime(device, config.precision, Distributed()))


def run_together(
    configs: Sequence[Config], turns: Sequence[AbstractContextManager[object]]
) -> None:
    """Train the folds of several jobs at once. They have the same data, device and precision.

    Errors are ignored here. They recur when each job runs, which reports them in its status file.
    """
    first = configs[0]
    runtime = Runtime.start(first.device, first.precision)
    if may_start_workers(first, runtime) and len(devices.gpus_like(runtime.device)) > 1:
        return  # each job spreads its folds over the GPUs
    dataset = data.load(first.dataset, first.data_dir, first.cache_dir)
    with ExitStack() as stack:

        def works(
            config: Config, turn: AbstractContextManager[object]
        ) -> Generator[Work, None, None]:
            job = TrainingJob(config, dataset, runtime)
            if (missing := job.begin()) and job.setup_for(missing[0]).choose_paths().records:
                wandb = stack.enter_context(job.tracker())
                stack.callback(_log_if_finished, job, wandb)
                for work in job.works(missing, wandb):
                    yield work._replace(turns=_within(turn, work.turns))

        of_jobs = (_within(t, works(config, t)) for config, t in zip(configs, turns, strict=True))
        interleaving.run_together(chain.from_iterable(of_jobs), first.train.at_a_time)


def _within(
    turn: AbstractContextManager[object], steps: Generator[T, None, None]
) -> Generator[T, None, None]:
    """Advance a generator within a job's logging context. Any error but out-of-memory ends it."""
    with closing(steps):
        while True:
            try:
                with turn:
                    value = next(steps)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # including StopIteration
                raise_interruption_in(error)
                return
            yield value


def _log_if_finished(job: TrainingJob, wandb: Tracker) -> None:
    if not job.missing_folds():
        wandb.log_record(job.folder.finished_record(), job.splits)
