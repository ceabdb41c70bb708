"""The layers of GCN⁺ and GatedGCN⁺. In their formulas, w runs over the neighbours of v."""

from typing import Any

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.nn.conv import Conv
from ngnn.nn.convs import EdgeFeatures, reads_edges
from ngnn.nn.features import Edges
from ngnn.ops import Block, Linear
from ngnn.ops.sparse import declared


class SumGCN(Conv):
    """The layer that the code of GCN⁺ and HyMN calls GCN (`gnn=gcn_sum`).

    It is used in Luo et al., "Can Classic GNNs Be Strong Baselines for Graph-level Tasks?" (2025;
    [paper](https://arxiv.org/abs/2502.09263), [code](https://github.com/LUOyk1999/GNNPlus)). Unlike
    `GCN`, it has no degree normalisation and no self-loop.

        y_v = Σ (W x_w + b)
        y_v = Σ ReLU(W x_w + E(e_wv)) + b, with `edge_features`

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.
        **settings: The `gnn` key `edge_features`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GCN-sum"
    pads = True
    reads = Reads()

    class Settings(Conv.Settings):
        edge_features: EdgeFeatures = False

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        edge_features = reads_edges(self.settings.edge_features, edges)
        self.linear = Linear(in_channels, out_channels, bias=not edge_features)
        self.edge_embedding = edges.embedding(out_channels) if edge_features else None
        if edge_features:
            self.bias = nn.Parameter(torch.zeros(out_channels))
            nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        if self.edge_embedding is None:
            return block.neighbours.sum(self.linear(x))
        return block.neighbours.sum(self.linear(x), self.edge_embedding(block.edges)) + self.bias


class GatedGCN(Conv):
    """The gated graph convolution with edge features (`gnn=gated_gcn`).

    It comes from Bresson and Laurent, "Residual Gated Graph ConvNets" (2017), in the form of Luo et
    al., "Can Classic GNNs Be Strong Baselines for Graph-level Tasks?" (2025;
    [paper](https://arxiv.org/abs/2502.09263), [code](https://github.com/LUOyk1999/GNNPlus)).

        ê_wv = Lin x_v + Lin x_w + Lin e_wv
        g_wv = sigmoid(ê_wv)
        y_v = Lin x_v + Σ g_wv ⊙ Lin x_w / (Σ g_wv + 10⁻⁶)

    With `gnn.common_edges`, the next layer's edge states e are computed from ê.

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GatedGCN"
    pads = stores_messages = True
    reads = Reads()

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.edge_embedding = edges.embedding(out_channels)
        self.own, self.message, self.gate_target, self.gate_source = (
            Linear(in_channels, out_channels) for _ in range(4)
        )
        self.gate_edge = Linear(out_channels, out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        return self.gated(x, block)[0]

    def gated(self, x: Tensor, block: Block, e: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run the layer, and also return the gates before their sigmoid.

        Args:
            x: The input states, `[input rows, in_channels]`.
            block: The connections between the input rows and the output rows.
            e: The state of each entry of `block.neighbours`, `[entries, out_channels]`. It defaults
                to the embedded edge features.

        Returns:
            The output y, `[output rows, out_channels]`, and ê, `[entries, out_channels]`.
        """
        entries, source = block.neighbours.target, block.neighbours.source
        assert source is not None
        if e is None:
            kinds = self.gate_edge(self.edge_embedding(block.edges))
            score = declared(block.neighbours.edge, "edges=True").spread(kinds)
        else:
            score = self.gate_edge(e)
        score = entries.spread(block.own(self.gate_target(x)), onto=score)
        gate = (score := source.spread(self.gate_source(x), onto=score)).sigmoid()
        total = entries.pool(gate * source.spread(self.message(x)), "sum")
        return block.own(self.own(x)) + total / (entries.pool(gate, "sum") + 1e-6), score
