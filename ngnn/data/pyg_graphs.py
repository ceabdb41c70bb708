"""Standardises the many ways in which PyG stores graphs. Tensors keep their gradients."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ngnn.errors import UserError

if TYPE_CHECKING:
    from torch_geometric.data import Data

FEATURE_KEYS = ("x", "edge_attr", "edge_weight")
READ_KEYS = frozenset({*FEATURE_KEYS, "edge_index", "num_nodes", "batch", "ptr"})
"""The attributes of a standardised graph or batch that a model reads."""
INPUT_KEYS = READ_KEYS | {"adj", "adj_t", "face", "weight"}
"""The attributes from which the `READ_KEYS` can be derived."""
LOOP_KEYS = frozenset({"y", "train_mask", "val_mask", "valid_mask", "test_mask"})
"""The attributes that a training loop reads, so that no warning calls them unused."""


def is_graph(item: object) -> bool:
    """Return whether this is one of PyG's data objects, without the slow import of PyG."""
    return hasattr(item, "edge_stores")


def require_data(item: object) -> None:
    """Raise a `UserError` for anything but a `Data` or a `Batch` of them."""
    from torch_geometric.data import Data, HeteroData

    if isinstance(item, HeteroData):
        raise UserError(
            "HeteroData is not supported, since a model reads one kind of node and of edge. "
            "Convert it with to_homogeneous(), then put node_type in x and edge_type in edge_attr."
        )
    if not isinstance(item, Data):
        raise UserError(f"Give a data set or list of PyG Data, not of {type(item).__name__}.")


def require_edge_index(ends: Tensor, place: str = "") -> None:
    if ends.dim() != 2 or len(ends) != 2 or ends.is_floating_point():
        raise UserError(
            f"{place}edge_index must hold integers in the shape [2, edges], "
            f"but has {ends.dtype} in {list(ends.shape)}."
        )


def graphs_of(source: Iterable[Data] | Data, weighted: bool = False) -> list[Data]:
    """Return the standardised graphs of a data set, a list, a batch or a single graph."""
    if not is_graph(source):
        return standardised(list(source), weighted)
    (whole,) = standardised([source], weighted)
    return [whole] if whole.batch is None else _separated(whole)


def standardised(graphs: Sequence[Data], weighted: bool = False) -> list[Data]:
    """Return shallow copies with their edges in `edge_index` and their weights in `edge_weight`.

    Without `edge_index`, the edges come from `adj_t`, or else from the triangles in `face`. The
    values of `adj_t` are weights unless all are 1; with `weighted`, they are weights even then.
    """
    for data in graphs:
        require_data(data)
    graphs = [copy(data) for data in graphs]
    values = [_take_edges(data) for data in graphs]
    weighted |= any(v is not None and (v.requires_grad or bool((v != 1).any())) for v in values)
    for data, value in zip(graphs, values, strict=True):
        if value is not None and (weighted or value.dim() > 1):
            name = "edge_weight" if value.dim() == 1 else "edge_attr"
            if name in data:
                raise UserError(f"Both {name} and the values of adj_t are given. Keep only one.")
            data[name] = value
    _take_networkx_weights(graphs)
    for data in graphs:
        for name, given in data.to_dict().items():
            if name == "edge_index" or name in FEATURE_KEYS:
                data[name] = _dense(name, given)
        if data.edge_weight is not None and not data.edge_weight.is_floating_point():
            data.edge_weight = data.edge_weight.float()
    return graphs


def unread(graphs: Iterable[Data], ignore: Collection[str] = ()) -> list[str]:
    """Return the names of the standardised graphs' attributes that no model reads."""
    return sorted({key for data in graphs for key in data.keys()} - READ_KEYS - set(ignore))  # noqa: SIM118


def unread_message(names: Sequence[str]) -> str:
    return (
        f"These attributes of the graphs are unused: {', '.join(names)}. "
        "To use one as a feature, put it in x or edge_attr."
    )


def _take_edges(data: Data) -> Tensor | None:
    """Set a missing `edge_index` from `adj_t` or `face`, and return the values of `adj_t`."""
    if data.edge_index is not None:
        return None
    if "adj_t" in data:
        matrix, data.num_nodes = data.adj_t, data.num_nodes
        if torch.is_tensor(matrix):
            matrix = matrix.to_sparse(2) if matrix.layout == torch.strided else matrix
            entries = matrix.to_sparse().coalesce()
            (target, source), values = entries.indices(), entries.values()
        else:  # a torch_sparse.SparseTensor
            target, source, values = matrix.coo()
        data.edge_index = torch.stack([source, target])
        del data.adj_t
        return values
    if "adj" in data:
        raise UserError(
            "The graphs have adj but no edge_index. Leave out ToDense, or convert adj with "
            "torch_geometric.utils.dense_to_sparse or to_edge_index."
        )
    if "face" in data:
        from torch_geometric.transforms import FaceToEdge

        if not torch.is_tensor(data.face) or data.face.dim() != 2 or len(data.face) != 3:
            raise UserError(
                "The graphs have no edge_index, and face is not a tensor of triangles in the shape "
                "[3, faces]. Give edge_index; PyG's FaceToEdge makes it for tetrahedra."
            )
        data.edge_index = FaceToEdge()(data).edge_index
        del data.face
    return None


def _take_networkx_weights(graphs: Sequence[Data]) -> None:
    """Rename `weight`, as `from_networkx` writes it, to `edge_weight` if it has one per edge."""
    names = {name for data in graphs for name in data.to_dict()}
    if "edge_weight" in names or "weight" not in names:
        return
    named = [getattr(data, "weight", None) for data in graphs]
    sizes = [each.numel() if torch.is_tensor(each) else 0 for each in named]
    if sizes == [data.num_edges for data in graphs]:
        for data, weight in zip(graphs, named, strict=True):
            if torch.is_tensor(weight):
                data.edge_weight = weight
                del data.weight


def _dense(name: str, value: Any) -> Tensor:
    if (torch.is_tensor(value) and value.layout != torch.strided) or hasattr(value, "nnz"):
        advice = "Name it adj_t" if name == "edge_index" else f"Convert it with {name}.to_dense()"
        raise UserError(f"{name} is a sparse matrix, but must be a dense tensor. {advice}.")
    try:
        return torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError):
        raise UserError(f"{name} must be a tensor of numbers.") from None


def _separated(whole: Data) -> list[Data]:
    """Split a batch into graphs by its vector `batch`, keeping the attributes that a model reads.

    PyG's `to_data_list` cuts where the graphs ended when they were collated, which is wrong once
    edges have been dropped or an attribute has been added.
    """
    from torch_geometric.data import Data

    graph, ends = whole.batch, whole.edge_index
    ends = graph.new_zeros(2, 0) if ends is None else ends
    require_edge_index(ends)
    if ((ends < 0) | (ends >= len(graph))).any():
        raise UserError(f"edge_index names a node outside 0 to {len(graph) - 1}.")
    owner = graph[ends[0]]
    if (graph.diff() < 0).any() or (owner != graph[ends[1]]).any():
        raise UserError("batch must be sorted, and no edge may join two of its graphs.")
    sizes = graph.bincount(minlength=getattr(whole, "num_graphs", 1))
    nodes, edges = sizes.tolist(), owner.bincount(minlength=len(sizes)).tolist()
    order = owner.argsort(stable=True)
    local = ends - (sizes.cumsum(0) - sizes)[owner]
    parts = {"edge_index": local[:, order].split(edges, dim=1), "num_nodes": nodes}
    for name in FEATURE_KEYS:
        if (rows := getattr(whole, name)) is None:
            continue
        if len(rows) != (needed := sum(nodes if name == "x" else edges)):
            raise UserError(f"The batch's {name} has {len(rows)} rows where {needed} are needed.")
        parts[name] = rows.split(nodes) if name == "x" else rows[order].split(edges)
    return [Data(**{name: each[i] for name, each in parts.items()}) for i in range(len(nodes))]
