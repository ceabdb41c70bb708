"""Parses a table's columns into numeric and categorical features.

Nothing is standardised here: each fold does that with its own training statistics.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ngnn.data.graphs import Features
from ngnn.data.tabular import labels, numerals
from ngnn.data.tabular.text import Column, column_index, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

MOST_COLUMNS_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Attribute:
    """Holds one column of a table, parsed as numbers or, if `categories` is set, as categories."""

    column: Column
    values: np.ndarray
    """Each row's number, or its index in `categories`. It is NaN where the cell is missing."""
    categories: list[str] | None = None

    @classmethod
    def of(
        cls, column: Column, settings: DatasetSettings, categorical: bool | None = None
    ) -> Attribute:
        """Parse a column.

        Unless `categorical` decides, the column is categorical if `dataset.categorical` names it or
        if most of its distinct cells are not numbers.
        """
        first = {cell: row for row, cell in reversed(list(enumerate(column.cells)))}
        distinct = column.take(sorted(first.values()))
        known = labels.known_cells(distinct, settings.missing, numeric=categorical is False)
        words = [row for row, cell in known.items() if not numerals.NUMERAL.fullmatch(cell)]
        hint = "" if categorical is False else ", or name the column in dataset.categorical"
        if categorical is None:
            named = plain(column.name) in map(plain, settings.categorical)
            categorical = named or 2 * len(words) > len(known)
        categories, values = None, np.full(len(first), np.nan)
        if categorical:
            categories = sorted({cell.casefold() for cell in known.values()})
            number = {name: code for code, name in enumerate(categories)}
            values[list(known)] = [number[cell.casefold()] for cell in known.values()]
        elif words:
            raise UserError(
                f"{distinct.place(words[0])}: {known[words[0]]!r} in column {column.name!r} is not "
                f"a number. Correct or empty the cell{hint}."
            )
        else:
            values[list(known)] = numerals.read(distinct, known, settings.decimal)
        place = {cell: row for row, cell in enumerate(distinct.cells)}
        return cls(column, values[[place[cell] for cell in column.cells]] + 0.0, categories)

    def spread(self, nodes: np.ndarray, size: int) -> Attribute:
        """Expand to `size` nodes: row i goes to `nodes[i]`, and the other nodes are missing."""
        rows = np.full(size, -1)
        rows[nodes] = np.arange(len(nodes))
        values = np.where(rows < 0, np.nan, self.values[rows])
        return Attribute(self.column.take(rows), values, self.categories)

    @property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def vocabulary(self) -> list[str]:
        """The names of the categories. Missing cells form a category of their own, the last."""
        return [*(self.categories or ()), *[""] * bool(self.gaps.any())]


ColumnLayout = dict[str, list[str] | None]
"""Maps each column that a model reads to its categories, or to None if it is numeric."""


def layout_of(attributes: Sequence[Attribute]) -> ColumnLayout:
    return {a.column.name: None if a.categories is None else a.vocabulary for a in attributes}


def features(
    attributes: Sequence[Attribute], layout: ColumnLayout, rows: int, stand_ins: Iterable[int] = ()
) -> tuple[Features, dict[int, str]]:
    """Encode the attributes by `layout`, and return a message for each row with a new category.

    `stand_ins` has, for each categorical column, the code that replaces a new category.
    """
    codes, values, problems = [np.zeros((rows, 0), int)], [np.zeros((rows, 0))], {}
    stand_ins = iter(stand_ins)
    for attribute, known in zip(attributes, layout.values(), strict=True):
        if known is None:
            values.append(attribute.values)
            continue
        number, own = {name: code for code, name in enumerate(known)}, attribute.vocabulary
        place = np.nan_to_num(attribute.values, nan=len(own) - 1).astype(int)
        found, column = np.array([number.get(name, -1) for name in own])[place], attribute.column
        for row in np.flatnonzero(found < 0).tolist():
            what = f"{column.cells[row]!r} in column {column.name!r}"
            problems[row] = f"{column.place(row)}: {what} did not occur in training"
        codes.append(np.where(found < 0, next(stand_ins, 0), found))
    vocabulary = tuple(len(known) for known in layout.values() if known is not None)
    return Features.of(rows, np.column_stack(codes), np.column_stack(values), vocabulary), problems


def column_named(name: str, columns: list[Column], path: Path | None) -> Column:
    names = [column.name for column in columns]
    return columns[column_index(name, names, str(path or "dataset.nodes"))]


def shown(names: list[str]) -> str:
    """Join the first few names for a message, and count the rest."""
    more = len(names) - MOST_COLUMNS_SHOWN
    return ", ".join(names[:MOST_COLUMNS_SHOWN]) + f" and {more} more" * (more > 0)
