"""PyG's layers as base GNNs, and whole PyG models as nested ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.bags import Policy, Reads, Tie
from ngnn.bags.extraction import Extraction
from ngnn.bags.store import BagStore
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError
from ngnn.nn.convs import Conv
from ngnn.nn.encoder import LABELS_OF_DISTANCE, Positions
from ngnn.nn.features import Edges, one_hot, one_hot_width
from ngnn.ops import Bag, Block, State
from ngnn.ops.placement import Placement

if TYPE_CHECKING:
    from torch_geometric.data import Data


def _edge_index(block: Block) -> Tensor:
    return torch.stack([block.neighbours.source, block.neighbours.target]).long()


class PygConv(Conv):
    """A layer made by `layer(in_channels=, out_channels=)` and called with `x, edge_index`.

    One that takes `edge_dim` also gets the edge features, with their categories one-hot.
    """

    stores_messages = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edges: Edges,
        layer: Callable[..., nn.Module],
        **settings: Any,
    ) -> None:
        super().__init__()
        self.columns = edges.columns
        self.takes_edges = bool(edges.columns) and "edge_dim" in inspect.signature(layer).parameters
        if self.takes_edges:
            settings = {"edge_dim": one_hot_width(edges.columns), **settings}
        self.layer = layer(in_channels=in_channels, out_channels=out_channels, **settings)
        self.out_channels, self.hidden_values = out_channels, 2 * (in_channels + out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        extra = {}
        if self.takes_edges:
            assert block.edges is not None
            extra["edge_attr"] = one_hot(block.edges, self.columns)[block.neighbours.edge]
        y = self.layer(x, _edge_index(block), **extra)
        if y.shape[1] != self.out_channels:
            raise UserError(
                f"{type(self.layer).__name__} gave {y.shape[1]} columns for out_channels="
                f"{self.out_channels}. If it has several heads, set +gnn.concat=false."
            )
        return y


class Nest(nn.Module):
    """Runs a PyG model on every subgraph of a `Data` or `Batch`, and pools to one row per graph.

    Args:
        gnn: Maps `x, edge_index` to node states. It is also given `edge_attr` and `batch`, the
            subgraph of each row, if its `forward` names them.
        policy: The subgraphs to take. One that marks roots puts 2 columns in front of `x`.
        subgraph_pool: `mean`, `sum`, `max` or `centre`.
        graph_pool: `mean`, `sum` or `max`.
        distances: Out of `hop`, `spd` and `resistance`. They put 8 columns in front of `x`.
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
        pools, rooted = ["mean", "sum", "max"], policy.node_based and policy.keeps_root
        for name, given, allowed in (
            ("subgraph_pool", [subgraph_pool], pools + ["centre"] * rooted),
            ("graph_pool", [graph_pool], pools),
            ("distances", distances, list(LABELS_OF_DISTANCE) * rooted),
        ):
            if wrong := set(given) - set(allowed):
                raise UserError(f"With {policy}, {name} takes {allowed}, not {sorted(wrong)}.")
        self.gnn, self.subgraph_pool, self.graph_pool = gnn, subgraph_pool, graph_pool
        self.positions = Positions(policy.marks_root, tuple(distances), width=8, order=1)
        self.extraction = Extraction(policy, labels=self.positions.reads.labels)
        self._accepted = set(inspect.signature(gnn.forward).parameters)

    def forward(self, data: Data) -> Tensor:
        device = next(chain(self.parameters(), [torch.empty(0)])).device
        x = torch.ones(data.num_nodes, 1, device=device) if data.x is None else data.x
        if self.positions.added_channels and not x.is_floating_point():
            raise UserError("Marks and distances go in front of x, so x must hold real values.")
        dtype = x.dtype if x.is_floating_point() else torch.float32
        bag = self._bag(_structure(data), Placement(x.device, dtype))
        place, copies = bag.place, bag.copies
        x = self.positions(x[place.index(copies.node)], bag)
        if "kept" in bag.labels:
            x = x * bag.grid.label("kept").to(x.dtype)
        extra = {"batch": bag.grid.by_subgraph.index.long()}
        if data.edge_attr is not None:
            extra["edge_attr"] = data.edge_attr[place.index(bag.packed.edges.codes[copies.edge, 0])]
        accepted = {name: value for name, value in extra.items() if name in self._accepted}
        x = self.gnn(x, _edge_index(bag.block(0)), **accepted)
        if x.dim() != 2 or len(x) != len(copies):
            raise UserError("The model inside Nest must return [nodes, width], without pooling.")
        subgraphs = bag.pool([State(x, bag.grid)], self.subgraph_pool)
        return bag.by_graph.pool(subgraphs, self.graph_pool)

    def _bag(self, graphs: Graphs, place: Placement) -> Bag:
        reads = Reads(self.extraction.labels, tie=Tie.COPY)
        store = BagStore(graphs, self.extraction, reads, depth=0)
        seed = int(torch.randint(2**62, ())) if self.extraction.policy.random else 0
        draw = store.draw(np.arange(len(graphs)), seed=seed)
        return Bag(draw, reads, place, store.unshared(draw))


def _structure(data: Data) -> Graphs:
    """An edge's one feature is its column in `edge_index`, by which `edge_attr` is looked up."""
    graph = np.zeros(data.num_nodes, np.int64) if data.batch is None else data.batch.cpu().numpy()
    ends = np.zeros((2, 0), np.int64) if data.edge_index is None else data.edge_index.cpu().numpy()
    if ends.size and not 0 <= ends.min() <= ends.max() < len(graph):
        raise UserError(f"edge_index names a node outside 0 to {len(graph) - 1}.")
    if (np.diff(graph) < 0).any() or (graph[ends[0]] != graph[ends[1]]).any():
        raise UserError("batch must be sorted, and no edge may join two of its graphs.")
    columns = Features.of(ends.shape[1], np.arange(ends.shape[1])[:, None])
    sizes = np.bincount(graph, minlength=getattr(data, "num_graphs", 1))
    return Graphs.from_edges(sizes, ends, edges=columns)
