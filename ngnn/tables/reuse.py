"""Finds the jobs that need not run, because the results folder already has their records."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ngnn.config.composer import Composer
from ngnn.data import Dataset, loading
from ngnn.errors import UserError
from ngnn.files import write_json
from ngnn.launch import sweep
from ngnn.launch.protocols import KnowsProgress, Merges, task_of
from ngnn.runs import identity, lab, records
from ngnn.runs.archive import archive
from ngnn.runs.completion import unfinished_folds
from ngnn.runs.records import RESULT_FILE, Record
from ngnn.settings.root import Config
from ngnn.tables import cells, outputs
from ngnn.tables.cells import TableJob


class KeptResults:
    """Looks up jobs among the kept records of all tables.

    A record fills a cell if it has the same settings and `budget` label, whichever device made it.
    A benchmark data set is assumed not to have changed, so a filled cell needs no download.
    """

    def __init__(self, composer: Composer, results: Path, data: Callable[[Config], Dataset]):
        self._composer, self._data, self._read = composer, data, cache(records.read)
        self._paths: dict[str, list[Path]] = {}
        for path in sorted(results.glob(f"*/*/{outputs.RECORDS}/**/{RESULT_FILE}")):
            self._paths.setdefault(path.parent.name.rpartition("-")[0], []).append(path)

    def remainder(self, jobs: Sequence[TableJob], folder: Path) -> list[TableJob]:
        """Return the jobs that the table in `folder` still needs, each with its missing folds."""
        left: list[TableJob] = []
        for job in jobs:
            remaining = (
                self._remaining_training if job.config.task == "train" else self._remaining_other
            )
            try:
                left += filter(None, [remaining(job, folder / job.part)])
            except UserError:  # the job will raise it again, and write it to its own log
                left.append(job)
        return left

    def _remaining_training(self, job: TableJob, folder: Path) -> TableJob | None:
        config, found = job.config, self._records(job.config)
        if found and (
            _reads_own_data(config) or unfinished_folds(config.split.only, found.values())
        ):
            fingerprint = self._data(config).fingerprint
            found = {path: r for path, r in found.items() if r.dataset.fingerprint == fingerprint}
        if not found:
            return job
        records_dir = outputs.records_dir(folder, config)
        own = {path: record for path, record in found.items() if path.parent.parent == records_dir}
        for path, record in found.items():  # copy the folds that only another table has
            if _folds({path: record}) - _folds(own):
                archive(path.parent, records_dir)
                own[path] = record
        if not (missing := unfinished_folds(config.split.only, found.values())):
            return None
        if config.train.select == "held_out_mean":  # all folds must choose one epoch together
            return job
        only = f"split.only=[{','.join(map(str, sorted(missing)))}]"
        (line,) = sweep.expand(self._composer, [*job.overrides, only])
        return replace(job, overrides=line, config=cells.config_of(self._composer, line))

    def _records(self, config: Config) -> dict[Path, Record]:
        found = {}
        if paths := self._paths.get(identity.run_name(config)):
            wanted = identity.canonical(identity.settings(config)), config.budget
            for path in paths:
                with suppress(UserError):  # the report will list a damaged record
                    record = self._read(path)
                    if (identity.canonical(record.settings), record.budget) == wanted:
                        found[path] = record
        return found

    def _remaining_other(self, job: TableJob, folder: Path) -> TableJob | None:
        """Return the job unless its kept result is complete. Let it resume from a partial one."""
        config, task = job.config, task_of(job.config)
        home = outputs.kept_folder(folder, config)
        if not outputs.is_kept(home):
            return job
        kept = records.content(home / RESULT_FILE)
        if kept.get("complete", not isinstance(task, KnowsProgress)) and not _reads_own_data(
            config
        ):
            return None
        dataset = self._data(config) if config.is_read("dataset") else None
        fingerprint = dataset.fingerprint if dataset else ""
        if lab.fingerprint(kept) != fingerprint:
            return job
        if is_complete(config, dataset, kept):
            return None
        if isinstance(task, KnowsProgress) and isinstance(task, Merges):
            path = identity.run_folder(config, fingerprint) / RESULT_FILE
            if not (begun := records.content_if_intact(path)):
                records.set_aside_damaged(path)
            write_json(path, task.merge(config, kept, begun) if begun else kept)
        return job


def is_complete(config: Config, dataset: Dataset | None, result: lab.LabResult) -> bool:
    """Return whether the result of a task other than training has all that the job asks for."""
    if isinstance(task := task_of(config), KnowsProgress):
        return task.is_finished(config, dataset, result)
    return result.get("complete", True)


def _reads_own_data(config: Config) -> bool:
    return config.is_read("dataset") and loading.is_own(config.dataset)


def _folds(found: dict[Path, Record]) -> set[int]:
    return {run.fold for record in found.values() for run in record.runs}
