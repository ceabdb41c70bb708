"""Estimates how long the remaining jobs of a table will take."""

import logging
from collections.abc import Callable, Sequence

from ngnn.data import Dataset, splits
from ngnn.errors import UserError
from ngnn.launch.protocols import KnowsCost, task_of
from ngnn.runs import identity
from ngnn.runs.completion import unfinished_folds
from ngnn.runs.folder import RunFolder
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config
from ngnn.tables.cells import TableJob
from ngnn.training import timing

WITHOUT_EFFECT_ON_PACE = ("seed", "dataset.targets")

log = logging.getLogger(__name__)


def announce(jobs: Sequence[TableJob], data: Callable[[Config], Dataset]) -> None:
    """Time a training step of each distinct model, and log its estimated cost and the total."""
    alike: dict[str, list[TableJob]] = {}
    for job in jobs:
        if job.config.task == "train" or isinstance(task_of(job.config), KnowsCost):
            settings = identity.settings(job.config) | dict.fromkeys(WITHOUT_EFFECT_ON_PACE)
            alike.setdefault(identity.canonical(settings), []).append(job)
    if not alike:
        return
    try:
        runtime = Runtime.start(jobs[0].config.device, jobs[0].config.precision)
    except UserError as error:  # a cluster's login node may lack the GPU of its jobs
        log.info(f"The cost cannot be measured here. {error}")
        return
    log.info("Timing a step of each model that is left:")
    total, timed = 0.0, 0
    for group in alike.values():
        first = group[0]
        name = " ".join(v for key, v in first.label.items() if key not in WITHOUT_EFFECT_ON_PACE)
        name = (name or first.part) + (f" ({len(group)} runs)" if group[1:] else "")
        try:
            seconds = _seconds([job.config for job in group], data(first.config), runtime)
        except Exception as error:  # an estimate must not stop the table
            reason = str(error).partition("\n")[0]
            log.info(f"{'not timed':>10}  {name}: {reason}")
            continue
        log.info(f"{duration(seconds):>10}  {name}")
        total, timed = total + seconds, timed + len(group)
    where = "one core" if runtime.device.type == "cpu" else f"{runtime.device_name} in eager mode"
    if timed:
        which = "" if timed == len(jobs) else f" for {timed} of the {len(jobs)} runs"
        log.info(f"Estimated cost{which}: {duration(total)} on {where}, if no run stops early.")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{int(seconds < 10 * length)}f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _seconds(configs: Sequence[Config], dataset: Dataset, runtime: Runtime) -> float:
    first = configs[0]
    runtime = Runtime(runtime.device, first.precision, runtime.processes)
    if isinstance(task := task_of(first), KnowsCost):
        return task.seconds(configs, dataset, runtime)
    pace, total = timing.pace(first, dataset, runtime), 0.0
    for config in configs:
        folder = RunFolder(identity.run_folder(config, identity.data_key(config, dataset)))
        folds, record = splits.folds(dataset, config.split), folder.record_if_intact()
        left = unfinished_folds(folds, [record] if record else [], folder)
        total += sum(pace.of_fold(folds[fold], config.train) for fold in left)
    return total
