"""Columns of a table as features. Nothing here is scaled: each fold does that for itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ngnn.data.graphs import Features
from ngnn.data.tabular import labels, numerals
from ngnn.data.tabular.text import Column, plain, position
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

MOST_COLUMNS_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Attribute:
    column: Column
    values: np.ndarray
    """For each row a number, or its place in `categories`; NaN where the cell is empty."""
    categories: list[str] | None = None

    @classmethod
    def of(
        cls, column: Column, settings: DatasetSettings, categorical: bool | None = None
    ) -> Attribute:
        """By default, a column holds categories if most of what occurs in it is no number."""
        first = {cell: row for row, cell in reversed(list(enumerate(column.cells)))}
        distinct = column.take(sorted(first.values()))
        known = labels.known_cells(distinct, settings.missing, numeric=categorical is False)
        words = [row for row, cell in known.items() if not numerals.NUMERAL.fullmatch(cell)]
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
                "a number. Correct or empty the cell, or name the column in dataset.categorical."
            )
        else:
            values[list(known)] = numerals.read(distinct, known, settings.decimal)
        place = {cell: row for row, cell in enumerate(distinct.cells)}
        return cls(column, values[[place[cell] for cell in column.cells]] + 0.0, categories)

    def spread(self, nodes: np.ndarray, size: int) -> Attribute:
        """Gives the rows to these `nodes` among `size`, and an empty cell to the others."""
        rows = np.full(size, -1)
        rows[nodes] = np.arange(len(nodes))
        values = np.where(rows < 0, np.nan, self.values[rows])
        return Attribute(self.column.take(rows), values, self.categories)

    @property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def vocabulary(self) -> list[str]:
        """The names of the categories. An empty cell is a category of its own."""
        return [*(self.categories or ()), *[""] * bool(self.gaps.any())]


Layout = dict[str, list[str] | None]
"""The categories of each column that a model reads, or None for one of numbers."""


def layout_of(attributes: Sequence[Attribute]) -> Layout:
    return {a.column.name: None if a.categories is None else a.vocabulary for a in attributes}


def features(
    attributes: Sequence[Attribute], layout: Layout, rows: int, stand_ins: Iterable[int] = ()
) -> tuple[Features, dict[int, str]]:
    """Returns the features, and a message for each row with a category that the layout lacks."""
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
    exact = [column for column in columns if column.name == name]
    if len(exact) == 1:
        return exact[0]
    return columns[
        position(name, [column.name for column in columns], str(path or "dataset.nodes"))
    ]


def shown(names: list[str]) -> str:
    more = len(names) - MOST_COLUMNS_SHOWN
    return ", ".join(names[:MOST_COLUMNS_SHOWN]) + f" and {more} more" * (more > 0)
