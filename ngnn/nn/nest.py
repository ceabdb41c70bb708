"""Turns a whole PyG model into a nested GNN."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.bags import CustomPolicy, Policy, Reads, Tie
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction
from ngnn.bags.store import BagStore
from ngnn.batch import transfer
from ngnn.batch.builder import BagBuilder
from ngnn.batch.writer import Placement, Writer
from ngnn.data.edge_lists import EdgeList
from ngnn.data.graphs import Features
from ngnn.data.pyg_graphs import LOOP_KEYS, standardised, unread
from ngnn.errors import UserError
from ngnn.nn.declarations import declared_reads
from ngnn.nn.encoder import LABELS_OF_DISTANCE, Positions
from ngnn.nn.pyg_conv import BATCH_KEYS, check_call, graph_arguments, takes
from ngnn.ops import Bag, State

if TYPE_CHECKING:
    from torch_geometric.data import Data


class Nest(nn.Module):
    """Runs a PyG model on every subgraph of a `Data` or `Batch`, and pools to one row per graph.

    This is the scheme of Zhang and Li, "Nested Graph Neural Networks" (2021;
    [paper](https://arxiv.org/search/?searchtype=title&query=Nested+Graph+Neural+Networks);
    [code](https://github.com/muhanzhang/NestedGNN)).

        h[s] = pool_v gnn(subgraph s)[v]
        y = pool_s h[s]

    The policy sees each graph as simple and undirected. The model sees a subgraph's edges as they
    were given, with their directions, self-loops and duplicates. Subgraphs are extracted at each
    call, and rows are not shared.

    Args:
        gnn: A module that maps `x, edge_index` to node states. If its `forward` names them, it also
            gets node and edge attributes such as `pos` and `edge_attr`, as well as `batch`, `ptr`
            and `batch_size`, in which each subgraph is a graph. If it takes no `edge_weight`, the
            weights become the last column of `edge_attr`.
        policy: The subgraphs to take. A policy that marks roots prepends 2 columns to `x`, and 2
            more if it marks a second node. So does one that marks sets of nodes.
        subgraph_pool: How a subgraph's nodes are pooled: `mean`, `sum`, `max`, or `centre` for its
            root alone.
        graph_pool: How a graph's subgraphs are pooled: `mean`, `sum` or `max`.
        distances: The distances from the root to encode, out of `hop`, `spd` and `resistance`.
            Together they prepend 8 columns to `x`.

    Shapes:
        data.x: `[nodes, channels]`
        output: `[graphs, output width of gnn]`
    """

    def __init__(
        self,
        gnn: nn.Module,
        policy: Policy,
        *,
        subgraph_pool: str = "mean",
        graph_pool: str = "mean",
        distances: Sequence[str] = (),
    ) -> None:
        super().__init__()
        policy.check_declarations()
        pools, rooted = ["mean", "sum", "max"], policy.keeps_root
        for name, given, allowed in (
            ("subgraph_pool", [subgraph_pool], pools + ["centre"] * rooted),
            ("graph_pool", [graph_pool], pools),
            ("distances", distances, list(LABELS_OF_DISTANCE) * rooted),
        ):
            if wrong := set(given) - set(allowed):
                raise UserError(f"With {policy}, {name} takes {allowed}, not {sorted(wrong)}.")
        self.gnn, self.subgraph_pool, self.graph_pool = gnn, subgraph_pool, graph_pool
        marks = ("root",) * policy.marks_root + ("mark",) * policy.marks_nodes
        self.positions = Positions(marks, tuple(distances), 8, 1 + policy.paired)
        self.reads = declared_reads(self.positions) | Reads(tie=Tie.COPY)
        self.extraction = Extraction(policy, labels=self.reads.labels)
        further = list(inspect.signature(gnn.forward).parameters)[2:]
        self._accepted = {name for name in further if takes(gnn, name)}

    def forward(self, data: Data) -> Tensor:
        """Embed each graph.

        Args:
            data: A PyG `Data` or `Batch`. Without `x`, each node gets the constant 1.

        Returns:
            One vector for each graph, `[graphs, output width of gnn]`.
        """
        (data,) = standardised([data])
        device = next(chain(self.parameters(), [torch.empty(0)])).device
        x = torch.ones(data.num_nodes, 1, device=device) if data.x is None else data.x
        if self.positions.added_channels and not x.is_floating_point():
            raise UserError("Marks and distances go in front of x, so x must hold real values.")
        dtype = x.dtype if x.is_floating_point() else torch.float32
        edge_inputs = self._edge_inputs(data, dtype)
        bag, node, edge_index, rows = self._bag(data, Placement(x.device, dtype))
        x = self.positions(x[node], bag)
        if "kept" in bag.labels:
            x = x * bag.labels["kept"].to(x.dtype)
        extra = {name: value[rows] for name, value in edge_inputs.items()}
        extra |= self._other_inputs(data, node, rows)
        subgraph = bag.grid.by_subgraph
        extra |= graph_arguments(subgraph.index.long(), int(subgraph.num_groups), self._accepted)
        check_call(self.gnn, extra)
        unused = unread([data], ignore=[*LOOP_KEYS, *extra])
        unused += ["edge_attr"] * (data.edge_attr is not None and "edge_attr" not in extra)
        if unused:
            warnings.warn(
                f"Nest does not give these attributes to {type(self.gnn).__name__}, whose forward "
                f"does not take them: {', '.join(unused)}.",
                stacklevel=2,
            )
        x = self.gnn(x, edge_index.long(), **extra)
        if x.dim() != 2 or len(x) != len(node):
            raise UserError("The model inside Nest must return [nodes, width], without pooling.")
        subgraphs = bag.pool([State(x, bag.grid)], self.subgraph_pool)
        return bag.by_graph.pool(subgraphs, self.graph_pool)

    def _other_inputs(self, data: Data, node: Tensor, rows: Tensor) -> dict[str, Tensor]:
        """Return the other attributes that the model takes, with a row for each copy or edge."""
        found = {}
        for name in self._accepted & set(data.keys()) - {*BATCH_KEYS, "edge_attr", "edge_weight"}:
            if not (data.is_node_attr(name) or data.is_edge_attr(name)):
                raise UserError(f"Nest can pass on {name} only if it has a row per node or edge.")
            found[name] = data[name][rows if data.is_edge_attr(name) else node]
        return found

    def _edge_inputs(self, data: Data, dtype: torch.dtype) -> dict[str, Tensor]:
        """Return `edge_attr` and `edge_weight` in the form that the model takes, if it does."""
        weight = data.edge_weight
        given = {"edge_attr": data.edge_attr, "edge_weight": weight}
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if len(value) != data.num_edges:
                raise UserError(f"{name} has {len(value)} rows, for {data.num_edges} edges.")
        if weight is not None and "edge_weight" in self._accepted:
            given["edge_weight"] = weight.to(dtype)
        elif weight is not None:
            joined = torch.column_stack([value.to(dtype) for value in given.values()])
            if self._fits_edge_attr(joined, data.edge_attr):
                given["edge_attr"] = joined
            else:
                warnings.warn(
                    f"{type(self.gnn).__name__} cannot see the edge weights: it takes neither "
                    f"edge_weight nor a real edge_attr of {joined.shape[1]} columns.",
                    stacklevel=2,
                )
        return {name: value for name, value in given.items() if name in self._accepted}

    def _fits_edge_attr(self, joined: Tensor, edge_attr: Tensor | None) -> bool:
        widths = {module.edge_dim for module in self.gnn.modules() if hasattr(module, "edge_dim")}
        real = edge_attr is None or edge_attr.is_floating_point()
        return "edge_attr" in self._accepted and real and widths <= {joined.shape[1], -1}

    def _bag(self, data: Data, place: Placement) -> tuple[Bag, Tensor, Tensor, Tensor]:
        """Return the bag, the node of each copy, and the two results of `_listed_edges`."""
        listed, extraction = _structure(data), self.extraction
        graphs = listed.graphs()
        if isinstance(extraction.policy, CustomPolicy):
            extraction = replace(extraction, policy=extraction.policy.with_bag_cache())
            nodes = _features(data.num_nodes, data.x)
            edges = _features(listed.edge_index.shape[1], data.edge_attr, data.edge_weight)
            graphs = replace(graphs, as_read=(nodes, replace(listed, edges=edges).graphs().edges))
        store = BagStore(graphs, extraction, self.reads, depth=0)
        seed = int(torch.randint(2**62, ())) if self.extraction.policy.random else 0
        chosen, writer = store.choose(np.arange(len(store.graphs)), seed=seed), Writer(place)
        builder = BagBuilder(chosen, self.reads, writer, store.unshared(chosen))
        indices = builder.copies.node, *_listed_edges(listed, builder.copies)
        parts = builder.bag(), *(writer.integers(each, len(each)) for each in indices)
        return transfer.send(parts, writer, place.device)  # type: ignore[return-value]


def _listed_edges(listed: EdgeList, copies: Copies) -> tuple[np.ndarray, np.ndarray]:
    """Return the `edge_index` between copies, and each edge's position in the user's edge list."""
    present = (
        np.flatnonzero(copies.labels["kept"]) if "kept" in copies.labels else np.arange(len(copies))
    )
    source = np.concatenate([copies.neighbour, present])
    target = np.concatenate([ragged.owners(copies.edge_ptr), present])
    pair, rows = listed.rows_of(copies.node[source], copies.node[target])
    return np.stack([source[pair], target[pair]]), rows


def _features(rows: int, *tensors: Tensor | None) -> Features:
    """Return the tensors' columns for a policy to read. Any integer may be among the codes."""
    codes, values = [np.zeros((rows, 0), np.int64)], [np.zeros((rows, 0), np.float32)]
    for tensor in (each for each in tensors if each is not None):
        columns = tensor.unsqueeze(-1).flatten(1)
        if columns.is_floating_point():
            values.append(columns.float().numpy(force=True))
        else:
            codes.append(columns.long().numpy(force=True))
    return Features(np.hstack(codes), np.hstack(values), vocabulary=())


def _structure(data: Data) -> EdgeList:
    graph = np.zeros(data.num_nodes, np.int64) if data.batch is None else data.batch.cpu().numpy()
    ends = np.zeros((2, 0), np.int64) if data.edge_index is None else data.edge_index.cpu().numpy()
    if ends.size and not 0 <= ends.min() <= ends.max() < len(graph):
        raise UserError(f"edge_index names a node outside 0 to {len(graph) - 1}.")
    if (np.diff(graph) < 0).any() or (graph[ends[0]] != graph[ends[1]]).any():
        raise UserError("batch must be sorted, and no edge may join two of its graphs.")
    sizes = np.bincount(graph, minlength=getattr(data, "num_graphs", 1))
    return EdgeList(sizes, ends, Features.of(len(graph)), Features.of(ends.shape[1]))
