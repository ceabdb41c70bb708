"""Formats a leaderboard, and the tables of details that follow it."""

import math
from collections import Counter
from dataclasses import replace

from ngnn.reporting.against import Reference
from ngnn.reporting.boards import Board, Entry, budget_section
from ngnn.reporting.grids import Cell, Table, TableLine
from ngnn.reporting.published import Figure, citation_notes
from ngnn.reporting.records import Missing
from ngnn.reporting.rows import Row, RowResult, describe
from ngnn.reporting.search import RULES
from ngnn.reporting.significance import PairedTest
from ngnn.runs.records import Score, Scores, is_better, is_error, is_percentage, overlap_note
from ngnn.settings.data import RELATIVE_ERROR, Metric, metric_function
from ngnn.settings.reports import ReportSettings, Rule

EMPTY = "–"
PUBLISHED = "Published"
BASELINES = "Baselines"
METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "rocauc": "ROC-AUC",
    "ap": "Average precision",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "spearman": "Spearman's ρ",
    "relative_error": "Error relative to a constant prediction's",
}
EPOCH_RULES = {
    "valid_score": "best validation score",
    "valid_loss": "lowest validation loss",
    "last": "last epoch",
    "held_out_mean": "best held-out epoch (optimistic)",
}


def tables_of(board: Board, options: ReportSettings) -> list[Table]:
    """Return the leaderboard, followed by the tables of details that are not empty."""
    details = [_against(board, reference, options) for reference in board.references]
    details += [_by_target(board), _paired_tests(board, options)]
    details += [_choices(board, options), _holes(board)]
    return [_leaderboard(board, options), *(table for table in details if table.lines)]


def metric_title(metric: Metric) -> str:
    """Return a metric's name for a reader. A user's function goes by its dotted path."""
    return metric_function(metric) or METRICS[metric]


def scale(board: Board) -> str:
    """Return a sentence that names the metric and its unit, with any caveat of the data set."""
    if board.metric is None:
        return "No run has finished."
    unit = "%" if is_percentage(board.metric) else board.dataset.unit
    text = metric_title(board.metric) + (f" in {unit}" if unit else "")
    text += f", {'lower' if is_error(board.metric) else 'higher'} is better."
    if board.metric in ("rocauc", "ap") and len(board.dataset.positive) == 1:
        text += f" The positive class is {next(iter(board.dataset.positive.values()))}."
    return f"{text} Note: {board.dataset.note.rstrip('.')}." if board.dataset.note else text


def score_cell(score: Score, metric: Metric | None, sign: str = "", like: float = 0) -> Cell:
    """Format a score. If it is no percentage, it has the decimals that suit `like` or itself."""
    if not math.isfinite(score.mean):
        return Cell("undefined")
    if metric and not is_percentage(metric):
        factor, digits = 1, max(0, 3 - math.floor(math.log10(abs(like or score.mean) or 1)))
    else:
        factor, digits = 100, 1 if metric == "accuracy" else 2
    text = f"{score.mean * factor:{sign}.{digits}f}"
    if score.std is not None:
        text += f" ± {score.std * factor:.{digits}f}"
    return Cell(text, score.mean * factor)


def is_best(row: Row, board: Board, rule: Rule) -> bool:
    """Return whether a row has the best test score as printed, among several that can compete.

    A row that has finished less of its split than another cannot compete.
    """
    results = [each.results[rule] for each in board.rows if each.result]
    results = [result for result in results if math.isfinite(result.test.mean)]
    if len(results) < 2 or not any(result is row.results.get(rule) for result in results):
        return False

    def finished(result: RowResult) -> float:
        return len({run.fold for run in result.runs}) / result.records[0].num_folds

    def standing(result: RowResult) -> tuple[float, str]:
        return finished(result), _mean_cell(result.test.mean, board.metric).text

    best = min(results, key=lambda result: (-finished(result), board.rank(result.test.mean)))
    return standing(row.results[rule]) == standing(best)


def protocol(entry: Entry, result: RowResult) -> str:
    """Describe how a row was trained and scored, including any departures from its recipe."""
    row, settings, record = entry.row, entry.row.settings, result.records[0]
    kind = "given" if settings.get("dataset.split_column") else settings.get("split.kind", "auto")
    kind = "" if kind == "auto" else f"{kind} "
    folds = "splits of the edges" if settings.get("dataset.level") == "link" else f"{kind}folds"
    select, processes = settings.get("train.select", ""), record.environment.get("processes", 1)
    departures = f" with {' '.join(entry.departures)}" if entry.departures else ""
    running = settings.get("train.norm_statistics") == "running"
    precision = settings.get("precision", "float32")
    examples = f"{settings.get('dataset.level', 'graph')}s"
    parts = [
        row.experiment and row.experiment + departures,
        f"{record.num_folds} {folds}" if record.num_folds > 1 else f"one {kind}split",
        f"trained on {limit:,} {examples}" if (limit := settings.get("train.limit")) else "",
        f"scored on {limit:,} {examples}" if (limit := settings.get("train.eval_limit")) else "",
        f"in pieces of {size:,} copies" if (size := settings.get("engine.piece_size")) else "",
        f"batches split over {processes} processes" if processes > 1 else "",
        f"in {precision}" if precision != "float32" and "precision=" not in departures else "",
        "running norm statistics" if running and "norm_statistics" not in departures else "",
        "validated on the test fold (optimistic)"
        if settings.get("split.validation") == "held_out"
        else "",
        "checkpoint ensemble" if row.ensemble else EPOCH_RULES.get(select, select),
    ]
    return ", ".join(part for part in parts if part)


def _leaderboard(board: Board, options: ReportSettings) -> Table:
    graphs = f"{board.dataset.num_graphs:,} graphs. " if board.dataset.num_graphs > 1 else ""
    table = Table(board.title, graphs + scale(board), notes=_notes(board, options))
    baselines = [name for entry in board.entries for name in entry.row.baselines]
    for entry in board.entries:
        table.add(_line(entry, board, options, baselines), entry.section)
    for figure in board.published:
        line = {"Method": Cell(figure.label), PUBLISHED: figure_cell(figure)}
        line["Validation"] = Cell(figure.valid)
        line["Runs"] = Cell(str(figure.table.runs or ""), figure.table.runs)
        line["Protocol"] = Cell(figure.table.source)
        table.add(line, PUBLISHED)
    return table


def _line(entry: Entry, board: Board, options: ReportSettings, baselines: list[str]) -> TableLine:
    row, result, metric = entry.row, entry.row.result, board.metric
    line = {"Method": Cell(row.label)}
    for rule in options.rules:
        column = f"Test, {rule_name(rule)}" if options.search else "Test"
        cell = score_cell(row.results[rule].test, metric) if result else Cell(EMPTY)
        line[column] = replace(cell, best=is_best(row, board, rule))
    # Papers choose settings by the pooled rule. If that rule is shown, it is the last one.
    distance = entry.distance(row.results[options.rules[-1]]) if result else None
    line[PUBLISHED] = figure_cell(entry.figure) if entry.figure else Cell()
    line["Δ/SE"] = Cell() if distance is None else Cell(f"{distance:+.1f}", distance)
    line["Validation"] = score_cell(result.valid, metric) if result else Cell()
    line |= dict.fromkeys(baselines, Cell())  # fixes the order of the columns in every line
    line |= {name: score_cell(each.test, metric) for name, each in row.baselines.items()}
    line["Constant"] = _mean_cell(result.constant if result else None, metric)
    line["Runs"] = runs_cell(row)
    line["Parameters"] = _parameters(result) if result else Cell()
    seconds = result.epoch_seconds if result else None
    line["s/epoch"] = (
        Cell(f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}", seconds)
        if seconds
        else Cell()
    )
    line["Protocol"] = Cell(protocol(entry, result) if result else "")
    return line


def _mean_cell(mean: float | None, metric: Metric | None) -> Cell:
    return Cell() if mean is None else score_cell(Score(mean=mean, std=None, n=1), metric)


def rule_name(rule: Rule) -> str:
    return rule.replace("_", " ")


def figure_cell(figure: Figure) -> Cell:
    return Cell(figure.marked, figure.score.mean * (100 if figure.table.percent else 1))


def runs_cell(row: Row) -> Cell:
    if not row.result:
        return Cell("failed" if any(hole.error for hole in row.holes) else _status(row.holes[0]), 0)
    done = len(row.result.by_fold_seed)
    if done < row.expected_runs:
        return Cell(f"{done} of {row.expected_runs}", done)
    if row.result.test.n < done:
        return Cell(f"{row.result.test.n} of {done} have a score", row.result.test.n)
    return Cell(f"{done}, search unfinished" if row.holes or row.unfinished else str(done), done)


def _parameters(result: RowResult) -> Cell:
    counts = sorted({record.num_parameters for record in result.records})
    text = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,}–{counts[-1]:,}"
    return Cell(text, counts[-1])


def _notes(board: Board, options: ReportSettings) -> list[str]:
    notes = []
    if options.search and board.metric:
        rules = ". ".join(f"{rule_name(r).capitalize()}: {RULES[r]}" for r in options.rules)
        splits = {entry.row.settings.get("split.validation") for entry in board.entries}
        caveat = ", which for some rows is the test fold" if "held_out" in splits else ""
        notes.append(f"Searched on validation data{caveat}: {', '.join(options.search)}. {rules}.")
    beside = [entry.figure for entry in board.entries if entry.figure]
    if beside:
        sources = "; ".join(dict.fromkeys(figure.table.source for figure in beside))
        ours = f"our {rule_name(options.rules[-1])} mean" if options.search else "our mean"
        notes.append(
            f"Published: {sources}. Δ/SE is {ours} minus the published one, in standard errors "
            "of that difference, where both have a spread."
        )
    notes += citation_notes([*beside, *board.published])
    notes += [figure.table.note for figure in [*beside, *board.published] if figure.table.note]
    for entry in board.entries:
        if entry.row.result and (overlap := overlap_note(entry.row.result.runs)):
            notes.append(f"{entry.row.label}: {overlap}")
        scores = _single_models_scores(entry.row)
        if scores and (verdict := scores.against_constant(str(board.metric))):
            notes.append(f"{entry.row.label} is {verdict} a constant prediction.")
        notes += [
            f"{name} beats {entry.row.label} on the same folds."
            for name, baseline in entry.row.baselines.items()
            if (result := entry.row.result)
            and is_better(baseline.test.mean, result.test.mean, str(board.metric))
        ]
        if (match := entry.match) and not match.exact:
            reason = (
                f"departs from the recipe in {', '.join(match.departures)}"
                if match.departures
                else f"has not run {' and '.join(match.gaps)}"
            )
            notes.append(f"{entry.row.label} has no published figure beside it: it {reason}.")
    for reference in board.references:
        if not reference.tests(board.rows):
            reason = "there is no other row" if reference.row else reference.obstacle
            notes.append(f"Nothing is tested against {reference.name}, because {reason}.")
    return list(dict.fromkeys(notes))


def _single_models_scores(row: Row) -> Scores | None:
    return row.result.all_scores if row.result and not row.ensemble else None


def _by_target(board: Board) -> Table:
    table = Table("Each target", "Mean scores, with errors in the target's own unit.")
    for entry in board.entries:
        scores = _single_models_scores(entry.row)
        for name, own in scores.targets.items() if scores else ():
            line = {"Method": Cell(entry.row.label), "Target": Cell(name)}
            parts = {"Test": own.test, "Validation": own.valid, "Constant": own.constant}
            if (metric := board.metric) == RELATIVE_ERROR:  # show each target's own metric
                metric = "mae" if "mae" in own.test else "rocauc"
                metric = metric if metric in own.test else "accuracy"
                line["Metric"] = Cell(METRICS[metric])
            for column, part in parts.items():
                line[column] = _mean_cell(part[str(metric)], metric)
            table.add(line, budget_section(entry.row))
    return table


def _paired_tests(board: Board, options: ReportSettings) -> Table:
    rule = f" under the {rule_name(options.rules[0])} choice" if options.search else ""
    table = Table(
        "With subgraphs against without",
        f"Test scores{rule}; two-sided paired t-test. Folds share training graphs, so p is on "
        "the low side.",
    )
    for nested, plain, test in board.comparisons():
        line = {"Method": Cell(nested.label), "Against": Cell(plain.label)}
        table.add(line | _test_cells(test, board), budget_section(nested))
    return table


def _against(board: Board, reference: Reference, options: ReportSettings) -> Table:
    if (other := reference.row) is None:
        return Table("")
    name = f"{other.label} ({other.budget})" if other.budget else other.label
    rule = f" under the {rule_name(options.rules[0])} choice" if options.search else ""
    table = Table(
        f"Against {name}",
        f"Each row's test score{rule} minus that of {name}, paired by seed and fold, as mean ± "
        f"standard deviation. {scale(board)} The p-values are those of two-sided paired t-tests, "
        "not corrected for multiple comparisons.",
    )
    outcomes = reference.tests(board.rows)
    like = other.result.test.mean if other.result and math.isfinite(other.result.test.mean) else 0
    if any(each.test and each.test.over == "folds" for each in outcomes):
        table.notes.append(
            "Each fold's seeds are averaged first. Folds overlap in their training graphs, so p "
            "is on the low side."
        )
    for each in outcomes:
        line = {"Method": Cell(each.row.label)} | _test_cells(each.test, board, like)
        table.add(line, budget_section(each.row))
        if each.obstacle:
            table.notes.append(f"{each.row.label} is not tested, because {each.obstacle}.")
    return table


def _test_cells(test: PairedTest | None, board: Board, like: float = 0) -> TableLine:
    if test is None:
        return {"Difference": Cell(EMPTY), "Pairs": Cell(EMPTY), "p": Cell("no test")}
    p = test.p_value
    return {
        "Difference": score_cell(test.difference, board.metric, sign="+", like=like),
        "Pairs": Cell(f"{test.difference.n} {test.over}", test.difference.n),
        "p": Cell("no spread" if p is None else f"{p:.3f}" if p >= 1e-3 else "< 0.001", p),
    }


def _choices(board: Board, options: ReportSettings) -> Table:
    table = Table("Chosen settings", "With the number of runs that took each.")
    for entry in board.entries:
        row = entry.row
        if options.search and row.result and not row.ensemble:
            line = {"Method": Cell(row.label)}
            line["Tried"] = Cell(str(len(row.candidates)), len(row.candidates))
            for rule, result in row.results.items():
                counts = Counter(describe(r.settings, options.search) for r in result.records)
                chosen = "; ".join(f"{choice} ({n})" for choice, n in counts.most_common())
                line[rule_name(rule).capitalize()] = Cell(chosen)
            table.add(line, budget_section(row))
    return table


def _status(hole: Missing) -> str:
    if hole.error:
        return f"failed at {hole.error}"
    return "not finished" if hole.started else "not run"


def _holes(board: Board) -> Table:
    table = Table("Holes")
    for entry in board.entries:
        row = entry.row
        if row.ensemble:
            continue
        counts = Counter((_status(hole), hole.command) for hole in row.holes)
        for (status, command), count in counts.items():
            status += f" ({count} jobs)" if count > 1 else ""
            line = {"Method": Cell(row.label), "Status": Cell(status), "Command": Cell(command)}
            table.add(line, budget_section(row))
        for record in row.unfinished:
            choice = describe(
                record.settings, [k for k in record.settings if k not in {*row.settings, "seed"}]
            )
            status = f"left out of the search until its folds and seeds are done: {choice}"
            table.add({"Method": Cell(row.label), "Status": Cell(status)}, budget_section(row))
    return table
