"""Builds one leaderboard for each data set, with its published scores and paired tests."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from ngnn.reporting import published, recipes
from ngnn.reporting.against import Reference, find_references
from ngnn.reporting.published import Figure, Match
from ngnn.reporting.records import Missing
from ngnn.reporting.rows import Row, RowResult, build_rows
from ngnn.reporting.significance import PairedTest, paired_test, standard_errors_apart
from ngnn.runs.records import DatasetInfo, Record, is_error
from ngnn.settings.data import Metric
from ngnn.settings.reports import ReportSettings

FULL_RECIPE = "Full recipe"
OWN_SETTINGS = "Own settings"


def budget_section(row: Row) -> str:
    return "" if row.budget is None else f"Smaller budget: {row.budget}"


@dataclass(frozen=True)
class Entry:
    """Holds a leaderboard's row, its section, and the published score that it compares with."""

    row: Row
    match: Match | None
    section: str
    departures: Sequence[str] = ()
    """The settings in which it differs from its recipe."""

    @property
    def figure(self) -> Figure | None:
        """The published score, if the row followed its recipe exactly."""
        return self.match.figure if self.match and self.match.exact else None

    def distance(self, ours: RowResult) -> float | None:
        """Return our mean minus the published mean, in standard errors."""
        figure = self.figure
        return standard_errors_apart(ours.scores("test"), figure.score) if figure else None


@dataclass
class Board:
    """Holds the leaderboard of one data set and metric."""

    dataset: DatasetInfo
    metric: Metric | None
    """None if no run on the data set has finished."""
    title: str
    entries: list[Entry] = field(default_factory=list)
    """The rows, sorted by section and then from best to worst."""
    published: list[Figure] = field(default_factory=list)
    """The published scores for the same experiments that match none of our rows."""
    references: list[Reference] = field(default_factory=list)
    """What each entry of `report.against` names on this leaderboard."""

    @property
    def rows(self) -> list[Row]:
        return [entry.row for entry in self.entries]

    def rank(self, mean: float | None) -> float:
        """Return a sort key that puts the best score first and a missing one last."""
        if mean is None or math.isnan(mean):
            return math.inf
        return mean if self.metric and is_error(self.metric) else -mean

    def comparisons(self) -> Iterator[tuple[Row, Row, PairedTest]]:
        """Yield each subgraph model with its plain base GNN and a paired test of the two."""
        rows = self.rows
        for nested in rows:
            plains = [plain for plain in rows if _is_baseline(plain, nested)]
            if nested.result and plains:
                plain = min(plains, key=lambda plain: _dissimilarity(plain, nested))
                assert plain.result
                if test := paired_test(nested.result.scores("test"), plain.result.scores("test")):
                    yield nested, plain, test


def build_boards(
    records: Sequence[Record], holes: Sequence[Missing], options: ReportSettings
) -> list[Board]:
    by_data: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        key = (record.dataset.name, record.dataset.fingerprint, record.metric, record.dataset.unit)
        by_data.setdefault(key, []).append(record)
    parts = [_DatasetRuns(group[0].dataset, group) for group in by_data.values()]
    for hole in holes:
        _group_for(hole, parts).holes.append(hole)

    boards = [_board(part, options) for part in parts]
    _disambiguate(boards)
    for name in options.against:
        references = find_references(name, [board.rows for board in boards])
        for board, reference in zip(boards, references, strict=True):
            board.references.append(reference)
    return sorted(boards, key=lambda board: (board.metric is None, board.title))


def _disambiguate(boards: list[Board]) -> None:
    for title in {board.title for board in boards}:
        namesakes = [board for board in boards if board.title == title]
        if len({board.dataset.fingerprint for board in namesakes}) > 1:
            for board in namesakes:
                board.title += f" (data {board.dataset.fingerprint[:8]})"
        if len({board.metric for board in namesakes} - {None}) > 1:
            for board in namesakes:
                board.title += f" ({board.metric})"


@dataclass
class _DatasetRuns:
    dataset: DatasetInfo
    records: list[Record]
    holes: list[Missing] = field(default_factory=list)


def _group_for(hole: Missing, parts: list[_DatasetRuns]) -> _DatasetRuns:
    targets = _chosen_targets(hole)
    for part in parts:
        data = part.dataset
        same_data = not data.fingerprint or hole.fingerprint in ("", data.fingerprint)
        if same_data and data.name == hole.dataset and targets in ([], data.targets):
            return part
    data = DatasetInfo(
        name=hole.dataset, num_graphs=0, fingerprint=hole.fingerprint, targets=targets
    )
    parts.append(_DatasetRuns(data, []))
    return parts[-1]


def _chosen_targets(hole: Missing) -> list[str]:
    return list(hole.targets or (hole.settings or {}).get("dataset.targets") or ())


def _board(part: _DatasetRuns, options: ReportSettings) -> Board:
    dataset = part.dataset
    rows = build_rows(part.records, part.holes, options)
    chosen = not part.records or part.records[0].settings.get("dataset.targets")
    title = (
        f"{dataset.name}: {', '.join(dataset.targets)}"
        if chosen and dataset.targets
        else dataset.name
    )
    board = Board(dataset, part.records[0].metric if part.records else None, title)

    own_metric = any(record.settings.get("dataset.metric") for record in part.records)
    figures = [] if own_metric else published.figures_for(dataset.name, dataset.targets)
    board.entries = sorted(
        (_entry(row, figures, options) for row in rows),
        key=lambda entry: (
            entry.section,
            board.rank(entry.row.result.test.mean if entry.row.result else None),
            entry.row.label,
        ),
    )
    if not options.published:  # their recipes have still decided each row's section
        board.entries = [replace(entry, match=None) for entry in board.entries]
        return board
    beside = [entry.figure for entry in board.entries]
    listed = [figure for row in rows for figure in published.listed_for(row, figures)]
    board.published = sorted(
        (figure for figure in figures if figure in listed and figure not in beside),
        key=lambda figure: -figure.score.mean if figure.table.percent else figure.score.mean,
    )
    return board


def _entry(row: Row, figures: list[Figure], options: ReportSettings) -> Entry:
    match = published.closest(row, figures)
    if section := budget_section(row):
        return Entry(row, match, section)
    if row.experiment is None:
        return Entry(row, match, OWN_SETTINGS)
    departures = match.departures if match else _departures(row, figures, options.search)
    return Entry(row, match, OWN_SETTINGS if departures else FULL_RECIPE, departures)


def _departures(row: Row, figures: list[Figure], searched: list[str]) -> list[str]:
    """Return how a row that has no published score differs from its experiment's recipe."""
    jobs: Sequence[Record | Missing] = row.candidates or [h for h in row.holes if h.settings][:1]
    listed = published.listed_for(row, figures)
    on_fewer = next(
        (f.table.common.split() + f.table.on_fewer_graphs for f in listed if f.table.limit), []
    )
    found = [
        recipes.departures(
            job, recipes.own_recipe(job.settings or {}, str(row.experiment), searched) + on_fewer
        )
        for job in jobs
    ]
    return list(dict.fromkeys(chain(*found)))


def _is_baseline(plain: Row, nested: Row) -> bool:
    """Return whether `plain` is `nested`'s base GNN without subgraphs, on the same splits."""
    base, other = plain.settings, nested.settings
    is_plain = (
        base.get("policy.name") == "none" and base.get("aggregation.name", "nested") == "nested"
    )
    if not is_plain or other.get("policy.name") == "none":
        return False
    keys = [key for key in base | other if key.startswith(("split.", "train.limit"))]
    keys += ["gnn.name", "gnn.virtual_node", "train.eval_limit", "train.select"]
    return (
        plain.result is not None
        and (plain.budget, plain.ensemble) == (nested.budget, nested.ensemble)
        and all((base.get(key) or None) == (other.get(key) or None) for key in keys)
    )


def _dissimilarity(plain: Row, nested: Row) -> tuple[int, int]:
    """Return the number of settings in which the rows differ, and their difference in depth."""
    depth = _depth(nested)
    theirs = nested.settings | {"gnn.layers": depth}
    differences = sum(theirs.get(key, value) != value for key, value in plain.settings.items())
    return differences, abs(_depth(plain) - depth)


def _depth(row: Row) -> int:
    return sum(row.settings.get(key) or 0 for key in ("gnn.layers", "aggregation.outer_layers"))
