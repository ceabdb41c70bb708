"""Label columns, read as classes or as values."""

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
EMPTY = {"", "#n/a"}
"""These are missing in any column. `#N/A` is a spreadsheet's own value for that."""
ALSO_NAMES = {"none", "na", "nd", "nt"}
"""Those of `MISSING` that are also in use as the names of classes."""
OPPOSITES = {"no", "false", "negative", "-"}
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
STARTS_LIKE_NUMBER = re.compile(r"\W*\d")


class Labels(NamedTuple):
    target: Target
    y: np.ndarray
    bounds: np.ndarray | None = None
    """As in `Dataset`."""
    left_out: tuple[str, ...] = ()
    """Remarks for the account of the table, such as which labels the settings set aside."""


def from_text(
    column: Column,
    settings: DatasetSettings,
    usual: LabelKind = "auto",
    source: TextTable | None = None,
) -> Labels:
    """Read a column of words or numbers, some of them missing.

    `usual` is the kind that the file's format implies. Other columns of the `source` may give the
    numbers' units, or mark them as bounds.
    """
    kind = kind_of(column.name, settings, usual)
    cells = known_cells(column, settings.missing, numeric=kind == "values")
    if kind != "classes" and MISSING.issuperset(map(str.casefold, cells.values())):
        cells = {}  # nothing was measured
    y, bounds = np.full(len(column.cells), np.nan), np.zeros(len(column.cells), np.int8)
    left_out: tuple[str, ...] = ()
    words = [row for row, cell in cells.items() if not numerals.NUMERAL.fullmatch(cell)]
    # A stray "5 nM" must not turn a column of measurements into classes.
    numeric = _mostly_numbers(cells.values()) or _mostly_numbers(set(cells.values()))
    if kind == "values" or (kind == "auto" and numeric):
        for row in words:
            if not measurements.BOUND.fullmatch(cells[row]):
                raise UserError(
                    f"{column.place(row)}: {cells[row]!r} in column {column.name!r} is not a plain "
                    "number. Correct the cell, name it in dataset.missing if it stands for no "
                    "label, or set dataset.label_kind=classes."
                )
        if words or not set(numerals.read(column, cells, settings.decimal)) <= {0, 1}:
            cells, sides, left_out = measurements.comparable(column, cells, source, settings)
            bounds[list(sides)] = list(sides.values())
    elif words:
        spelling = {cell.casefold(): cell for cell in reversed(cells.values())}
        doubtful = _doubtful(spelling.keys())
        if doubtful and kind_of(column.name, settings) != "classes":
            _ask_if_missing(column, cells, spelling, settings.missing)
        left_out = tuple(
            f"{spelling[word]!r} is a class of {column.name!r}; if it means no label, name it in "
            "dataset.missing"
            for word in doubtful
        )
        number = {word: index for index, word in enumerate(sorted(spelling))}
        y[list(cells)] = [number[cell.casefold()] for cell in cells.values()]
        return Labels(
            Target(column.name, tuple(spelling[word] for word in number)), y, None, left_out
        )
    y[list(cells)] = numerals.read(column, cells, settings.decimal)
    if bounds.any():
        return Labels(Target(column.name), y, bounds, left_out)
    return from_numbers(column.name, y, kind)._replace(left_out=left_out)


def require_any(columns: Sequence[Column], settings: DatasetSettings) -> None:
    """Stops if the user named target columns and none of them holds a label."""
    numeric = {each.name: kind_of(each.name, settings) != "classes" for each in columns}
    if columns and not any(known_cells(c, settings.missing, numeric[c.name]) for c in columns):
        names = " and ".join(repr(column.name) for column in columns)
        subject = f"columns {names} are" if columns[1:] else f"column {names} is"
        raise UserError(
            f"{columns[0].path}: the {subject} empty; every label is missing. Fill in the labels, "
            "or choose another column for dataset.targets."
        )


def _doubtful(classes: Collection[str]) -> list[str]:
    """Lists the classes that could also stand for a missing label."""
    return sorted(word for word in classes if word in _marks(classes))


def _marks(cells: Collection[str]) -> set[str]:
    return MISSING - {"-"} if "+" in cells else MISSING


def _ask_if_missing(
    column: Column, cells: Mapping[int, str], spelling: Mapping[str, str], also_missing: list[str]
) -> None:
    """Stops unless the doubtful words are plainly classes, as in `none`, `mild` and `severe`."""
    doubtful = _doubtful(spelling.keys())
    others = sorted(spelling.keys() - doubtful, key=len)
    if len(others) > 2 and ALSO_NAMES.issuperset(doubtful):
        return
    # Two opposites, such as `active` and `inactive`, leave no room for a third class.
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
    """Lists the words that a run from before version 0.3 took as missing, even among words.

    `names` are that run's classes and categories.
    """
    return sorted(_marks(names) - EMPTY)


def kind_of(target: str, settings: DatasetSettings, usual: LabelKind = "auto") -> LabelKind:
    kind = settings.label_kind
    if isinstance(kind, list):
        kind = kind[[plain(name) for name in settings.targets].index(plain(target))]
    return usual if kind == "auto" else kind


def plain_numbers(column: Column, settings: DatasetSettings) -> tuple[np.ndarray, list[int]]:
    """A column that is no label, with NaN for its gaps; and the rows that hold something else."""
    cells = known_cells(column, settings.missing, numeric=True)
    numbers = {row: cell for row, cell in cells.items() if numerals.NUMERAL.fullmatch(cell)}
    values = np.full(len(column.cells), np.nan)
    values[list(numbers)] = numerals.read(column, numbers, settings.decimal)
    return values, [row for row in cells if row not in numbers]


def comparable_form(cell: str) -> str | float:
    """Equal for `Yes` and `yes`, and for `1` and `1.0`."""
    cell = _tidy(cell)
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else cell.casefold()


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("−", "-").split())


def known_cells(
    column: Column, also_missing: Sequence[str], numeric: bool = False
) -> dict[int, str]:
    """Returns the cells that are not missing, by row.

    A word such as `NA` is missing only among numbers: if the caller knows the column to be
    `numeric`, or if at least half of its other distinct cells are numbers.
    """
    missing = {*EMPTY, *map(comparable_form, also_missing)}
    kept = {cell: _tidy(cell) for cell in set(column.cells) if comparable_form(cell) not in missing}
    marks = _marks(kept)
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
            raise UserError(f"{column.place(row)}: {cell} is no label. Correct or empty the cell.")
    return cells


def _mostly_numbers(cells: Collection[str]) -> bool:
    return 2 * sum(bool(STARTS_LIKE_NUMBER.match(cell)) for cell in cells) >= len(cells)


def from_numbers(name: str, y: np.ndarray, kind: LabelKind, missing: Sequence[str] = ()) -> Labels:
    """Keep a column as values, or renumber it as classes. NaN marks a missing label."""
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
    """A data set's `y`, `targets`, `metric` and `bounds`."""
    columns = [_with_both_classes(column, columns) for column in columns]
    targets = tuple(column.target for column in columns)
    if not any(column.target.classes and not np.isnan(column.y).all() for column in columns):
        targets = tuple(Target(target.name) for target in targets)  # empty columns follow the rest
    y = np.column_stack([np.zeros((rows, 0)), *(column.y for column in columns)])
    bounds = np.zeros(y.shape, np.int8)
    for sides, column in zip(bounds.T, columns, strict=True):
        sides[:] = 0 if column.bounds is None else column.bounds
    return y, targets, usual_metric(targets), bounds if bounds.any() else None


def _with_both_classes(column: Labels, columns: Sequence[Labels]) -> Labels:
    """A column that says only `no` is still binary beside one that says `yes` and `no`."""
    target, y, *_ = column
    for other, *_ in columns if len(target.classes) == 1 else ():
        names = [name.casefold() for name in other.classes]
        if len(names) == 2 and (own := target.classes[0].casefold()) in names:
            return Labels(replace(target, classes=other.classes), y + names.index(own))
    return column


def usual_metric(targets: Sequence[Target]) -> Metric:
    sizes = {len(target.classes) for target in targets}
    if 0 in sizes and len(sizes) > 1:
        return RELATIVE_ERROR
    return "mae" if sizes == {0} else "rocauc" if sizes == {2} else "accuracy"
