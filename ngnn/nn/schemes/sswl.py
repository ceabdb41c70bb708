"""GNN-SSWL and GNN-SSWL+."""

from collections.abc import Iterator
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ngnn.bags import Identity, Reads, Tie
from ngnn.batch.bag_views import Hops, vertical
from ngnn.batch.builder import Unread
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges, Embeddings
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import STACK_KEYS, Readout, Scheme, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.steps import Steps, layer_steps, projection
from ngnn.ops import Bag, BatchNorm, State
from ngnn.settings.parts import MLP, LayerSteps
from ngnn.wl import Coupled, Refinement


class SswlLayer(nn.Module):
    def __init__(self, gnn: BaseGNN, edges: Edges, maps: list[str], root_term: bool) -> None:
        super().__init__()
        self.along, self.across = (gnn.conv(gnn.width, gnn.width, edges) for _ in range(2))
        self.root_map = layer_steps(maps, gnn.width, gnn.width) if root_term else None
        self.eps = nn.Parameter(torch.zeros(()), requires_grad=root_term)
        self.norm = BatchNorm(gnn.width, relu=True)

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        grid = bag.grid
        y = self.along(x, bag.block(0)) + self.across(x, bag.views[vertical])
        if self.root_map:
            as_root = bag.by_root.pool(grid.to_subgraphs(x, "centre"), "sum")
            y = y + self.root_map((1 + self.eps) * x + grid.by_node.spread(as_root), grid.size)
        return self.norm(y, grid.size)


class SSWL(Scheme):
    """GNN-SSWL (`aggregation=sswl`): passes messages both within and between subgraphs.

    It comes from Zhang et al., "A Complete Expressiveness Hierarchy for Subgraph GNNs via Subgraph
    Weisfeiler-Lehman Tests" (2023;
    [paper](https://arxiv.org/search/?searchtype=title&query=A+Complete+Expressiveness+Hierarchy+for);
    [code](https://github.com/subgraph23/SWL)).

        x[s,v] = Emb(v) + Emb(distance from s to v)
        x[s,v] ← ReLU(BN(C₁(x[s,·])[v] + C₂(x[·,v])[s] + MLP((1 + ε) x[s,v] + x[v,v])))
        y = Head(pool_s ReLU(BN(MLP(Σ_v x[s,v]))))

    C₂ passes messages between the copies of v in the subgraphs of neighbouring roots. Only
    GNN-SSWL+ (`aggregation=sswl_plus`, or `root_term=True`) has the term that reads `x[v,v]`.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `graph_pool`, `head`, `root_term`, `max_distance` and
            `maps`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "GNN-SSWL"
    pads = True
    layouts = ("aligned",)
    needs_roots = True
    ignores = STACK_KEYS | {"dropout", "residual"}
    usual_policy = Identity
    unread = Unread(by_graph=True)

    class Settings(Readout):
        root_term: bool = False
        """Whether a copy of a node also reads that node's state in its own subgraph."""
        max_distance: PositiveInt = 5
        """Distances from the root are capped at this."""
        maps: LayerSteps = MLP
        """The steps of the maps that are not convolutions."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        own, self.hops = self.settings, Hops(self.settings.max_distance + 2)
        self.reads = Reads(frozenset({"hop"}), tie=Tie.COPY, views=(self.hops, vertical))
        self.encoder, self.depth = Encoder(inputs), gnn.layers
        self.entry = projection(self.encoder.out_channels, gnn.width)
        self.distance = Embeddings([self.hops.vocabulary], gnn.width)
        self.layers = nn.ModuleList(
            SswlLayer(gnn, inputs.edges, own.maps, own.root_term) for _ in range(gnn.layers)
        )
        self.readout = Steps([*own.maps, "norm", "relu"], gnn.width)
        self.head = make_head(own.head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x = self.entry(self.encoder(bag)) + self.distance(bag.views[self.hops])
        for layer in self.layers:
            x = layer(x, bag)
        return [State(x, bag.grid)]

    def encode(self, bag: Bag) -> Tensor:
        # The authors give each copy its subgraph's sum before the batch norm, so that norm weights
        # a subgraph by its number of copies.
        copies = bag.grid.by_subgraph.totals
        assert copies is not None
        return self.readout(bag.pool(self.states(bag), "sum"), copies[:, 0])

    def refinement(self) -> Refinement:
        return Coupled("SSWL", ["HL", "VL", *["Rv"] * self.settings.root_term])

    @classmethod
    def title_with(cls, given: Combination) -> str:
        return super().title_with(given) + "+" * given.settings.root_term

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        if given.conv.on_pairs:
            yield given.cannot_cross_subgraphs()
