"""The layers of Luo et al., "Can Classic GNNs Be Strong Baselines for Graph-level Tasks?" (2025).

In their formulas, w runs over the neighbours of v.
"""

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
    """What the code of GCN⁺ and of HyMN calls GCN. It has no degree normalisation or self term.

    y_v = Σ (W x_w + b), or with `edge_features` Σ ReLU(W x_w + E(e_wv)) + b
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
    """Bresson and Laurent, "Residual Gated Graph ConvNets" (2017), with edge features.

        ê_wv = Lin x_v + Lin x_w + Lin e_wv;  g = sigmoid(ê)
        y_v = Lin x_v + Σ g_wv ⊙ Lin x_w / (Σ g_wv + 10⁻⁶)

    A stack with `common_edges` makes the next layer's e from ê.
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
        """y and ê. Both e and ê are `[entries, out_channels]`; e defaults to the embedding."""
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
