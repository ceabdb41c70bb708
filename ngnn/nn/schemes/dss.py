"""DSS-GNN."""

from collections.abc import Iterator
from typing import Any, Literal

from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.batch.bag_views import summed_adjacency
from ngnn.batch.builder import Unread
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import STACK_KEYS, Pooling, Scheme, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.ops import Bag, BatchNorm, Block, State
from ngnn.ops.relay import GradientRelay
from ngnn.settings.parts import Reduction
from ngnn.wl import Coupled, Hashed, Refinement


class NormedConv(nn.Module):
    """A layer of the base GNN, followed by batch norm."""

    def __init__(self, gnn: BaseGNN, in_channels: int, edges: Edges) -> None:
        super().__init__()
        self.conv = gnn.conv(in_channels, gnn.width, edges)
        self.norm = BatchNorm(gnn.width)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        return self.conv.followed_by(self.norm, x, block)


class DSS(Scheme):
    """DSS-GNN (`aggregation=dss`): in each layer, subgraphs exchange their states of each node.

    It comes from Bevilacqua et al., "Equivariant Subgraph Aggregation Networks" (2022;
    [paper](https://arxiv.org/search/?searchtype=title&query=Equivariant+Subgraph+Aggregation+Networks);
    [code](https://github.com/beabevi/ESAN)).

        μ[v] = pool_s x[s,v]
        x[s,v] ← ReLU(BN(C₁(x[s,·]))[v] + BN(C₂(μ))[v])
        y = Head(pool_s pool_v x[s,v])

    The defaults follow the authors' code, which takes the mean for μ and runs C₂ on the original
    edges. For the paper's formula, set `node_pool="sum"` and `adjacency="summed"`.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool`, `head`, `node_pool` and
            `adjacency`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "DSS-GNN"
    pads = True
    ignores = STACK_KEYS | {"dropout", "residual"}
    reads = Reads(tie=Tie.NODE, plain=True)

    class Settings(Pooling):
        node_pool: Reduction = "mean"
        """How the copies of a node are pooled for the branch that runs on the whole graph."""
        adjacency: Literal["original", "summed"] = "original"
        """With `summed`, the whole-graph branch weights an edge by how many subgraphs hold it."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.summed, self.node_pool = self.settings.adjacency == "summed", self.settings.node_pool
        if self.summed:
            self.reads = self.reads | Reads(views=(summed_adjacency,))
        self.encoder, self.depth = Encoder(inputs), gnn.layers
        self.unread = Unread(gnn.layers, by_graph=True)
        widths = gnn.widths(self.encoder.out_channels)[:-1]
        self.within = nn.ModuleList(NormedConv(gnn, width, inputs.edges) for width in widths)
        self.across = nn.ModuleList(NormedConv(gnn, width, inputs.edges) for width in widths)
        self.head = make_head(self.settings.head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x = self.encoder(bag)
        graph = bag.views[summed_adjacency] if self.summed else bag.plain.block(0)
        for layer, (within, across) in enumerate(zip(self.within, self.across, strict=True)):
            relay = GradientRelay(x)
            common = across(bag.rows(layer).by_node.pool(x, self.node_pool), graph)
            x = bag.rows(layer + 1).by_node.relu_with(common, within(x, bag.block(layer)))
            relay.close()
        return [State(x, bag.rows(self.depth))]

    def refinement(self) -> Refinement:
        across = Hashed("VGL", along="summed" if self.summed else None)
        return Coupled("DSS-WL", ["HL", across], self.subgraph_pool == "centre")

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        if given.settings.adjacency == "summed" and not given.conv.counts_repeats:
            yield (
                f"{given.options['gnn']} takes no edge weights; set aggregation.adjacency=original."
            )
