"""Turns a table's label columns into classes or regression values."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ngnn.data.dataset import Target
from ngnn.data.tabular import measurements, numerals
from ngnn.data.tabular.numerals import MISSING
from ngnn.data.tabular.text import NUMBER, Column, TextTable, plain
from ngnn.errors import UserError
from ngnn.settings.data import RELATIVE_ERROR, DatasetSettings, LabelKind, Metric

BINARY = ("0", "1")
MOST_DOUBTFUL_CLASSES = 10
"""A column of whole numbers with at most this many distinct values may hold classes."""
EMPTY = {"", "#n/a"}
"""Cells that are missing in any column. `#N/A` is how spreadsheets write a missing value."""
ALSO_NAMES = {"none", "na", "nd", "nt"}
"""The markers in `MISSING` that are also common names of classes."""
OPPOSITES = {"no", "false", "negative", "-"}
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
STARTS_LIKE_NUMBER = re.compile(r"\W*\d")


class Labels(NamedTuple):
    """Holds one target and its labels. `y` and `bounds` are one column of those in `Dataset`."""

    target: Target
    y: np.ndarray
    bounds: np.ndarray | None = None
    remarks: tuple[str, ...] = ()
    """Notes for the run's summary of its data, such as which labels the settings excluded."""


def from_text(
    column: Column,
    settings: DatasetSettings,
    usual: LabelKind = "auto",
    source: TextTable | None = None,
) -> Labels:
    """Read a column of words or numbers as one target's labels.

    Args:
        column: The cells, some of which may be missing.
        settings: The user's choices, such as `label_kind`, `missing` and `decimal`.
        usual: The kind of label to assume if the settings leave it open.
        source: The whole table. Its other columns may give units, or mark values as bounds.
    """
    kind = kind_of(column.name, settings, usual)
    cells = known_cells(column, settings.missing, numeric=kind == "values")
    if kind != "classes" and MISSING.issuperset(map(str.casefold, cells.values())):
        cells = {}  # nothing was measured
    y, bounds = np.full(len(column.cells), np.nan), np.zeros(len(column.cells), np.int8)
    remarks: tuple[str, ...] = ()
    words = [row for row, cell in cells.items() if not numerals.NUMERAL.fullmatch(cell)]
    # A stray "5 nM" must not turn a column of measurements into classes.
    numeric = _mostly_numbers(cells.values()) or _mostly_numbers(set(cells.values()))
    if kind == "values" or (kind == "auto" and numeric):
        for row in words:
            if not measurements.BOUND.fullmatch(cells[row]):
                raise UserError(
                    f"{column.place(row)}: {cells[row]!r} in column {column.name!r} is not a plain "
                    "number. Correct the cell, add it to dataset.missing if it marks a missing "
                    "label, or set dataset.label_kind=classes."
                )
        if words or not set(numerals.read(column, cells, settings.decimal)) <= {0, 1}:
            cells, directions, remarks = measurements.clean(column, cells, source, settings)
            bounds[list(directions)] = list(directions.values())
    elif words:
        spelling = {cell.casefold(): cell for cell in reversed(cells.values())}
        doubtful = _doubtful_classes(spelling.keys())
        if doubtful and kind_of(column.name, settings) != "classes":
            _require_clear_classes(column, cells, spelling, settings.missing)
        remarks = tuple(
            f"{spelling[word]!r} is a class of {column.name!r}; if it marks a missing label, add "
            "it to dataset.missing"
            for word in doubtful
        )
        number = {word: index for index, word in enumerate(sorted(spelling))}
        y[list(cells)] = [number[cell.casefold()] for cell in cells.values()]
        return Labels(
            Target(column.name, tuple(spelling[word] for word in number)), y, None, remarks
        )
    y[list(cells)] = numerals.read(column, cells, settings.decimal)
    if bounds.any():
        return Labels(Target(column.name), y, bounds, remarks)
    return from_numbers(column.name, y, kind)._replace(remarks=remarks)


def require_any(columns: Sequence[Column], settings: DatasetSettings) -> None:
    """Raise an error if there are target columns and all their labels are missing."""
    numeric = {each.name: kind_of(each.name, settings) != "classes" for each in columns}
    if columns and not any(known_cells(c, settings.missing, numeric[c.name]) for c in columns):
        names = " and ".join(repr(column.name) for column in columns)
        subject = f"columns {names} are" if columns[1:] else f"column {names} is"
        raise UserError(
            f"{columns[0].path}: the {subject} empty; every label is missing. Fill in the labels, "
            "or choose another column for dataset.targets."
        )


def _doubtful_classes(classes: Collection[str]) -> list[str]:
    """Return the class names that could also mean a missing label."""
    return sorted(word for word in classes if word in _missing_markers(classes))


def _missing_markers(cells: Collection[str]) -> set[str]:
    """Return the markers of a missing value. In a column that also has `+`, `-` is a class."""
    return MISSING - {"-"} if "+" in cells else MISSING


def _require_clear_classes(
    column: Column, cells: Mapping[int, str], spelling: Mapping[str, str], also_missing: list[str]
) -> None:
    """Raise an error unless the doubtful words are clearly classes, like `none` beside `mild`."""
    doubtful = _doubtful_classes(spelling.keys())
    others = sorted(spelling.keys() - doubtful, key=len)
    if len(others) > 2 and ALSO_NAMES.issuperset(doubtful):
        return
    # Beside two opposites, such as `active` and `inactive`, `none` is unlikely to be a class.
    graded = len(others) == 2 and OPPOSITES.isdisjoint(others) and others[0] not in others[1]
    if graded and doubtful == ["none"]:
        return
    row = next(row for row, cell in cells.items() if cell.casefold() in doubtful)
    words = ",".join(map(repr, [*also_missing, *(spelling[word] for word in doubtful)]))
    raise UserError(
        f"{column.place(row)}: {cells[row]!r} in column {column.name!r} may be a class or a "
        f'missing label. Add "dataset.missing=[{words}]" if it is missing, or '
        "dataset.label_kind=classes if it is a class."
    )


def missing_in_old_run(names: Collection[str]) -> list[str]:
    """Return the words that runs before version 0.3 treated as missing, even in a column of words.

    `names` are that run's classes and categories.
    """
    return sorted(_missing_markers(names) - EMPTY)


def kind_of(target: str, settings: DatasetSettings, usual: LabelKind = "auto") -> LabelKind:
    """Return the target's `dataset.label_kind`, or `usual` if that is `auto`."""
    kind = settings.label_kind
    if isinstance(kind, list):
        kind = kind[[plain(name) for name in settings.targets].index(plain(target))]
    return usual if kind == "auto" else kind


def plain_numbers(column: Column, settings: DatasetSettings) -> tuple[np.ndarray, list[int]]:
    """Parse a feature column. Return its values, NaN where missing, and its non-numeric rows."""
    cells = known_cells(column, settings.missing, numeric=True)
    numbers = {row: cell for row, cell in cells.items() if numerals.NUMERAL.fullmatch(cell)}
    values = np.full(len(column.cells), np.nan)
    values[list(numbers)] = numerals.read(column, numbers, settings.decimal)
    return values, [row for row in cells if row not in numbers]


def comparable_form(cell: str) -> str | float:
    """Normalise a cell for comparison, so that `Yes` equals `yes` and `1` equals `1.0`."""
    cell = _tidy(cell)
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else cell.casefold()


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("−", "-").split())


def known_cells(
    column: Column, also_missing: Sequence[str], numeric: bool = False
) -> dict[int, str]:
    """Return the cells that are not missing, by row.

    A marker such as `NA` counts as missing only in a numeric column: one that the caller declares
    `numeric`, or in which at least half of the other distinct cells are numbers.
    """
    missing = {*EMPTY, *map(comparable_form, also_missing)}
    kept = {cell: _tidy(cell) for cell in set(column.cells) if comparable_form(cell) not in missing}
    marks = _missing_markers(kept)
    others = {cell: tidy for cell, tidy in kept.items() if tidy.casefold() not in marks}
    numbers = sum(
        bool(numerals.NUMERAL.fullmatch(cell) or measurements.BOUND.fullmatch(cell))
        for cell in others.values()
    )
    if numeric or 2 * numbers >= max(len(others), 1):
        kept = others
    cells = {row: kept[cell] for row, cell in enumerate(column.cells) if cell in kept}
    for row, cell in cells.items():
        if SPREADSHEET_ERROR.fullmatch(cell):
            raise UserError(f"{column.place(row)}: {cell} is a formula error. Correct or empty it.")
    return cells


def _mostly_numbers(cells: Collection[str]) -> bool:
    return 2 * sum(bool(STARTS_LIKE_NUMBER.match(cell)) for cell in cells) >= len(cells)


def from_numbers(name: str, y: np.ndarray, kind: LabelKind, missing: Sequence[str] = ()) -> Labels:
    """Read numbers as regression values, or renumber them as classes. NaN is a missing label."""
    marks = [mark for mark in map(comparable_form, missing) if isinstance(mark, float)]
    y = np.where(np.isin(y, [*marks, *np.array(marks, np.float32)]), np.nan, y)
    known = ~np.isnan(y)
    distinct, number = np.unique(y[known], return_inverse=True)
    few_whole = len(distinct) <= MOST_DOUBTFUL_CLASSES and np.all(distinct % 1 == 0)
    if kind == "values" or (kind == "auto" and not few_whole):
        return Labels(Target(name), y)
    names = tuple(f"{value:.15g}" for value in distinct)
    if kind == "auto" and len(names) > 2:
        raise UserError(
            f"{name!r} holds only the whole numbers {', '.join(names)}, which may be classes or "
            "a score. Set dataset.label_kind=classes or dataset.label_kind=values, or "
            "give a list with one kind for each of dataset.targets."
        )
    if set(distinct) <= {0, 1}:  # still two classes if one of them never occurs
        return Labels(Target(name, BINARY), y)
    classes = np.full(len(y), np.nan)
    classes[known] = number
    return Labels(Target(name, names), classes)


def table(
    columns: Sequence[Labels], rows: int
) -> tuple[np.ndarray, tuple[Target, ...], Metric, np.ndarray | None]:
    """Combine label columns into a data set's `y`, `targets`, `metric` and `bounds`."""
    columns = [_with_both_classes(column, columns) for column in columns]
    targets = tuple(column.target for column in columns)
    if not any(column.target.classes and not np.isnan(column.y).all() for column in columns):
        targets = tuple(Target(target.name) for target in targets)  # an empty column has no classes
    y = np.column_stack([np.zeros((rows, 0)), *(column.y for column in columns)])
    bounds = np.zeros(y.shape, np.int8)
    for directions, column in zip(bounds.T, columns, strict=True):
        directions[:] = 0 if column.bounds is None else column.bounds
    return y, targets, usual_metric(targets), bounds if bounds.any() else None


def _with_both_classes(column: Labels, columns: Sequence[Labels]) -> Labels:
    """Make a column that holds only `no` binary, if another column has both `yes` and `no`."""
    target, y, *_ = column
    for other, *_ in columns if len(target.classes) == 1 else ():
        names = [name.casefold() for name in other.classes]
        if len(names) == 2 and (own := target.classes[0].casefold()) in names:
            return Labels(replace(target, classes=other.classes), y + names.index(own))
    return column


def usual_metric(targets: Sequence[Target]) -> Metric:
    """Return the default metric for these targets."""
    sizes = {len(target.classes) for target in targets}
    if 0 in sizes and len(sizes) > 1:
        return RELATIVE_ERROR
    return "mae" if sizes == {0} else "rocauc" if sizes == {2} else "accuracy"
