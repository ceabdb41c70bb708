"""Nested GNN, from Zhang and Li, "Nested Graph Neural Networks", and Reconstruction GNN."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN, Stack
from ngnn.nn.schemes.base import HEAD, make_head
from ngnn.nn.schemes.siamese import Siamese
from ngnn.ops.bag import Outline


class Nested(Siamese):
    """A node's state is its pooled subgraph."""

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
