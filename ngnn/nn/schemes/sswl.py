"""GNN-SSWL and GNN-SSWL+, from Zhang et al., "A Complete Expressiveness Hierarchy for Subgraph
GNNs via Subgraph Weisfeiler-Lehman Tests"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.encoder import Encoder, Inputs, capped
from ngnn.nn.features import Edges, Embeddings
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import HEAD, Scheme, make_head
from ngnn.nn.steps import MLP, Steps, layer_steps, projection
from ngnn.ops import Bag, BatchNorm, Block, State
from ngnn.ops.grid import vertical


class SswlLayer(nn.Module):
    """ReLU(BN(C₁(x[s,·])[v] + C₂(x[·,v])[s] + MLP((1 + ε) x[s,v] + x[v,v]))); + has the last."""

    def __init__(self, gnn: BaseGNN, edges: Edges, maps: Sequence[str], root_term: bool) -> None:
        super().__init__()
        self.along, self.across = (gnn.conv(gnn.width, gnn.width, edges) for _ in range(2))
        self.root_map = layer_steps(maps, gnn.width, gnn.width) if root_term else None
        self.eps = nn.Parameter(torch.zeros(()), requires_grad=root_term)
        self.norm = BatchNorm(gnn.width, relu=True)

    def forward(self, x: Tensor, bag: Bag, columns: Block) -> Tensor:
        y = self.along(x, bag.block(0)) + self.across(x, columns)
        if self.root_map:
            as_root = bag.by_root.pool(bag.grid.to_subgraphs(x, "centre"), "sum")
            y = y + self.root_map((1 + self.eps) * x + bag.grid.by_node.spread(as_root))
        return self.norm(y)


class SSWL(Scheme):
    """Copies start from their distance to the root, and talk along both axes of the grid."""

    title = "GNN-SSWL"
    layouts = ("aligned",)
    needs_roots = True
    reads = Reads(labels=frozenset({"hop"}), tie=Tie.COPY)

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        root_term: bool = False,
        max_distance: int = 5,
        maps: Sequence[str] = MLP,
        graph_pool: str = "mean",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__()
        self.max_distance, self.graph_pool, self.depth = max_distance, graph_pool, gnn.layers
        self.encoder = Encoder(inputs)
        self.entry = projection(self.encoder.out_channels, gnn.width)
        self.distance = Embeddings([max_distance + 2], gnn.width)
        self.layers = nn.ModuleList(
            SswlLayer(gnn, inputs.edges, maps, root_term) for _ in range(gnn.layers)
        )
        self.readout = Steps([*maps, "norm", "relu"], gnn.width)
        self.head = make_head(head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        distance = bag.place.index(capped(bag.grid.host_label("hop"), self.max_distance))
        x, columns = self.entry(self.encoder(bag)) + self.distance(distance), vertical(bag)
        for layer in self.layers:
            x = layer(x, bag, columns)
        return [State(x, bag.grid)]

    def encode(self, bag: Bag) -> Tensor:
        # The authors normalise after giving each copy its row's sum, so a row counts by its size.
        return self.readout(bag.pool(self.states(bag), "sum"), bag.grid.members.totals)
