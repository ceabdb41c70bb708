"""Passes gradients through a bag, back to the caller's node and edge features.

A bag is built from NumPy arrays, which lose the gradient. So before it is built, each node's or
edge's first real column is replaced by its index. That keeps different nodes from sharing a row
even if their features are equal. It also says which row of the caller's tensor belongs where.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.data import Data

from ngnn.batch import trees
from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement
from ngnn.data.edge_lists import EdgeList
from ngnn.data.graphs import Features, Graphs
from ngnn.data.pyg_graphs import FEATURE_KEYS
from ngnn.errors import UserError
from ngnn.ops import Bag
from ngnn.ops.blocks import DistinctFeatures

T = TypeVar("T")
MOST_ROWS = 2**24
"""The largest index that a float32 column holds exactly."""


def has_gradient(items: Sequence[Data]) -> bool:
    return any(key in data and data[key].requires_grad for data in items for key in FEATURE_KEYS)


@dataclass(frozen=True, eq=False)
class LiveFeatures:
    """Holds a batch's real feature columns, as differentiable functions of the caller's tensors.

    `nodes` or `edges` is None if it needs no gradient. Its rows can then still be shared.
    """

    nodes: Tensor | None
    edges: Tensor | None

    @classmethod
    def of(
        cls,
        items: Sequence[Data],
        listed: EdgeList,
        graphs: Graphs,
        forms: Collection[str],
        place: Placement,
    ) -> Self:
        """Link the features of `graphs` to the tensors of `items`.

        `listed` must have been read from `items`, and `graphs` must be `listed.graphs(forms)`.
        """
        x = _gradient_carrier(items, ["x"], listed.nodes, place)
        given = _gradient_carrier(items, ["edge_attr", "edge_weight"], listed.edges, place)
        nodes, edges = [] if x is None else [(0, x)], []
        if given is not None:  # this follows the columns that `EdgeList.graphs` lays out
            source, target = graphs.edge_index
            own = _sums(given, listed, source, target)
            reverse = _sums(given, listed, target, source)
            if "one_way" in forms:
                edges = [(0, own), (graphs.edges.columns.num_values // 2 - 1, reverse)]
            else:
                counts = np.bincount(listed.rows_of(source, target)[0], minlength=len(source))
                unlisted = torch.from_numpy(counts[:, None] == 0).to(own.device)
                edges = [(0, reverse.where(unlisted, own))]
            if "loops" in forms:
                every = np.arange(len(graphs.degree))
                nodes.append((listed.nodes.columns.num_values, _sums(given, listed, every, every)))
        return cls(_changed(graphs.nodes, nodes), _changed(graphs.edges, edges))

    def numbered(self, graphs: Graphs) -> Graphs:
        """Return the graphs with indices in their first real columns, to build the bag from."""
        nodes = graphs.nodes if self.nodes is None else _numbered(graphs.nodes)
        edges = graphs.edges if self.edges is None else _numbered(graphs.edges)
        return replace(graphs, nodes=nodes, edges=edges)

    def put_into(self, bag: Bag | Pieces) -> Bag | Pieces:
        """Return the bag of the `numbered` graphs, with the live features back in place."""
        if not isinstance(bag, Pieces):
            return self._swapped(bag)
        pieces = [partial(lambda make: self._swapped(make()), make) for make in bag.pieces]
        live = [each for each in (self.nodes, self.edges) if each is not None]
        inputs = [each for each in live if each.requires_grad]
        return replace(self._swapped(bag), pieces=pieces, inputs=inputs)

    def _swapped(self, tree: T) -> T:
        swapped = {}
        for table, of_nodes in _feature_tables(tree):
            if (live := self.nodes if of_nodes else self.edges) is not None:
                rows = live.index_select(0, table.values[:, 0].long())
                encodings = table.values[:, live.shape[1] :]
                swapped[id(table.values)] = torch.cat([rows, encodings], dim=1)
        return trees.mapped(tree, lambda leaf: swapped.get(id(leaf), leaf))


def _gradient_carrier(
    items: Sequence[Data], keys: Sequence[str], read: Features, place: Placement
) -> Tensor | None:
    """Return the caller's real columns minus their copies: about zero, but with the gradient."""
    blocks = [[data[key] for data in items if key in data and len(data[key])] for key in keys]
    if not any(each.requires_grad for block in blocks for each in block):
        return None
    columns = [torch.cat([each.reshape(len(each), -1) for each in b]) for b in blocks if b]
    real = [each.to(place.device, place.dtype) for each in columns if each.is_floating_point()]
    return torch.cat(real, dim=1) - torch.from_numpy(read.values).to(real[0])


def _sums(values: Tensor, listed: EdgeList, source: np.ndarray, target: np.ndarray) -> Tensor:
    """Return, for each `i`, the sum of `values` over the edges from `source[i]` to `target[i]`."""
    pair, row = (
        torch.from_numpy(each).to(values.device) for each in listed.rows_of(source, target)
    )
    return values.new_zeros(len(source), values.shape[1]).index_add(0, pair, values[row])


def _changed(features: Features, changes: Sequence[tuple[int, Tensor]]) -> Tensor | None:
    """Return the real columns plus each `(first_column, change)`, or None without changes."""
    if not changes:
        return None
    values = torch.from_numpy(features.values).to(changes[0][1])
    for start, change in changes:
        values = values + pad(change, (start, values.shape[1] - start - change.shape[1]))
    return values


def _numbered(features: Features) -> Features:
    if len(features.values) > MOST_ROWS:
        raise UserError(
            f"A batch whose features carry a gradient may have {MOST_ROWS:,} nodes and as many "
            "edges. Use smaller batches, or detach the features."
        )
    values = features.values.copy()
    values[:, 0] = np.arange(len(values))
    return replace(features, values=values)


def _feature_tables(node: Any, of_nodes: bool = False) -> Iterator[tuple[DistinctFeatures, bool]]:
    """Yield each feature table in a bag, and whether it is for nodes rather than edges."""
    if isinstance(node, DistinctFeatures):
        yield node, of_nodes
    elif is_dataclass(node):
        for name, part in vars(node).items():
            yield from _feature_tables(part, isinstance(node, Bag) and name == "features")
    elif isinstance(node, tuple | dict):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _feature_tables(part)
