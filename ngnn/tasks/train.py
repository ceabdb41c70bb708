"""Cross-validate a model, or train it on the data set's own split."""

import logging
from collections.abc import Sequence

from ngnn import data
from ngnn.ops.cpu.process import keep_freed_memory, release_freed_memory
from ngnn.reporting.run_page import write_run_page
from ngnn.runs.folder import RunFolder
from ngnn.runtime.runtime import Runtime
from ngnn.runtime.shares import Share
from ngnn.settings.root import Config
from ngnn.training.folds import TrainingJob
from ngnn.training.workload import may_start_workers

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
        finally:  # or the next job of a sweep would find it taken
            release_freed_memory()
    if runtime.processes.leads:
        log.info(f"Wrote {write_run_page(job.folder.path)}")
    return job.folder


def shares(configs: Sequence[Config]) -> list[Share]:
    """Whole jobs run side by side only if that is more at a time than each one's folds are."""
    first = configs[0]
    runtime = Runtime.start(first.device, first.precision)
    if not may_start_workers(first, runtime):
        return []
    dataset = data.load(first.dataset, first.data_dir, first.cache_dir)
    jobs = [TrainingJob(config, dataset, runtime) for config in configs]
    left = [len(folds) for job in jobs if (folds := job.missing_folds())]
    if len(left) <= (most := max(left, default=0)):
        return []
    by_job = jobs[0].shares(len(left), sum(left))
    return by_job if len(by_job) > len(jobs[0].shares(most, most)) else []
