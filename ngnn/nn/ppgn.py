"""PPGN, a base GNN that is as expressive as 3-WL."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.batch.block_views import pairs
from ngnn.nn.conv import Conv
from ngnn.nn.features import Edges
from ngnn.nn.steps import Steps
from ngnn.ops import Block, Linear
from ngnn.ops.matrices import Matrices


class ProductBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.left = Steps(["linear", "relu", "linear", "relu"], in_channels, out_channels)
        self.right = Steps(["linear", "relu", "linear", "relu"], in_channels, out_channels)
        self.join = Linear(in_channels + out_channels, out_channels)

    def forward(self, z: Tensor, matrices: Matrices) -> Tensor:
        return self.join(torch.cat([z, matrices.multiply(self.left(z), self.right(z))], dim=1))


class PPGN(Conv):
    """The layer that multiplies matrices over all node pairs of a subgraph (`gnn=ppgn`).

    It comes from Maron et al., "Provably Powerful Graph Networks" (2019;
    [paper](https://arxiv.org/search/?searchtype=title&query=Provably+Powerful+Graph+Networks)).

        z[v,v] = x_v, and z[v,w] = E(e_vw) ‖ 1 for each edge
        z[u,v] ← Lin(z[u,v] ‖ Σ_w MLP(z[u,w]) ⊙ MLP(z[w,v])), repeated `blocks` times
        y_v = MLP(z[v,v] ‖ Σ_{u≠v} z[u,v])

    The sums run over all nodes of the subgraph. The constant 1 makes edges visible even if they
    have no features. Rows are never shared, and memory is quadratic in a subgraph's size.

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.
        **settings: The `gnn` key `blocks`.

    Shapes:
        x: `[copies, in_channels]`
        output: `[copies, out_channels]`
    """

    title = "PPGN"
    pads = True
    on_pairs, counts_repeats = True, False
    reads = Reads(tie=Tie.COPY, block_views=(pairs,))

    class Settings(Conv.Settings):
        blocks: PositiveInt = 4
        """The number of matrix products in each layer."""

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.edge_embedding = edges.embedding(in_channels)
        widths = [in_channels + 1] + [out_channels] * (self.settings.blocks - 1)
        self.blocks = nn.ModuleList(ProductBlock(width, out_channels) for width in widths)
        self.readout = Steps(
            ["norm", "linear", "norm", "relu", "linear"], 2 * out_channels, out_channels
        )

    def forward(self, x: Tensor, block: Block) -> Tensor:
        assert block.neighbours.edge is not None
        rows, pad = block.views[pairs], nn.functional.pad
        edge_x = block.neighbours.edge.spread(
            pad(self.edge_embedding(block.edges), (0, 1), value=1)
        )
        z = rows.diagonal.pool(pad(x, (0, 1)), "sum") + rows.edges.pool(edge_x, "sum")
        for product in self.blocks:
            z = product(z, rows.matrices)
        diagonal = rows.diagonal.spread(z)
        others = rows.by_column.pool(z, "sum") - diagonal
        return self.readout(torch.cat([diagonal, others], dim=1), block.size)
