"""GNN-AK, -ctx and +, from Zhao et al., "From Stars to Subgraphs"."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.encoder import Encoder, Inputs, Positions, capped
from ngnn.nn.features import CommonEdges, Embeddings
from ngnn.nn.gnn import BaseGNN, Stack
from ngnn.nn.schemes.base import STACK_SETTINGS, Scheme, make_head
from ngnn.nn.steps import Steps, projection
from ngnn.ops import Bag
from ngnn.ops.rows import Rows
from ngnn.ops.sparse import lookup

LARGEST_DISTANCE = 18


class KernelLayer(nn.Module):
    """Fills the subgraphs from the nodes' states, runs the base GNN, and gathers nodes again."""

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        parts: Sequence[str],
        add: bool,
        gate_width: int,
        pool: str,
    ) -> None:
        super().__init__()
        self.parts, self.add, self.pool, width = parts, add, pool, gnn.width
        self.positions = Positions(inputs.marked, inputs.distances, inputs.distance_width, order=1)
        self.distance = Embeddings([LARGEST_DISTANCE + 2], gate_width) if gate_width else None
        self.reads = Reads(frozenset({"hop"} if gate_width else ()))
        inner_width = width + self.positions.added_channels + gate_width
        edges = CommonEdges(inputs.summary.edges, inputs.xavier)
        self.stack = Stack(replace(gnn, width=inner_width, residual=True), inner_width, edges)
        self.narrow = projection(inner_width, width)
        dropout = f"dropout:{gnn.dropout}"
        transform = [dropout, "linear:nobias", "norm", "relu"]
        self.transforms = nn.ModuleDict(
            {part: Steps(transform, width) for part in parts if part != "centroid"}
        )
        self.gates = nn.ModuleDict(
            {part: Steps(["linear", "sigmoid"], gate_width, width) for part in parts if gate_width}
        )
        joining = [] if add else [dropout, "linear:nobias"]
        self.finish = Steps([*joining, "norm", "relu", dropout], width * (add or len(parts)), width)

    def forward(self, h: Tensor, bag: Bag) -> Tensor:
        x = self.positions(bag.rows(0).by_node.spread(h), bag)
        if self.distance:
            x = torch.cat([x, self.distance(self._hops(bag, bag.rows(0)))], dim=1)
        ((x, rows),) = self.stack(x, bag)
        x, gathered = self.narrow(x), []
        for part in self.parts:
            y = x if part == "centroid" else self.transforms[part](x, rows.size)
            if self.distance:
                gates = self.gates[part](self.distance.weight)
                y = y * lookup(gates, self._hops(bag, rows)[:, 0])
            if part == "context":
                gathered.append(rows.by_node.pool(y, self.pool))
            else:
                y = rows.to_subgraphs(y, "centre" if part == "centroid" else self.pool)
                gathered.append(bag.by_root.pool(y, "sum"))
        return h + self.finish(torch.stack(gathered).sum(0) if self.add else torch.cat(gathered, 1))

    @staticmethod
    def _hops(bag: Bag, rows: Rows) -> Tensor:
        return bag.place.index(capped(rows.host_label("hop"), LARGEST_DISTANCE))


class GNNAK(Scheme):
    """Between layers, the state is one vector per node.

    GNN-AK gathers `centroid` and `subgraph`; -ctx adds `context`; + also gates them by distance.
    """

    title = "GNN-AK"
    layouts = ("compact", "aligned")
    needs_roots = True
    ignores = STACK_SETTINGS | {"residual"}
    reads = Reads(tie=Tie.NODE)

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        inner_layers: int = 1,
        parts: Sequence[str] = ("centroid", "subgraph"),
        join: str = "concat",
        gate_width: int = 0,
        subgraph_pool: str = "sum",
        graph_pool: str = "sum",
        head: Sequence[str] = ("linear:nobias", "norm", "relu"),
    ) -> None:
        super().__init__()
        self.graph_pool, self.depth = graph_pool, inner_layers
        self.shared_in_training = 1 if gnn.dropout else None
        self.encoder = Encoder(replace(inputs, marked=False, distances=()))
        self.entry = projection(self.encoder.out_channels, gnn.width)
        inner = replace(gnn, layers=inner_layers)
        self.layers = nn.ModuleList(
            KernelLayer(inputs, inner, parts, join == "add", gate_width, subgraph_pool)
            for _ in range(gnn.layers)
        )
        self.head = make_head(head, gnn.width, num_outputs)

    def encode(self, bag: Bag) -> Tensor:
        h = self.entry(self.encoder(bag.plain))
        for layer in self.layers:
            h = layer(h, bag)
        return bag.by_root.spread(h)
