"""What the module of a `task=` offers. Only `run` is required; the rest serve in sweeps."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from ngnn.errors import UserError
from ngnn.runtime.allocations import Allocation
from ngnn.settings.root import Config

if TYPE_CHECKING:
    from ngnn.data import Dataset
    from ngnn.runtime.runtime import Runtime

Result = dict[str, Any]


@runtime_checkable
class Task(Protocol):
    def run(self, config: Config) -> None: ...


@runtime_checkable
class RunsSideBySide(Protocol):
    def shares(self, configs: Sequence[Config]) -> list[Allocation]:
        """For the workers, if any, of jobs that differ only in their seeds and folds."""


@runtime_checkable
class RunsTogether(Protocol):
    def runs_together(self, config: Config) -> bool:
        """Return whether such jobs can work at the same time in one process, as on a GPU."""

    def run_together(
        self, configs: Sequence[Config], turns: Sequence[AbstractContextManager[object]]
    ) -> None:
        """Do what can be done at once of these jobs, each in its context. `run` does the rest."""


@runtime_checkable
class KnowsProgress(Protocol):
    def is_finished(self, config: Config, dataset: Dataset | None, result: Result) -> bool:
        """Whether a result covers this job."""


@runtime_checkable
class KnowsCost(Protocol):
    def seconds(self, configs: Sequence[Config], dataset: Dataset, runtime: Runtime) -> float:
        """An estimate for what is left of jobs that differ only in their seeds."""


@runtime_checkable
class Merges(Protocol):
    def merge(self, config: Config, kept: Result, result: Result) -> Result:
        """What the table keeps, when it already holds a result of this run."""


@runtime_checkable
class Summarises(Protocol):
    def summarise(self, results: Mapping[Path, Result], folder: Path) -> str:
        """Markdown that heads the report."""


def task_of(config: Config) -> Task:
    name = config.task if "." in config.task else f"ngnn.tasks.{config.task}"
    if not isinstance(module := importlib.import_module(name), Task):
        raise UserError(f"The task {name} has no function run(config).")
    return module
