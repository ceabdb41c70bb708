"""SUN, from Frasca et al., "Understanding and Extending Subgraph GNNs by Rethinking Their
Symmetries"."""

from collections.abc import Sequence

from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import HEAD, STACK_SETTINGS, Scheme, make_head
from ngnn.nn.schemes.dss import NormedConv
from ngnn.nn.steps import MLP, layer_steps
from ngnn.ops import Bag, BatchNorm, Dropout, Linear, State


class SunLayer(nn.Module):
    """With μ[v] = mean_s x[s,v] and ρ[s] = Σ_v x[s,v]:

    y[s,v] = U₁(x[s,v]) + U₂(x[s,s]) + U₃(x[v,v]) + U₄(ρ[s]) + BN(C₁(x[s,·]))[v] + BN(C₂(μ))[v]
    y[v,v] = U₅(x[v,v]) + U₆(ρ[v]) + BN(C₃(x[v,·]))[v] + BN(C₄(μ))[v]
    """

    def __init__(
        self, gnn: BaseGNN, in_channels: int, edges: Edges, maps: Sequence[str], row_terms: bool
    ) -> None:
        super().__init__()
        self.u1, self.u2, self.u3, self.u5 = (
            layer_steps(maps, in_channels, gnn.width) for _ in range(4)
        )
        self.u4, self.u6 = (
            layer_steps(maps, in_channels, gnn.width) if row_terms else None for _ in range(2)
        )
        self.c1, self.c3 = (gnn.conv(in_channels, gnn.width, edges) for _ in range(2))
        self.c2, self.c4 = (NormedConv(gnn, in_channels, edges) for _ in range(2))
        self.norm1, self.norm3 = BatchNorm(gnn.width), BatchNorm(gnn.width)

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        grid, block, graph = bag.grid, bag.block(0), bag.plain.block(0)
        root, column = grid.to_subgraphs(x, "centre"), grid.by_node.pool(x, "mean")

        per_subgraph = self.u2(root)
        per_node = bag.by_root.pool(self.u3(root), "sum") + self.c2(column, graph)
        diagonal = self.u5(root) + bag.by_root.spread(self.c4(column, graph))
        diagonal = diagonal + self.norm3(self.c3.at(grid.roots, x, block))
        if self.u4 and self.u6:
            row = grid.to_subgraphs(x, "sum")
            per_subgraph, diagonal = per_subgraph + self.u4(row), diagonal + self.u6(row)

        y = self.norm1(self.c1(x, block), 1 - grid.is_root)
        y += self.u1(x)
        y += grid.by_subgraph.spread(per_subgraph)
        y += grid.by_node.spread(per_node)
        return y.index_copy_(0, grid.roots.long(), diagonal.to(y.dtype))


class SUN(Scheme):
    """Its molhiv variant is `maps=["linear"], row_terms=False` on a residual base GNN."""

    title = "SUN"
    needs_roots = True
    ignores = STACK_SETTINGS
    reads = Reads(labels=frozenset({"root"}), tie=Tie.COPY)

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        maps: Sequence[str] = MLP,
        row_terms: bool = True,
        subgraph_pool: str = "mean",
        graph_pool: str = "mean",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__()
        self.subgraph_pool, self.graph_pool, self.depth = subgraph_pool, graph_pool, gnn.layers
        self.encoder = Encoder(inputs)
        widths = gnn.widths(self.encoder.out_channels)[:-1]
        self.layers = nn.ModuleList(
            SunLayer(gnn, width, inputs.edges, maps, row_terms) for width in widths
        )
        self.dropout = Dropout(gnn.dropout)
        self.first_residual = Linear(widths[0], gnn.width) if gnn.residual else None
        self.head = make_head(head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x = self.dropout(self.encoder(bag))
        for depth, layer in enumerate(self.layers):
            y = self.dropout(layer(x, bag).relu_())
            if self.first_residual:
                y = y + (x if depth else self.first_residual(x))
            x = y
        return [State(x, bag.grid)]
