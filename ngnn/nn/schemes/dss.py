"""DSS-GNN, from Bevilacqua et al., "Equivariant Subgraph Aggregation Networks"."""

from collections.abc import Sequence

from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import HEAD, Scheme, make_head
from ngnn.ops import Bag, BatchNorm, Block, State
from ngnn.ops.grid import summed_adjacency


class NormedConv(nn.Module):
    """BN(C(x))."""

    def __init__(self, gnn: BaseGNN, in_channels: int, edges: Edges) -> None:
        super().__init__()
        self.conv = gnn.conv(in_channels, gnn.width, edges)
        self.norm = BatchNorm(gnn.width)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        return self.conv.then([self.norm], x, block)


class DSS(Scheme):
    """x[s,v] ← ReLU(BN(C₁(x[s,·]))[v] + BN(C₂(μ))[v]), where μ pools the copies of each node.

    The authors' code takes the mean for μ and runs C₂ on the original edges. Their formula is
    `node_pool="sum", adjacency="summed"`.
    """

    title = "DSS-GNN"
    reads = Reads(tie=Tie.NODE)

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        node_pool: str = "mean",
        adjacency: str = "original",
        subgraph_pool: str = "mean",
        graph_pool: str = "mean",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__()
        self.node_pool, self.adjacency = node_pool, adjacency
        self.subgraph_pool, self.graph_pool, self.depth = subgraph_pool, graph_pool, gnn.layers
        self.encoder = Encoder(inputs)
        widths = gnn.widths(self.encoder.out_channels)[:-1]
        self.within = nn.ModuleList(NormedConv(gnn, width, inputs.edges) for width in widths)
        self.across = nn.ModuleList(NormedConv(gnn, width, inputs.edges) for width in widths)
        self.head = make_head(head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x = self.encoder(bag)
        graph = summed_adjacency(bag) if self.adjacency == "summed" else bag.plain.block(0)
        for layer, (within, across) in enumerate(zip(self.within, self.across, strict=True)):
            common = across(bag.rows(layer).by_node.pool(x, self.node_pool), graph)
            x = within(x, bag.block(layer))
            x = x.add_(bag.rows(layer + 1).by_node.spread(common)).relu_()
        return [State(x, bag.rows(self.depth))]
