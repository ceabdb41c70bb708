"""The base class of the schemes that run the same base GNN on each subgraph separately."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.batch.builder import Unread
from ngnn.batch.memory import Footprint
from ngnn.nn.declarations import counted_footprint, declared_reads
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.gnn import BaseGNN, Stack
from ngnn.nn.schemes.base import Scheme
from ngnn.nn.set_branch import SetBranch
from ngnn.nn.steps import Steps
from ngnn.ops import Bag, State
from ngnn.wl import Refinement, Separate


class Siamese(Scheme):
    """Runs the base GNN on each subgraph, and pools each subgraph to a vector of `self.width`.

    With `policy.order` above 1, an MLP comes before each further level of pooling. Without it, two
    consecutive sums would collapse into one.
    """

    nests = True
    ignores = frozenset()
    reads = Reads()
    joins_mark: ClassVar[bool] = False
    """True if the root's mark is appended to the input of every layer."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, **settings: Any) -> None:
        super().__init__(**settings)
        self.independent = not gnn.virtual_node
        self.depth, self.shared_in_training = gnn.layers, 1 if gnn.dropout else None
        self.shared_layers = gnn.layers if gnn.sets else None
        self.encoder = Encoder(inputs)
        roots_only = self.subgraph_pool == "centre"
        self.stack = Stack(
            gnn, self.encoder.out_channels, inputs.edges, roots_only, self.joins_mark
        )
        self.follows_edges = declared_reads(self.stack).tie == Tie.NONE
        self.unread = Unread(self.stack.first_kept, by_graph=not gnn.virtual_node)
        last_width, by_index = self.stack.widths[-1], gnn.triple_type == "index"
        self.set_branches = nn.ModuleList(
            SetBranch(order, last_width, inputs.summary.nodes, by_index) for order in gnn.sets
        )
        self.width = sum(self.stack.widths) + last_width * len(gnn.sets)
        levels = range(inputs.order if inputs.order > 1 else 0)
        self.level_maps = nn.ModuleList(
            Steps(["linear", "norm", "relu", "linear"], self.width) for _ in levels
        )

    def states(self, bag: Bag) -> list[State]:
        return self.stack(self.encoder(bag), bag)

    def encode(self, bag: Bag) -> Tensor:
        states = self.states(bag)
        h = bag.pool(states, self.subgraph_pool)
        if self.set_branches:
            h = torch.cat([h, *(branch(states[-1].x, bag) for branch in self.set_branches)], dim=1)
        for level_map, level in zip(self.level_maps, bag.nesting, strict=False):
            h = level.pool(level_map(h, level.weight), self.graph_pool)
        return self.level_maps[-1](h, bag.subgraph_size) if self.level_maps else h

    def footprint(self) -> Footprint:
        parts = [self.encoder, self.stack, self.set_branches, self.level_maps]
        return counted_footprint(parts, self.depth, declared_reads(self))

    def refinement(self) -> Refinement:
        return Separate("DS-WL", self.subgraph_pool == "centre")
