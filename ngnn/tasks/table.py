"""`task=table`: run what is left of a table, keep the records, and build its reports."""

import io
import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from ngnn import data
from ngnn.config.composer import Composer, parse
from ngnn.errors import UserError
from ngnn.launch import sweep
from ngnn.launch.protocols import KnowsProgress, task_of
from ngnn.runs import identity, records
from ngnn.runs.completion import unfinished_folds
from ngnn.runs.folder import RunFolder
from ngnn.runs.records import RESULT_FILE
from ngnn.settings.data import DatasetSettings
from ngnn.settings.root import RUNS, Config, is_under
from ngnn.settings.training import WandbSettings
from ngnn.tables import cells, costs, outputs
from ngnn.tables.cells import TableJob
from ngnn.tables.reuse import KeptResults, is_complete

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    table, hydra = config.table, HydraConfig.get()
    _dataset.cache_clear()
    composer = Composer.of(hydra)
    if not table.parts:
        raise UserError(f"Choose a table with table=NAME: {', '.join(composer.options('table'))}.")
    published = table.publish and not table.quick
    if not (table.run or published):
        return
    extra = [
        override
        for override in hydra.overrides.task
        if not is_under(parse(override).key_or_group, ["task", "table"])
    ]
    expected = cells.defined(composer, table)
    requested = cells.requested(composer, table, expected, extra)
    if published:
        folder = table.results / str(table.name)
    else:
        expected = requested
        folder = (config.output_dir or RUNS) / "tables" / str(table.name)

    key = "table.results" if published else "output_dir"
    for name in {cell.part for cell in expected}:
        outputs.claim(folder / name, str(table.name), key)

    failures = ""
    if table.run:
        unfilled = requested
        if published and not table.retrain:
            unfilled = KeptResults(composer, table.results, _data).remainder(requested, folder)
        left = [cell for cell in _distinct(unfilled) if not _progress(cell.config)[1]]
        log.info("%s: %d of %d runs left.", table.name, len(left), len(_distinct(requested)))
        if left and published and folder.exists() and not table.cost_only:
            # The runs may take days, so report the existing records first.
            with redirect_stdout(io.StringIO()):
                _report(config.model_copy(update={"wandb": WandbSettings()}), expected, folder)
            log.info("Rebuilt the reports in %s from the records that are there.", folder)
        if table.cost_only or not table.quick:
            costs.announce(left, _data)
        if table.cost_only:
            return
        if left:
            jobs = [sweep.PlannedJob(cell.overrides, cell.config) for cell in left]
            failures = sweep.launch(composer, jobs, hydra.overrides.hydra)
        if not published:
            outputs.remove_earlier_pass(folder, str(table.name))
        for cell in unfilled:
            run_folder, finished = _progress(cell.config)
            # A task that tracks its own progress can report a partial result, so keep that too.
            if run_folder and (finished or isinstance(task_of(cell.config), KnowsProgress)):
                outputs.keep(cell, table.parts[cell.part], run_folder, folder / cell.part)
    _report(config, expected, folder)
    if failures:
        raise UserError(failures)


def _report(config: Config, expected: Sequence[TableJob], folder: Path) -> None:
    for name in config.table.parts:
        if own := [cell for cell in expected if cell.part == name]:
            outputs.report(config, name, own, folder / name)


def _distinct(jobs: Sequence[TableJob]) -> list[TableJob]:
    """Drop duplicate jobs, which arise when several parts include the same run."""
    planned = sweep.distinct(sweep.PlannedJob(job.overrides, job.config) for job in jobs)
    first = {id(each.config) for each in planned}
    return [job for job in jobs if id(job.config) in first]


def _progress(config: Config) -> tuple[Path | None, bool]:
    """Return the job's folder, or None if it has no result yet, and whether it is finished."""
    if not any((config.output_dir or RUNS).glob(f"{identity.run_name(config)}-*/{RESULT_FILE}")):
        return None, False  # known without reading, or downloading, any data
    dataset = _data(config) if config.is_read("dataset") else None
    folder = identity.run_folder(config, identity.data_key(config, dataset) if dataset else "")
    if not (result := records.content_if_intact(folder / RESULT_FILE)):
        return None, False
    if config.task != "train":
        return folder, is_complete(config, dataset, result)
    # The record's `complete` is no help: a job that asked for fewer folds may have written it.
    record = records.checked(records.Record, result, folder / RESULT_FILE)
    return folder, not unfinished_folds(config.split.only, [record], RunFolder(folder))


def _data(config: Config) -> data.Dataset:
    settings = config.dataset.model_dump_json(by_alias=True)
    return _dataset(settings, config.data_dir, config.cache_dir)


@lru_cache(maxsize=2)
def _dataset(settings: str, data_dir: Path, cache_dir: Path) -> data.Dataset:
    """Load a data set. The cache helps because consecutive jobs mostly use the same one."""
    return data.load(DatasetSettings.model_validate_json(settings), data_dir, cache_dir)
