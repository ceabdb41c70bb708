"""Converts between PyG's `Data` and this package's flat arrays."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from ngnn import ragged
from ngnn.data import pyg_graphs
from ngnn.data.edge_lists import FORMS, EdgeList
from ngnn.data.graphs import Features, Graphs
from ngnn.data.joining import join
from ngnn.errors import UserError

if TYPE_CHECKING:
    from torch_geometric.data import Data

log = logging.getLogger(__name__)

MAX_CATEGORIES = 1_000_000


def from_pyg(
    graphs: Iterable[Data],
    node_vocabulary: tuple[int, ...] | None = None,
    edge_vocabulary: tuple[int, ...] | None = None,
    *,
    carry: Collection[str] | None = None,
    directed: bool = True,
) -> Graphs:
    """Convert PyG graphs to `Graphs`.

    Integer `x` and `edge_attr` become categories, and floating-point ones become real values.
    `edge_weight` becomes a further edge feature.

    Args:
        graphs: A data set, a list of `Data` or a `Batch`.
        node_vocabulary: The number of categories in each column of `x`. By default, what occurs.
        edge_vocabulary: The same for `edge_attr`.
        carry: Which of `loops`, `parallel` and `one_way` get feature columns. By default, those
            that occur. Pass the same list to give two data sets the same columns.
        directed: If false, an edge that is listed in one direction stands for both.

    Returns:
        Simple undirected graphs, whose features keep the self-loops, repeats and directions.
    """
    listed = replace(
        read(graphs_with_warning(graphs), node_vocabulary, edge_vocabulary), directed=directed
    )
    carry = listed.forms if carry is None else carry
    if not set(carry) <= set(FORMS):
        raise UserError(f"carry takes a list out of {list(FORMS)}, not {carry!r}.")
    for form, rows in listed.forms.items():
        if form not in carry:
            graph = ragged.owners(ragged.pointers(listed.num_nodes))[listed.edge_index[0, rows[0]]]
            raise UserError(f"Graph {graph} has {FORMS[form]}, but carry lacks {form!r}.")
    return listed.graphs(carry)


def graphs_with_warning(source: Iterable[Data] | Data) -> list[Data]:
    """Return the standardised graphs, and warn of attributes that no model reads."""
    graphs = pyg_graphs.graphs_of(source)
    whole = pyg_graphs.standardised([source]) if pyg_graphs.is_graph(source) else graphs
    if names := pyg_graphs.unread(whole, pyg_graphs.LOOP_KEYS):
        log.warning(pyg_graphs.unread_message(names))
    return graphs


def read(
    graphs: Sequence[Data],
    node_vocabulary: tuple[int, ...] | None = None,
    edge_vocabulary: tuple[int, ...] | None = None,
) -> EdgeList:
    """Convert standardised graphs to an `EdgeList`, which keeps their edges as listed."""
    if not graphs:
        raise UserError("There are no graphs. Give at least one.")
    num_nodes = [data.num_nodes or 0 for data in graphs]
    edges = [_edge_index(graph, data.edge_index) for graph, data in enumerate(graphs)]
    num_edges = [edge_index.shape[1] for edge_index in edges]
    listed = join(
        num_nodes,
        edges,
        _features("x", [data.x for data in graphs], num_nodes, node_vocabulary),
        _features("edge_attr", [data.edge_attr for data in graphs], num_edges, edge_vocabulary),
    )
    weights = _features("edge_weight", [data.edge_weight for data in graphs], num_edges, None)
    if weights is None:
        return listed
    if weights.columns.num_values != 1:
        raise UserError("edge_weight must hold one number for each edge. Put more in edge_attr.")
    values = np.hstack([listed.edges.values, weights.values])
    weighted = replace(listed.edges, values=values, weight_column=values.shape[1] - 1)
    return replace(listed, edges=weighted)


def to_pyg(graphs: Graphs) -> list[Data]:
    """Convert `Graphs` to PyG's `Data`.

    Args:
        graphs: The graphs. What `from_pyg` turned into features, such as self-loops, stays
            features.

    Returns:
        One simple undirected `Data` per graph. Categories stay integers, unless there are real
        values too: then they are one-hot columns in front of those.

    Shapes:
        x: `[nodes, columns]`, or None without node features
        edge_index: `[2, edges]`, with each edge in both directions
        edge_attr: `[edges, columns]`, or None without edge features
    """
    from torch_geometric.data import Data

    x, edge_attr = _tensor(graphs.nodes), _tensor(graphs.edges)
    edge_index = torch.from_numpy(graphs.edge_index)
    node_ptr, edge_ptr = graphs.node_ptr.tolist(), graphs.edge_ptr[graphs.node_ptr].tolist()
    converted = []
    for graph in range(len(graphs)):
        nodes, edges = slice(*node_ptr[graph : graph + 2]), slice(*edge_ptr[graph : graph + 2])
        converted.append(
            Data(
                x=None if x is None else x[nodes],
                edge_index=edge_index[:, edges] - nodes.start,
                edge_attr=None if edge_attr is None else edge_attr[edges],
                num_nodes=nodes.stop - nodes.start,
            )
        )
    return converted


def _array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def _edge_index(graph: int, given: torch.Tensor | None) -> np.ndarray:
    ends = torch.as_tensor([] if given is None else given)
    if not ends.numel():
        return np.zeros((2, 0), np.int64)
    pyg_graphs.require_edge_index(ends, f"Graph {graph}: ")
    return _array(ends)


def _features(
    name: str,
    tensors: Sequence[torch.Tensor | None],
    counts: list[int],
    vocabulary: tuple[int, ...] | None,
) -> Features | None:
    if all(tensor is None for tensor in tensors):
        return None
    blocks: list[torch.Tensor] = []
    for graph, (tensor, count) in enumerate(zip(tensors, counts, strict=True)):
        rows = 0 if tensor is None or not tensor.dim() else len(tensor)
        if rows != count:
            raise UserError(f"Graph {graph}: {name} has {rows} rows where {count} are needed.")
        if tensor is not None and count:
            blocks.append(tensor.reshape(count, -1))
            if (width := blocks[-1].shape[1]) != blocks[0].shape[1]:
                raise UserError(
                    f"Graph {graph}: {name} has {width} columns, "
                    f"but {blocks[0].shape[1]} in the graphs before it."
                )
    if not blocks:  # no graph has an edge, yet the columns must be there
        empty = next(tensor for tensor in tensors if tensor is not None)
        blocks = [empty[:, None] if empty.dim() == 1 else empty.flatten(1)]
    array = _array(torch.cat(blocks))
    if array.dtype.kind == "f":
        _refuse(~np.isfinite(array), array, counts, name, "is not a finite number")
        return Features.of(len(array), values=array)
    outside = (array < 0) | (array >= MAX_CATEGORIES)
    _refuse(outside, array, counts, name, "cannot be a category; give quantities as floats")
    if vocabulary is not None:
        if len(vocabulary) != array.shape[1]:
            raise UserError(f"{name} has {array.shape[1]} columns, not {len(vocabulary)}.")
        _refuse(array >= vocabulary, array, counts, name, "is a category that training lacked")
    return Features.of(len(array), codes=array, vocabulary=vocabulary)


def _refuse(wrong: np.ndarray, array: np.ndarray, counts: list[int], name: str, why: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        ptr = ragged.pointers(np.array(counts))
        graph = ragged.owners(ptr)[row]
        raise UserError(
            f"Graph {graph}: {name}[{row - ptr[graph]}, {column}] = {array[row, column]} {why}."
        )


def _tensor(features: Features) -> torch.Tensor | None:
    if not features.columns:
        return None
    codes = torch.from_numpy(features.codes).long()
    if not features.columns.num_values:
        return codes
    one_hot = map(torch.nn.functional.one_hot, codes.T, features.vocabulary)
    return torch.cat([*one_hot, torch.from_numpy(features.values)], dim=1)
