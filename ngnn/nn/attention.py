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
    """The graph attention layer with several heads and edge features (`gnn=attention`).

    It is PyG's `GATConv` with concatenated heads, from Veličković et al., "Graph Attention
    Networks" (2018; [paper](https://arxiv.org/abs/1710.10903)), as `Subgraphormer` uses it. Each
    head computes this on its own slice of z = W x:

        y_v = Σ α_vw z_w + b, over the neighbours and v itself
        α_vw = softmax_w LeakyReLU(a · z_w + a' · z_v + a'' · W' ReLU(E(e_vw)))

    For the self-loop of v, the edge term is the mean of the terms of its edges.

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states, for all heads together.
        edges: The description of the edge features, from `inputs.edges`.
        **settings: The `gnn` keys `attention_heads` and `edge_features`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "Multi-head GAT"
    pads = True
    reads = Reads()

    class Settings(Conv.Settings):
        attention_heads: PositiveInt = 4
        """The number of heads. They divide the layer's width as evenly as possible."""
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
        # The rows are a, a' and a'' of the formula. Each holds the heads' vectors, concatenated.
        self.scores = nn.Parameter(
            torch.empty(2 + with_edges, out_channels).uniform_(-glorot, glorot)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor, block: Block) -> Tensor:
        z, entries, source = self.linear(x), block.neighbours.target, block.neighbours.source
        assert source is not None
        by_head = torch.block_diag(*self.scores.tensor_split(self.heads, dim=1))
        a_source, a_target, *a_edge = by_head.unflatten(0, (self.heads, -1)).unbind(1)
        as_source, as_target = linear(z, torch.cat([a_source, a_target])).chunk(2, dim=1)
        as_target = block.own(as_target)
        score = source.spread(as_source) + entries.spread(as_target)
        own_score = block.own(as_source) + as_target
        if self.edge_embedding and self.edge_linear:
            per_kind = linear(self.edge_linear(self.edge_embedding(block.edges).relu()), *a_edge)
            edge_score = declared(block.neighbours.edge, "edges=True").spread(per_kind)
            score, own_score = score + edge_score, own_score + entries.pool(edge_score, "mean")
        scores = (leaky_relu(each, 0.2).T.contiguous().unbind() for each in (score, own_score))
        outputs = []
        for part, *head_scores in zip(z.tensor_split(self.heads, dim=1), *scores, strict=True):
            attention, own_attention = entries.softmax(*head_scores)
            attended = replace(block.neighbours, target=replace(entries, weight=attention))
            outputs.append(attended.sum(part.contiguous(), own=block.previous, scale=own_attention))
        return torch.cat(outputs, dim=1).add_(self.bias)
