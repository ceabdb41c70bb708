"""Builds a summary of all leaderboards, with a row per method and a column per data set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from ngnn.reporting.boards import OWN_SETTINGS, Board
from ngnn.reporting.grids import Cell, Table, TableLine
from ngnn.reporting.leaderboard import (
    BASELINES,
    EMPTY,
    PUBLISHED,
    figure_cell,
    is_best,
    rule_name,
    runs_cell,
    scale,
    score_cell,
)
from ngnn.reporting.published import Figure, citation_notes
from ngnn.reporting.rows import Row, variants
from ngnn.runs.records import Score, overlap_note
from ngnn.settings.reports import ReportSettings

_RANKS = {BASELINES: 1, PUBLISHED: 2}
"""These sections follow those of the models."""


class _Score(NamedTuple):
    section: str
    method: str
    settings: dict[str, Any]
    """Scores of one method go on the same line only if these settings are equal."""
    board: str
    cell: Cell


def overview(boards: list[Board], options: ReportSettings) -> Table | None:
    """Return the summary table, or None if no method appears on more than one leaderboard."""
    scores = [score for board in boards for score in _scores(board, options)]
    scores.sort(key=lambda score: (_RANKS.get(score.section, 0), score.section, score.method))
    lines: dict[tuple[str, str], TableLine] = {}
    for (section, method), group in groupby(scores, lambda score: (score.section, score.method)):
        namesakes = list(group)
        labels = variants([score.settings for score in namesakes])
        for score, variant in zip(namesakes, labels, strict=True):
            line = lines.setdefault((section, f"{method} [{variant}]" if variant else method), {})
            line.setdefault(score.board, score.cell)
    if not any(len(line) > 1 for (section, _), line in lines.items() if section not in _RANKS):
        return None
    table = Table("Overview", "Test scores.", notes=_scales(boards))
    table.notes += citation_notes(figure for board in boards for figure in _published(board))
    table.notes += [
        f"{row.label} on {board.title}: {overlap}"
        for board in boards
        for row in board.rows
        if row.result and (overlap := overlap_note(row.result.runs))
    ]
    for (section, label), line in lines.items():
        cells = {board.title: line.get(board.title, Cell(EMPTY)) for board in boards}
        table.add({"Method": Cell(label), **cells}, section)
    return table


def _scores(board: Board, options: ReportSettings) -> Iterator[_Score]:
    namesakes = Counter((entry.section, entry.row.name) for entry in board.entries)
    for entry in board.entries:
        row, settings = entry.row, dict[str, Any](experiment=entry.row.experiment)
        label = row.label
        if entry.section == OWN_SETTINGS:  # only a recipe may vary between data sets
            settings |= {k: v for k, v in row.settings.items() if not k.startswith("dataset.")}
        elif namesakes[entry.section, row.name] == 1:
            label = row.name
        for rule in options.rules:
            section = entry.section + (f", {rule_name(rule)} choice" if options.search else "")
            result = row.results.get(rule)
            cell = _cell(result.test, row, board) if result else Cell(EMPTY)
            cell = replace(cell, best=is_best(row, board, rule))
            yield _Score(section, label, settings, board.title, cell)
        splits = {key: value for key, value in settings.items() if key.startswith("split.")}
        for name, baseline in row.baselines.items():
            yield _Score(BASELINES, name, splits, board.title, _cell(baseline.test, row, board))
    for figure in _published(board):
        experiment = {"experiment": figure.table.listed_with}
        yield _Score(PUBLISHED, figure.label, experiment, board.title, figure_cell(figure))


def _published(board: Board) -> list[Figure]:
    return [*board.published, *(entry.figure for entry in board.entries if entry.figure)]


def _cell(score: Score, row: Row, board: Board) -> Cell:
    """Format a score, followed by the number of runs if some are missing."""
    cell, runs = score_cell(score, board.metric), runs_cell(row).text
    return cell if runs == str(row.expected_runs) else Cell(f"{cell.text} ({runs})", cell.value)


def _scales(boards: list[Board]) -> list[str]:
    titles: dict[str, list[str]] = {}
    for board in boards:
        titles.setdefault(scale(board), []).append(board.title)
    return [f"{', '.join(names)}. {text}" for text, names in titles.items()]
