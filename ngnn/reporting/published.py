"""Figures from papers, and the test of whether a row of ours may stand beside one.

The figures are in `figures/*.yaml`. Each file is a list of `Table`s.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from ngnn.reporting.records import Score
from ngnn.reporting.rows import Row, describe, typed


class Table(BaseModel):
    """Figures that share a source and a recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str
    experiment: str
    """The overlay that has this recipe. `*` matches anything."""
    recipe: dict[str, Any] | None = None
    """Settings that a run must have. Without any, the figures are listed but never compared."""
    searched: dict[str, list[Any]] = {}
    """The values that the authors chose among."""
    variant: str = ""
    """What sets these figures apart from others of the same method."""
    runs: int | None = None
    percent: bool = False
    ensemble: bool = False
    note: str = ""
    columns: list[str]
    """Data sets, each as `name` or `name/target`."""
    test: dict[str, list[str | None]]
    """For each method, the figures as printed, one for each column."""
    valid: dict[str, list[str | None]] = {}


@dataclass(frozen=True)
class Figure:
    table: Table
    method: str
    dataset: str
    target: str
    test: str
    valid: str | None

    @property
    def label(self) -> str:
        name = f"{self.method}, ensemble" if self.table.ensemble else self.method
        return f"{name} [{self.table.variant}]" if self.table.variant else name

    @property
    def score(self) -> Score:
        """In the units of our records, so with fractions for percentages."""
        scale = 100 if self.table.percent else 1
        mean, _, std = self.test.partition(" ± ")
        spread = float(std) / scale if std and self.table.runs else None
        return Score(mean=float(mean) / scale, std=spread, n=self.table.runs or 1)

    def shown_with(self, experiment: str | None) -> bool:
        return experiment is not None and fnmatch(experiment, self.table.experiment)


@cache
def figures() -> tuple[Figure, ...]:
    paths = sorted((Path(__file__).parent / "figures").glob("*.yaml"))
    tables = [Table(**entry) for path in paths for entry in yaml.safe_load(path.read_bytes())]
    return tuple(figure for table in tables for figure in _figures_of(table))


def figures_for(dataset: str, targets: Sequence[str] = ()) -> list[Figure]:
    return [
        figure
        for figure in figures()
        if figure.dataset == dataset and (not figure.target or [figure.target] == list(targets))
    ]


def _figures_of(table: Table) -> Iterator[Figure]:
    for method, tests in table.test.items():
        valids = table.valid.get(method, [None] * len(tests))
        for column, test, valid in zip(table.columns, tests, valids, strict=True):
            if test is not None:
                dataset, _, target = column.partition("/")
                yield Figure(table, method, dataset, target, test, valid)


@dataclass(frozen=True)
class Match:
    """The published figure whose recipe is closest to a row's."""

    figure: Figure
    departures: list[str]
    """How the row's settings differ from the recipe."""
    gaps: list[str]
    """What the row has yet to run of it."""

    @property
    def exact(self) -> bool:
        return not self.departures and not self.gaps


def closest(row: Row, among: list[Figure]) -> Match | None:
    matches = [
        Match(figure, _departures(row, figure.table), _gaps(row, figure.table))
        for figure in among
        if row.result
        and row.budget is None
        and figure.table.recipe is not None
        and figure.shown_with(row.experiment)
        and (figure.method, figure.table.ensemble) == (row.method, row.ensemble)
    ]
    return min(matches, key=lambda match: len(match.departures), default=None)


def _departures(row: Row, table: Table) -> list[str]:
    allowed = {key: [value] for key, value in (table.recipe or {}).items()} | table.searched
    found = {}
    for record in row.candidates:
        for key, value in record.settings.items():
            departs = value not in allowed[key] if key in allowed else key in record.overrides
            if departs:
                found[describe(record.settings, [key])] = None
    return list(found)


def _gaps(row: Row, table: Table) -> list[str]:
    gaps = []
    for key, values in table.searched.items():
        tried = [record.settings.get(key) for record in row.candidates]
        if untried := [value for value in values if value not in tried]:
            gaps.append(f"{key}={','.join(map(typed, untried))}")
    if row.result:
        num_folds = row.result.records[0].num_folds
        if untried_folds := num_folds - len({run.fold for run in row.result.runs}):
            gaps.append(f"{untried_folds} of {num_folds} folds")
    return gaps
