"""Flattens the leaderboards into one table of unrounded numbers, for CSV and for W&B."""

import csv
import io
import logging
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ngnn.data.tabular.text import escape_formula
from ngnn.reporting import wandb_run
from ngnn.reporting.boards import Board, Entry
from ngnn.reporting.document import Document
from ngnn.reporting.leaderboard import BASELINES, PUBLISHED, protocol
from ngnn.reporting.published import Figure
from ngnn.reporting.rows import Row
from ngnn.reporting.significance import PairedTest
from ngnn.runs.records import Score, overlap_note
from ngnn.settings.reports import Rule
from ngnn.settings.training import WandbSettings

log = logging.getLogger(__name__)

FURTHER_TESTS = "Further tests"
COLUMNS = (
    *("dataset", "metric", "unit", "note", "section", "method", "variant", "policy", "aggregation"),
    *("search_rule", "test_mean", "test_std", "valid_mean", "valid_std", "runs", "expected_runs"),
    *("holes", "parameters", "epoch_seconds", "peak_memory_mb", "protocol"),
    *("published_mean", "published_std", "published_source", "standard_errors_apart"),
    *("against", "paired_difference", "paired_p", "command", "run_ids", "constant_mean"),
    "published_paper",
)


def csv_text(document: Document) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_csv_cell, row) for row in _rows(document))
    return text.getvalue()


def log_to_wandb(document: Document, settings: WandbSettings) -> None:
    try:
        folder, title = document.options.output, document.options.title
        with wandb_run.start(settings, folder, job_type="report", name=title) as run:
            import wandb

            run.log({"leaderboard": wandb.Table(columns=list(COLUMNS), data=_rows(document))})
    except Exception as error:  # whatever W&B does, the report is already written
        log.warning("The leaderboard was not logged to W&B: %s", error)


def _csv_cell(value: Any) -> Any:
    return escape_formula(" ".join(value.split())) if isinstance(value, str) else value


def _rows(document: Document) -> list[list[Any]]:
    lines = [line for board in document.boards for line in _lines(board, document)]
    return [[line.get(column) for column in COLUMNS] for line in lines]


def _lines(board: Board, document: Document) -> Iterator[dict[str, Any]]:
    options, dataset = document.options, board.dataset
    common = {"dataset": board.title, "metric": board.metric}
    common |= {"unit": dataset.unit, "note": dataset.note}
    tests = {id(nested): _paired(plain, test) for nested, plain, test in board.comparisons()}
    asked = [
        [(each.row, _paired(reference.row, each.test)) for each in reference.tests(board.rows)]
        for reference in board.references
        if reference.row
    ]
    if asked:
        tests = {id(row): columns for row, columns in asked[0]}
    for entry in board.entries:
        for rule in options.rules:
            line = common | _ours(entry, rule) | {"search_rule": rule if options.search else None}
            if (result := entry.row.results.get(rule)) and (overlap := overlap_note(result.runs)):
                line["note"] = f"{dataset.note} {overlap}".strip()
            yield line | tests.get(id(entry.row), {}) if rule == options.rules[0] else line
    for row, columns in chain(*asked[1:]):
        line = {"section": FURTHER_TESTS, "method": row.name, "variant": row.variant}
        yield common | line | columns
    for row in (entry.row for entry in board.entries if not entry.row.ensemble):
        for name, (valid, test) in row.baselines.items():
            line = {"section": BASELINES, "method": name, "against": row.label}
            yield common | line | _scores(valid, test)
    for figure in board.published:
        yield common | {"section": PUBLISHED, "method": figure.label} | _theirs(figure)


def _paired(other: Row, test: PairedTest | None) -> dict[str, Any]:
    found = {"paired_difference": test.difference.mean, "paired_p": test.p_value} if test else {}
    return {"against": other.label, **found}


def _ours(entry: Entry, rule: Rule) -> dict[str, Any]:
    row = entry.row
    line = {
        "section": entry.section,
        "method": row.name,
        "variant": row.variant,
        "policy": row.settings.get("policy.name"),
        "aggregation": row.settings.get("aggregation.name"),
        "runs": 0,
        "holes": len(row.holes) + len(row.unfinished),
        "command": "; ".join(dict.fromkeys(hole.command for hole in row.holes if hole.command)),
    }
    if result := row.results.get(rule):
        memory = [record.peak_memory_mb for record in result.records if record.peak_memory_mb]
        line |= _scores(result.valid, result.test) | {
            "constant_mean": result.constant,
            "expected_runs": row.expected_runs,
            "parameters": max(record.num_parameters for record in result.records),
            "epoch_seconds": result.epoch_seconds,
            "peak_memory_mb": max(memory, default=None),
            "protocol": protocol(entry, result),
            "standard_errors_apart": entry.distance(result),
            "run_ids": " ".join(sorted({record.run_id for record in result.records})),
        }
    return line | _theirs(entry.figure) if entry.figure else line


def _scores(valid: Score, test: Score) -> dict[str, Any]:
    return {
        "test_mean": test.mean,
        "test_std": test.std,
        "valid_mean": valid.mean,
        "valid_std": valid.std,
        "runs": test.n,
    }


def _theirs(figure: Figure) -> dict[str, Any]:
    return {
        "published_mean": round(figure.score.mean, 10),
        "published_std": figure.score.std and round(figure.score.std, 10),
        "published_source": figure.table.source,
        "published_paper": figure.table.reference,
    }
