"""The table of predictions, as a file or a data frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ngnn.data.dataset import NewGraphs
from ngnn.data.tabular.text import csv_cell
from ngnn.files import csv_writer
from ngnn.scoring.predictions import NamedColumns, with_unique_names

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class PredictionTable:
    """Holds predictions, and lays them out with one row for each input row.

    `columns` and `remarks` have one entry for each graph. `unseen` is keyed by input row.
    """

    new: NewGraphs
    columns: NamedColumns
    unseen: Mapping[int, str]
    remarks: NamedColumns = field(default_factory=list)
    """Columns that do not belong to a target, such as the nearest training molecule."""

    def all_columns(self) -> NamedColumns:
        """Return the predictions and the input's own columns, for `write_csv` or `as_frame`."""
        new, rows = self.new, range(len(self.new.identifiers))
        graphs = dict(zip(new.rows.tolist(), rows, strict=False))

        def by_row(columns: NamedColumns) -> NamedColumns:
            return [
                (name, [cells[graphs[row]] if row in graphs else None for row in rows])
                for name, cells in columns
            ]

        notes: NamedColumns = [
            ("problem", [new.problems.get(row, "") for row in rows]),
            ("unseen", [self.unseen.get(row, "") for row in rows]),
        ]
        if new.fragments:
            notes.append(("fragments", [new.fragments.get(row, "") for row in rows]))
        apart = partial(with_unique_names, {"input", *dict(notes)})
        return [
            ("input", new.identifiers),
            *apart("predicted_", by_row(self.columns)),
            *notes,
            *apart("training_", by_row(self.remarks)),
            *apart("input_", [(other.name, other.cells) for other in new.other_columns]),
        ]


def write_csv(path: Path, table: NamedColumns) -> None:
    names, columns = zip(*table, strict=True)
    with csv_writer(path) as writer:
        writer.writerow(map(csv_cell, names))
        writer.writerows(map(csv_cell, row) for row in zip(*columns, strict=True))


def as_frame(table: NamedColumns) -> DataFrame:
    """Convert columns to a data frame, in which a missing number is NaN."""
    from pandas import Series, concat

    columns = [
        Series(cells, name=name, dtype=None if any(c is not None for c in cells) else float)
        for name, cells in table
    ]
    return concat(columns, axis=1)
