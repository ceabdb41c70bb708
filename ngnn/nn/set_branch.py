"""The higher-order branches of the k-GNNs of Morris et al., "Weisfeiler and Leman Go Neural"."""

from math import comb

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.bags.sets import Sets, node_sets
from ngnn.data.graphs import Columns
from ngnn.nn.convs import SAGE
from ngnn.nn.features import Edges
from ngnn.ops import Bag, Block

MOST_LABELS = 8
"""With more node labels than this, or several columns, a set's type tells only its shape."""


class SetBranch(nn.Module):
    """Two layers on the pairs or connected triples of each subgraph, then their mean.

    A set starts from the mean of its members' states and its one-hot isomorphism type.
    """

    stores_pairs = True

    def __init__(self, order: int, width: int, nodes: Columns, by_index: bool = False) -> None:
        super().__init__()
        self.order, self.by_index = order, by_index
        few = len(nodes.vocabulary) == 1 and nodes.vocabulary[0] <= MOST_LABELS
        self.num_labels = nodes.vocabulary[0] if few else 1
        self.num_types = 2 * comb(self.num_labels + order - 1, order)
        widths = width + self.num_types, width
        self.convs = nn.ModuleList(SAGE(each, width, Edges(Columns())) for each in widths)

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        copies, place = bag.copies, bag.place
        sets = node_sets(copies, self.order)
        members = place.relation(
            np.arange(len(sets.members) + 1) * self.order, sets.members.ravel()
        )
        types = torch.eye(self.num_types, dtype=place.dtype, device=place.device)
        y = torch.cat(
            [members.reduce(x, "mean"), types[place.index(self._types(sets, bag))]], dim=1
        )
        block = Block(place.relation(sets.edge_ptr, sets.neighbour), edges=None)
        for conv in self.convs:
            y = nn.functional.elu(conv(y, block))
        subgraph = ragged.owners(copies.ptr)[sets.members[:, 0]]
        return place.grouping(subgraph, len(copies.sizes)).pool(y, "mean")

    def _types(self, sets: Sets, bag: Bag) -> np.ndarray:
        """Whether the set is a clique, and the rank of its labels among all multisets of labels."""
        index_rule = self.by_index and self.order == 3
        types = np.array(sets.linked[:, 1] if index_rule else sets.linked.all(axis=1), np.int64)
        if self.num_labels > 1:
            labels = np.sort(bag.packed.nodes.codes[bag.copies.node, 0][sets.members], axis=1)
            for i in range(self.order):
                ranks = np.array([comb(label + i, i + 1) for label in range(self.num_labels)])
                types += 2 * ranks[labels[:, i]]
        return types
