"""Label columns: classes or values, and the metric that suits them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ngnn.config.data import LabelKind, Metric
from ngnn.data.dataset import Dataset, Target
from ngnn.data.text import NUMBER, Column, position
from ngnn.errors import UserError

Labels = tuple[Target, np.ndarray]

BINARY = ("0", "1")
MAX_INFERRED_CLASSES = 10
MISSING = {"", "na", "n/a", "n.a.", "n.d.", "#n/a", "nan", "null", "-", "–", "—", "?"}
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
STARTS_LIKE_NUMBER = re.compile(r"\W*\d")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def from_text(column: Column, kind: LabelKind) -> Labels:
    """Read a column of words or numbers, some of them missing."""
    missing = MISSING - {"-"} if "+" in column.cells else MISSING
    cells = {
        row: " ".join(cell.replace("−", "-").split())
        for row, cell in enumerate(column.cells)
        if cell.casefold() not in missing
    }
    for row, cell in cells.items():
        if SPREADSHEET_ERROR.fullmatch(cell):
            raise UserError(f"{column.place(row)}: {cell} is no label. Correct or empty the cell.")
    y = np.full(len(column.cells), np.nan)
    words = [row for row, cell in cells.items() if not NUMBER.fullmatch(cell)]
    if not words:
        y[list(cells)] = _numbers(column, cells)
        return from_numbers(column.name, y, kind)
    # A stray ">10" or "5 nM" must not turn a column of measurements into classes.
    numeric = _mostly_numbers(cells.values()) or _mostly_numbers(set(cells.values()))
    if kind == "values" or (kind == "auto" and numeric):
        raise UserError(
            f"{column.place(words[0])}: {cells[words[0]]!r} in column {column.name!r} is not a "
            "plain number. Correct or empty the cell, or set dataset.label_kind=classes."
        )
    spelling = {cell.casefold(): cell for cell in reversed(cells.values())}
    number = {word: index for index, word in enumerate(sorted(spelling))}
    y[list(cells)] = [number[cell.casefold()] for cell in cells.values()]
    return Target(column.name, tuple(spelling[word] for word in number)), y


def _mostly_numbers(cells: Collection[str]) -> bool:
    return 2 * sum(bool(STARTS_LIKE_NUMBER.match(cell)) for cell in cells) >= len(cells)


def _numbers(column: Column, cells: dict[int, str]) -> list[float]:
    commas, points = ([row for row, cell in cells.items() if mark in cell] for mark in ",.")
    # Where semicolons separate the cells, it is the point that groups thousands.
    grouped, plain = (points, "1234,5") if column.separator == ";" else (commas, "1234.5")
    if (commas and points) or (
        grouped and all(MAYBE_THOUSANDS.fullmatch(cells[row]) for row in grouped)
    ):
        raise UserError(
            f"{column.place(grouped[0])}: the mark in {cells[grouped[0]]!r} could stand for "
            f"decimals or thousands. Write all of column {column.name!r} like {plain}."
        )
    numbers = [float(cell.replace(",", ".")) for cell in cells.values()]
    for row, number in zip(cells, numbers, strict=True):
        if abs(number) > np.finfo(np.float32).max.item():
            raise UserError(f"{column.place(row)}: {cells[row]} is too large. Rescale the column.")
    return numbers


def from_numbers(name: str, y: np.ndarray, kind: LabelKind) -> Labels:
    """Keep a column as values, or renumber it as classes. NaN marks a missing label."""
    known = ~np.isnan(y)
    distinct, number = np.unique(y[known], return_inverse=True)
    few_whole = len(distinct) <= MAX_INFERRED_CLASSES and np.all(distinct % 1 == 0)
    if kind == "values" or (kind == "auto" and not few_whole):
        return Target(name), y
    if set(distinct) <= {0, 1}:  # still two classes if one of them never occurs
        return Target(name, BINARY), y
    classes = np.full(len(y), np.nan)
    classes[known] = number
    return Target(name, tuple(f"{value:.15g}" for value in distinct)), classes


def table(columns: Sequence[Labels], rows: int) -> tuple[np.ndarray, tuple[Target, ...], Metric]:
    """A data set's `y`, `targets` and `metric`."""
    columns = [_with_both_classes(column, columns) for column in columns]
    targets = tuple(target for target, _ in columns)
    if not any(target.classes and not np.isnan(y).all() for target, y in columns):
        targets = tuple(Target(target.name) for target in targets)  # empty columns follow the rest
    y = np.column_stack([np.zeros((rows, 0)), *(values for _, values in columns)])
    return y, targets, _usual_metric(targets)


def _with_both_classes(column: Labels, columns: Sequence[Labels]) -> Labels:
    """A column that says only `no` is still binary beside one that says `yes` and `no`."""
    target, y = column
    for other, _ in columns if len(target.classes) == 1 else ():
        names = [name.casefold() for name in other.classes]
        if len(names) == 2 and (own := target.classes[0].casefold()) in names:
            return replace(target, classes=other.classes), y + names.index(own)
    return column


def _usual_metric(targets: Sequence[Target]) -> Metric:
    sizes = {len(target.classes) for target in targets}
    if sizes == {0}:
        return "mae"
    return "rocauc" if sizes == {2} and len(targets) > 1 else "accuracy"


def select(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Keep the named targets, or all if none is named."""
    if not names:
        return dataset
    known = [target.name for target in dataset.targets]
    chosen = list(dict.fromkeys(position(name, known, dataset.name) for name in names))
    targets = tuple(dataset.targets[index] for index in chosen)
    # Columns of several kinds had no metric in common; the chosen ones may.
    alike = len({len(target.classes) for target in dataset.targets}) == 1
    metric = dataset.metric if alike else _usual_metric(targets)
    return replace(dataset, y=dataset.y[:, chosen], targets=targets, metric=metric)


def with_metric(dataset: Dataset, metric: Metric | None) -> Dataset:
    """Set the metric, or keep the data set's own, provided that it can score every target."""
    if len({bool(target.classes) for target in dataset.targets}) > 1:
        raise UserError(
            f"No one metric scores both classes and values: {describe(dataset)}. Train on each "
            "kind separately with dataset.targets, or make them one kind with dataset.label_kind."
        )
    metric = metric or dataset.metric
    for target in dataset.targets:
        suitable = {0: ("mae", "rmse"), 2: ("accuracy", "rocauc", "ap")}.get(
            len(target.classes), ("accuracy",)
        )
        if metric not in suitable:
            raise UserError(
                f"dataset.metric={metric} cannot score {target.name!r}. "
                f"Use {' or '.join(suitable)}."
            )
    return replace(dataset, metric=metric)


def describe(dataset: Dataset) -> str:
    """How the labels were understood, so that a wrong guess is seen at once."""
    return "; ".join(map(_describe, dataset.targets, dataset.y.T)) or "no labels"


def _describe(target: Target, y: np.ndarray) -> str:
    holds = "real values"
    if target.classes:
        shown = [*target.classes[:10], "…"] if len(target.classes) > 10 else target.classes
        holds = f"{len(target.classes)} classes ({', '.join(shown)})"
    return f"{target.name!r} holds {holds}, {np.isnan(y).sum()} of {len(y)} missing"
