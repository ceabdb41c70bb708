"""Keeps copies of the records of a table's runs, and builds its reports from those copies."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ngnn.config.model_builder import ModelBuilder
from ngnn.files import atomic, write_json, write_text
from ngnn.launch.protocols import Merges, Summarises, task_of
from ngnn.output_folder import refuse_to_replace
from ngnn.reporting.formats import code_span, markdown_grid, markdown_text
from ngnn.reporting.pdf_figures import FigureFolder
from ngnn.reporting.records import Missing, as_missing, gather
from ngnn.reporting.writing import FORMATS, write_report
from ngnn.runs import identity, records
from ngnn.runs.archive import archive
from ngnn.runs.folder import is_record
from ngnn.settings.reports import ReportSettings
from ngnn.settings.root import RUNS, Config
from ngnn.settings.tables import TablePart, TableSettings
from ngnn.tables.cells import TableJob

RECORDS = "records"
CELL_FILE = "cell.json"


def claim(folder: Path, table: str, key: str) -> None:
    """Raise if the folder of a table's part holds reports that the table did not write."""
    if not _is_part(folder, table):
        refuse_to_replace([folder / name for name in FORMATS], key)


def remove_earlier_pass(folder: Path, table: str) -> None:
    """Delete the reports of a table's parts and their copies of records, but no other file."""
    for part in folder.glob("*/"):
        if _is_part(part, table):
            copies = list(filter(is_record, (part / RECORDS).rglob(records.RESULT_FILE)))
            cells = (part / RECORDS).rglob(CELL_FILE)
            for path in (*copies, *cells, *map(part.joinpath, FORMATS)):
                path.unlink(missing_ok=True)
            FigureFolder(part).remove()


def _is_part(folder: Path, table: str) -> bool:
    """Return whether the table wrote this folder, judging by its records and its report."""
    report = folder / "report.md"
    kept = folder / RECORDS
    return (
        any(map(is_record, kept.rglob(records.RESULT_FILE)))
        or any(kept.rglob(CELL_FILE))
        or (report.is_file() and f"make {table}".encode() in report.read_bytes())
    )


def keep(cell: TableJob, part: TablePart, run_folder: Path, folder: Path) -> None:
    """Copy a run's result into `folder`, the folder of its part of the table."""
    config = cell.config
    if config.task == "train":
        path = archive(run_folder, records_dir(folder, config))
        record = records.read(path)
        if record.budget != config.budget:  # the run was first made under another label
            records.write(record.model_copy(update={"budget": config.budget}), path)
        return
    target = kept_folder(folder, config)
    _keep_result(config, run_folder / records.RESULT_FILE, target / records.RESULT_FILE)
    for pattern in part.keep:
        for source in run_folder.glob(pattern):
            with atomic(target / source.name) as scratch:
                shutil.copyfile(source, scratch)
    write_text(target / CELL_FILE, json.dumps({"job": _name(cell), "budget": config.budget}) + "\n")


def report(config: Config, name: str, cells: Sequence[TableJob], folder: Path) -> None:
    """Report on the records in `folder`. Each cell that has none is shown with its command."""
    part = config.table.parts[name]
    if cells[0].config.task != "train":
        _list_results(config.table, part, cells, folder)
        return
    kept = gather([folder / RECORDS]).records
    runs = {(identity.canonical(record.settings), record.budget) for record in kept}
    missing = [
        Missing(
            method=ModelBuilder(cell.config).method,
            dataset=cell.config.dataset.name,
            command=_command(config.table, part, cell),
            targets=cell.config.dataset.targets or (),
            budget=cell.config.budget,
            experiment=cell.config.experiment,
            settings=identity.settings(cell.config),
            defaults=ModelBuilder(cell.config).defaults,
            error=_last_error(cell.config) if config.table.run else "",
        )
        for cell in cells
        if (identity.canonical(identity.settings(cell.config)), cell.config.budget) not in runs
    ]
    options = ReportSettings(
        folders=[folder / RECORDS],
        output=folder,
        title=part.title,
        search=part.search,
        rule=part.rule,
    )
    write_report(options, missing, config.wandb, claimed=True)


def _keep_result(config: Config, source: Path, target: Path) -> None:
    result = records.content(source)
    if not (kept := records.content_if_intact(target)):
        records.set_aside_damaged(target)
    elif isinstance(task := task_of(config), Merges):
        result = task.merge(config, kept, result)
    write_json(target, result)


def _last_error(config: Config) -> str:
    pattern = f"{identity.run_name(config)}-*/{records.FAILURE_FILE}"
    settings = identity.canonical(identity.settings(config))
    for path in (config.output_dir or RUNS).glob(pattern):
        failure = records.load_if_intact(records.Failure, path)
        if failure and identity.canonical(failure.settings) == settings:
            return as_missing(failure).error
    return ""


def _list_results(
    table: TableSettings, part: TablePart, cells: Sequence[TableJob], folder: Path
) -> None:
    """Write the report of a task other than training, with one row for each job."""
    rows, of_recipe = [], {}
    homes = {(_name(cell), cell.config.budget): kept_folder(folder, cell.config) for cell in cells}
    for path in sorted((folder / RECORDS).rglob(CELL_FILE)):
        if not is_kept(path.parent):
            continue
        about = records.content(path)
        result = records.content(path.with_name(records.RESULT_FILE))
        if homes.get((about["job"], about["budget"]), path.parent) != path.parent:
            about["budget"] = "earlier recipe"
        if about["budget"] == cells[0].config.budget:
            of_recipe[path.parent] = result
        files = [file for pattern in part.keep for file in sorted(path.parent.glob(pattern))]
        links = " ".join(f"[{file.name}]({file.relative_to(folder).as_posix()})" for file in files)
        values = [code_span(_look_up(result, key)) for key in part.show]
        budget = about["budget"] or ("full" if result.get("complete", True) else "unfinished")
        rows.append([code_span(about["job"]), code_span(budget), *values, links])
    for cell in cells:
        if not is_kept(kept_folder(folder, cell.config)):
            hole = f"not run: {code_span(_command(table, part, cell))}"
            rows.append([code_span(_name(cell)), "", *[""] * len(part.show), hole])
    lines = [markdown_grid(["Job", "Budget", *map(markdown_text, part.show), ""], sorted(rows))]
    if of_recipe and isinstance(task := task_of(cells[0].config), Summarises):
        lines = [task.summarise(of_recipe, folder), "", *lines]
    text = "\n".join([f"# {markdown_text(part.title)}", "", *lines]) + "\n"
    write_text(folder / "report.md", text)
    print(f"{text}\nWrote report.md to {folder}")


def is_kept(home: Path) -> bool:
    """Return whether this folder holds an undamaged result of a task other than training."""
    return all(records.content_if_intact(home / name) for name in (CELL_FILE, records.RESULT_FILE))


def records_dir(folder: Path, config: Config) -> Path:
    """Return the folder that keeps this job's record. Each `budget` label has its own.

    A run of fewer folds has the same id as the full run, and must not replace its record.
    """
    budget = re.sub(r"\W+", "-", config.budget or "")[:100]
    return folder / RECORDS / (f"budget-{budget}" if config.budget else "")


def kept_folder(folder: Path, config: Config) -> Path:
    """Return the folder that keeps the result of a task other than training.

    It is looked up by its settings, so the data is not needed and an older version's id is found
    too.
    """
    parent, name = records_dir(folder, config), identity.run_name(config)
    settings = identity.canonical(identity.settings(config))
    for path in parent.glob(f"{name}-*/{records.RESULT_FILE}"):
        result = records.content_if_intact(path) or {}
        if identity.canonical(result.get("settings", {})) == settings:
            return path.parent
    return parent / f"{name}-{identity.run_id(config, '')}"


def _command(table: TableSettings, part: TablePart, cell: TableJob) -> str:
    """Return the `make` command that runs this cell's whole row, with all seeds and searches."""
    only = [text for key, text in cell.label.items() if key not in ("seed", *part.search)]
    words = ["make", str(table.name)]
    words += [f"PARTS={shlex.quote(cell.part)}"] if len(table.parts) > 1 else []
    words += [f"ONLY={shlex.quote(' '.join(only))}"] if only else []
    return " ".join([*words, "QUICK=1"] if table.quick else words)


def _name(cell: TableJob) -> str:
    return " ".join(cell.label.values() or cell.overrides)


def _look_up(node: Any, key: str) -> Any:
    for name in key.split("."):
        node = (node or {}).get(name)
    return node
