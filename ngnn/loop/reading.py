"""Converts PyG graphs to flat arrays, with the feature columns that a model was built for."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch_geometric.data import Batch, Data

from ngnn import ragged
from ngnn.data import edge_lists, pyg
from ngnn.data.edge_lists import FORMS, EdgeList
from ngnn.data.graphs import Columns, Features, Graphs
from ngnn.data.pyg_graphs import READ_KEYS, graphs_of, is_graph, require_data, standardised
from ngnn.errors import UserError


def as_list(source: Iterable[Data] | Data) -> list[Data]:
    """Return the caller's graphs as a list of `Data`, with all their attributes."""
    if isinstance(source, Batch):
        (whole,) = standardised([source])
        replaced = READ_KEYS | (set(source.keys()) - set(whole.keys()))
        items = source.to_data_list()
        # The caller may have edited the batch since collation, so prefer its current tensors.
        for item, current in zip(items, graphs_of(whole), strict=True):
            for key in replaced.intersection(item.keys()):
                del item[key]
            item.update(current)
        return items
    items = [source] if is_graph(source) else list(source)  # a graph iterates over its attributes
    for item in items:
        require_data(item)
        if item.batch is not None:
            raise UserError("Give a data set or list of PyG Data, not of batches.")
    return items


@dataclass(frozen=True)
class PygReader:
    """Holds a model's feature columns, and reads further PyG graphs into those columns.

    Graphs must have passed through `standardised`, which puts their edges in `edge_index`.
    """

    nodes: Columns
    edges: Columns
    forms: tuple[str, ...]
    """The keys of `FORMS` that the model accepts: self-loops, repeated edges or one-way edges."""
    directed: bool

    @classmethod
    def fitted(cls, items: list[Data], directed: bool) -> tuple[Self, Graphs]:
        """Return a reader for the columns of these standardised graphs, and the graphs as read."""
        listed = replace(pyg.read(items), directed=directed)
        edge_lists.announce(listed.forms)
        reader = cls(listed.nodes.columns, listed.edges.columns, tuple(listed.forms), directed)
        return reader, listed.graphs(listed.forms)

    @property
    def weighted(self) -> bool:
        return self.edges.weight_column is not None

    def read(self, items: list[Data]) -> EdgeList:
        """Read standardised graphs, and raise if they do not fit the model's columns."""
        try:
            listed = pyg.read(items, self.nodes.vocabulary or None, self.edges.vocabulary or None)
            return self._conformed(replace(listed, directed=self.directed))
        except UserError as error:
            raise UserError(
                f"{error} A model takes graphs like those it was built from, so build it from "
                "all parts of the data, as in SubgraphGNN(train + valid + test, ...), with "
                "features of the type and width that it will be given."
            ) from None

    def _conformed(self, listed: EdgeList) -> EdgeList:
        """Give edgeless graphs the model's edge columns. Raise on other columns or edge forms."""
        if not listed.edge_index.size:  # such graphs often come without edge_attr
            vocabulary, width = self.edges.vocabulary, self.edges.num_values
            none = Features.of(0, np.zeros((0, len(vocabulary))), np.zeros((0, width)), vocabulary)
            listed = replace(listed, edges=replace(none, weight_column=self.edges.weight_column))
        for name, found, known in (
            ("nodes", listed.nodes.columns, self.nodes),
            ("edges", listed.edges.columns, self.edges),
        ):
            if found != known:
                raise UserError(f"The {name} have {_described(found)}, not {_described(known)}.")
        for form, rows in listed.forms.items():
            if form not in self.forms:
                owners = ragged.owners(ragged.pointers(listed.num_nodes))
                raise UserError(f"Graph {owners[listed.edge_index[0, rows[0]]]} has {FORMS[form]}.")
        return listed


def _described(columns: Columns) -> str:
    weights = "" if columns.weight_column is None else " with the weights"
    return f"{len(columns.vocabulary)} integer and {columns.num_values} real columns{weights}"
