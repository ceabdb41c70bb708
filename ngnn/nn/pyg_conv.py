"""PyG's layers as base GNNs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.errors import UserError
from ngnn.nn.conv import Conv
from ngnn.nn.features import Edges, one_hot, one_hot_width
from ngnn.ops import Block


def takes(module: nn.Module, argument: str) -> bool:
    """PyG's ready-made models name both `edge_weight` and `edge_attr`, and say which they use."""
    named = argument in inspect.signature(module.forward).parameters
    return named and getattr(module, f"supports_{argument}", True)


class PygConv(Conv):
    """A layer made by `layer(in_channels=, out_channels=)` and called with `x, edge_index`.

    One that takes `edge_dim` also gets the edge features, with their categories one-hot. One that
    takes `edge_weight` gets the weights, with 0 on the reverse of a one-way edge.
    """

    stores_messages, counts_repeats = True, False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edges: Edges,
        layer: Callable[..., nn.Module],
        **settings: Any,
    ) -> None:
        super().__init__()
        self.columns = edges.columns
        self.takes_edges = bool(edges.columns) and "edge_dim" in inspect.signature(layer).parameters
        if self.takes_edges:
            settings = {"edge_dim": one_hot_width(edges.columns), **settings}
        self.layer = layer(in_channels=in_channels, out_channels=out_channels, **settings)
        self.takes_weights = self.columns.weight_column is not None and takes(
            self.layer, "edge_weight"
        )
        self.reads = Reads(edges=self.takes_edges or self.takes_weights, tie=Tie.COPY)
        self.out_channels, self.hidden_values = out_channels, 2 * (in_channels + out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        extra, edges, kind, source = {}, block.edges, block.neighbours.edge, block.neighbours.source
        assert source is not None
        if edges and kind and self.takes_edges:
            extra["edge_attr"] = kind.spread(one_hot(edges, self.columns))
        if edges and kind and self.takes_weights:
            extra["edge_weight"] = kind.spread(edges.values)[:, self.columns.weight_column]
        y = self.layer(
            x, torch.stack([source.index, block.neighbours.target.index]).long(), **extra
        )
        if y.shape[1] != self.out_channels:
            raise UserError(
                f"{type(self.layer).__name__} gave {y.shape[1]} columns for out_channels="
                f"{self.out_channels}. If it has several heads, set gnn.concat=false."
            )
        return y
