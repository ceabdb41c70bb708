"""Numbers that cannot be taken as they stand: bounds, and measurements in different units."""

import re
from collections import Counter
from collections.abc import Mapping
from unicodedata import normalize

from ngnn.data.text import NUMBER, Column, TextTable, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

BOUND = re.compile(rf"'?([<>≤≥]+=?)'? ?({NUMBER.pattern})", re.IGNORECASE)
RELATION_HEADER = re.compile(r"(.*?) ?\b(relation|qualifier|operator|modifier)")
UNITS_HEADER = re.compile(r"(.*?) ?\b(units?)")
# In the exports of ChEMBL and PubChem these describe the row's measurement, whatever it is called.
GENERAL_STEMS = ("standard", "pubchem standard", "activity", "")


def comparable(
    column: Column, cells: Mapping[int, str], table: TextTable | None, settings: DatasetSettings
) -> dict[int, str]:
    """The cells to train on, by row, as plain numbers. Each is a number or a `BOUND`."""
    units = _companion(table, column.name, UNITS_HEADER)
    relation = _companion(table, column.name, RELATION_HEADER)
    if settings.unit not in (None, "any"):
        cells = _in_unit(column, cells, units, str(settings.unit))
    in_cell = {row: found for row, cell in cells.items() if (found := BOUND.fullmatch(cell))}
    bounds = {row: found[1] for row, found in in_cell.items()}
    if relation:
        signs = {row: relation.cells[row].strip("'\" ") for row in cells}
        bounds |= {row: sign for row, sign in signs.items() if re.search("[<>≤≥]", sign)}

    complaints = []
    if bounds and not settings.bounds:
        source = f" by column {relation.name!r}" if relation and bounds.keys() - in_cell else ""
        complaints.append(
            f"{column.place(min(bounds))}: {len(bounds)} of the {len(cells)} values of "
            f"{column.name!r} are bounds{source}, not measurements ({_counts(bounds)}). Leave them "
            "out with dataset.bounds=missing, or take them as exact with dataset.bounds=exact."
        )
    if settings.bounds == "missing":
        cells = {row: cell for row, cell in cells.items() if row not in bounds}
    if units and not settings.unit and len({_spelling(units.cells[row]) for row in cells}) > 1:
        complaints.append(
            f"{column.path}: by column {units.name!r}, the values of {column.name!r} are in "
            f"different units ({_counts({row: units.cells[row] for row in cells})}). Convert them, "
            "or keep those of one unit with dataset.unit=UNIT. If that column does not describe "
            "them, set dataset.unit=any."
        )
    if complaints:
        raise UserError("\n".join(complaints))
    return {row: in_cell[row][2] if row in in_cell else cell for row, cell in cells.items()}


def _companion(table: TextTable | None, target: str, header: re.Pattern[str]) -> Column | None:
    """The column that describes a target: `IC50 units` for `IC50` or `pIC50`, or a general one."""
    if table is None:
        return None
    stems = {found[1]: name for name in table.header if (found := header.fullmatch(plain(name)))}
    own = sorted((stem for stem in stems if stem and stem in plain(target)), key=len, reverse=True)
    names = [stems[stem] for stem in (*own, *GENERAL_STEMS) if stem in stems]
    return table.column(names[0]) if names else None


def _in_unit(
    column: Column, cells: Mapping[int, str], units: Column | None, unit: str
) -> Mapping[int, str]:
    if units is None:
        return cells
    kept = {row: c for row, c in cells.items() if _spelling(units.cells[row]) == _spelling(unit)}
    if not kept:
        raise UserError(
            f"dataset.unit={unit}: no value of {column.name!r} is in that unit. Column "
            f"{units.name!r} has {_counts({row: units.cells[row] for row in cells})}."
        )
    return kept


def _spelling(unit: str) -> str:
    return "".join(normalize("NFKC", unit).casefold().split()).replace("μ", "u").rstrip(".")


def _counts(by_row: Mapping[int, str]) -> str:
    return ", ".join(f"{word!r}: {n}" for word, n in Counter(by_row.values()).most_common(10))
