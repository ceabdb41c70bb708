"""The base GNN: its description, and the stack of layers that runs on each subgraph."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.batch.edge_views import earlier_entries
from ngnn.errors import UserError
from ngnn.nn.conv import Conv
from ngnn.nn.convs import GIN, GINE
from ngnn.nn.declarations import declared_reads
from ngnn.nn.features import Edges, EmbeddedEdges
from ngnn.nn.steps import ACTIVATIONS, Steps, layer_steps, projection
from ngnn.nn.tuned_convs import GatedGCN
from ngnn.ops import Bag, BatchNorm, Block, Dropout, Rows, State
from ngnn.ops.relay import GradientRelay
from ngnn.settings.parts import StackSettings


class BaseGNN(StackSettings):
    """Describes the base GNN to a `Scheme`'s constructor. It is not itself a module.

    It holds the layer's class and the common keys of the `gnn` group, such as `layers`, `width`,
    `dropout` and `residual`. A scheme builds its layers from it like this:

        widths = gnn.widths(encoder.out_channels)[:-1]
        convs = [gnn.conv(width, gnn.width, inputs.edges) for width in widths]

    It takes its fields as keyword arguments, as in `BaseGNN(conv=GCN, layers=3, width=32)`.
    """

    conv: Callable[[int, int, Edges], Conv] = GIN
    """Builds one layer, as `conv(in_channels, out_channels, edges)`."""
    last_dropout: bool = True
    """If false, the last layer gets no dropout."""
    last_width: int | None = None
    """The width of the last layer, if a scheme needs it to differ from `width`."""

    def but(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, as in `gnn.but(residual=False)`.

        Args:
            **changes: The new values. They are not validated.
        """
        return self.model_copy(update=changes)

    def widths(self, in_channels: int) -> list[int]:
        """Return the width of the input and of each layer's output: `layers + 1` numbers.

        Args:
            in_channels: The width of the input.
        """
        *others, last = self.first_width or self.width, *[self.width] * (self.layers - 1)
        return [in_channels, *others, self.last_width or last]


class VirtualNode(nn.Module):
    """Keeps one state for each original graph, linked to all its copies or only to the roots."""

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
        """Return `x` with the virtual node's state `u` added, and the next value of `u`."""
        linked = rows.by_graph
        if self.roots_only:
            x = torch.addcmul(x, linked.spread(u), rows.is_root[:, None])
            linked = linked.scaled(rows.is_root)
        else:
            x = linked.spread(u, onto=x)
        if layer < len(self.updates):
            u = self.updates[layer](u + linked.pool(x, "sum"), graph_size)
        return x, u


class FeedForward(nn.Module):
    """Computes BN(x + F(x)), with dropout after the activations of F and at its end."""

    def __init__(self, steps: list[str], width: int, dropout: float) -> None:
        super().__init__()
        layer_steps(steps, width, width)  # only to validate the steps
        dropped = []
        for place, step in enumerate(steps, 1):
            drops = step in ACTIVATIONS or place == len(steps)
            dropped += [step, f"dropout:{dropout}"] if drops else [step]
        self.network, self.norm = Steps(dropped, width), BatchNorm(width)

    def forward(self, x: Tensor, size: Tensor | None) -> Tensor:
        return self.norm(x + self.network(x, size), size)


class EdgeUpdates(nn.Module):
    """Updates GatedGCN's edge states: e ← Dropout(ReLU(BN(ê))), plus the old e if residual.

    The last layer's batch norm is never used. It exists so that the number of parameters matches
    the authors'.
    """

    reads = Reads(edges=True, views=(earlier_entries,))

    def __init__(self, gnn: BaseGNN) -> None:
        super().__init__()
        self.norms = nn.ModuleList(BatchNorm(gnn.width, relu=True) for _ in range(gnn.layers))
        self.dropout, self.residual = Dropout(gnn.dropout), gnn.residual

    def forward(
        self, score: Tensor, e: Tensor | None, block: Block, bag: Bag, layer: int
    ) -> Tensor:
        """Return the edge state of each entry of the next layer's block.

        `score` is ê. In the first layer `e` is None, which stands for the embedded edge features.
        """

        def to_next(x: Tensor) -> Tensor:
            shared = layer < len(bag.class_blocks)
            return bag.views[earlier_entries][layer].spread(x) if shared else x

        new = self.dropout(to_next(self.norms[layer](score, block.entry_size())))
        if not self.residual:
            return new
        assert block.edges is not None and block.neighbours.edge is not None
        return new + to_next(block.neighbours.edge.spread(block.edges.values) if e is None else e)


class Stack(nn.Module):
    """Runs the layers of the base GNN on every subgraph of a bag at once.

    With `marked`, each layer's input gets an extra last channel that is 1 on the roots. With
    `roots_only`, a virtual node is linked only to the roots.
    """

    def __init__(
        self,
        gnn: BaseGNN,
        in_channels: int,
        edges: Edges,
        roots_only: bool = False,
        marked: bool = False,
    ) -> None:
        super().__init__()
        self.residual, self.marked = gnn.residual, marked
        self.reads = Reads(frozenset({"root"} if marked else ()))
        if gnn.has_one_width:
            gnn = gnn.but(first_width=None)
        widths = gnn.widths(gnn.width if gnn.has_one_width else in_channels)
        self.entry = projection(in_channels, widths[0])
        self.convs: Any = nn.ModuleList()
        self.afters, self.after_residuals, self.feed_forwards = (nn.ModuleList() for _ in range(3))
        layer_edges = EmbeddedEdges(edges.columns, gnn.width) if gnn.common_edges else edges
        for layer, width in enumerate(widths[1:]):
            no_activation = layer == gnn.layers - 1 and not gnn.last_activation
            after = [step for step in gnn.after if not (no_activation and step in ACTIVATIONS)]
            self.convs.append(gnn.conv(widths[layer] + marked, width, layer_edges))
            self.afters.append(layer_steps(after, width, width))
            if gnn.after_residual:
                self.after_residuals.append(layer_steps(gnn.after_residual, width, width))
            if gnn.feed_forward:
                self.feed_forwards.append(FeedForward(gnn.feed_forward, width, gnn.dropout))
        embeds = gnn.common_edges and declared_reads(self.convs).edges
        self.edge_embedding = edges.embedding(gnn.width) if embeds else None
        # Pad the edge embedding for the mark's channel once, instead of in every GIN layer.
        self.marks_edges = marked and all(type(conv) in (GIN, GINE) for conv in self.convs)
        gated = embeds and isinstance(self.convs[0], GatedGCN)
        if gated and type(self.convs[0]).forward is not GatedGCN.forward:
            raise UserError(
                f"With gnn.common_edges, the `forward` of {type(self.convs[0]).__name__} would "
                "never run. Override `gated`, which also gives the edges' next states."
            )
        self.edge_updates = EdgeUpdates(gnn) if gated else None
        self.dropout = Dropout(gnn.dropout)
        self.dropped_layers = gnn.layers if gnn.last_dropout else gnn.layers - 1
        self.virtual_node = None
        if gnn.virtual_node:
            self.virtual_node = VirtualNode(gnn.width, gnn.layers, gnn.dropout, roots_only)
        self.first_kept = {"last": gnn.layers, "layers": 1, "all": 0}[gnn.jump]
        self.widths = widths[self.first_kept :]

    def forward(self, x: Tensor, bag: Bag) -> list[State]:
        """Return the states that `gnn.jump` selects for pooling, earliest first."""
        states, e, edges = [State(self.entry(x), bag.rows(0))], None, bag.block(0).edges
        if self.edge_embedding and edges:
            values = self.edge_embedding(edges)
            values = nn.functional.pad(values, (0, 1)) if self.marks_edges else values
            edges = replace(edges, values=values)
        virtual_node = self.virtual_node
        u = virtual_node.start.expand(bag.by_graph.num_groups, -1) if virtual_node else None
        for layer, (conv, after) in enumerate(zip(self.convs, self.afters, strict=True)):
            (x, rows), block, next_rows = states[-1], bag.block(layer), bag.rows(layer + 1)
            if self.edge_embedding:
                block = replace(block, edges=edges)
            if self.virtual_node:
                x, u = self.virtual_node(x, u, rows, layer, bag.graph_size)
            relay = GradientRelay(x) if self.residual and not self.marked else None
            conv_input = torch.cat([x, rows.is_root[:, None]], dim=1) if self.marked else x
            if self.edge_updates:
                y, score = conv.gated(conv_input, block, e)
                y, more = after(y, block.size), layer + 1 < len(self.convs)
                e = self.edge_updates(score, e, block, bag, layer) if more else None
            else:
                y = conv.followed_by(after, conv_input, block)
            y = block.unshared(y)
            y = self.dropout(y) if layer < self.dropped_layers else y
            if self.residual:
                y = self._with_residual(y, relay.close() if relay else x, block)
            for modules in (self.after_residuals, self.feed_forwards):
                y = modules[layer](y, next_rows.size) if modules else y
            states = [*states[layer < self.first_kept :], State(y, next_rows)]
        return states

    def _with_residual(self, y: Tensor, x: Tensor, block: Block) -> Tensor:
        if block.copy_class:
            return block.copy_class.spread(block.own(x), onto=y)
        # Backward does not read dropout's output, and adding in place avoids fragmenting the heap.
        can_overwrite = self.training and self.dropout.p and y.dtype == x.dtype
        return y.add_(x) if can_overwrite and block.previous is None else block.own(x, onto=y)
