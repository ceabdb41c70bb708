"""Reads a file of molecules as a table, and finds its column of SMILES."""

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
# These patterns are tried in order. A match counts only if the column really holds SMILES.
LIKELY_HEADERS = ("smiles?", r"\bsmi|structure|mol|drug|compound|ligand")


class MoleculeTable(NamedTuple):
    """Holds the table that a file of molecules was read into, and its column of SMILES."""

    table: TextTable
    smiles: Column
    remarks: list[str]
    """Notes on how the file was read, for the run's summary of its data."""
    atom_numbers: Sequence[np.ndarray] = ()
    """One array per row of an SDF file, which maps the SMILES's atoms to the record's atoms."""


def read(
    path: Path, names: Sequence[str], every_row: bool = False, sheet: str | None = None
) -> MoleculeTable:
    """Read a table, a `.smi` file or an SDF file of molecules.

    Args:
        path: The file.
        names: Possible headers of the SMILES column. If `smiles` is among them, a column with a
            similar header, or the first column of a file without a header, is accepted too.
        every_row: Keep blank rows, so that results line up with the file.
        sheet: The sheet of a workbook. By default it is the active sheet, or else the only visible
            one with molecules.
    """
    with rdBase.BlockLogs():
        if suffix(path) in (".sdf", ".sd", ".mol"):
            table, numbers = _read_sdf(path)
            column = table.column(SMILES if SMILES in names else names[0])
            remarks = [f"{counted(len(table.rows), 'record')} read"]
            return MoleculeTable(table, column, remarks, numbers if column.name == SMILES else ())
        sheets = table_files.candidates_by_sheet(path, sheet=sheet)
        active = next(sheets)
        if found := _read_sheet(active, names, every_row):
            return found
        others = [found for each in sheets if (found := _read_sheet(each, names, every_row))]
    if len(others) > 1:
        where = " and ".join(_sheet_name(each.table) for each in others)
        problem = f"{path} has no molecules on its active sheet, but has some on {where}."
        raise UserError(f"{problem} Choose one with dataset.sheet.")
    if others:
        return others[0]
    is_workbook = suffix(path) in table_files.WORKBOOKS
    hint = " To read another sheet, even a hidden one, set dataset.sheet."
    raise UserError(
        f"{path} has no column {names[0]!r}; its first row is "
        f"{', '.join(active[0].cells)[:200]!r}. Give the table a header row, and name the "
        f"molecules' column with dataset.smiles_column.{hint if is_workbook else ''}"
    )


def _read_sheet(
    candidates: Sequence[HeaderCandidate], names: Sequence[str], every_row: bool
) -> MoleculeTable | None:
    if found := _header(candidates, names):
        header, name = found
        table = header.table(every_row)
        skipped = table_files.count_description_rows(table, table.column(name))
        table = table.take(range(skipped, len(table.rows)))
        remarks = [f"{_rows_read(table)}, with the molecules in {table.column(name).name!r}"]
        if skipped:
            remarks.append(f"{counted(skipped, 'row')} of units or descriptions skipped")
        return MoleculeTable(table, table.column(name), remarks)
    if SMILES in names and (bare := _without_header(candidates, every_row)):
        return MoleculeTable(bare, bare.column(SMILES), [f"{_rows_read(bare)}, with no header"])
    return None


def _sheet_name(table: TextTable) -> str:
    """Return a phrase such as `sheet 'Results'`, or an empty string if there is no workbook."""
    return table.counting.rpartition(", ")[0]


def _rows_read(table: TextTable) -> str:
    if not table.rows:
        raise UserError(f"{table.path} has no molecules below its header.")
    sheet = _sheet_name(table)
    return f"{counted(len(table.rows), 'row')} read" + f" from {sheet}" * bool(sheet)


def _header(
    candidates: Sequence[HeaderCandidate], names: Sequence[str]
) -> tuple[HeaderCandidate, str] | None:
    """Return the header row and the name of its SMILES column, or None if there is none."""
    delimited = [header for header in candidates if header.template.separator != SPACES]
    for name in names:
        if header := table_files.find_header(delimited, name):
            return header, name
    for likely in LIKELY_HEADERS if SMILES in names else [None]:
        if found := _header_above_smiles(candidates, names, likely):
            return found
    # No column holds valid SMILES. Accept a header in the first row anyway, so that the error is
    # about the rows below it.
    first = [header for header in candidates if header.line == candidates[0].line]
    if SMILES in names and first[0].cells[1:] and not _is_smiles(first[0].cells[0]):
        names = [*names, *(cell for cell in first[0].cells if SMILES in plain(cell))]
    return next(((s, name) for name in names if (s := table_files.find_header(first, name))), None)


def _header_above_smiles(
    candidates: Sequence[HeaderCandidate], names: Sequence[str], likely: str | None
) -> tuple[HeaderCandidate, str] | None:
    """Find the matching header cell with the highest fraction of SMILES below it.

    A title may mention SMILES too, but has fewer of them below it than the real header has.
    """
    named = set(map(plain, names))
    matches = [
        (fraction, header, cell)
        for header in candidates
        for column, cell in enumerate(header.cells)
        if plain(cell) in named or (likely and re.search(likely, plain(cell)))
        if (fraction := _smiles_fraction(header, column)) >= 0.5
    ]
    if not matches:
        return None
    best = max(matches, key=lambda found: found[0])[1]
    cells = [cell for _, header, cell in matches if header is best]
    cells = [cell for cell in cells if plain(cell) in named][:1] or cells
    if cells[1:]:
        raise UserError(
            f"{best.template.path} has SMILES in the columns {' and '.join(map(repr, cells))}. "
            "Choose one with dataset.smiles_column."
        )
    return best, cells[0]


def _smiles_fraction(header: HeaderCandidate, column: int) -> float:
    """Return the fraction of the cells below that are SMILES, in rows no wider than the header."""
    fitting = [
        _is_smiles(row[column]) and not any(row[len(header.cells) :])
        for row in header.below
        if column < len(row) and not table_files.PLACEHOLDER.fullmatch(row[column])
    ]
    return sum(fitting) / max(len(fitting), 1)


def _is_smiles(cell: str) -> bool:
    word = cell.split(" |")[0]  # CXSMILES has extensions after a bar
    return len(word.split()) == 1 and Chem.MolFromSmiles(word, sanitize=False) is not None


def _without_header(candidates: Sequence[HeaderCandidate], every_row: bool) -> TextTable | None:
    """Read a file whose rows hold a SMILES and perhaps a name. Return None for any other file."""
    first = candidates[0]
    path, separator = first.template.path, first.template.separator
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


def _read_sdf(path: Path) -> tuple[TextTable, list[np.ndarray]]:
    """Return a table of each record's SMILES, title and properties, and its `atom_numbers`."""
    text, checked, unchecked = read_text(path), Chem.SDMolSupplier(), Chem.SDMolSupplier()
    checked.SetData(text, removeHs=False)  # hydrogens count among a record's atoms
    unchecked.SetData(text, sanitize=False, removeHs=False)
    structures, titles, properties, numbers = [], [], [], []
    for number in range(len(checked)):
        # Write a SMILES even for invalid chemistry: parsing it later reports what is wrong.
        mol = (valid := checked[number]) or unchecked[number] or Chem.Mol()
        structure, atoms = spell(Chem.RemoveHs(numbered(mol)) if valid else numbered(mol))
        structures.append(structure)
        numbers.append(atoms)
        titles.append(mol.GetProp("_Name").strip() if mol.HasProp("_Name") else "")
        properties.append({name: mol.GetProp(name).strip() for name in mol.GetPropNames()})
    if not any(structures):
        raise UserError(f"{path} holds no structure that can be read as SDF. Check its format.")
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
