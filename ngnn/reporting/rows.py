"""Groups runs into the rows of a leaderboard. Only seeds and folds are ever averaged."""

import json
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from ngnn.reporting import search
from ngnn.reporting.records import Missing
from ngnn.reporting.search import Candidate, FoldSeed, RecordedRun
from ngnn.runs.identity import canonical
from ngnn.runs.records import Baseline, FoldResult, Record, Score, Scores, baselines_of, mean_scores
from ngnn.settings.reports import ReportSettings, Rule

MAX_VARIANT_KEYS = 4


@dataclass(frozen=True)
class RowResult:
    """Holds the runs, one per fold and seed, that are averaged into a row's score."""

    by_fold_seed: dict[FoldSeed, RecordedRun]
    ensemble: bool = False

    @property
    def runs(self) -> list[FoldResult]:
        return [each.run for each in self.by_fold_seed.values()]

    @property
    def records(self) -> list[Record]:
        return [each.record for each in self.by_fold_seed.values()]

    def scores(self, part: str) -> dict[FoldSeed, float]:
        name = f"{part}_ensemble" if self.ensemble else part
        return {unit: getattr(each.run, name) for unit, each in self.by_fold_seed.items()}

    @property
    def test(self) -> Score:
        return Score.of(list(self.scores("test").values()))

    @property
    def valid(self) -> Score:
        return Score.of(list(self.scores("valid").values()))

    @property
    def all_scores(self) -> Scores | None:
        """The mean of every metric for the single models, even in an ensemble's row."""
        return mean_scores(self.runs)

    @property
    def constant(self) -> float | None:
        """The test score of predicting a constant."""
        scores = self.all_scores
        return scores.constant[self.records[0].metric] if scores else None

    @property
    def baselines(self) -> dict[str, Baseline]:
        return baselines_of(self.runs, self.records[0].metric)

    @property
    def epoch_seconds(self) -> float | None:
        # The median, because the first epoch also compiles kernels.
        medians = [statistics.median(run.epoch_seconds) for run in self.runs if run.epoch_seconds]
        return statistics.fmean(medians) if medians else None


@dataclass
class Row:
    """Holds one row of a leaderboard: the runs that differ only in seed and searched settings."""

    method: str
    budget: str | None
    experiment: str | None
    settings: dict[str, Any]
    """The settings that all of the row's runs have in common."""
    results: dict[Rule, RowResult] = field(default_factory=dict)
    """The result under each rule for choosing searched settings. Empty if no run has finished."""
    candidates: list[Record] = field(default_factory=list)
    """One record for each combination of searched settings that was compared."""
    unfinished: list[Record] = field(default_factory=list)
    """One record for each combination that was left out because it lacks folds or seeds."""
    holes: list[Missing] = field(default_factory=list)
    run_ids: frozenset[str] = frozenset()
    """The ids of all of the row's runs that have a result, whether or not a search chose them."""
    ensemble: bool = False
    variant: str = ""
    """The settings that distinguish this row from others of the same method."""

    @property
    def name(self) -> str:
        return f"{self.method}, ensemble" if self.ensemble else self.method

    @property
    def label(self) -> str:
        return f"{self.name} [{self.variant}]" if self.variant else self.name

    @property
    def result(self) -> RowResult | None:
        """The result under the first rule, or None if no run has finished."""
        return next(iter(self.results.values()), None)

    @property
    def baselines(self) -> dict[str, Baseline]:
        return self.result.baselines if self.result else {}

    @property
    def expected_runs(self) -> int:
        """The number of folds times the number of seeds that are finished or expected."""
        if not self.result:
            return 0
        seeds = {seed for _, seed in self.result.by_fold_seed}
        seeds |= {h.settings["seed"] for h in self.holes if h.settings and "seed" in h.settings}
        return len(seeds) * max(record.num_folds for record in self.result.records)


def build_rows(records: list[Record], holes: list[Missing], options: ReportSettings) -> list[Row]:
    """Group the records and missing runs of one data set into rows."""
    varying = {"seed", *options.search}
    families: dict[tuple[str | None, str], list[Record]] = {}
    for record in records:
        common = _without(record.settings, varying)
        families.setdefault((record.budget, canonical(common)), []).append(record)
    rows = [_row(family, options) for family in families.values()]
    for hole in holes:
        _place(hole, rows, varying)
    _disambiguate(rows)
    return rows + [_ensemble(row) for row in rows if _has_ensemble(row)]


def describe(settings: dict[str, Any], keys: Iterable[str]) -> str:
    """Format the given keys of `settings` as they are typed on the command line."""
    return " ".join(f"{key}={typed(settings[key])}" for key in keys if key in settings)


def typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(typed, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _without(settings: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


def _row(family: list[Record], options: ReportSettings) -> Row:
    by_choice: dict[str, Candidate] = {}
    for record in family:
        runs = by_choice.setdefault(describe(record.settings, options.search), {})
        for run in record.runs:
            runs.setdefault((run.fold, run.seed), RecordedRun(record, run))
    # Sorted, so that ties do not depend on the names of folders.
    everyone = [by_choice[choice] for choice in sorted(by_choice)]
    candidates = search.comparable(everyone)
    return Row(
        method=" / ".join(sorted({record.method for record in family})),
        budget=family[0].budget,
        experiment=family[0].experiment,
        settings=_without(family[0].settings, {"seed", *options.search}),
        results={rule: RowResult(search.choose(candidates, rule)) for rule in options.rules},
        run_ids=frozenset(record.run_id for record in family),
        candidates=[_any_record(runs) for runs in candidates],
        unfinished=[_any_record(runs) for runs in everyone if runs.keys() != candidates[0].keys()],
    )


def _any_record(candidate: Candidate) -> Record:
    return next(iter(candidate.values())).record


def _place(hole: Missing, rows: list[Row], varying: set[str]) -> None:
    """Add a missing run to the row that it belongs to, or to a new row."""
    settings = _without(hole.settings or {}, varying)
    for row in rows:
        known = settings and row.settings
        same = (
            canonical(row.settings) == canonical(settings) if known else row.method == hole.method
        )
        if same and row.budget == hole.budget:
            row.holes.append(hole)
            return
    rows.append(Row(hole.method, hole.budget, hole.experiment, settings, holes=[hole]))


def _disambiguate(rows: list[Row]) -> None:
    by_method: dict[tuple[str, str | None], list[Row]] = {}
    for row in rows:
        by_method.setdefault((row.method, row.budget), []).append(row)
    for namesakes in by_method.values():
        settings = [{"experiment": row.experiment, **row.settings} for row in namesakes]
        for row, variant in zip(namesakes, variants(settings), strict=True):
            row.variant = variant


def variants(settings: Sequence[dict[str, Any]]) -> list[str]:
    """Return a label for each set of settings that shows how it differs from the others."""
    keys, num_more = _distinguishing_keys(settings)
    return [describe(own, keys) + (f" and {num_more} more" if num_more else "") for own in settings]


def _distinguishing_keys(settings: Sequence[dict[str, Any]]) -> tuple[list[str], int]:
    """Return the keys to show in labels, and the number of differing keys that are not shown."""

    def kinds(keys: Sequence[str]) -> int:
        return len({describe(own, keys) for own in settings})

    # Compare a key only where it is present: `schedule.name` already explains a missing `factor`.
    differing = [
        key
        for key in dict.fromkeys(chain(*settings))
        if len({typed(own[key]) for own in settings if key in own}) > 1
    ]
    if len(differing) <= MAX_VARIANT_KEYS:
        return differing, 0
    keys: list[str] = []
    for key in differing:
        if kinds([*keys, key]) > kinds(keys):
            keys.append(key)
    return keys, len(differing) - len(keys)


def _has_ensemble(row: Row) -> bool:
    runs = [run for result in row.results.values() for run in result.runs]
    return bool(runs) and all(None not in (r.valid_ensemble, r.test_ensemble) for r in runs)


def _ensemble(row: Row) -> Row:
    results = {rule: replace(result, ensemble=True) for rule, result in row.results.items()}
    return replace(row, results=results, ensemble=True)
