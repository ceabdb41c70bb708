"""What a table's results already hold, and so need not be run again."""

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
from ngnn.runs.records import RESULT_FILE, Record
from ngnn.settings.root import Config
from ngnn.tables import cells, outputs
from ngnn.tables.cells import TableJob


class KeptResults:
    """A record fills a cell if it has the cell's settings and label, whichever device made it.

    A benchmark is taken to be the one that was recorded, so that a full cell needs no download.
    """

    def __init__(self, composer: Composer, results: Path, data: Callable[[Config], Dataset]):
        self._composer, self._data, self._read = composer, data, cache(records.read)
        self._paths: dict[str, list[Path]] = {}
        for path in sorted(results.glob(f"*/*/{outputs.RECORDS}/**/{RESULT_FILE}")):
            self._paths.setdefault(path.parent.name.rpartition("-")[0], []).append(path)

    def remainder(self, jobs: Sequence[TableJob], folder: Path) -> list[TableJob]:
        """The jobs that the table in `folder` lacks, each cut down to what it lacks."""
        left: list[TableJob] = []
        for job in jobs:
            rest_of = self._rest_of_training if job.config.task == "train" else self._rest_of_other
            try:
                left += filter(None, [rest_of(job, folder / job.part)])
            except UserError:  # the job meets it again, and has a log to put it in
                left.append(job)
        return left

    def _rest_of_training(self, job: TableJob, folder: Path) -> TableJob | None:
        config, found = job.config, self._records(job.config)
        if found and (_may_change(config) or _missing_folds(config, found)):
            fingerprint = self._data(config).fingerprint
            found = {path: r for path, r in found.items() if r.dataset.fingerprint == fingerprint}
        if not found:
            return job
        records_dir = outputs.records_dir(folder, config)
        own = {path: record for path, record in found.items() if path.parent.parent == records_dir}
        for path, record in found.items():  # tables share the runs that they have in common
            if _folds({path: record}) - _folds(own):
                archive(path.parent, records_dir)
                own[path] = record
        if not (missing := _missing_folds(config, found)):
            return None
        if config.train.select == "held_out_mean":  # its folds choose their epoch together
            return job
        only = f"split.only=[{','.join(map(str, sorted(missing)))}]"
        (line,) = sweep.expand(self._composer, [*job.overrides, only])
        return replace(job, overrides=line, config=cells.config_of(self._composer, line))

    def _records(self, config: Config) -> dict[Path, Record]:
        found = {}
        if paths := self._paths.get(identity.run_name(config)):
            wanted = identity.canonical(identity.settings(config)), config.budget
            for path in paths:
                with suppress(UserError):  # the report names a damaged record
                    record = self._read(path)
                    if (identity.canonical(record.settings), record.budget) == wanted:
                        found[path] = record
        return found

    def _rest_of_other(self, job: TableJob, folder: Path) -> TableJob | None:
        """The result of such a task is kept whole, so a run can carry on from it."""
        config, task = job.config, task_of(job.config)
        home = outputs.kept_folder(folder, config)
        if not outputs.is_kept(home):
            return job
        kept = records.content(home / RESULT_FILE)
        if kept.get("complete", not isinstance(task, KnowsProgress)) and not _may_change(config):
            return None
        dataset = self._data(config) if config.is_read("dataset") else None
        fingerprint = dataset.fingerprint if dataset else ""
        if lab.fingerprint(kept) != fingerprint:
            return job
        if not isinstance(task, KnowsProgress):
            return None if kept.get("complete", True) else job
        if task.is_finished(config, dataset, kept):
            return None
        if isinstance(task, Merges):
            path = identity.run_folder(config, fingerprint) / RESULT_FILE
            if not (begun := records.content_if_intact(path)):
                records.clear_away(path)
            write_json(path, task.merge(config, kept, begun) if begun else kept)
        return job


def _may_change(config: Config) -> bool:
    return config.is_read("dataset") and loading.is_own(config.dataset)


def _folds(found: dict[Path, Record]) -> set[int]:
    return {run.fold for record in found.values() for run in record.runs}


def _missing_folds(config: Config, found: dict[Path, Record]) -> set[int]:
    """Known without the data, since a record says how many folds its split has."""
    only = config.split.only
    if only is None:
        only = list(range(max(record.num_folds for record in found.values())))
    return set([only] if isinstance(only, int) else only) - _folds(found)
