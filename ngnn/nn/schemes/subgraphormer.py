"""Subgraphormer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ngnn.bags import Identity, Reads, Tie
from ngnn.batch.bag_views import Hops, vertical
from ngnn.batch.spectral_views import FACTORS, ProductEigenvectors
from ngnn.errors import UserError
from ngnn.nn.attention import Attention
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges, Embeddings
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import STACK_KEYS, Pooling, Scheme, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.steps import layer_steps, projection
from ngnn.ops import Bag, Dropout, State
from ngnn.settings.parts import MLP, LayerSteps
from ngnn.wl import Coupled, Refinement


class SubgraphormerLayer(nn.Module):
    def __init__(self, gnn: BaseGNN, edges: Edges, maps: list[str]) -> None:
        super().__init__()
        width, third = gnn.width, max(gnn.width // 3, 1)
        self.along, self.across = (gnn.conv(width, third, edges) for _ in range(2))
        self.root_map = layer_steps(_wide_until_last(maps, width), width, third)
        self.eps = nn.Parameter(torch.zeros(()))
        self.join = layer_steps([*maps, "norm", "relu"], 3 * third, width)
        self.dropout, self.residual = Dropout(gnn.dropout), gnn.residual

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        grid = bag.grid
        as_root = bag.by_root.pool(grid.to_subgraphs(x, "centre"), "sum")
        branches = [
            self.along(x, bag.block(0)),
            self.across(x, bag.views[vertical]),
            self.root_map(grid.by_node.spread(as_root).addcmul(x, 1 + self.eps), grid.size),
        ]
        y = self.dropout(self.join(torch.cat(branches, dim=1), grid.size))
        return x + y if self.residual else y


def _wide_until_last(steps: list[str], width: int) -> list[str]:
    """Return the steps with each plain `linear`, except the last map, set to `linear:width`."""
    last = max((i for i, step in enumerate(steps) if step.startswith("linear")), default=0)
    return [f"linear:{width}" if s == "linear" and i < last else s for i, s in enumerate(steps)]


class Subgraphormer(Scheme):
    """Subgraphormer (`aggregation=subgraphormer`): attention within and between subgraphs.

    It comes from Bar-Shalom et al., "Subgraphormer: Unifying Subgraph GNNs and Graph Transformers
    via Graph Products" (2024;
    [paper](https://arxiv.org/search/?searchtype=title&query=Subgraphormer);
    [code](https://github.com/BarSGuy/Subgraphormer)). In the paper, the base GNN's layer C is
    `Attention`. The u are optional Laplacian eigenvectors.

        x[s,v] = (Emb(v) + Emb(distance from s to v)) ‖ u_a[s] u_b[v] for some pairs a, b
        z[s,v] = C₁(x[s,·])[v] ‖ C₂(x[·,v])[s] ‖ MLP((1 + ε) x[s,v] + x[v,v])
        x[s,v] ← Dropout(ReLU(BN(MLP(z[s,v]))))
        y = Head(pool_s pool_v x[s,v])

    C₂ passes messages between the copies of v in the subgraphs of neighbouring roots. Each of the
    three parts of z has a third of `gnn.width`.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool`, `head`, `eigenvectors`,
            `max_distance` and `maps`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "Subgraphormer"
    pads = True
    layouts = ("aligned",)
    needs_roots = True
    ignores = STACK_KEYS
    usual_policy = Identity

    class Settings(Pooling):
        eigenvectors: int = Field(0, ge=0, le=FACTORS**2)
        """The number of input channels that hold products of Laplacian eigenvectors."""
        max_distance: PositiveInt = 5
        """Distances from the root are capped at this."""
        maps: LayerSteps = MLP
        """The steps of the maps that are not convolutions."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        own, self.hops = self.settings, Hops(self.settings.max_distance + 2)
        if own.eigenvectors >= min(gnn.width, inputs.width or gnn.width):
            raise UserError(
                f"aggregation.eigenvectors={own.eigenvectors} leaves no channel for the features; "
                "it must be less than gnn.width and encoder.width."
            )
        self.positions = ProductEigenvectors(own.eigenvectors)
        # Training flips the eigenvectors' signs at random. A Dropout module draws them, so that
        # the checks that turn off dropout to compare two runs turn this off too.
        self.keep_sign = nn.Dropout(0.5 if own.eigenvectors else 0)
        views: tuple[Any, ...] = self.hops, vertical, *[self.positions] * bool(own.eigenvectors)
        self.reads, self.depth = Reads(frozenset({"hop"}), tie=Tie.COPY, views=views), gnn.layers
        self.encoder = Encoder(
            replace(inputs, width=inputs.width and inputs.width - own.eigenvectors)
        )
        self.entry = projection(self.encoder.out_channels, gnn.width - own.eigenvectors)
        self.distance = Embeddings([self.hops.vocabulary], gnn.width - own.eigenvectors)
        self.layers = nn.ModuleList(
            SubgraphormerLayer(gnn, inputs.edges, own.maps) for _ in range(gnn.layers)
        )
        self.head = make_head(own.head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x = self.entry(self.encoder(bag)) + self.distance(bag.views[self.hops])
        if self.positions.count:
            products = bag.views[self.positions]
            kept = self.keep_sign(torch.ones_like(products[0])) > 0
            x = torch.cat([x, products.where(kept, -products)], dim=1)
        for layer in self.layers:
            x = layer(x, bag)
        return [State(x, bag.grid)]

    def refinement(self) -> Refinement:
        if self.positions.count:
            raise UserError(
                "There is no exact refinement for this model: Laplacian eigenvectors depend on the "
                "nodes' numbering; set aggregation.eigenvectors=0."
            )
        return Coupled("SSWL", ["HL", "VL", "Rv"], self.subgraph_pool == "centre")

    @classmethod
    def title_with(cls, given: Combination) -> str:
        base = "" if given.conv is Attention else f" with {given.titles['gnn']}"
        return super().title_with(given) + "+PE" * bool(given.settings.eigenvectors) + base

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        if given.conv.on_pairs:
            yield given.cannot_cross_subgraphs()
