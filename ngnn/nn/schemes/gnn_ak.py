"""GNN-AK, GNN-AK-ctx and GNN-AK+."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from ngnn.bags import Ego, Reads, Tie
from ngnn.batch.bag_views import Hops
from ngnn.nn.declarations import declared_reads
from ngnn.nn.encoder import Encoder, Inputs, Positions
from ngnn.nn.features import CommonEdges, Embeddings
from ngnn.nn.gnn import BaseGNN, Stack
from ngnn.nn.schemes.base import STACK_KEYS, GraphPool, Head, Scheme, SubgraphPool, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.steps import Steps, projection
from ngnn.ops import Bag
from ngnn.wl import Refilled, Refinement

DISTANCE_ROWS = 20


class GnnAkLayer(nn.Module):
    """Copies the nodes' states into the subgraphs, runs the base GNN, and pools back to nodes."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, settings: Any) -> None:
        super().__init__()
        parts, add, gate_width = settings.parts, settings.join == "add", settings.gate_width
        self.parts, self.add, self.pool, width = parts, add, settings.subgraph_pool, gnn.width
        self.positions = Positions(inputs.marks, inputs.distances, inputs.distance_width, order=1)
        self.distance = Embeddings([DISTANCE_ROWS], gate_width) if gate_width else None
        self.hops = Hops(DISTANCE_ROWS), Hops(DISTANCE_ROWS, depth=gnn.layers)
        self.reads = Reads(frozenset({"hop"}), views=self.hops) if gate_width else Reads()
        inner_width = width + self.positions.added_channels + gate_width
        edges = CommonEdges(inputs.edges.columns, inputs.xavier)
        self.stack = Stack(gnn.but(width=inner_width, residual=True), inner_width, edges)
        self.narrow = projection(inner_width, width)
        dropout = f"dropout:{gnn.dropout}"
        transform = [dropout, "linear:nobias", "norm", "relu"]
        self.transforms = nn.ModuleDict(
            {part: Steps(transform, width) for part in parts if part != "centroid"}
        )
        self.gates = nn.ModuleDict(
            {part: Steps(["linear", "sigmoid"], gate_width, width) for part in parts if gate_width}
        )
        joining = [] if add else [dropout, "linear:nobias"]
        self.finish = Steps([*joining, "norm", "relu", dropout], width * (add or len(parts)), width)

    def forward(self, h: Tensor, bag: Bag) -> Tensor:
        x = self.positions(bag.rows(0).by_node.spread(h), bag)
        if self.distance:
            x = torch.cat([x, self.distance(bag.views[self.hops[0]])], dim=1)
        ((x, rows),) = self.stack(x, bag)
        x, gathered = self.narrow(x), []
        for part in self.parts:
            y = x if part == "centroid" else self.transforms[part](x, rows.size)
            if self.distance:
                gates = self.gates[part](self.distance.weight)
                y = y * bag.views[self.hops[1]].sum(gates)
            if part == "context":
                gathered.append(rows.by_node.pool(y, self.pool))
            else:
                y = rows.to_subgraphs(y, "centre" if part == "centroid" else self.pool)
                gathered.append(bag.by_root.pool(y, "sum"))
        joined = torch.stack(gathered).sum(0) if self.add else torch.cat(gathered, dim=1)
        return h + self.finish(joined, bag.plain.grid.size)


class GNNAK(Scheme):
    """GNN-AK (`aggregation=gnn_ak`): each layer runs a small GNN on the subgraph of each node.

    It comes from Zhao et al., "From Stars to Subgraphs" (2022;
    [paper](https://arxiv.org/search/?searchtype=title&query=From+Stars+to+Subgraphs);
    [code](https://github.com/LingxiaoShawn/GNNAsKernel)). Between layers, each node has a single
    state h. T and T' are small MLPs.

        x[s,v] = GNN(h restricted to subgraph s)[v]
        h[v] ← h[v] + MLP(x[v,v] ‖ pool_u T(x[v,u]) ‖ pool_s T'(x[s,v]))
        y = Head(pool_v h[v])

    The three `parts` are called `centroid`, `subgraph` and `context`. Only GNN-AK-ctx
    (`aggregation=gnn_ak_ctx`) and GNN-AK+ (`aggregation=gnn_ak_plus`) have the last. GNN-AK+ also
    embeds the distance from s to v, appends it to the GNN's input, and gates each part by it.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `inner_layers`, `parts`, `join`, `gate_width`,
            `subgraph_pool`, `graph_pool` and `head`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "GNN-AK"
    pads = True
    layouts = ("compact", "aligned")
    needs_roots = True
    ignores = STACK_KEYS | {"residual"}
    usual_policy = Ego
    reads = Reads(tie=Tie.NODE, plain=True)

    class Settings(Scheme.Settings):
        inner_layers: PositiveInt = 1
        """The number of layers that run inside the subgraphs, in each of the `gnn.layers`."""
        parts: list[Literal["centroid", "subgraph", "context"]] = Field(
            ["centroid", "subgraph"], min_length=1
        )
        """What a node gathers from the bag."""
        join: Literal["concat", "add"] = "concat"
        """How those parts are joined."""
        gate_width: NonNegativeInt = 0
        """The width of the distance embedding that gates the parts; 0 for none."""
        subgraph_pool: SubgraphPool = "sum"
        graph_pool: GraphPool = "sum"
        head: Head = ["linear:nobias", "norm", "relu"]

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.depth, self.shared_in_training = self.settings.inner_layers, 1 if gnn.dropout else None
        self.encoder = Encoder(replace(inputs, marked=False, distances=()))
        self.entry = projection(self.encoder.out_channels, gnn.width)
        inner = gnn.but(layers=self.depth)
        self.layers = nn.ModuleList(
            GnnAkLayer(inputs, inner, self.settings) for _ in range(gnn.layers)
        )
        self.head = make_head(self.settings.head, gnn.width, num_outputs)

    def encode(self, bag: Bag) -> Tensor:
        h = self.entry(self.encoder(bag.plain))
        for layer in self.layers:
            h = layer(h, bag)
        return bag.by_root.spread(h)

    def refinement(self) -> Refinement:
        degrees, labels = self.encoder.inputs.degrees, declared_reads(self.layers).labels
        return Refilled("Subgraph-1-WL", self.settings.parts, self.depth, degrees, labels)

    @classmethod
    def title_with(cls, given: Combination) -> str:
        context = "-ctx" * ("context" in given.settings.parts)
        return super().title_with(given) + ("+" if given.settings.gate_width else context)

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        if given.settings.subgraph_pool == "centre":
            yield (
                f"{given.options['aggregation']} already reads the root as its centroid part; "
                "set aggregation.subgraph_pool=sum."
            )
