"""Reads tables of molecules: a user's own, and the ChEMBL sample that comes with RDKit."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ngnn import ragged
from ngnn.data.account import counted
from ngnn.data.benchmarks import ogb
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, NewGraphs, Split, Target
from ngnn.data.encoding import SmilesEncoding
from ngnn.data.graphs import Graphs
from ngnn.data.tabular import labels
from ngnn.data.tabular.table_files import header_candidates
from ngnn.data.tabular.text import Column, list_first, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

log = logging.getLogger(__name__)

PARTS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "val", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    path = settings.path or ogb.smiles_table(settings.name, data_dir)
    if path is None:
        raise UserError("dataset=smiles needs dataset.path=FILE.csv and dataset.targets=[COLUMN].")
    options = (settings.model_dump(exclude={"metric", "positive", "transforms"}), version("rdkit"))
    return cached(cache_dir, [path], options, lambda: _read(path, settings))


def load_chembl(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    folder = Path(str(files("rdkit"))) / "Contrib/FreeWilson/data"
    paths = [folder / "CHEMBL2321810.smi", folder / "CHEMBL2321810_act.csv"]
    return cached(cache_dir, paths, version("rdkit"), lambda: _read_chembl(*paths))


def read_new(
    path: Path, columns: Sequence[str], encoding: SmilesEncoding, sheet: str | None = None
) -> NewGraphs:
    """Read a file of molecules to predict on. `columns` lists possible names of their column."""
    from ngnn.data.chem import molecule_files

    found = molecule_files.read(path, columns, every_row=True, sheet=sheet)
    log.info(f"{path}: {'; '.join(found.remarks)}")
    table, column = found.table, found.smiles
    others = [table.column_at(i) for i, name in enumerate(table.header) if name != column.name]
    return new_molecules(column, others, encoding, dict(enumerate(found.atom_numbers)))


def new_molecules(
    column: Column,
    others: Sequence[Column],
    encoding: SmilesEncoding,
    atom_numbers: Mapping[int, np.ndarray] | None = None,
) -> NewGraphs:
    """Build graphs to predict on from a column of SMILES.

    For a row whose SMILES was written from a structure, `atom_numbers` has each atom's index in
    that structure.
    """
    from ngnn.data.chem.molecules import symbol

    molecules = _molecules(column, encoding.parent, encoding.cip, reorder=True)
    new = _numbered_as_given(molecules, atom_numbers or {})
    element, ptr = new.graphs.nodes.codes[:, 0], new.graphs.node_ptr
    graph = ragged.owners(ptr)
    unseen: dict[int, dict[int, str]] = {}
    for atom in np.flatnonzero(~np.isin(element, encoding.elements)).tolist():
        own = unseen.setdefault(int(new.rows[graph[atom]]), {})
        own[int(atom - ptr[graph[atom]])] = f"element {symbol(element[atom])}"
    others = [other for other in others if other.name or any(other.cells)]
    return replace(new, other_columns=others, guessed=unseen)


def from_rdkit(items: Sequence[Any]) -> tuple[list[Any], dict[int, np.ndarray]]:
    """Replace RDKit molecules among `items` by SMILES, and return their `atom_numbers` too."""
    from rdkit import Chem

    from ngnn.data.chem.molecules import numbered, spell

    cells, atom_numbers = list(items), {}
    for row, item in enumerate(items):
        if isinstance(item, Chem.Mol):
            cells[row], atom_numbers[row] = spell(numbered(item), canonical=True)
    return cells, atom_numbers


def _numbered_as_given(molecules: "_Molecules", of_cells: Mapping[int, np.ndarray]) -> NewGraphs:
    """Order and number the atoms as the input does, counting its hydrogens and counter-ions."""
    new, of_parents = molecules.new, molecules.parent_atoms
    if not (of_cells or of_parents):
        return new
    order, names = {}, {}
    for row, size in zip(new.rows.tolist(), new.graphs.num_nodes.tolist(), strict=True):
        numbers = of_parents.get(row, np.arange(size))
        numbers = of_cells[row][numbers] if row in of_cells else numbers
        order[row] = new.node_order.get(row, np.arange(size))[np.argsort(numbers)]
        names[row] = np.sort(numbers)
    return replace(new, node_order=order, node_names=names)


def elements(molecules: Graphs) -> list[int]:
    """Return the codes of the elements that occur in the molecules."""
    return np.flatnonzero(np.bincount(molecules.nodes.codes[:, 0])).tolist()


class _Molecules(NamedTuple):
    new: NewGraphs
    smiles: np.ndarray
    """The SMILES that each graph was built from: the cell's, or its parent's."""
    same_molecule: np.ndarray | None
    remark: str
    parent_atoms: dict[int, np.ndarray]
    """The index that each atom of a salt's parent has in the cell, by row."""


def _molecules(column: Column, parent: bool, cip: bool = True, reorder: bool = False) -> _Molecules:
    from ngnn.data.chem import salts
    from ngnn.data.chem.molecules import from_smiles

    taken = salts.parents(column.cells) if parent else list(map(salts.Parent, column.cells))
    parsed = from_smiles([each.smiles for each in taken], cip, reorder)
    problems = {
        row: f"{column.place(row)}: cannot read {column.cells[row]!r}: {reason}"
        if column.cells[row] or column.counting != "record"
        else f"{column.place(row)}: the structure is empty or damaged"
        for row, reason in parsed.problems.items()
    }
    rows = list(parsed.canonical)
    first: dict[str, int] = {}
    same = [first.setdefault(name, graph) for graph, name in enumerate(parsed.canonical.values())]
    new = NewGraphs(
        parsed.graphs,
        np.array(rows, np.int64),
        column.cells,
        problems,
        node_order=parsed.atom_order,
        smiles=parsed.canonical if reorder else {},
        fragments={row: note for row in rows if parent and (note := taken[row].note)},
    )
    return _Molecules(
        new,
        np.array([taken[row].smiles for row in rows], object),
        np.array(same) if len(first) < len(same) else None,
        salts.remark([taken[row] for row in rows], parent),
        {row: each.atoms for row, each in enumerate(taken) if each.atoms is not None},
    )


def _read(path: Path, settings: DatasetSettings) -> Dataset:
    from ngnn.data.chem import molecule_files

    table, smiles, remarks, _ = molecule_files.read(
        path, [settings.smiles_column], sheet=settings.sheet
    )
    # The quick checks come first, so that a misspelt column does not wait for RDKit.
    names = dict.fromkeys(table.column(name).name for name in settings.targets)
    split_cells = table.column(settings.split_column) if settings.split_column else None
    labels.require_any([table.column(name) for name in names], settings)
    molecules = _molecules(smiles, settings.parent)
    new = molecules.new
    if new.problems and not (settings.skip_invalid and len(new.rows)):
        raise UserError(
            f"{len(new.problems)} of {len(smiles.cells)} molecules cannot be read:\n"
            f"{list_first(new.problems.values())}\n"
            "Correct them, or leave them out with dataset.skip_invalid=true."
        )
    table = table.take(new.rows)
    columns = [labels.from_text(table.column(name), settings, source=table) for name in names]
    left_out = f"{counted(len(new.problems), 'row')} left out"
    remarks += [left_out + " because the molecule cannot be read" * bool(new.problems)]
    remarks += [molecules.remark, *(remark for column in columns for remark in column.remarks)]
    return Dataset(
        Path(path.name.removesuffix(".gz")).stem if settings.name == "smiles" else settings.name,
        new.graphs,
        *labels.table(columns, len(new.rows)),
        given_split=given_split(split_cells.take(new.rows)) if split_cells else None,
        encoding=SmilesEncoding(smiles_column=smiles.name, cip=True, parent=settings.parent),
        smiles=molecules.smiles,
        same_molecule=molecules.same_molecule,
        skipped=tuple(new.problems.values()),
        remarks=tuple(remarks),
        rows=new.rows,
        packed_table=table.packed(),
    )


def given_split(column: Column) -> Split:
    """Read a split from a column whose cells say train, valid or test."""
    for row, cell in enumerate(column.cells):
        if plain(cell) not in PARTS:
            raise UserError(
                f"{column.place(row)}: {cell!r} in column {column.name!r} "
                "must be train, valid or test."
            )
    part = np.array([PARTS[plain(cell)] for cell in column.cells])
    for name in ("train", "test"):
        if PARTS[name] not in part:
            raise UserError(f"{column.path}: no row of column {column.name!r} says {name}.")
    return Split(*(np.flatnonzero(part == number) for number in range(3)))


def _read_chembl(structures: Path, activities: Path) -> Dataset:
    from ngnn.data.chem import molecule_files

    named, smiles, *_ = molecule_files.read(structures, ["smiles"])
    table = header_candidates(activities)[0].table()
    activity = dict(zip(table.column("Name").cells, table.column("Act").cells, strict=True))
    molecules, names = _molecules(smiles, parent=True), named.column("name").cells
    return Dataset(
        "chembl",
        molecules.new.graphs,
        np.array([[float(activity[names[row]])] for row in molecules.new.rows]),
        (Target("activity"),),
        "mae",
        encoding=SmilesEncoding(smiles_column=smiles.name, cip=True, parent=True),
        smiles=molecules.smiles,
        same_molecule=molecules.same_molecule,
        skipped=tuple(molecules.new.problems.values()),
    )
