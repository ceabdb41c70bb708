"""Files of molecules, as a table and its column of SMILES."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from ngnn.data.account import counted
from ngnn.data.chem.molecules import numbered, spell
from ngnn.data.tabular import table_files
from ngnn.data.tabular.table_files import SPACES, HeaderCandidate
from ngnn.data.tabular.text import Column, TextTable, lines_as_rows, plain, read_text, suffix
from ngnn.errors import UserError

SMILES = "smiles"
# Tried in turn, and believed only of a column that holds SMILES.
LIKELY_HEADERS = ("smiles?", r"\bsmi|structure|mol|drug|compound|ligand")


class MoleculeTable(NamedTuple):
    table: TextTable
    smiles: Column
    remarks: list[str]
    """How the file was understood."""
    atom_numbers: Sequence[np.ndarray] = ()
    """If `smiles` was written from structures: for each row, its atoms' numbers in the record."""


def read(
    path: Path, names: Sequence[str], every_row: bool = False, sheet: str | None = None
) -> MoleculeTable:
    """Reads a file of molecules.

    `names` are headers for the molecules' column. If `smiles` is among them, others may do. Of a
    workbook, `sheet` is read; or else the active sheet, or the only visible one with molecules.
    """
    with rdBase.BlockLogs():
        if suffix(path) in (".sdf", ".sd", ".mol"):
            table, numbers = _sdf(path)
            column = table.column(SMILES if SMILES in names else names[0])
            remarks = [f"{counted(len(table.rows), 'record')} read"]
            return MoleculeTable(table, column, remarks, numbers if column.name == SMILES else ())
        sheets = table_files.sheets(path, sheet=sheet)
        active = next(sheets)
        if found := _of_sheet(active, names, every_row):
            return found
        others = [found for each in sheets if (found := _of_sheet(each, names, every_row))]
    if len(others) > 1:
        raise UserError(
            f"{path} has no molecules on its active sheet, but has some on "
            f"{' and '.join(_sheet(each.table) for each in others)}. Choose one with dataset.sheet."
        )
    if others:
        return others[0]
    raise UserError(
        f"{path} has no column {names[0]!r}; {table_files.first_row(active)}. "
        "Give the table a header row, and name the molecules' column with dataset.smiles_column."
        + " dataset.sheet chooses another sheet, even a hidden one."
        * bool(_sheet(active[0].blank))
    )


def _of_sheet(
    candidates: Sequence[HeaderCandidate], names: Sequence[str], every_row: bool
) -> MoleculeTable | None:
    if found := _header(candidates, names):
        start, name = found
        table = start.table(every_row)
        skipped = table_files.descriptions(table, table.column(name))
        table = table.take(range(skipped, len(table.rows)))
        remarks = [f"{_rows_read(table)}, with the molecules in {table.column(name).name!r}"]
        if skipped:
            remarks.append(f"{counted(skipped, 'row')} of units or descriptions passed over")
        return MoleculeTable(table, table.column(name), remarks)
    if SMILES in names and (bare := _without_header(candidates, every_row)):
        return MoleculeTable(bare, bare.column(SMILES), [f"{_rows_read(bare)}, with no header"])
    return None


def _sheet(table: TextTable) -> str:
    """Returns words such as `sheet 'Results'`, or nothing if the table is not from a workbook."""
    return table.counting.rpartition(", ")[0]


def _rows_read(table: TextTable) -> str:
    if not table.rows:
        raise UserError(f"{table.path} has no molecules below its header.")
    sheet = _sheet(table)
    return f"{counted(len(table.rows), 'row')} read" + f" from {sheet}" * bool(sheet)


def _header(
    candidates: Sequence[HeaderCandidate], names: Sequence[str]
) -> tuple[HeaderCandidate, str] | None:
    delimited = [start for start in candidates if start.blank.separator != SPACES]
    for name in names:
        if start := table_files.headed(delimited, name):
            return start, name
    for likely in LIKELY_HEADERS if SMILES in names else [None]:
        if found := _above_smiles(candidates, names, likely):
            return found
    # The fault to report then lies in the rows below it.
    first = [start for start in candidates if start.line == candidates[0].line]
    if SMILES in names and first[0].cells[1:] and not _is_smiles(first[0].cells[0]):
        names = [*names, *(cell for cell in first[0].cells if SMILES in plain(cell))]
    return next(((s, name) for name in names if (s := table_files.headed(first, name))), None)


def _above_smiles(
    candidates: Sequence[HeaderCandidate], names: Sequence[str], likely: str | None
) -> tuple[HeaderCandidate, str] | None:
    """A title may speak of SMILES too, but has fewer of them below it than the header has."""
    named = set(map(plain, names))
    shares = [
        (share, start, cell)
        for start in candidates
        for column, cell in enumerate(start.cells)
        if plain(cell) in named or (likely and re.search(likely, plain(cell)))
        if (share := _share(start, column)) >= 0.5
    ]
    if not shares:
        return None
    best = max(shares, key=lambda found: found[0])[1]
    cells = [cell for _, start, cell in shares if start is best]
    cells = [cell for cell in cells if plain(cell) in named][:1] or cells
    if cells[1:]:
        raise UserError(
            f"{best.blank.path} has SMILES in the columns {' and '.join(map(repr, cells))}. "
            "Choose one with dataset.smiles_column."
        )
    return best, cells[0]


def _share(start: HeaderCandidate, column: int) -> float:
    """Of the cells in a column below the start, those that are SMILES in a row that fits."""
    fitting = [
        _is_smiles(row[column]) and not any(row[len(start.cells) :])
        for row in start.below
        if column < len(row) and not table_files.NO_KEY.fullmatch(row[column])
    ]
    return sum(fitting) / max(len(fitting), 1)


def _is_smiles(cell: str) -> bool:
    word = cell.split(" |")[0]  # CXSMILES go on after a bar
    return len(word.split()) == 1 and Chem.MolFromSmiles(word, sanitize=False) is not None


def _without_header(candidates: Sequence[HeaderCandidate], every_row: bool) -> TextTable | None:
    """A molecule at the start of each row, and perhaps its name."""
    first = candidates[0]
    path, separator = first.blank.path, first.blank.separator
    leading = [cells[0] for cells in (first.cells, *first.below) if cells and cells[0]]
    delimited = all(len(cell.split()) == 1 for cell in leading) and separator != "|"
    begins = first.cells[0].split()[:1]
    if not (suffix(path) in (".smi", ".smiles") or any(map(_is_smiles, begins))):
        return None
    if delimited or not separator:
        table = replace(first, line=1 if separator else first.line).without_header(every_row)
    else:
        lines = [(n, line) for n, line in lines_as_rows(read_text(path)) if every_row or line]
        rows = [line.split(maxsplit=1) for _, line in lines]
        table = TextTable(path, SPACES, [SMILES, "name"], rows, [n for n, _ in lines])
    return replace(table, header=[SMILES, "name", *table.header[2:]][: len(table.header)])


def _sdf(path: Path) -> tuple[TextTable, list[np.ndarray]]:
    """Returns a table of the records' SMILES, titles and properties, and their atoms' numbers."""
    text, checked, unchecked = read_text(path), Chem.SDMolSupplier(), Chem.SDMolSupplier()
    checked.SetData(text, removeHs=False)  # hydrogens count among a record's atoms
    unchecked.SetData(text, sanitize=False, removeHs=False)
    structures, titles, properties, numbers = [], [], [], []
    for number in range(len(checked)):
        # Bad chemistry gives a SMILES all the same, whose reading then names the fault.
        mol = (sound := checked[number]) or unchecked[number] or Chem.Mol()
        structure, atoms = spell(Chem.RemoveHs(numbered(mol)) if sound else numbered(mol))
        structures.append(structure)
        numbers.append(atoms)
        titles.append(mol.GetProp("_Name").strip() if mol.HasProp("_Name") else "")
        properties.append({name: mol.GetProp(name).strip() for name in mol.GetPropNames()})
    if not any(structures):
        raise UserError(f"{path} holds no structure that can be read as SDF.")
    names = list(dict.fromkeys(name for record in properties for name in record))
    header = [SMILES, *(f"{name}_property" if name == SMILES else name for name in names)]
    rows = [
        [structure, *(record.get(name, "") for name in names)]
        for structure, record in zip(structures, properties, strict=True)
    ]
    if any(titles):
        header.insert(1, "record_name" if "name" in map(plain, names) else "name")
        for row, title in zip(rows, titles, strict=True):
            row.insert(1, title)
    return TextTable(path, "", header, rows, list(range(1, len(rows) + 1)), "record"), numbers
