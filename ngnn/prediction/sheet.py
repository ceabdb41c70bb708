"""The table of predictions, as a file or a data frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ngnn.data.dataset import NewGraphs
from ngnn.data.tabular.text import printable
from ngnn.files import csv_writer
from ngnn.scoring.predictions import Columns, named_apart

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Sheet:
    """One row for each input row. Columns have one entry for each graph; `unseen` goes by row."""

    new: NewGraphs
    columns: Columns
    unseen: Mapping[int, str]
    remarks: Columns = field(default_factory=list)
    """Columns that belong to no one target."""

    def write(self, path: Path) -> None:
        write_csv(path, self._by_row())

    def frame(self) -> DataFrame:
        return as_frame(self._by_row())

    def _by_row(self) -> Columns:
        new, rows = self.new, range(len(self.new.identifiers))
        graphs = dict(zip(new.rows.tolist(), rows, strict=False))

        def spread(columns: Columns) -> Columns:
            return [
                (name, [cells[graphs[row]] if row in graphs else None for row in rows])
                for name, cells in columns
            ]

        notes: Columns = [
            ("problem", [new.problems.get(row, "") for row in rows]),
            ("unseen", [self.unseen.get(row, "") for row in rows]),
        ]
        if new.fragments:
            notes.append(("fragments", [new.fragments.get(row, "") for row in rows]))
        apart = partial(named_apart, {"input", *dict(notes)})
        return [
            ("input", new.identifiers),
            *apart("predicted_", spread(self.columns)),
            *notes,
            *apart("training_", spread(self.remarks)),
            *apart("input_", [(other.name, other.cells) for other in new.other_columns]),
        ]


def write_csv(path: Path, table: Columns) -> None:
    names, columns = zip(*table, strict=True)
    with csv_writer(path) as writer:
        writer.writerow(map(printable, names))
        writer.writerows(map(printable, row) for row in zip(*columns, strict=True))


def as_frame(table: Columns) -> DataFrame:
    """A number that the file leaves empty is NaN here."""
    from pandas import Series, concat

    columns = [
        Series(cells, name=name, dtype=None if any(c is not None for c in cells) else float)
        for name, cells in table
    ]
    return concat(columns, axis=1)
