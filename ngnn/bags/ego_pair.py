"""The policy of I²-GNN, which marks two nodes in each subgraph."""

import numpy as np
from pydantic import PositiveInt

from ngnn import ragged
from ngnn.bags.balls import balls
from ngnn.bags.copies import Copies, Selection
from ngnn.bags.policies import Policy


class EgoPair(Policy):
    """Gives, for each node and each of its neighbours, the node's ego network with both marked.

    This is the policy of Huang et al., "Boosting the Cycle Counting Power of Graph Neural Networks
    with I²-GNNs". The node is the subgraph's root, and the neighbour is its partner. An isolated
    node is its own partner.

    Args:
        hops: The radius of an ego network.
    """

    title = "EGO pairs"
    node_based = False
    marks_root = paired = True

    class Settings(Policy.Settings):
        hops: PositiveInt = 3
        """The depth of an ego network."""

    @property
    def reach(self) -> int | None:
        return self.settings.hops if type(self).select is EgoPair.select else None

    def count(self, graphs: Copies) -> np.ndarray:
        return np.diff(ragged.pointers(np.maximum(np.diff(graphs.edge_ptr), 1))[graphs.ptr])

    def roots(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        return _locate(graphs, parent, number)[0]

    def partners(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        partner, rank = _locate(graphs, parent, number)
        entry = graphs.edge_ptr[partner] + rank
        linked = entry < graphs.edge_ptr[partner + 1]
        partner[linked] = graphs.neighbour[entry[linked]]
        return partner

    def sizes(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        ptr, _, ball = self._search(graphs, parent, number, keep=False)
        return np.diff(ptr)[ball]

    def select(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> Selection:
        ptr, members, ball = self._search(graphs, parent, number, keep=True)
        ptr, repeated = ragged.gather(ptr, ball)
        return Selection(ptr, members[repeated])

    def _search(
        self, graphs: Copies, parent: np.ndarray, number: np.ndarray, keep: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distinct roots' balls as `ptr` and members, and each subgraph's ball."""
        root, first, ball = np.unique(self.roots(graphs, parent, number), True, True)
        structure, parent = (graphs.ptr, graphs.edge_ptr, graphs.neighbour), parent[first]
        local = root - graphs.ptr[parent]
        hops = self.settings.hops
        ptr, members = balls(*structure, parent, local, local, hops, len(graphs), keep)
        return ptr, members, ball


def _locate(
    graphs: Copies, parent: np.ndarray, number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subgraph's root, and its position among the subgraphs of that root."""
    # Look only at the graphs in this chunk, so that the time does not grow with the data set.
    present, parent_rank = np.unique(parent, return_inverse=True)
    node_ptr, nodes = ragged.gather(graphs.ptr, present)
    ptr = ragged.pointers(np.maximum(graphs.edge_ptr[nodes + 1] - graphs.edge_ptr[nodes], 1))
    pair = ptr[node_ptr[parent_rank]] + number
    root = np.searchsorted(ptr, pair, side="right") - 1
    return nodes[root], pair - ptr[root]
