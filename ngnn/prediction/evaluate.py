"""Scores predictions against the true labels, if the input file has them."""

from pathlib import Path

import numpy as np

from ngnn.data import NewGraphs, Target
from ngnn.data.formats.tu_folder import TuFolder
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, TextTable, column_index
from ngnn.errors import UserError
from ngnn.prediction.saved_run import SavedRun
from ngnn.prediction.table import PredictionTable
from ngnn.scoring import metrics
from ngnn.settings.data import DatasetSettings

Truth = dict[Target, labels.Labels]
TargetScores = dict[str, dict[str, float | None]]


def read_truth(new: NewGraphs, saved: SavedRun, given: DatasetSettings) -> Truth:
    """Read the labels in the columns `given.targets`, with classes numbered as in training.

    A model with one target may be scored against a column of any name.
    """
    if not given.targets:
        return {}
    if given.path is None or saved.config.dataset.level != "graph":
        raise UserError("dataset.targets scores only a file of whole graphs. Leave it out.")
    settings, targets = _with_training_settings(given, saved.config.dataset), saved.manifest.targets
    table, truth = _label_table(new, given.path).take(new.rows), {}
    known = [target.name for target in targets]
    for name in settings.targets:
        alone = len(targets) == len(settings.targets) == 1
        target = targets[0 if alone else column_index(name, known, "The model")]
        kind = {"label_kind": "classes" if target.classes else "values"}
        found = labels.from_text(table.column(name), settings.model_copy(update=kind), source=table)
        truth[target] = found._replace(y=_renumbered(found, target, table.column(name)))
    return truth


def score_predictions(table: PredictionTable, truth: Truth) -> TargetScores:
    """Return for each target the number of labels, the metrics, and the intervals' coverage."""
    cells, results = dict(table.columns), {}
    for target, (_, y, bounds, _) in truth.items():
        name = target.name
        if target.classes:
            answer = np.array([target.classes.index(cell) for cell in cells[name]])
            ranking = np.array(cells[f"{name}_p_{target.classes[-1]}"])
        else:
            answer = ranking = np.array(cells[name])
        predicted = metrics.Prediction(answer, ranking)
        scores = {m: metrics.score(m, predicted, y, bounds) for m in metrics.applicable(target)}
        if cells.get(f"{name}_low", [None])[0] is not None:
            scores["coverage"] = _coverage(cells[f"{name}_low"], cells[f"{name}_high"], y, bounds)
        counts = {"labels": int((~np.isnan(y)).sum())}
        if bounds is not None and bounds.any():
            counts["measured"] = int((~np.isnan(y) & (bounds == 0)).sum())
        results[name] = {**counts, **{m: None if np.isnan(s) else s for m, s in scores.items()}}
    return results


def describe(name: str, results: dict[str, float | None]) -> str:
    """Format one target's scores as a line for the log."""
    scores = {m: s for m, s in results.items() if s is not None and m not in ("labels", "measured")}
    shown = ", ".join(f"{metric} {score:.4g}" for metric, score in scores.items())
    if "coverage" in scores and "measured" in results:
        shown += (
            f" of the {results['measured']} measured values only. The other labels are bounds, so "
            "the coverage of their true values is unknown, and may be far lower."
        )
    return f"{name!r}, over {results['labels']} labels: {shown or 'no score'}"


def _coverage(
    low: list[float], high: list[float], y: np.ndarray, bounds: np.ndarray | None
) -> float:
    """Return the fraction of labels inside their intervals.

    A censored label counts only if it rules out its whole interval, and then as a miss.
    """
    side = np.zeros(len(y)) if bounds is None else bounds
    missed = ((y < low) & (side <= 0)) | ((y > high) & (side >= 0))
    measured = ~np.isnan(y) & (side == 0)
    return float(1 - missed[measured | missed].mean()) if measured.any() else np.nan


def _with_training_settings(given: DatasetSettings, trained: DatasetSettings) -> DatasetSettings:
    """Fill in the unset keys that say how to read labels with their values from training."""
    keys = "missing", "unit", "bounds"
    return given.model_copy(update={k: getattr(given, k) or getattr(trained, k) for k in keys})


def _label_table(new: NewGraphs, source: Path) -> TextTable:
    columns, count = new.other_columns, len(new.identifiers)
    if source.is_dir():
        folder = TuFolder.find(source)
        columns = folder.label_columns("label", count) + folder.label_columns("attribute", count)
    if not columns:
        raise UserError(f"{source} holds no labels to score against. Leave dataset.targets out.")
    first, rows = columns[0], list(map(list, zip(*(c.cells for c in columns), strict=True)))
    header = [column.name for column in columns]
    return TextTable(source, first.separator, header, rows, first.lines, first.counting)


def _renumbered(found: labels.Labels, target: Target, column: Column) -> np.ndarray:
    """Return the labels with the model's class indices in place of the file's own."""
    y = np.array(found.y)
    trained = list(map(labels.comparable_form, target.classes))
    for number, name in enumerate(found.target.classes):
        if not len(rows := np.flatnonzero(found.y == number)):
            continue
        if (form := labels.comparable_form(name)) not in trained:
            raise UserError(
                f"{column.place(rows[0])}: {name!r} is none of the model's classes, "
                f"{', '.join(target.classes)}. Correct the cell, or name it in dataset.missing."
            )
        y[rows] = trained.index(form)
    return y
