"""Numbers as people write them: with a decimal point or comma, and with thousands grouped."""

import re
from collections.abc import Mapping

import numpy as np

from ngnn.data.tabular.text import Column
from ngnn.errors import UserError

NUMERAL = re.compile(r"[+-]?(\d+([.,' ]\d{3})*([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
MISSING = {
    *("", "na", "n/a", "n.a.", "#n/a", "nd", "n/d", "n.d.", "nt", "n/t", "n.t."),
    *("nan", "none", "null", "-", "–", "—", "?"),
}
"""These stand for a missing value among numbers. Among words, they may be names like any other."""
_UNDER = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{other}' ]\d{{3}})+|\d*)([{mark}]\d*)?(e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, other in (".,", ",.")
}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read(column: Column, cells: Mapping[int, str], decimal: str | None) -> list[float]:
    """The values of a column's cells, by row, each of which is a `NUMERAL`."""
    mark, numbers = decimal or _decimal_mark(column, cells), []
    for row, cell in cells.items():
        # A workbook's numeric cells come with a point, whatever its text cells have.
        own = "." if not column.separator and cell.count(".") == 1 and "," not in cell else mark
        if not _UNDER[own].fullmatch(cell):
            raise UserError(
                f"{column.place(row)}: {cell!r} is no number if {mark!r} marks the decimals of "
                f"column {column.name!r}. Correct the cell, or set dataset.decimal."
            )
        numbers.append(float(re.sub(rf"(?!\{own})[.,' ]", "", cell).replace(",", ".")))
        if abs(numbers[-1]) > np.finfo(np.float32).max.item():
            raise UserError(f"{column.place(row)}: {cell} is too large. Rescale the column.")
    return numbers


def _decimal_mark(column: Column, cells: Mapping[int, str]) -> str:
    for cell in cells.values():
        if len(marks := re.findall("[.,]", cell)) > 1:  # as in 1,234.5 or 1.234.567
            return "." if marks[0] == "," else ","
    commas, points = ([row for row, cell in cells.items() if mark in cell] for mark in ",.")
    # Where semicolons separate the cells, it is the point that groups thousands.
    grouped = points if column.separator == ";" else commas
    if (commas and points) or (
        grouped and all(_MAYBE_THOUSANDS.fullmatch(cells[row]) for row in grouped)
    ):
        raise UserError(
            f"{column.place(grouped[0])}: the mark in {cells[grouped[0]]!r} could stand for "
            f"decimals or thousands. Say which mark the decimals of column {column.name!r} have, "
            "with dataset.decimal=. or dataset.decimal=,"
        )
    return "," if commas else "."
