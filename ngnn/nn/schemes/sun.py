"""SUN."""

from typing import Any

from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.batch.builder import Unread
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import STACK_KEYS, Pooling, Scheme, make_head
from ngnn.nn.schemes.dss import NormedConv
from ngnn.nn.steps import layer_steps
from ngnn.ops import Bag, BatchNorm, Dropout, Linear, Relation, State
from ngnn.ops.relay import GradientRelay
from ngnn.settings.parts import MLP, LayerSteps
from ngnn.wl import Coupled, Refinement


class SunLayer(nn.Module):
    def __init__(
        self, gnn: BaseGNN, in_channels: int, edges: Edges, maps: list[str], row_terms: bool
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

    def forward(self, x: Tensor, bag: Bag, residual: Tensor | None = None) -> Tensor:
        """Return the layer's output plus `residual`."""
        grid, block, graph, size = bag.grid, bag.block(0), bag.plain.block(0), bag.subgraph_size
        assert grid.roots is not None
        relay = GradientRelay(x)
        root = grid.roots.spread(x)  # x[s,s]
        column = grid.by_node.pool(x, "mean")  # μ[v]

        # Terms that depend only on s, or only on v, are computed once for each subgraph or node.
        per_subgraph = self.u2(root, size)
        per_node = Relation(bag.by_root).sum(self.u3(root, size), onto=self.c2(column, graph))
        diagonal = bag.by_root.spread(self.c4(column, graph), onto=self.u5(root, size))
        diagonal = diagonal + self.norm3(self.c3.only_at(grid.roots, x, block), size)
        if self.u4 and self.u6:
            row = grid.by_subgraph.pool(x, "sum")  # ρ[s]
            per_subgraph = per_subgraph + self.u4(row, size)
            diagonal = diagonal + self.u6(row, size)

        off_diagonal = (1 if grid.size is None else grid.size) - grid.is_root
        within, last = self.c1.followed_by(self.norm1, x, block, off_diagonal), relay.close()
        y = grid.by_subgraph.spread(per_subgraph, onto=self.u1(last, grid.size) + within)
        y = grid.by_node.relu_with(per_node, y, off_diagonal, last if residual is x else residual)
        roots = grid.roots if size is None else grid.roots.scaled(size)
        return Relation(roots).sum(diagonal.relu(), onto=y)


class SUN(Scheme):
    """SUN (`aggregation=sun`): extends DSS-GNN with root terms, and separate weights for the roots.

    It comes from Frasca et al., "Understanding and Extending Subgraph GNNs by Rethinking Their
    Symmetries" (2022;
    [paper](https://arxiv.org/search/?searchtype=title&query=Understanding+and+Extending+Subgraph+GNNs);
    [code](https://github.com/beabevi/SUN)). A layer has one update for s ≠ v, and another for the
    roots:

        μ[v] = mean_s x[s,v], and ρ[s] = Σ_v x[s,v]
        x[s,v] ← ReLU(U₁(x[s,v]) + U₂(x[s,s]) + U₃(x[v,v]) + U₄(ρ[s])
                      + BN(C₁(x[s,·]))[v] + BN(C₂(μ))[v])
        x[v,v] ← ReLU(U₅(x[v,v]) + U₆(ρ[v]) + BN(C₃(x[v,·]))[v] + BN(C₄(μ))[v])

    Each U is an MLP with the steps `maps`. The authors' variant for molhiv has `maps=["linear"]`
    and `row_terms=False`, on a residual base GNN.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool`, `head`, `maps` and
            `row_terms`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "SUN"
    pads = True
    needs_roots = takes_picked_roots = True
    ignores = STACK_KEYS
    reads = Reads(labels=frozenset({"root"}), tie=Tie.COPY, plain=True)
    unread = Unread(by_graph=True)

    class Settings(Pooling):
        maps: LayerSteps = MLP
        """The steps of the maps that are not convolutions."""
        row_terms: bool = True
        """Whether a copy reads the sum over its subgraph."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.encoder, self.depth = Encoder(inputs), gnn.layers
        widths, own = gnn.widths(self.encoder.out_channels)[:-1], self.settings
        self.layers = nn.ModuleList(
            SunLayer(gnn, width, inputs.edges, own.maps, own.row_terms) for width in widths
        )
        self.dropout = Dropout(gnn.dropout)
        self.first_residual = Linear(widths[0], gnn.width) if gnn.residual else None
        self.head = make_head(own.head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x = self.dropout(self.encoder(bag))
        for depth, layer in enumerate(self.layers):
            residual = None
            if self.first_residual:
                residual = x if depth else self.first_residual(x)
            if self.dropout.p:
                y = self.dropout(layer(x, bag))
                x = y if residual is None else y + residual
            else:
                x = layer(x, bag, residual)
        return [State(x, bag.grid)]

    def refinement(self) -> Refinement:
        terms = ["HL", "VGL", "Rs", "Rv", *["HG"] * self.settings.row_terms]
        return Coupled("SUN-WL", terms, self.subgraph_pool == "centre")
