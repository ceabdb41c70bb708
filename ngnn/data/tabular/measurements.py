"""Handles censored measurements, such as `>10`, and measurements in mixed units.

Assay tables often put a value's unit and its relation (`=`, `<`, `>`) in columns of their own. This
module finds those companion columns by their headers.
"""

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
# In ChEMBL and PubChem exports, headers with these stems describe the row's measurement, whatever
# its own column is called.
GENERAL_STEMS = ("standard", "pubchem standard", "activity", "")


class Companion(NamedTuple):
    """A column of units or relations, and how closely its header ties it to one target."""

    column: Column
    exact: bool
    """True if the header names the target, as `Ki units` names `Ki`."""
    related: bool
    """True if the header is generic or names the target's source, as `Ki units` does for `pKi`."""
    owners: list[str]
    """The columns that the header names, if the target is not among them."""


def clean(
    column: Column, cells: Mapping[int, str], table: TextTable | None, settings: DatasetSettings
) -> tuple[dict[int, str], dict[int, int], tuple[str, ...]]:
    """Apply `dataset.unit` and `dataset.bounds` to a target, and separate bounds from their signs.

    `cells` maps rows to strings that are numbers or match `BOUND`.

    Returns:
        The number in each row that is fit to train on, without any `<` or `>`; for each bound, +1
        if the true value is above the number and -1 if below; and remarks on what was left out.
    """
    units, remarks = _unit_columns(column, table) if table else [], []
    if settings.unit not in (None, "any"):
        given, cells = len(cells), _in_unit(column, cells, units, settings)
        if given > len(cells):
            remarks.append(f"{given - len(cells)} that are not in {settings.unit}")
    in_cell = {row: found for row, cell in cells.items() if (found := BOUND.fullmatch(cell))}
    directions = _marked_bounds(column, cells.keys() - in_cell, table, settings) if table else {}
    directions |= {row: _direction(found[1]) for row, found in in_cell.items()}
    if directions and settings.bounds == "missing":
        cells = {row: cell for row, cell in cells.items() if row not in directions}
        remarks.append(f"{len(directions)} that are bounds")
    if not settings.unit:
        _require_one_unit(column, cells, units)
    return (
        {row: in_cell[row][2] if row in in_cell else cell for row, cell in cells.items()},
        {} if settings.bounds in ("missing", "exact") else directions,
        tuple(f"labels of {column.name!r} left out: {which}" for which in remarks),
    )


def _companions(target: Column, table: TextTable, places: Sequence[int]) -> list[Companion]:
    """Return the columns at `places` that name the target, or else those that may describe it."""
    data = [
        name
        for place, name in enumerate(table.header)
        if place not in places and _last_word(name) not in UNIT_WORDS + RELATION_WORDS
    ]
    found = []
    for place in places:
        stem = _unit_word_last(table.header[place]).rpartition(" ")[0]
        named = [name for name in data if name and plain(name) == stem]
        named = named or [name for name in data if stem in _stems(name)]
        related = stem in GENERAL_STEMS or target.name in named or _mentions(target.name, stem)
        if related or not (named or any(_mentions(name, stem) for name in data)):
            owners = [] if target.name in named else named
            found.append(Companion(table.column_at(place), named == [target.name], related, owners))
    return [each for each in found if each.exact] or found


def _stems(header: str) -> set[str]:
    """Return a header's full and short forms: `Ki value (nM)` is also `Ki value` and `Ki`."""
    short = re.sub(r" ?[(\[].*", "", plain(header))
    return {plain(header), short, re.sub(r"(^| )value$", "", short)} if short else set()


def _mentions(header: str, stem: str) -> bool:
    """Return whether `stem` is a word of the header, possibly after a logarithm's `p` or `log`."""
    return bool(re.search(rf"(\b|\bp|log\d*){re.escape(stem)}(?!\w)", plain(header)))


def _last_word(header: str) -> str:
    return _unit_word_last(header).rpartition(" ")[2]


def _unit_word_last(header: str) -> str:
    """Normalise `KiUnits`, `Units (Ki)` and `unit of Ki` so that the word for units comes last."""
    words = "|".join(UNIT_WORDS)
    spaced = plain(re.sub(rf"(?<=[a-z\d])(?=[A-Z])(?=(?i:{words})$)", " ", header))
    return re.sub(rf"^({words}) (?:of |for |\()(.*?)\)?$", r"\2 \1", spaced)


def _unit_columns(target: Column, table: TextTable) -> list[Companion]:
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
        if len({normalised_unit(column.cells[row]) for row in rows}) > 1:
            is_unclear = not related or len(units) > 1
            rename = f"rename that column to '{target.name} units' and " if is_unclear else ""
            raise UserError(
                f"{target.path}: column {column.name!r} gives the values of {target.name!r} "
                f"different units ({_unit_counts(column, rows)}). Convert them, or {rename}keep "
                "the rows of one unit with dataset.unit=UNIT. If that column describes something "
                "else, set dataset.unit=any."
            )


def _in_unit(
    target: Column, cells: Mapping[int, str], units: Sequence[Companion], settings: DatasetSettings
) -> Mapping[int, str]:
    """Keep the cells that are in `dataset.unit`, or all cells if the target has no unit column."""
    targets, unit = set(map(plain, settings.targets)), normalised_unit(str(settings.unit))
    for column, exact, related, owners in units:
        if not (exact or (related and targets.isdisjoint(map(plain, owners)))):
            continue
        kept = {row: cells[row] for row in cells if normalised_unit(column.cells[row]) == unit}
        if len(kept) < len(cells) and (units[1:] or (len(targets) > 1 and not exact)):
            raise UserError(
                f"{target.path}: it is not certain that column {column.name!r} gives the units of "
                f"{target.name!r}, so dataset.unit cannot filter its labels. Give each target "
                "that has units a single column of them, called 'TARGET units'."
            )
        if not kept:
            raise UserError(
                f"dataset.unit={settings.unit}: no value of {target.name!r} is in that unit. "
                f"Choose one from column {column.name!r}, which has {_unit_counts(column, cells)}."
            )
        cells = kept
    return cells


def normalised_unit(unit: str) -> str:
    """Normalise a unit for comparison. `µM` equals `uM`, but `mPa` differs from `MPa`."""
    return "".join(normalize("NFKC", unit).split()).replace("μ", "u").rstrip(".")


def _unit_counts(column: Column, rows: Collection[int]) -> str:
    counts = Counter(column.cells[row] for row in rows)
    return ", ".join(f"{word!r}: {n}" for word, n in counts.most_common(10))


def _direction(sign: str) -> int:
    return any(mark in sign for mark in ">≥") - any(mark in sign for mark in "<≤")


def _marked_bounds(
    target: Column, rows: Collection[int], table: TextTable, settings: DatasetSettings
) -> dict[int, int]:
    """Return the direction, +1 or -1, of each row that a column of relations marks as a bound."""
    places = [place for place in range(len(table.header)) if _holds_relations(table, place)]
    found = _companions(target, table, places)
    if not settings.bounds:
        for column, *_ in (each for each in found if each.related):
            _require_signs(column, rows)
    found = [each for each in found if any(_direction(each.column.cells[row]) for row in rows)]
    if not (found := [each for each in found if each.related] or found):
        return {}
    relation = found[0]
    directions = {row: sign for row in rows if (sign := _direction(relation.column.cells[row]))}
    if found[1:] and settings.bounds != "exact":
        names = " and ".join(repr(each.column.name) for each in found)
        raise UserError(
            f"{target.path}: the columns {names} may each mark values of {target.name!r} as "
            f"bounds. Rename the right one to '{target.name} relation', or set "
            "dataset.bounds=exact if none of the values is a bound."
        )
    if relation.exact:
        return directions
    if not (settings.bounds or _is_the_only_measurement(target, relation, table, settings)):
        raise UserError(
            f"{target.place(min(directions))}: column {relation.column.name!r} marks "
            f"{len(directions)} values of {target.name!r} as bounds, but it may describe another "
            "column. Set dataset.bounds to as_written, reversed (IC50 > 10 µM means pIC50 < 5), "
            "missing (to leave them out) or exact (if they are not bounds), or rename that column "
            f"to '{target.name} relation'."
        )
    flip = -1 if settings.bounds == "reversed" else 1
    return {row: flip * sign for row, sign in directions.items()}


def _holds_relations(table: TextTable, place: int) -> bool:
    """Return whether a column holds relations, judged by its header or its cells."""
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
    """Return whether a generic header, such as `relation`, can only refer to this target."""
    if plain(relation.column.name) not in RELATION_WORDS or relation.owners:
        return False
    others = [name for name in table.header if name != target.name]
    derived = any(_mentions(target.name, stem) for name in others for stem in _stems(name) if stem)
    rivals = (table.column(name) for name in settings.targets if plain(name) != plain(target.name))
    # Another target with at most two distinct numbers holds classes, which cannot be bounds.
    return not derived and all(len(set(filter(NUMERAL.fullmatch, c.cells))) <= 2 for c in rivals)
