"""Graph attention with several heads and edge features."""

from dataclasses import replace
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ngnn.bags import Reads
from ngnn.nn.conv import Conv
from ngnn.nn.convs import EdgeFeatures, reads_edges
from ngnn.nn.features import Edges
from ngnn.ops import Block, Linear
from ngnn.ops.linear import linear
from ngnn.ops.sparse import declared


class Attention(Conv):
    """PyG's `GATConv` with joined heads, as Subgraphormer uses it. Each head has a part of z = W x.

        y_v = Σ α_vw z_w + b, over the neighbours and v itself
        α_v = softmax_w LeakyReLU(a · z_w + a' · z_v + a'' · W' ReLU(E(e_vw)))

    The edge term of v itself is the mean of its neighbours'.
    """

    title = "Multi-head GAT"
    pads = True
    reads = Reads()

    class Settings(Conv.Settings):
        attention_heads: PositiveInt = 4
        """The heads, which divide the layer's width as evenly as they can."""
        edge_features: EdgeFeatures = "auto"

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.heads = min(self.settings.attention_heads, out_channels)
        self.edge_values = 4 * self.heads
        with_edges = reads_edges(self.settings.edge_features, edges)
        self.linear = Linear(in_channels, out_channels, bias=False)
        self.edge_embedding = edges.embedding(in_channels) if with_edges else None
        self.edge_linear = Linear(in_channels, out_channels, bias=False) if with_edges else None
        for each in filter(None, (self.linear, self.edge_linear)):
            nn.init.xavier_uniform_(each.weight)
        glorot = (6 / (self.heads + out_channels / self.heads)) ** 0.5
        # Its rows are a, a' and a'', each with the heads end to end.
        self.scores = nn.Parameter(
            torch.empty(2 + with_edges, out_channels).uniform_(-glorot, glorot)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor, block: Block) -> Tensor:
        z, entries, source = self.linear(x), block.neighbours.target, block.neighbours.source
        assert source is not None
        by_head = torch.block_diag(*self.scores.tensor_split(self.heads, dim=1))
        of_source, of_target, *of_edge = by_head.unflatten(0, (self.heads, -1)).unbind(1)
        as_source, as_target = linear(z, torch.cat([of_source, of_target])).chunk(2, dim=1)
        as_target = block.own(as_target)
        score = source.spread(as_source) + entries.spread(as_target)
        own_score = block.own(as_source) + as_target
        if self.edge_embedding and self.edge_linear:
            of_kind = linear(self.edge_linear(self.edge_embedding(block.edges).relu()), *of_edge)
            edge_score = declared(block.neighbours.edge, "edges=True").spread(of_kind)
            score, own_score = score + edge_score, own_score + entries.pool(edge_score, "mean")
        scores = (leaky_relu(each, 0.2).T.contiguous().unbind() for each in (score, own_score))
        outputs = []
        for part, *head_scores in zip(z.tensor_split(self.heads, dim=1), *scores, strict=True):
            share, own_share = entries.softmax(*head_scores)
            attended = replace(block.neighbours, target=replace(entries, weight=share))
            outputs.append(attended.sum(part.contiguous(), own=block.previous, scale=own_share))
        return torch.cat(outputs, dim=1).add_(self.bias)
