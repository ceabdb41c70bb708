"""Tables of molecules: a user's own, and the ChEMBL sample that comes with RDKit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.data import labels
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, NewGraphs, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.data.text import Column, lines_as_rows, plain, read_table, read_text, some
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

PARTS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "val", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    path = settings.path
    if path is None:
        raise UserError("dataset=smiles needs dataset.path=FILE.csv and dataset.targets=[COLUMN].")
    options = (settings.model_dump(exclude={"metric", "positive", "transforms"}), version("rdkit"))
    return cached(cache_dir, [path], options, lambda: _read(path, settings))


def load_chembl(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    folder = Path(str(files("rdkit"))) / "Contrib/FreeWilson/data"
    paths = [folder / "CHEMBL2321810.smi", folder / "CHEMBL2321810_act.csv"]
    return cached(cache_dir, paths, version("rdkit"), lambda: _read_chembl(*paths))


def read_new(path: Path, columns: Sequence[str], encoding: Mapping[str, Any]) -> NewGraphs:
    if path.suffix == ".smi":
        column, names = _read_smi(path)
        others = [names] if any(names.cells) else []
    else:
        table, column = read_table(path, columns, every_row=True)
        others = [table.column_at(i) for i, name in enumerate(table.header) if name != column.name]
    return new_molecules(column, others, encoding)


def new_molecules(
    column: Column, others: Sequence[Column], encoding: Mapping[str, Any]
) -> NewGraphs:
    """A molecule with an element that the data set lacked is a problem, like a misspelt one."""
    from ngnn.data.molecules import symbol

    new = replace(
        _molecules(column, encoding.get("cip", False), reorder=True)[0],
        other_columns=[other for other in others if other.name or any(other.cells)],
    )
    element, graph = new.graphs.nodes.codes[:, 0], ragged.owners(new.graphs.node_ptr)
    return new.without(
        {
            graph[atom]: f"{column.place(new.rows[graph[atom]])}: "
            f"the element {symbol(element[atom])} did not occur in training"
            for atom in np.flatnonzero(~np.isin(element, encoding["elements"]))[::-1]
        }
    )


def elements(molecules: Graphs) -> list[int]:
    """The codes of those that occur."""
    return np.flatnonzero(np.bincount(molecules.nodes.codes[:, 0])).tolist()


def _molecules(
    column: Column, cip: bool = True, reorder: bool = False
) -> tuple[NewGraphs, np.ndarray | None]:
    """The graphs and, if any molecule is repeated, the first occurrence of each graph's."""
    from ngnn.data.molecules import from_smiles

    parsed = from_smiles(column.cells, cip, reorder)
    problems = {
        row: f"{column.place(row)}: cannot read {column.cells[row]!r}: {reason}"
        for row, reason in parsed.problems.items()
    }
    rows = np.array(list(parsed.canonical), np.int64)
    first: dict[str, int] = {}
    same = [first.setdefault(name, graph) for graph, name in enumerate(parsed.canonical.values())]
    new = NewGraphs(parsed.graphs, rows, column.cells, problems, node_order=parsed.atom_order)
    new = replace(new, smiles=parsed.canonical if reorder else {})
    return new, np.array(same) if len(first) < len(same) else None


def _read(path: Path, settings: DatasetSettings) -> Dataset:
    table, smiles = read_table(path, [settings.smiles_column])
    # The quick checks come first, so that a misspelt column does not wait for RDKit.
    names = dict.fromkeys(table.column(name).name for name in settings.targets)
    split_cells = table.column(settings.split_column) if settings.split_column else None
    new, same_molecule = _molecules(smiles)
    if new.problems and not (settings.skip_invalid and len(new.rows)):
        raise UserError(
            f"{len(new.problems)} of {len(smiles.cells)} molecules cannot be read:\n"
            f"{some(new.problems.values())}\n"
            "Correct them, or leave them out with dataset.skip_invalid=true."
        )
    table = table.take(new.rows)
    columns = [labels.from_text(table.column(name), settings, source=table) for name in names]
    return Dataset(
        path.stem if settings.name == "smiles" else settings.name,
        new.graphs,
        *labels.table(columns, len(new.rows)),
        given_split=_given_split(split_cells.take(new.rows)) if split_cells else None,
        encoding={"format": "smiles", "smiles_column": smiles.name, "cip": True},
        smiles=np.array(smiles.cells)[new.rows],
        same_molecule=same_molecule,
        skipped=tuple(new.problems.values()),
    )


def _given_split(column: Column) -> Split:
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


def _read_smi(path: Path) -> tuple[Column, Column]:
    """A file without a header, whose lines hold a molecule and perhaps its name."""
    rows = lines_as_rows(read_text(path))
    words, lines = [line.split() or [""] for _, line in rows], [number for number, _ in rows]
    smiles, names = [line[0] for line in words], [" ".join(line[1:]) for line in words]
    return Column(path, "smiles", smiles, lines), Column(path, "name", names, lines)


def _read_chembl(molecules: Path, activities: Path) -> Dataset:
    smiles, names = _read_smi(molecules)
    table, keys = read_table(activities, ["Name"])
    activity = dict(zip(keys.cells, table.column("Act").cells, strict=True))
    new, same_molecule = _molecules(smiles)
    return Dataset(
        "chembl",
        new.graphs,
        np.array([[float(activity[names.cells[row]])] for row in new.rows]),
        (Target("activity"),),
        "mae",
        encoding={"format": "smiles", "smiles_column": "smiles", "cip": True},
        smiles=np.array(smiles.cells)[new.rows],
        same_molecule=same_molecule,
        skipped=tuple(new.problems.values()),
    )
