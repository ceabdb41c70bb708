"""N²-GNN."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ngnn.bags import Reads, Tie, Whole
from ngnn.bags.copies import Copies
from ngnn.bags.near_pairs import count_near_pairs
from ngnn.batch.memory import Footprint, OwnRows
from ngnn.batch.pair_views import PairGraph, PairsWithin
from ngnn.nn.convs import GIN, GINE
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges, Embeddings
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import STACK_KEYS, Head, Readout, Scheme, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.steps import Steps, layer_steps, projection
from ngnn.ops import Bag, Linear, State
from ngnn.ops.blocks import DistinctFeatures
from ngnn.ops.linear import linear
from ngnn.ops.sparse import declared
from ngnn.wl import Neighbourhood, Refinement

PAIRS_PER_MESSAGE = 5
"""The number of node pairs whose states one message reads."""
INDICES_PER_MESSAGE = 32
"""The memory of one message's indices, counted in stored values."""


class N2Layer(nn.Module):
    def __init__(self, gnn: BaseGNN, edges: Edges, inner: int, root_term: bool) -> None:
        super().__init__()
        # `base` is never run. It only supplies the MLP's steps, and says whether edges are read.
        width, base = gnn.width, gnn.conv(gnn.width, gnn.width, edges)
        update = [*base.settings.mlp, *gnn.after]
        self.narrow = Linear(width, inner)
        self.gates = nn.Parameter(torch.randn(PAIRS_PER_MESSAGE, inner) * (2 / inner) ** 0.5)
        self.edge_embedding = edges.embedding(inner) if base.edge_embedding else None
        self.message = Linear(PAIRS_PER_MESSAGE * inner, width)
        self.update = layer_steps(update, width, width)
        self.root_update = layer_steps(update, width, width) if root_term else None

    def forward(self, x: Tensor, pairs: PairGraph, edges: DistinctFeatures | None) -> Tensor:
        q = self.narrow(x)
        parts = [source.spread(q) for source in pairs.sources]
        if self.edge_embedding:
            edge_x = self.edge_embedding(edges)
            for number, kind in enumerate(pairs.edges):
                parts[number] = parts[number] + declared(kind, "edges=True").spread(edge_x)
        # Gating the weight's columns is equivalent to gating each message's input, and cheaper.
        gated = self.message.weight * self.gates.tanh().flatten()
        messages = linear(torch.cat(parts, dim=1), gated, self.message.bias).relu_()
        y = self.update(x + pairs.by_target.pool(messages, "sum"), pairs.size)
        if self.root_update:
            y = y + self.root_update(x + pairs.diagonal.spread(x), pairs.size)
        return y


class N2GNN(Scheme):
    """N²-GNN (`aggregation=n2`): keeps a state for each pair of nodes, instead of using subgraphs.

    It comes from Feng et al., "Extending the Design Space of Graph Neural Networks by Rethinking
    Folklore Weisfeiler-Lehman" (2023;
    [paper](https://arxiv.org/search/?searchtype=title&query=Extending+the+Design+Space+of);
    [code](https://github.com/JiaruiFeng/N2GNN)). The pair (u, v) gets a message m for each
    neighbour a of v and each neighbour b of u, if no two of the four nodes are more than `hops`
    apart. τ is a learned gate.

        x[u,v] = Emb(v) + Emb(min(distance from u to v, hops + 1))
        q = Lin(x), of width `inner_width`
        r = q[u,a] + E(e_va) ‖ q[b,v] + E(e_ub) ‖ q[u,b] ‖ q[a,v] ‖ q[a,b]
        m = ReLU(Lin(tanh(τ) ⊙ r))
        x[u,v] ← BN(MLP(x[u,v] + Σ m)) + BN(MLP(x[u,v] + x[v,v]))
        y = Head(pool_v ELU(Lin(Σ_u x[u,v])))

    The term that reads `x[v,v]` is present only with `root_term`. The base GNN must be `GIN` or
    `GINE`, which supplies the MLP's steps and decides whether edge features are read.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `graph_pool`, `head`, `hops`, `inner_width`, `pairs` and
            `root_term`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "N²-GNN"
    pads = True
    ignores = STACK_KEYS - {"after"} | {"dropout", "residual", "eps", "train_eps"}
    usual_policy = Whole
    independent = True

    class Settings(Readout):
        hops: PositiveInt = 3
        """Messages pass between pairs of nodes that are at most this far apart."""
        inner_width: PositiveInt = 20
        """The width at which a message reads each of its pairs."""
        pairs: Literal["dense", "sparse"] = "dense"
        """`dense` counts pairs beyond `hops` in batch norm and pooling; `sparse` omits them."""
        root_term: bool = True
        """Whether the pair (u, v) also reads (v, v)."""
        head: Head = ["linear:0.5x", "elu"]

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        own, self.subgraph_pool = self.settings, self.graph_pool  # the one subgraph is the graph
        self.pairs = PairsWithin(own.hops, own.pairs == "dense")
        self.reads = Reads(tie=Tie.COPY, views=(self.pairs,))
        self.encoder, self.depth = Encoder(inputs), gnn.layers
        self.entry = projection(self.encoder.out_channels, gnn.width)
        self.distance = Embeddings([own.hops + 2], gnn.width)
        self.layers = nn.ModuleList(
            N2Layer(gnn, inputs.edges, own.inner_width, own.root_term) for _ in range(gnn.layers)
        )
        self.readout = Steps(["linear", "elu"], gnn.width)
        self.head = make_head(own.head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        pairs = bag.views[self.pairs]
        x = pairs.by_node.spread(self.entry(self.encoder(bag))) + self.distance(pairs.distances)
        for layer in self.layers:
            x = layer(x, pairs, bag.block(0).edges)
        return [State(self.readout(pairs.by_node.pool(x, "sum")), bag.grid)]

    def footprint(self) -> Footprint:
        footprint, own = super().footprint(), self.settings
        # Each layer saves a message's input and output. The running layer needs two more of each.
        kept = PAIRS_PER_MESSAGE * own.inner_width + self.readout.out_channels
        message = (kept * (self.depth + 2) + INDICES_PER_MESSAGE) / footprint.values

        def count(graphs: Copies) -> Any:
            pairs, messages = count_near_pairs(graphs, own.hops)
            return pairs + graphs.sizes + message * messages

        advice = "get fewer messages with a lower aggregation.hops"
        return replace(footprint, own_rows=OwnRows(count, advice))

    def refinement(self) -> Refinement:
        return Neighbourhood(self.settings.hops, self.settings.root_term)

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        policy, gnn, scheme = given.options.values()
        if not given.policy.plain:
            yield (
                f"{scheme} works on the pairs of nodes of a whole graph, not on the subgraphs of "
                f"{policy}; use policy=none, and aggregation.hops for its reach."
            )
        if given.conv not in (GIN, GINE):
            yield f"{scheme} has its own messages, so it cannot use {gnn}; use gin or gine."
        yield from super().refusals(given)
