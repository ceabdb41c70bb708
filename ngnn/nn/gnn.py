"""The base GNN: its description, and the stack of layers that runs on each subgraph."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.conv import Conv
from ngnn.nn.convs import GIN
from ngnn.nn.features import Edges
from ngnn.nn.steps import ACTIVATIONS, Steps, layer_steps, projection
from ngnn.ops import Bag, Dropout, State
from ngnn.ops.bag import Rows
from ngnn.settings.parts import StackSettings


class BaseGNN(StackSettings):
    """What a scheme builds its layers from: the common keys of the `gnn` group, and a layer."""

    conv: Callable[[int, int, Edges], Conv] = GIN

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def widths(self, in_channels: int) -> list[int]:
        """The width of the input and of each layer's output."""
        return [in_channels, self.first_width or self.width, *[self.width] * (self.layers - 1)]


class VirtualNode(nn.Module):
    """One state per original graph, which all its subgraphs read and write, or only their roots."""

    def __init__(self, width: int, layers: int, dropout: float, roots_only: bool) -> None:
        super().__init__()
        self.roots_only = roots_only
        self.reads = Reads(frozenset({"root"} if roots_only else ()), tie=Tie.GRAPH)
        self.start = nn.Parameter(torch.zeros(1, width))
        steps = ["linear:2x", "norm", "relu", "linear", "norm", "relu", f"dropout:{dropout}"]
        self.updates = nn.ModuleList(Steps(steps, width) for _ in range(layers - 1))

    def forward(
        self, x: Tensor, u: Tensor, rows: Rows, layer: int, graph_size: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The layer's input with the virtual node's state added, and that state's next value."""
        linked = rows.by_graph
        if self.roots_only:
            x = torch.addcmul(x, linked.spread(u), rows.is_root[:, None])
            linked = linked.scaled(rows.is_root)
        else:
            x = x + linked.spread(u)
        if layer < len(self.updates):
            u = self.updates[layer](u + linked.pool(x, "sum"), graph_size)
        return x, u


class Stack(nn.Module):
    """The base GNN, run on every subgraph of a bag at once."""

    def __init__(
        self, gnn: BaseGNN, in_channels: int, edges: Edges, roots_only: bool = False
    ) -> None:
        super().__init__()
        self.residual = gnn.residual
        if gnn.virtual_node or gnn.residual:  # both add states of different layers
            gnn = gnn.but(first_width=None)
        widths = gnn.widths(gnn.width if gnn.virtual_node or gnn.residual else in_channels)
        self.entry = projection(in_channels, widths[0])
        self.convs: Any = nn.ModuleList()
        self.afters = nn.ModuleList()
        for layer, width in enumerate(widths[1:]):
            bare = layer == gnn.layers - 1 and not gnn.last_activation
            after = [step for step in gnn.after if not (bare and step in ACTIVATIONS)]
            self.convs.append(gnn.conv(widths[layer], width, edges))
            self.afters.append(layer_steps(after, width, width))
        self.dropout = Dropout(gnn.dropout)
        self.virtual_node = None
        if gnn.virtual_node:
            self.virtual_node = VirtualNode(gnn.width, gnn.layers, gnn.dropout, roots_only)
        self.first_kept = {"last": gnn.layers, "layers": 1, "all": 0}[gnn.jump]
        self.widths = widths[self.first_kept :]

    def forward(self, x: Tensor, bag: Bag) -> list[State]:
        """The states that are to be pooled."""
        states = [State(self.entry(x), bag.rows(0))]
        u = (
            self.virtual_node.start.expand(bag.by_graph.num_groups, -1)
            if self.virtual_node
            else None
        )
        for layer, (conv, after) in enumerate(zip(self.convs, self.afters, strict=True)):
            (x, rows), block = states[-1], bag.block(layer)
            if self.virtual_node:
                x, u = self.virtual_node(x, u, rows, layer, bag.graph_size)
            y = self.dropout(block.unshared(conv.followed_by(after, x, block)))
            if self.residual:
                y = y + block.unshared(block.own(x))
            states = [*states[layer < self.first_kept :], State(y, bag.rows(layer + 1))]
        return states
