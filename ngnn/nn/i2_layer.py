"""A layer of I²-GNN. `ngnn.nn.I2` gives the formulas.

A subgraph has a root and a *partner*, which is one of the root's neighbours. A copy's *place* is
its labels relative to those two, such as its distances. Each distinct place is embedded once.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ngnn.batch.places import PairPlaces, Places
from ngnn.nn.convs import GIN, GINE
from ngnn.nn.features import Edges, Embeddings
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.steps import has_hooks, layer_steps, run
from ngnn.ops import Bag, Block, Linear
from ngnn.ops.linear import linear
from ngnn.ops.relay import GradientRelay

SUMMARY_PARTS = 4
"""The number of vectors that `summary` concatenates with `exchange`."""


class PlaceEmbedding(nn.Module):
    """Computes z, `[places, width]`: the embedded labels plus a map of the two resistances."""

    def __init__(self, view: PairPlaces, width: int) -> None:
        super().__init__()
        self.codes = Embeddings([view.vocabulary], width)
        self.resistance = Linear(2, width) if "resistance" in view.distances else None

    def forward(self, places: Places) -> Tensor:
        z = self.codes(places.codes)
        return z + self.resistance(places.resistances) if self.resistance else z


def summary(
    y: Tensor, gate: Tensor | None, bag: Bag, places: Places, depth: int, settings: Any
) -> Tensor:
    """Compute S(y), one vector for each subgraph. `gate` is `[places, width]`, before sigmoid."""
    rows = bag.rows(depth)
    g = y if gate is None else y * places.of_rows[depth].spread(gate.sigmoid())
    if not settings.exchange:
        return rows.to_subgraphs(g, settings.subgraph_pool)
    relay = None if g is y else GradientRelay(g)
    pooled = rows.to_subgraphs(g, settings.subgraph_pool)
    ends = rows.to_subgraphs(g, "centre"), places.partners[depth].spread(g)
    if relay:
        relay.close()
    return torch.cat([pooled, *ends, bag.by_root.spread(rows.by_node.pool(y, "mean"))], dim=1)


class I2Layer(nn.Module):
    def __init__(
        self, gnn: BaseGNN, edges: Edges, x_width: int, z_width: int, view: PairPlaces, own: Any
    ) -> None:
        super().__init__()
        self.settings, self.concatenates = own, own.labels_in == "layers"
        width, gated = gnn.width, own.exchange and own.gated
        self.place = PlaceEmbedding(view, z_width) if self.concatenates or gated else None
        self.conv: Any = gnn.conv(x_width + z_width * self.concatenates, width, edges)
        self.gate = Linear(z_width, width) if gated else None
        self.mix_in = Linear((1 + SUMMARY_PARTS) * width, 2 * width) if own.exchange else None
        self.mix_out = Linear(2 * width, width) if own.exchange else None
        self.after = layer_steps(gnn.after, width, width)
        is_gin = type(self.conv) in {GIN, GINE}
        maps_first = is_gin and self.conv.settings.mlp[0].startswith("linear")
        self.separates = maps_first and self.concatenates and x_width > 0
        """True if the convolution can aggregate x and z separately, without concatenating them."""

    def forward(self, x: Tensor | None, bag: Bag, places: Places, depth: int) -> Tensor:
        block, rows = bag.block(depth), bag.rows(depth + 1)
        z = self.place(places) if self.place else None
        y = block.unshared(self._convolve(x, z, block, places, depth))
        if self.mix_in and self.mix_out:
            gate, relay = self.gate(z) if self.gate else None, GradientRelay(y)
            pairs, y = summary(y, gate, bag, places, depth + 1, self.settings), relay.close()
            nodes = bag.by_root.pool(pairs, self.settings.partner_pool)
            # Map the node's half of the input once for each node, and then spread it to the copies.
            for_copy, for_node = self.mix_in.weight.tensor_split([y.shape[1]], dim=1)
            nodes = linear(nodes, for_node, self.mix_in.bias)
            y = self.mix_out(rows.by_node.relu_with(nodes, linear(y, for_copy)))
        return self.after(y, rows.size)

    def _convolve(self, x: Any, z: Any, block: Block, places: Places, depth: int) -> Tensor:
        conv = self.conv
        if not self.concatenates:
            return conv(x, block)
        if not self.separates or has_hooks(conv, conv.mlp, conv.mlp.steps[0]):
            z = places.of_rows[depth].spread(z)
            return conv(z if x is None else torch.cat([x, z], dim=1), block)
        # Up to its first linear map, GIN treats each column separately. The sum over z depends only
        # on a copy's place and its neighbours' places, so it is computed once for each such case.
        (first, *others), cut = conv.mlp.steps, [x.shape[1]]
        for_x, for_z = first.weight.tensor_split(cut, dim=1)
        edge_x = edge_z = None
        if conv.edge_embedding:
            edge_x, edge_z = conv.edge_embedding(block.edges).tensor_split(cut, dim=1)
        assert places.surroundings is not None
        z = places.surroundings.block.combine(z, conv.eps, edge_z, shift=1.0)
        from_x = linear(block.combine(x, conv.eps, edge_x, shift=1.0), for_x)
        hidden = places.surroundings.of_outputs[depth].spread(linear(z, for_z, first.bias), from_x)
        return run(others, hidden, block.size)
