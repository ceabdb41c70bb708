"""Numbers that cannot be taken as they stand: bounds, and measurements in different units."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from unicodedata import normalize

from ngnn.data.numerals import NUMERAL
from ngnn.data.text import Column, TextTable, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

BOUND = re.compile(rf"'?(=?[<>≤≥]+=?)'? ?({NUMERAL.pattern})", re.IGNORECASE)
RELATION_HEADER = re.compile(r"(.*?) ?\b(relation|qualifier|operator|modifier)")
RELATION = re.compile(r"'?[<>≤≥=~]*'?")
UNITS_HEADER = re.compile(r"(.*?) ?\b(units?)")
# In the exports of ChEMBL and PubChem these describe the row's measurement, whatever it is called.
GENERAL_STEMS = ("standard", "pubchem standard", "activity", "")
NEGATIVE_LOGARITHM = re.compile(
    r"\bp ?([a-z]{1,2} ?\d\d|k[a-z]?|chembl|mic|act[a-z]*)\b|\bneg ?log"
)


class Measurements(NamedTuple):
    cells: dict[int, str]
    """By row, without the sign of a bound."""
    sides: dict[int, int]
    """Of the bounds among them."""
    left_out: tuple[str, ...]


def comparable(
    column: Column, cells: Mapping[int, str], table: TextTable | None, settings: DatasetSettings
) -> Measurements:
    """The cells to train on. Each of those given, by row, is a number or a `BOUND`."""
    units, left_out = _companion(table, column.name, UNITS_HEADER), []
    if settings.unit not in (None, "any"):
        given, cells = len(cells), _in_unit(column, cells, units, str(settings.unit))
        if given > len(cells):
            left_out.append(f"{given - len(cells)} that are not in {settings.unit}")
    in_cell = {row: found for row, cell in cells.items() if (found := BOUND.fullmatch(cell))}
    sides = _related(column, cells.keys() - in_cell, table, settings)
    sides |= {row: _side(found[1]) for row, found in in_cell.items()}
    if sides and settings.bounds == "missing":
        cells = {row: cell for row, cell in cells.items() if row not in sides}
        left_out.append(f"{len(sides)} that are bounds")
    if units and not settings.unit and len({_spelling(units.cells[row]) for row in cells}) > 1:
        raise UserError(
            f"{column.path}: by column {units.name!r}, the values of {column.name!r} are in "
            f"different units ({_counts({row: units.cells[row] for row in cells})}). Convert them, "
            "or keep those of one unit with dataset.unit=UNIT. If that column does not describe "
            "them, set dataset.unit=any."
        )
    return Measurements(
        {row: in_cell[row][2] if row in in_cell else cell for row, cell in cells.items()},
        {} if settings.bounds in ("missing", "exact") else sides,
        tuple(f"labels of {column.name!r} left out: {which}" for which in left_out),
    )


def _side(sign: str) -> int:
    return any(mark in sign for mark in ">≥") - any(mark in sign for mark in "<≤")


def _related(
    column: Column, rows: Collection[int], table: TextTable | None, settings: DatasetSettings
) -> dict[int, int]:
    """The sides of the rows that a column of relations marks as bounds."""
    if table is None:
        return {}
    headed = _companion(table, column.name, RELATION_HEADER)
    if not (relation := headed or _column_of_signs(table, column.name)):
        return {}
    sides = {row: side for row in rows if (side := _side(relation.cells[row]))}
    named = headed or plain(relation.name).rpartition(" ")[0] not in GENERAL_STEMS
    if not sides or (named and _surely_describes(relation.name, column.name, table, settings)):
        return sides
    if not settings.bounds:
        raise UserError(
            f"{column.place(min(sides))}: column {relation.name!r} marks {len(sides)} values of "
            f"{column.name!r} as bounds, but may describe another column; and IC50 > 10 means "
            "pIC50 < 5. Set dataset.bounds to as_written, reversed, missing (to leave them out) or "
            "exact (if they are no bounds), or call that column 'TARGET relation'."
        )
    return {row: -side if settings.bounds == "reversed" else side for row, side in sides.items()}


def _column_of_signs(table: TextTable, target: str) -> Column | None:
    """Relations under any other header, such as `sign`. One that names the target comes first."""
    signs = [
        table.column_at(index)
        for index, name in enumerate(table.header)
        if not _describes_a_column(name, table.header)
        and all(RELATION.fullmatch(row[index]) for row in table.rows if row[index:])
    ]
    signs = [column for column in signs if any(column.cells)]
    return max(signs, key=lambda column: plain(target) in plain(column.name), default=None)


def _describes_a_column(name: str, header: Sequence[str]) -> bool:
    """As `Ki relation` does beside `Ki` or `pKi`."""
    found = RELATION_HEADER.fullmatch(plain(name))
    others = [plain(other) for other in header if other != name]
    return bool(found and any(found[1] in o and not UNITS_HEADER.fullmatch(o) for o in others))


def _surely_describes(
    relation: str, target: str, table: TextTable, settings: DatasetSettings
) -> bool:
    stem, name = plain(relation).rpartition(" ")[0], plain(target)
    logarithm = NEGATIVE_LOGARITHM.search(name) or target.lstrip().startswith("-")
    if stem not in GENERAL_STEMS:  # `IC50 relation`, which says nothing sure of `pIC50`
        named = re.search(rf"(\b|log){re.escape(stem)}(?!\w)", name)
        return bool(named and (not logarithm or NEGATIVE_LOGARITHM.search(stem)))
    values = {stem, f"{stem} value".strip()} - {""}
    if any(re.sub(r" ?[(\[].*", "", name) == value for value in values):
        return True
    others = set(map(plain, table.header)) - {name}
    # A logarithm was worked out from a concentration, which the table has or an export had.
    derived = logarithm and (stem or any(other.startswith(name[1:]) for other in others))
    rivals = [t for t in settings.targets if plain(t) != name and _varies(table.column(t))]
    return not (rivals or others & values or derived or settings.bounds == "reversed")


def _varies(column: Column) -> bool:
    """Whether it holds more than two numbers, so that it may be a measurement."""
    return len(set(filter(NUMERAL.fullmatch, column.cells))) > 2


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
