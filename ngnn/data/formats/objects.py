"""Reads new graphs from Python objects: SMILES, a data frame of molecules, or PyG's `Data`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, isna

from ngnn import ragged
from ngnn.data import pyg, unseen
from ngnn.data.dataset import NewGraphs
from ngnn.data.edge_lists import FORMS
from ngnn.data.encoding import SmilesEncoding, TuEncoding
from ngnn.data.formats import smiles
from ngnn.data.graphs import Features
from ngnn.data.pyg_graphs import is_graph
from ngnn.data.tabular.text import Column, column_index, plain
from ngnn.errors import UserError

INPUT = "the input"


class _Items(Column):
    def place(self, row: int) -> str:
        return f"item {self.lines[row]}"


def read_new(
    source: Any, columns: Sequence[str], encoding: SmilesEncoding | TuEncoding
) -> NewGraphs:
    """Read in-memory input. `columns` lists the names that a column of SMILES may have."""
    if isinstance(source, DataFrame) and isinstance(encoding, SmilesEncoding):
        table = [_column(str(name), list(cells)) for name, cells in source.items()]
        names = [column.name for column in table]
        name = next((name for name in columns if plain(name) in map(plain, names)), columns[0])
        return smiles.new_molecules(table.pop(column_index(name, names, INPUT)), table, encoding)
    if is_graph(source) and isinstance(encoding, TuEncoding):
        return _graphs(pyg.graphs_with_warning(source), encoding)
    items = source.to_data_list() if hasattr(source, "to_data_list") else source
    if not (items := [items] if is_graph(items) else list(items)):
        raise UserError("There is nothing to predict on: the input is empty.")
    if isinstance(encoding, TuEncoding):
        if not all(map(is_graph, items)):
            raise UserError("This model was not trained on SMILES. Give it a list of PyG graphs.")
        return _graphs(pyg.graphs_with_warning(items), encoding)
    if all(map(is_graph, items)):
        items = [getattr(item, "smiles", None) for item in items]
        if not all(isinstance(item, str) for item in items):
            raise UserError(
                "This model makes its own features of atoms and bonds. Give it SMILES, or graphs "
                "with the attribute `smiles`, such as those of torch_geometric.utils.from_smiles."
            )
    cells, atom_numbers = smiles.from_rdkit(items)
    return smiles.new_molecules(_column("smiles", cells), [], encoding, atom_numbers)


def _column(name: str, cells: list[Any]) -> Column:
    text = ["" if isna(cell) is True else str(cell).strip() for cell in cells]
    return _Items(Path(INPUT), name, text, list(range(len(cells))), separator="")


def _graphs(items: list[Any], encoding: TuEncoding) -> NewGraphs:
    """Encode PyG graphs. One with an unseen category or form of edge is recorded as a problem."""
    listed = pyg.read(items)
    node_graph = ragged.owners(ragged.pointers(listed.num_nodes))
    edge_graph = node_graph[listed.edge_index[0]]
    nodes, unseen_nodes = _as_trained(listed.nodes, "node", node_graph, encoding)
    edges, unseen_edges = _as_trained(listed.edges, "edge", edge_graph, encoding)
    listed = replace(listed, nodes=nodes, edges=edges, directed=encoding.directed)
    problems = {
        graph: f"item {graph}: {FORMS[form]}, which no graph in training had"
        for form, rows in listed.forms.items()
        if encoding.edge_forms is not None and form not in encoding.edge_forms
        for graph in edge_graph[rows].tolist()
    }
    rows = np.arange(len(items))
    new = NewGraphs(listed.graphs(encoding.edge_forms or ()), rows, list(map(str, rows)), {})
    unknown = unseen.at_nodes(unseen_nodes, unseen_edges, listed.edge_index)
    new = unseen.with_unknown(new, unknown, encoding)
    return new.without(
        {graph: problems[row] for graph, row in enumerate(new.rows) if row in problems}
    )


def _as_trained(
    given: Features, of: str, graph: np.ndarray, encoding: TuEncoding
) -> tuple[Features, dict[int, str]]:
    """Encode features as in training, and return a message for each row with an unseen label."""
    trained = encoding.columns(of)
    categories, width = trained.labels, trained.attributes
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
    features, unknown = trained.encode(labels, values)
    return features, {
        row: f"item {graph[row]}: the {of} label {label} did not occur in training"
        for row, label in unknown.items()
    }


def _from_one_hot(flags: np.ndarray, categories: list[list[int]]) -> np.ndarray:
    """Decode one-hot labels as PyG's `TUDataset` writes them. Return no columns if they differ."""
    widths = [known[-1] - known[0] + 1 for known in categories]
    blocks = np.split(flags, np.cumsum(widths)[:-1], axis=1)
    fits = flags.shape[1] == sum(widths) and np.isin(flags, (0, 1)).all()
    if not (fits and all((block.sum(axis=1) == 1).all() for block in blocks)):
        return np.zeros((len(flags), 0), int)
    least = [known[0] for known in categories]
    return np.column_stack([block.argmax(axis=1) for block in blocks]) + least
