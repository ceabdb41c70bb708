"""The higher-order branches of the k-GNNs of Morris et al., "Weisfeiler and Leman Go Neural"."""

from math import comb

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.batch.bag_views import NodeSets
from ngnn.data.graphs import Columns
from ngnn.nn.convs import SAGE
from ngnn.nn.features import Edges
from ngnn.ops import Bag

MAX_LABELS = 8
"""With more node labels than this, or several columns of them, a set's type ignores the labels."""


class SetBranch(nn.Module):
    """Runs two layers on the node pairs (`order` 2) or connected triples (3) of each subgraph.

    A set's initial state is the mean of its nodes' states, concatenated with its one-hot
    isomorphism type. The output is the mean over each subgraph's sets, `[subgraphs, width]`.
    """

    on_pairs = True

    def __init__(self, order: int, width: int, nodes: Columns, by_index: bool = False) -> None:
        super().__init__()
        few = len(nodes.vocabulary) == 1 and nodes.vocabulary[0] <= MAX_LABELS
        self.sets = NodeSets(order, nodes.vocabulary[0] if few else 1, by_index)
        self.reads = Reads(views=(self.sets,))
        self.num_types = 2 * comb(self.sets.num_labels + order - 1, order)
        widths = width + self.num_types, width
        self.convs = nn.ModuleList(SAGE(each, width, Edges(Columns())) for each in widths)

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        sets = bag.views[self.sets]
        types = sets.types == torch.arange(self.num_types, device=x.device)
        y = torch.cat([sets.members.reduce(x, "mean"), types], dim=1)
        for conv in self.convs:
            y = nn.functional.elu(conv(y, sets.block))
        return sets.by_subgraph.pool(y, "mean")
