"""Loads scores from papers, and decides whether one of our rows is comparable with them.

A *figure* here is a published number. Each file in `figures/` is a list of `FigureTable`s, and
`papers.yaml` has the title of each paper that they cite.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict

from ngnn.reporting import recipes
from ngnn.reporting.rows import Row, describe, typed
from ngnn.runs.records import Score

SECOND_HAND = "†"


class MethodFigures(BaseModel):
    """Holds one method's scores as the paper prints them, one for each column of the table."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    run: str | None = None
    """The overrides that reproduce the paper's recipe. If None, the scores are only listed."""
    test: list[str]
    valid: list[str] = []


class FigureTable(BaseModel):
    """Holds published scores that have the same source and protocol."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    paper: str
    """The authors and year of the paper to cite, which is a key of `papers.yaml`."""
    where: str = ""
    """The paper's table, or the authors' logs from which the scores were recomputed."""
    second_hand: str = ""
    """Where the scores were read, if that was not in the paper or in its authors' files."""
    listed_with: str
    """The experiments whose leaderboards list the figures. `*` matches anything."""
    common: str = ""
    """Overrides that come before each method's own."""
    limit: int | None = None
    """The number of training graphs, if the paper did not use all of them."""
    searched: dict[str, list[int]] = {}
    """The values that the authors searched, choosing by the mean over all folds."""
    variant: str = ""
    """A label that distinguishes these scores from others of the same method."""
    runs: int | None = None
    percent: bool = False
    ensemble: bool = False
    note: str = ""
    columns: list[str]
    """Data sets, each as `name` or `name/target`."""
    methods: dict[str, MethodFigures]

    @property
    def source(self) -> str:
        """The short citation, which also says whether the scores are second-hand."""
        via = self.second_hand and f"second-hand from {self.second_hand}"
        return ", ".join(filter(None, [self.paper, self.where, via]))

    @property
    def reference(self) -> str:
        """The paper's authors, year and title."""
        return f"{self.paper}, {titles()[self.paper]}"

    @property
    def on_fewer_graphs(self) -> list[str]:
        """The `train.limit` override that applies `limit`, or an empty list."""
        return [f"train.limit={self.limit}"] if self.limit else []


@dataclass(frozen=True)
class Figure:
    """Holds the published score of one method on one data set."""

    table: FigureTable
    method: str
    dataset: str
    target: str
    test: str
    valid: str

    @property
    def label(self) -> str:
        name = f"{self.method}, ensemble" if self.table.ensemble else self.method
        variant = " ".join([*self.table.variant.split(), *self.table.on_fewer_graphs])
        return f"{name} [{variant}]" if variant else name

    @property
    def marked(self) -> str:
        """The test score as printed, with a mark if it is second-hand."""
        return self.test + SECOND_HAND if self.table.second_hand else self.test

    @property
    def score(self) -> Score:
        """The test score in the units of our records, where 85% is 0.85."""
        scale = 100 if self.table.percent else 1
        mean, _, std = self.test.partition(" ± ")
        spread = float(std) / scale if std and self.table.runs else None
        return Score(mean=float(mean) / scale, std=spread, n=self.table.runs or 1)

    @property
    def recipe(self) -> list[str]:
        """The overrides that reproduce the score, apart from searched keys. Empty if unknown."""
        run = self.table.methods[self.method].run
        if run is None:
            return []
        targets = [f"dataset.targets=[{self.target}]"] if self.target else []
        overrides = [*self.table.common.split(), *run.split(), *self.table.on_fewer_graphs]
        return [*overrides, f"dataset={self.dataset}", *targets]

    def is_listed_with(self, experiment: str | None) -> bool:
        return experiment is not None and fnmatch(experiment, self.table.listed_with)


@cache
def titles() -> dict[str, str]:
    """Return the title of each cited paper, by its authors and year."""
    return dict(yaml.safe_load(Path(__file__).with_name("papers.yaml").read_bytes()))


def citation_notes(shown: Iterable[Figure]) -> list[str]:
    """Return the notes that name these scores' papers and explain the second-hand mark."""
    tables = [figure.table for figure in shown]
    references = sorted({table.reference for table in tables})
    notes = [f"Papers: {'; '.join(references)}."] if references else []
    if any(table.second_hand for table in tables):
        notes.append(f"{SECOND_HAND} Second-hand: not checked against the cited paper itself.")
    return notes


@cache
def figures() -> tuple[Figure, ...]:
    paths = sorted((Path(__file__).parent / "figures").glob("*.yaml"))
    # BaseLoader builds only strings, so that 0.080 keeps its last digit.
    entries = [e for path in paths for e in yaml.load(path.read_bytes(), yaml.BaseLoader)]
    return tuple(figure for entry in entries for figure in _figures_of(FigureTable(**entry)))


def figures_for(dataset: str, targets: Sequence[str] = ()) -> list[Figure]:
    return [
        figure
        for figure in figures()
        if figure.dataset == dataset and (not figure.target or [figure.target] == list(targets))
    ]


def listed_for(row: Row, among: list[Figure]) -> list[Figure]:
    """Return the published scores to list with a row, preferring those with its `train.limit`."""
    listed = [figure for figure in among if figure.is_listed_with(row.experiment)]
    alike = [figure for figure in listed if figure.table.limit == row.settings.get("train.limit")]
    return alike or [figure for figure in listed if figure.table.limit is None]


def _figures_of(table: FigureTable) -> Iterator[Figure]:
    for method, line in table.methods.items():
        valids = line.valid or [""] * len(line.test)
        for column, test, valid in zip(table.columns, line.test, valids, strict=True):
            if test:
                dataset, _, target = column.partition("/")
                yield Figure(table, method, dataset, target, test, valid)


@dataclass(frozen=True)
class Match:
    """Holds the published score whose recipe is closest to a row's settings."""

    figure: Figure
    departures: list[str]
    """The row's settings that differ from the recipe."""
    gaps: list[str]
    """The folds and searched values of the recipe that the row has not run."""

    @property
    def exact(self) -> bool:
        return not self.departures and not self.gaps


def closest(row: Row, among: list[Figure]) -> Match | None:
    matches = [
        Match(figure, _departures(row, figure), _gaps(row, figure.table))
        for figure in among
        if row.result
        and row.budget is None
        and figure.is_listed_with(row.experiment)
        and (figure.method, figure.table.ensemble) == (row.method, row.ensemble)
        and figure.recipe
        and recipes.settings_of(tuple(figure.recipe))
    ]
    return min(matches, key=lambda match: len(match.departures), default=None)


def _departures(row: Row, figure: Figure) -> list[str]:
    # Saving checkpoints for an ensemble does not change the single model's score.
    free = [] if row.ensemble else ["train.ensemble_every"]
    found = []
    for record in row.candidates:
        choices = [
            describe(record.settings, [key])
            for key, values in figure.table.searched.items()
            if record.settings.get(key) in values
        ]
        found += recipes.departures(record, [*figure.recipe, *choices], free)
    return list(dict.fromkeys(found))


def _gaps(row: Row, table: FigureTable) -> list[str]:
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
