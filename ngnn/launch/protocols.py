"""The functions that a `task=` module may define. Only `run` is required.

Sweeps and tables use the others where a task has them.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ngnn.errors import UserError
from ngnn.runtime.allocations import Allocation
from ngnn.settings.root import Config

if TYPE_CHECKING:
    from ngnn.data import Dataset
    from ngnn.runs.lab import LabResult
    from ngnn.runtime.runtime import Runtime


@runtime_checkable
class Task(Protocol):
    def run(self, config: Config) -> None: ...


@runtime_checkable
class RunsSideBySide(Protocol):
    def plan_workers(self, configs: Sequence[Config]) -> list[Allocation]:
        """Return each worker's resources for jobs that differ only in seed and fold.

        An empty list runs the jobs one after another in this process.
        """


@runtime_checkable
class RunsTogether(Protocol):
    def runs_together(self, config: Config) -> bool:
        """Return whether such jobs can be interleaved in one process, as on a GPU."""

    def run_together(
        self, configs: Sequence[Config], turns: Sequence[AbstractContextManager[object]]
    ) -> None:
        """Interleave these jobs, each within its logging context. `run` then finishes each."""


@runtime_checkable
class KnowsProgress(Protocol):
    def is_finished(self, config: Config, dataset: Dataset | None, result: LabResult) -> bool:
        """Return whether a stored result covers this job."""


@runtime_checkable
class KnowsCost(Protocol):
    def seconds(self, configs: Sequence[Config], dataset: Dataset, runtime: Runtime) -> float:
        """Estimate the remaining seconds of jobs that differ only in their seeds."""


@runtime_checkable
class Merges(Protocol):
    def merge(self, config: Config, kept: LabResult, result: LabResult) -> LabResult:
        """Return the result to keep, when the table already holds a result of this run."""


@runtime_checkable
class Summarises(Protocol):
    def summarise(self, results: Mapping[Path, LabResult], folder: Path) -> str:
        """Return the Markdown at the top of the table's report."""


def task_of(config: Config) -> Task:
    name = config.task if "." in config.task else f"ngnn.tasks.{config.task}"
    if not isinstance(module := importlib.import_module(name), Task):
        raise UserError(f"The task {name} has no function run(config).")
    return module
