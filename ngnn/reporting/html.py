"""Renders a report as one HTML page that needs no other file and no network."""

import math
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ngnn.reporting.boards import Board, Entry
from ngnn.reporting.document import Document
from ngnn.reporting.grids import TEXT_COLUMNS
from ngnn.reporting.leaderboard import metric_title, score_cell
from ngnn.runs.records import CURVES, FoldResult, is_percentage

MAX_POINTS = 200


def page(document: Document) -> str:
    charts = list(map(charts_of, document.boards))
    return render("page.html.j2", document=document, text_columns=TEXT_COLUMNS, charts=charts)


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


def charts_of(board: Board) -> dict[str, Any] | None:
    """Return the metric's label and the series to plot, or None if no run has finished."""
    if board.metric is None:
        return None
    unit = "%" if is_percentage(board.metric) else board.dataset.unit
    return {
        "metric": metric_title(board.metric) + (f" ({unit})" if unit else ""),
        # In the order of the leaderboard's rows, with null for a row without results.
        "series": [_series(entry, board) for entry in board.entries],
    }


def _series(entry: Entry, board: Board) -> dict[str, Any] | None:
    row, result = entry.row, entry.row.result
    if not result or not board.metric:
        return None
    factor = 100 if is_percentage(board.metric) else 1
    test = score_cell(result.test, board.metric)
    curves = {
        name: _mean_curve(result.runs, name, factor if name.endswith("score") else 1)
        for name in (() if row.ensemble else CURVES)
    }
    return {
        "label": f"{row.label} ({row.budget})" if row.budget else row.label,
        "text": test.text,
        "test": test.value,
        "std": result.test.std * factor if result.test.std and test.value is not None else 0,
        "seconds": result.epoch_seconds,
        "curves": curves,
    }


def _mean_curve(runs: list[FoldResult], name: str, factor: float) -> list[tuple[int, float]]:
    """Return (epoch, mean over the runs) for the epochs that all runs reached."""
    curves = [(run.epochs, getattr(run, name)) for run in runs]
    curves = [
        (epochs, values) for epochs, values in curves if values and len(epochs) == len(values)
    ]
    if not curves:
        return []
    grid = min((epochs for epochs, _ in curves), key=max)
    grid = grid[:-1][:: math.ceil(len(grid) / MAX_POINTS)] + grid[-1:]
    means = np.mean([np.interp(grid, epochs, values) for epochs, values in curves], axis=0) * factor
    return [
        (e, float(f"{mean:.4g}"))
        for e, mean in zip(grid, means, strict=True)
        if math.isfinite(mean)
    ]
