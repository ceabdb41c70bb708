"""New graphs that a caller holds in memory: SMILES, a data frame of molecules, or PyG's `Data`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, isna

from ngnn import ragged
from ngnn.data import pyg, unseen
from ngnn.data.dataset import NewGraphs
from ngnn.data.edge_lists import FORMS
from ngnn.data.formats import smiles
from ngnn.data.graphs import Features
from ngnn.data.pyg_graphs import is_graph
from ngnn.data.tabular.text import Column, plain, position
from ngnn.errors import UserError

INPUT = "the input"


class _Items(Column):
    def place(self, row: int) -> str:
        return f"item {self.lines[row]}"


def read_new(source: Any, columns: Sequence[str], encoding: Mapping[str, Any]) -> NewGraphs:
    """`columns` are the names that a data frame's column of molecules may have."""
    molecular = encoding["format"] == "smiles"
    if isinstance(source, DataFrame) and molecular:
        table = [_column(str(name), list(cells)) for name, cells in source.items()]
        names = [column.name for column in table]
        name = next((name for name in columns if plain(name) in map(plain, names)), columns[0])
        return smiles.new_molecules(table.pop(position(name, names, INPUT)), table, encoding)
    if is_graph(source) and not molecular:
        return _graphs(pyg.taken(source), encoding)
    items = source.to_data_list() if hasattr(source, "to_data_list") else source
    if not (items := [items] if is_graph(items) else list(items)):
        raise UserError("There is nothing to predict on: the input is empty.")
    if not all(map(is_graph, items)):
        if not molecular:
            raise UserError("This model was not trained on SMILES. Give it a list of PyG graphs.")
        cells, atom_numbers = smiles.from_rdkit(items)
        return smiles.new_molecules(_column("smiles", cells), [], encoding, atom_numbers)
    if not molecular:
        return _graphs(pyg.taken(items), encoding)
    if all(isinstance(getattr(item, "smiles", None), str) for item in items):
        return read_new([item.smiles for item in items], columns, encoding)
    raise UserError(
        "This model makes its own features of atoms and bonds. Give it SMILES, or graphs with the "
        "attribute `smiles`, such as those of torch_geometric.utils.from_smiles."
    )


def _column(name: str, cells: list[Any]) -> Column:
    text = ["" if isna(cell) is True else str(cell).strip() for cell in cells]
    return _Items(Path(INPUT), name, text, list(range(len(cells))), separator="")


def _graphs(items: list[Any], encoding: Mapping[str, Any]) -> NewGraphs:
    """A graph with a category or form of edge that training lacked is a problem, not an error."""
    listed = pyg.read(items)
    node_graph = ragged.owners(ragged.pointers(listed.num_nodes))
    edge_graph = node_graph[listed.edge_index[0]]
    nodes, odd_nodes = _as_trained(listed.nodes, "node", node_graph, encoding)
    edges, odd_edges = _as_trained(listed.edges, "edge", edge_graph, encoding)
    listed = replace(listed, nodes=nodes, edges=edges, directed=encoding.get("directed", True))
    problems = {
        graph: f"item {graph}: {FORMS[form]}, which no graph in training had"
        for form, rows in listed.forms.items()
        if form not in encoding.get("edge_forms", FORMS)
        for graph in edge_graph[rows].tolist()
    }
    rows = np.arange(len(items))
    new = NewGraphs(listed.graphs(encoding.get("edge_forms", ())), rows, list(map(str, rows)), {})
    unknown = unseen.at_nodes(odd_nodes, odd_edges, listed.edge_index)
    new = unseen.with_unknown(new, unknown, encoding)
    return new.without(
        {graph: problems[row] for graph, row in enumerate(new.rows) if row in problems}
    )


def _as_trained(
    given: Features, of: str, graph: np.ndarray, encoding: Mapping[str, Any]
) -> tuple[Features, dict[int, str]]:
    """The model's columns, and the rows with a label that it does not know."""
    categories, width = encoding[f"{of}_labels"], encoding[f"{of}_attributes"]
    if not (len(graph) and (categories or width)):
        labels, values = np.zeros((len(graph), len(categories)), int), np.zeros((len(graph), width))
    elif categories and not given.vocabulary:
        labels, values = _from_one_hot(given.values[:, width:], categories), given.values[:, :width]
    else:
        labels, values = given.codes, given.values
    if (labels.shape[1], values.shape[1]) != (len(categories), width):
        raise UserError(
            f"{'x' if of == 'node' else 'edge_attr'} has {given.codes.shape[1]} integer and "
            f"{given.values.shape[1]} real columns; training had {len(categories)} and {width}."
        )
    codes, problems = np.zeros(labels.shape, np.int64), {}
    for column, known in enumerate(categories):
        found, seen = labels[:, column], encoding.get(f"{of}_labels_seen", categories)[column]
        codes[:, column] = np.searchsorted(known, found).clip(max=len(known) - 1)
        odd = np.flatnonzero(~np.isin(found, seen))
        if stand_ins := encoding.get(f"{of}_stand_ins"):
            codes[odd, column] = stand_ins[column]
        for row in odd.tolist():
            reason = f"the {of} label {found[row]} did not occur in training"
            problems[row] = f"item {graph[row]}: {reason}"
    return Features.of(len(graph), codes, values, tuple(map(len, categories))), problems


def _from_one_hot(flags: np.ndarray, categories: list[list[int]]) -> np.ndarray:
    """As PyG's `TUDataset` lays labels out, from the least to the greatest. Empty if not so."""
    widths = [known[-1] - known[0] + 1 for known in categories]
    blocks = np.split(flags, np.cumsum(widths)[:-1], axis=1)
    fits = flags.shape[1] == sum(widths) and np.isin(flags, (0, 1)).all()
    if not (fits and all((block.sum(axis=1) == 1).all() for block in blocks)):
        return np.zeros((len(flags), 0), int)
    least = [known[0] for known in categories]
    return np.column_stack([block.argmax(axis=1) for block in blocks]) + least
