"""Parses numbers that may have a decimal point or comma, and thousands separators."""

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
"""Markers of a missing value in a numeric column. In a column of words they may be real names."""
_VALID_WITH = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{other}' ]\d{{3}})+|\d*)([{mark}]\d*)?(e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, other in (".,", ",.")
}
"""The pattern of a valid number for each decimal mark."""
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read(column: Column, cells: Mapping[int, str], decimal: str | None) -> list[float]:
    """Parse `cells`, which maps rows of `column` to strings that match `NUMERAL`.

    `decimal` is the decimal mark. If it is None, the mark is inferred from the cells.
    """
    mark, numbers = decimal or _decimal_mark(column, cells), []
    for row, cell in cells.items():
        # A workbook's numeric cells always arrive with a point, even if its text cells use commas.
        point = "." if not column.separator and cell.count(".") == 1 and "," not in cell else mark
        if not _VALID_WITH[point].fullmatch(cell):
            raise UserError(
                f"{column.place(row)}: {cell!r} in column {column.name!r} is not a number with "
                f"{mark!r} as the decimal mark. Correct the cell, or set dataset.decimal."
            )
        numbers.append(float(re.sub(rf"(?!\{point})[.,' ]", "", cell).replace(",", ".")))
        if abs(numbers[-1]) > np.finfo(np.float32).max.item():
            raise UserError(f"{column.place(row)}: {cell} is too large. Rescale the column.")
    return numbers


def _decimal_mark(column: Column, cells: Mapping[int, str]) -> str:
    for cell in cells.values():
        if len(marks := re.findall("[.,]", cell)) > 1:  # as in 1,234.5 or 1.234.567
            return "." if marks[0] == "," else ","
    commas, points = ([row for row, cell in cells.items() if mark in cell] for mark in ",.")
    # Semicolon-separated files usually have decimal commas, so a point may separate thousands.
    grouped = points if column.separator == ";" else commas
    if (commas and points) or (
        grouped and all(_MAYBE_THOUSANDS.fullmatch(cells[row]) for row in grouped)
    ):
        raise UserError(
            f"{column.place(grouped[0])}: the mark in {cells[grouped[0]]!r} in column "
            f"{column.name!r} may be a decimal mark or a thousands separator. Give the file's "
            "decimal mark with dataset.decimal=. or dataset.decimal=,"
        )
    return "," if commas else "."
