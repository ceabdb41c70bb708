"""I²-WL, the refinement of I²-GNN."""

from dataclasses import dataclass

import numpy as np

from ngnn import ragged
from ngnn.wl.colours import joined, pooled, refined
from ngnn.wl.refinements import GraphChunk, Separate


@dataclass(frozen=True)
class Paired:
    """I²-WL, from the `"Boosting the Cycle Counting Power of Graph Neural Networks with I²-GNNs"
    <https://arxiv.org/abs/2210.13978>`_ paper.

    Each subgraph marks a root and one of its neighbours, the partner. The subgraphs of each root
    are pooled first, and the roots are pooled afterwards.

    Args:
        name: The refinement's name in reports.
        exchange: If true, in every round each copy also reads a summary of the subgraphs that are
            rooted at its node, and of that node's other copies.
    """

    name: str
    exchange: bool

    @property
    def whole_bags(self) -> bool:
        return self.exchange

    def __call__(self, chunk: GraphChunk) -> np.ndarray:
        extraction, whole = chunk.model.extraction, chunk.whole
        slots = extraction.slots(whole)
        root = extraction.policy.roots(whole, slots.graph, slots.number)
        assert root is not None
        if not self.exchange:
            return pooled(Separate(self.name)(chunk), root, len(whole))[root]
        grid = chunk.grid()
        copies, partners = grid.copies, np.flatnonzero(grid.copies.labels["root"][:, 0])

        def per_node(colours: np.ndarray) -> np.ndarray:
            parts = grid.gather("rows", colours), colours[copies.root], colours[partners]
            return joined(pooled(joined(*parts), root, len(whole)), grid.gather("columns", colours))

        def step(colours: np.ndarray) -> np.ndarray:
            colours = chunk.layer(colours, copies)
            return joined(colours, per_node(colours)[copies.node])

        bags = copies.ptr[ragged.pointers(np.bincount(grid.graph))]
        colours = refined(chunk.fill(copies, chunk.nodes), step, bags, chunk.model.rounds)
        return per_node(colours)[root]
