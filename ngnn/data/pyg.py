"""To and from PyG's `Data`."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from ngnn import ragged
from ngnn.data.edge_lists import FORMS, EdgeList
from ngnn.data.graphs import Features, Graphs
from ngnn.data.joining import edge_list
from ngnn.data.pyg_graphs import (
    LOOP_KEYS,
    graphs_of,
    is_graph,
    standardised,
    unread,
    unread_message,
)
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
    """Integer `x` and `edge_attr` become categories, and floating-point ones real values.

    A vocabulary is the number of categories in each column. It defaults to what occurs.
    The graphs may also come as a `Batch`.

    Weights become an edge feature. `carry` says which of `loops`, `parallel` and `one_way` get
    columns, and also defaults to what occurs. Unless `directed`, every edge goes both ways.
    """
    listed = replace(read(taken(graphs), node_vocabulary, edge_vocabulary), directed=directed)
    carry = listed.forms if carry is None else carry
    if not set(carry) <= set(FORMS):
        raise UserError(f"carry takes a list out of {list(FORMS)}, not {carry!r}.")
    for form, rows in listed.forms.items():
        if form not in carry:
            graph = ragged.owners(ragged.pointers(listed.num_nodes))[listed.edge_index[0, rows[0]]]
            raise UserError(f"Graph {graph} has {FORMS[form]}, but carry lacks {form!r}.")
    return listed.graphs(carry)


def taken(source: Iterable[Data] | Data) -> list[Data]:
    """Returns the standardised graphs, after a warning that names the attributes they lose."""
    graphs = graphs_of(source)
    if names := unread(standardised([source]) if is_graph(source) else graphs, LOOP_KEYS):
        log.warning(unread_message(names))
    return graphs


def read(
    graphs: Sequence[Data],
    node_vocabulary: tuple[int, ...] | None = None,
    edge_vocabulary: tuple[int, ...] | None = None,
) -> EdgeList:
    """Reads graphs that `pyg_graphs` has standardised, with their edges as they are listed."""
    if not graphs:
        raise UserError("There are no graphs.")
    num_nodes = [data.num_nodes or 0 for data in graphs]
    edges = [_edge_index(graph, data.edge_index) for graph, data in enumerate(graphs)]
    num_edges = [edge_index.shape[1] for edge_index in edges]
    listed = edge_list(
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
    """One `Data` per graph. Categories stay integers, but are one-hot beside real values.

    The graphs are the simple undirected ones, so what `from_pyg` made a feature stays one.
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
    if ends.dim() != 2 or len(ends) != 2 or ends.is_floating_point():
        raise UserError(
            f"Graph {graph}: edge_index must hold integers in the shape [2, edges], "
            f"but has {ends.dtype} in {list(ends.shape)}."
        )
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
