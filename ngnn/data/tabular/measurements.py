"""Numbers that cannot be taken as they stand: bounds, and measurements in different units."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from unicodedata import normalize

from ngnn.data.tabular.numerals import MISSING, NUMERAL
from ngnn.data.tabular.text import Column, TextTable, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

BOUND = re.compile(rf"'?(=?[<>≤≥]+=?)'? ?({NUMERAL.pattern})", re.IGNORECASE)
RELATION = re.compile(r"'?[<>≤≥=~≈]*'?")
RELATION_WORDS = "relation", "qualifier", "operator", "modifier"
UNIT_WORDS = "unit", "units", "uom"
# In the exports of ChEMBL and PubChem these describe the row's measurement, whatever it is called.
GENERAL_STEMS = ("standard", "pubchem standard", "activity", "")


class Measurements(NamedTuple):
    cells: dict[int, str]
    """By row, without the sign of a bound."""
    sides: dict[int, int]
    """By row, for bounds: +1 if the true value lies above the number, and -1 if below."""
    left_out: tuple[str, ...]


class Companion(NamedTuple):
    """A column of units or relations, and how its header bears on one target."""

    column: Column
    exact: bool
    """It names the target, as `Ki units` does `Ki`, and `Standard Units` does `Standard Value`."""
    related: bool
    """It is general, or names what the target may be derived from, as `Ki units` does for `pKi`."""
    owners: list[str]
    """The columns that it names in place of the target."""


def comparable(
    column: Column, cells: Mapping[int, str], table: TextTable | None, settings: DatasetSettings
) -> Measurements:
    """Returns the cells to train on. Each of those given, by row, is a number or a `BOUND`."""
    units, left_out = _units(column, table) if table else [], []
    if settings.unit not in (None, "any"):
        given, cells = len(cells), _in_unit(column, cells, units, settings)
        if given > len(cells):
            left_out.append(f"{given - len(cells)} that are not in {settings.unit}")
    in_cell = {row: found for row, cell in cells.items() if (found := BOUND.fullmatch(cell))}
    sides = _related(column, cells.keys() - in_cell, table, settings) if table else {}
    sides |= {row: _side(found[1]) for row, found in in_cell.items()}
    if sides and settings.bounds == "missing":
        cells = {row: cell for row, cell in cells.items() if row not in sides}
        left_out.append(f"{len(sides)} that are bounds")
    if not settings.unit:
        _require_one_unit(column, cells, units)
    return Measurements(
        {row: in_cell[row][2] if row in in_cell else cell for row, cell in cells.items()},
        {} if settings.bounds in ("missing", "exact") else sides,
        tuple(f"labels of {column.name!r} left out: {which}" for which in left_out),
    )


def _companions(target: Column, table: TextTable, places: Sequence[int]) -> list[Companion]:
    """Returns the columns at `places` that name the target, or else those that may describe it."""
    data = [
        name
        for place, name in enumerate(table.header)
        if place not in places and _last_word(name) not in UNIT_WORDS + RELATION_WORDS
    ]
    found = []
    for place in places:
        stem = _marker_last(table.header[place]).rpartition(" ")[0]
        named = [name for name in data if name and plain(name) == stem]
        named = named or [name for name in data if stem in _stems(name)]
        related = stem in GENERAL_STEMS or target.name in named or _mentions(target.name, stem)
        if related or not (named or any(_mentions(name, stem) for name in data)):
            owners = [] if target.name in named else named
            found.append(Companion(table.column_at(place), named == [target.name], related, owners))
    return [each for each in found if each.exact] or found


def _stems(header: str) -> set[str]:
    """Lists the ways to name a column: `Ki value (nM)` is also `Ki value` and `Ki`."""
    short = re.sub(r" ?[(\[].*", "", plain(header))
    return {plain(header), short, re.sub(r"(^| )value$", "", short)} if short else set()


def _mentions(header: str, stem: str) -> bool:
    """Says whether `stem` is a word of the header, or follows the `p` or `log` of a logarithm."""
    return bool(re.search(rf"(\b|\bp|log\d*){re.escape(stem)}(?!\w)", plain(header)))


def _last_word(header: str) -> str:
    return _marker_last(header).rpartition(" ")[2]


def _marker_last(header: str) -> str:
    """Spell `KiUnits`, `Units (Ki)` and `unit of Ki` with the word for units last."""
    words = "|".join(UNIT_WORDS)
    spaced = plain(re.sub(rf"(?<=[a-z\d])(?=[A-Z])(?=(?i:{words})$)", " ", header))
    return re.sub(rf"^({words}) (?:of |for |\()(.*?)\)?$", r"\2 \1", spaced)


def _units(target: Column, table: TextTable) -> list[Companion]:
    places = [
        place
        for place, name in enumerate(table.header)
        if _last_word(name) in UNIT_WORDS and name != target.name
        # A column of numbers, such as `sold units`, is a count.
        if not all(map(NUMERAL.fullmatch, filter(None, table.column_at(place).cells)))
    ]
    found = _companions(target, table, places)
    return [each for each in found if each.related] or found


def _require_one_unit(target: Column, rows: Collection[int], units: Sequence[Companion]) -> None:
    for column, _, related, _ in units:
        if len({spelling(column.cells[row]) for row in rows}) > 1:
            rename = f"call that column '{target.name} units' and " * (
                not related or len(units) > 1
            )
            raise UserError(
                f"{target.path}: by column {column.name!r}, the values of {target.name!r} are in "
                f"different units ({_counts(column, rows)}). Convert them, or {rename}keep those "
                "of one unit with dataset.unit=UNIT. If that column does not describe them, set "
                "dataset.unit=any."
            )


def _in_unit(
    target: Column, cells: Mapping[int, str], units: Sequence[Companion], settings: DatasetSettings
) -> Mapping[int, str]:
    """Keeps the cells in `dataset.unit`. A target without a column of units keeps them all."""
    targets, unit = set(map(plain, settings.targets)), spelling(str(settings.unit))
    for column, exact, related, owners in units:
        if not (exact or (related and targets.isdisjoint(map(plain, owners)))):
            continue
        kept = {row: cell for row, cell in cells.items() if spelling(column.cells[row]) == unit}
        if len(kept) < len(cells) and (units[1:] or (len(targets) > 1 and not exact)):
            raise UserError(
                f"{target.path}: it is not certain that column {column.name!r} gives the units of "
                f"{target.name!r}, so dataset.unit cannot choose among its labels. Give each "
                "target that has units one column of them, called 'TARGET units'."
            )
        if not kept:
            raise UserError(
                f"dataset.unit={settings.unit}: no value of {target.name!r} is in that unit. "
                f"Column {column.name!r} has {_counts(column, cells)}."
            )
        cells = kept
    return cells


def spelling(unit: str) -> str:
    """Returns the form in which units are compared. `µM` equals `uM`, but `mPa` is not `MPa`."""
    return "".join(normalize("NFKC", unit).split()).replace("μ", "u").rstrip(".")


def _counts(column: Column, rows: Collection[int]) -> str:
    counts = Counter(column.cells[row] for row in rows)
    return ", ".join(f"{word!r}: {n}" for word, n in counts.most_common(10))


def _side(sign: str) -> int:
    return any(mark in sign for mark in ">≥") - any(mark in sign for mark in "<≤")


def _related(
    target: Column, rows: Collection[int], table: TextTable, settings: DatasetSettings
) -> dict[int, int]:
    """Returns the sides of the rows that a column of relations marks as bounds."""
    places = [place for place in range(len(table.header)) if _holds_relations(table, place)]
    found = _companions(target, table, places)
    if not settings.bounds:
        for column, *_ in (each for each in found if each.related):
            _require_signs(column, rows)
    found = [each for each in found if any(_side(each.column.cells[row]) for row in rows)]
    if not (found := [each for each in found if each.related] or found):
        return {}
    relation = found[0]
    sides = {row: side for row in rows if (side := _side(relation.column.cells[row]))}
    if found[1:] and settings.bounds != "exact":
        names = " and ".join(repr(each.column.name) for each in found)
        raise UserError(
            f"{target.path}: the columns {names} may each mark values of {target.name!r} as "
            f"bounds. Call only the right one '{target.name} relation', or set "
            "dataset.bounds=exact if the values are no bounds."
        )
    if relation.exact:
        return sides
    if not (settings.bounds or _is_the_only_measurement(target, relation, table, settings)):
        raise UserError(
            f"{target.place(min(sides))}: column {relation.column.name!r} marks {len(sides)} "
            f"values of {target.name!r} as bounds, but may describe another column; and IC50 > 10 "
            "means pIC50 < 5. Set dataset.bounds to as_written, reversed, missing (to leave them "
            "out) or exact (if they are no bounds), or call that column 'TARGET relation'."
        )
    return {row: -side if settings.bounds == "reversed" else side for row, side in sides.items()}


def _holds_relations(table: TextTable, place: int) -> bool:
    """Says whether a column's header names relations, or it holds nothing but their signs."""
    cells = (row[place] for row in table.rows if row[place:] and row[place])
    if _last_word(table.header[place]) in ("relation", "qualifier"):
        return True
    if _last_word(table.header[place]) in RELATION_WORDS:  # an `operator` may be a person
        return any(map(RELATION.fullmatch, cells))
    return bool(RELATION.fullmatch(next(cells, "empty"))) and all(map(RELATION.fullmatch, cells))


def _require_signs(relation: Column, rows: Collection[int]) -> None:
    for row in sorted(rows):
        cell = relation.cells[row]
        if not RELATION.fullmatch(cell) and cell.casefold() not in MISSING:
            raise UserError(
                f"{relation.place(row)}: {cell!r} in column {relation.name!r} is none of the "
                "relations =, ~, <, >, <= and >=. Correct the cell, or set "
                "dataset.bounds=as_written to take such rows as exact measurements."
            )


def _is_the_only_measurement(
    target: Column, relation: Companion, table: TextTable, settings: DatasetSettings
) -> bool:
    """Says whether a header such as plain `relation` can mean nothing but this target."""
    if plain(relation.column.name) not in RELATION_WORDS or relation.owners:
        return False
    others = [name for name in table.header if name != target.name]
    derived = any(_mentions(target.name, stem) for name in others for stem in _stems(name) if stem)
    rivals = (table.column(name) for name in settings.targets if plain(name) != plain(target.name))
    # A column with only two distinct numbers holds classes.
    return not derived and all(len(set(filter(NUMERAL.fullmatch, c.cells))) <= 2 for c in rivals)
