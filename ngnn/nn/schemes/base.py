"""What every aggregation scheme has in common."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.steps import Steps
from ngnn.ops import Bag, State
from ngnn.ops.bag import Outline, Pieces
from ngnn.ops.recompute import piecewise

HEAD = ("linear:2x", "relu")
STACK_SETTINGS = frozenset(
    {"first_width", "virtual_node", "after", "last_activation", "jump", "sets", "triple_type"}
)


class Side(NamedTuple):
    """A prediction from each subgraph alone, which takes the share `weight` of the loss."""

    weight: float
    prediction: Tensor
    graph: Tensor


class Output(NamedTuple):
    prediction: Tensor
    embedding: Tensor
    side: Side | None = None


class Scheme(nn.Module):
    """A whole model, built as `cls(inputs, gnn, num_outputs, **settings)`.

    It `encode`s each subgraph as a vector, `combine`s those of a graph, and applies its head.
    """

    title: ClassVar[str]
    layouts: ClassVar[tuple[str, ...]] = ("aligned", "compact")
    """The layouts that it works on, its paper's first."""
    needs_roots: ClassVar[bool] = False
    """It works only with a node-based policy."""
    nests: ClassVar[bool] = False
    """It works with policies of a higher order."""
    ignores: ClassVar[frozenset[str]] = STACK_SETTINGS | {"dropout", "residual"}
    """The fields of the base GNN that it has no use for."""

    reads = Reads(tie=Tie.COPY)
    """What it reads beyond what its modules declare. By default nothing is shared."""
    depth: int
    """The layers for which copy classes are needed."""
    shared_layers: int | None = None
    """The layers that come before it needs single copies, if it ever does."""
    shared_in_training: int | None = None
    """The layers that come before dropout makes all copies differ, if it does."""
    head: nn.Module
    subgraph_pool = "mean"
    graph_pool = "mean"

    def forward(self, bag: Bag | Pieces) -> Output:
        return self.predict(self._encode_all(bag), bag)

    def states(self, bag: Bag) -> list[State]:
        """The final states of the copies."""
        raise NotImplementedError

    def encode(self, bag: Bag) -> Tensor:
        """One vector for each outermost subgraph."""
        return bag.pool(self.states(bag), self.subgraph_pool)

    def combine(self, subgraphs: Tensor, bag: Outline) -> Tensor:
        """One vector for each graph."""
        return bag.by_graph.pool(subgraphs, self.graph_pool)

    def predict(self, subgraphs: Tensor, bag: Outline) -> Output:
        embedding = self.combine(subgraphs, bag)
        return Output(self.head(embedding), embedding)

    def embed_nodes(self, bag: Bag | Pieces) -> Tensor:
        """A node's subgraph if it has one, or else the mean of its copies, in an unshared bag."""
        if bag.draw.node_based:
            return bag.by_root.pool(self._encode_all(bag), "sum")
        total = copies = torch.zeros(())
        for piece in (make() for make in bag.pieces) if isinstance(bag, Pieces) else [bag]:
            x, rows = self.states(piece)[-1]
            total, copies = total + rows.by_node.pool(x, "sum"), copies + rows.by_node.totals
        return total / copies.clamp(min=1)[:, None]

    @property
    def all_reads(self) -> Reads:
        """What its modules declare, taken together."""
        return reduce(or_, (getattr(module, "reads", Reads()) for module in self.modules()))

    def encoding_modules(self) -> list[nn.Module]:
        """The modules that `encode` runs."""
        return [module for name, module in self.named_children() if name != "head"]

    @property
    def independent(self) -> bool:
        """Whether a subgraph is encoded without regard to the others."""
        return False

    def _encode_all(self, bag: Bag | Pieces) -> Tensor:
        return piecewise(self, self.encode, bag) if isinstance(bag, Pieces) else self.encode(bag)


def make_head(steps: Sequence[str], in_channels: int, num_outputs: int) -> nn.Module:
    return Steps([*steps, f"linear:{num_outputs}"], in_channels)
