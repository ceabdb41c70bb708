"""Schemes that run the base GNN on each subgraph by itself."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.nn.convs import Conv
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN, Stack
from ngnn.nn.schemes.base import HEAD, Output, Scheme, Side, make_head
from ngnn.nn.set_branch import SetBranch
from ngnn.nn.steps import Steps
from ngnn.ops import Bag, Block, Linear, State
from ngnn.ops.bag import Outline

ELU_SATURATED = -40.0
"""Below this ELU is exactly -1, and its gradient soon so tiny that a CPU multiplies it slowly."""


class Siamese(Scheme):
    """The part that these schemes share: the base GNN, then pooling within each subgraph.

    Under a policy of higher order, an MLP comes before each further level of pooling; without it
    two sums in a row would be one.
    """

    nests = True
    ignores = frozenset()
    reads = Reads()

    def __init__(self, inputs: Inputs, gnn: BaseGNN, subgraph_pool: str, graph_pool: str) -> None:
        super().__init__()
        self.subgraph_pool, self.graph_pool = subgraph_pool, graph_pool
        self.depth, self.shared_in_training = gnn.layers, 1 if gnn.dropout else None
        self.shared_layers = gnn.layers if gnn.sets else None
        self.encoder = Encoder(inputs)
        roots_only = subgraph_pool == "centre"
        self.stack = Stack(gnn, self.encoder.out_channels, inputs.edges, roots_only)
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
            h = level.pool(level_map(h), self.graph_pool)
        return self.level_maps[-1](h) if self.level_maps else h

    def encoding_modules(self) -> list[nn.Module]:
        return [self.encoder, self.stack, self.set_branches, self.level_maps]

    @property
    def independent(self) -> bool:
        return self.stack.virtual_node is None


class Nested(Siamese):
    """Zhang and Li, "Nested Graph Neural Networks": a node's state is its pooled subgraph."""

    title = "Nested"
    layouts = ("compact", "aligned")

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        subgraph_pool: str = "mean",
        graph_pool: str = "mean",
        outer_layers: int = 0,
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__(inputs, gnn, subgraph_pool, graph_pool)
        self.outer = None
        if outer_layers:
            outer = replace(gnn, layers=outer_layers, first_width=None, jump="last")
            self.outer = Stack(outer, self.width, inputs.edges)
        self.head = make_head(head, gnn.width if outer_layers else self.width, num_outputs)

    def combine(self, subgraphs: Tensor, bag: Outline) -> Tensor:
        if self.outer:
            (nodes,) = self.outer(bag.by_root.pool(subgraphs, "sum"), bag.plain)
            subgraphs = bag.by_root.spread(nodes.x)
        return super().combine(subgraphs, bag)


class Reconstruction(Nested):
    """Cotta et al., "Reconstruction for Powerful Graph Representations": node-deleted bags."""

    title = "Reconstruction GNN"


class RootAware(Conv):
    """A convolution, plus a second one that only the roots receive and are normalised in."""

    reads = Reads(labels=frozenset({"root"}))

    def __init__(self, gnn: BaseGNN, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.for_all = gnn.conv(in_channels, out_channels, edges)
        self.for_roots = gnn.conv(in_channels, out_channels, edges)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        is_root = block.is_root
        assert is_root is not None
        roots = replace(block, size=is_root if block.size is None else is_root * block.size)
        return self.for_all(x, block) + is_root[:, None] * self.for_roots(x, roots)


class IDGNN(Siamese):
    """You et al., "Identity-aware Graph Neural Networks": roots have weights of their own."""

    title = "ID-GNN"
    layouts = ("compact", "aligned")
    needs_roots = True

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        graph_pool: str = "sum",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__(inputs, replace(gnn, conv=partial(RootAware, gnn)), "centre", graph_pool)
        self.head = make_head(head, self.width, num_outputs)


class DS(Siamese):
    """DS-GNN, from Bevilacqua et al., "Equivariant Subgraph Aggregation Networks".

    A DeepSets network joins the subgraphs. In its equivariant form each layer also reads the bag's
    mean; in the invariant one, layers come before the pooling and again after it.
    """

    title = "DS-GNN"

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        subgraph_pool: str = "sum",
        graph_pool: str = "mean",
        set_widths: Sequence[int] = (64, 64),
        set_encoder: str = "equivariant",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__(inputs, gnn, subgraph_pool, graph_pool)
        widths = [self.width, *set_widths]
        equivariant = set_encoder == "equivariant"
        self.each = nn.ModuleList(Linear(*pair) for pair in pairwise(widths))
        self.common = nn.ModuleList(Linear(*pair) for pair in pairwise(widths) if equivariant)
        after = [step for width in set_widths for step in (f"linear:{width}", "elu")]
        self.after_pooling = Steps([] if equivariant else after, widths[-1])
        self.head = make_head(head, widths[-1], num_outputs)

    def combine(self, subgraphs: Tensor, bag: Outline) -> Tensor:
        h, graphs = subgraphs, bag.by_graph
        for layer, each in enumerate(self.each):
            common = graphs.spread(self.common[layer](graphs.pool(h, "mean"))) if self.common else 0
            h = nn.functional.elu((each(h) + common).clamp(min=ELU_SATURATED))
        return self.after_pooling(super().combine(h, bag))


class LayerHeads(nn.Module):
    """The sum of one prediction from each layer, each with dropout."""

    def __init__(self, widths: list[int], num_outputs: int, dropout: float) -> None:
        super().__init__()
        self.widths = widths
        steps = ["linear", f"dropout:{dropout}"]
        self.heads = nn.ModuleList(Steps(steps, width, num_outputs) for width in widths)

    def forward(self, h: Tensor) -> Tensor:
        layers = zip(self.heads, h.split(self.widths, dim=1), strict=True)
        return torch.stack([head(layer) for head, layer in layers]).sum(0)


class DropGNN(Siamese):
    """Papp et al., "DropGNN": every layer predicts, from the bag's mean and from each subgraph."""

    title = "DropGNN"
    nests = False
    ignores = frozenset({"jump", "sets", "triple_type"})

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        head_dropout: float = 0.5,
        side_weight: float = 0.25,
    ) -> None:
        super().__init__(inputs, replace(gnn, jump="all", sets=()), "sum", "mean")
        self.side_weight = side_weight
        self.head = LayerHeads(self.stack.widths, num_outputs, head_dropout)
        self.side_head = None
        if side_weight:
            self.side_head = LayerHeads(self.stack.widths, num_outputs, head_dropout)

    def predict(self, subgraphs: Tensor, bag: Outline) -> Output:
        output = super().predict(subgraphs, bag)
        if not (self.side_head and self.training):
            return output
        side = Side(self.side_weight, self.side_head(subgraphs), bag.by_graph.index)
        return output._replace(side=side)
