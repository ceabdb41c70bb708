"""The bag of I²-GNN."""

import numpy as np
from pydantic import PositiveInt

from ngnn import ragged
from ngnn.bags.balls import balls
from ngnn.bags.copies import Copies, Selection
from ngnn.bags.policies import Policy


class EgoPair(Policy):
    """For each node and each of its neighbours, the node's ego network with both marked.

    The node is the root, and the neighbour its partner. An isolated node is its own partner.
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
        return np.diff(_pair_ptr(graphs)[graphs.ptr])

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
        """The ball of each distinct root, and the ball of each subgraph."""
        root, first, ball = np.unique(self.roots(graphs, parent, number), True, True)
        structure, parent = (graphs.ptr, graphs.edge_ptr, graphs.neighbour), parent[first]
        local = root - graphs.ptr[parent]
        hops = self.settings.hops
        ptr, members = balls(*structure, parent, local, local, hops, len(graphs), keep)
        return ptr, members, ball


def _pair_ptr(graphs: Copies) -> np.ndarray:
    """From each node to its subgraphs."""
    return ragged.pointers(np.maximum(np.diff(graphs.edge_ptr), 1))


def _locate(
    graphs: Copies, parent: np.ndarray, number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The root of each subgraph, and its rank among those of that root."""
    # A chunk of a large data set must not take time in proportion to all of it.
    present, parent_rank = np.unique(parent, return_inverse=True)
    node_ptr, nodes = ragged.gather(graphs.ptr, present)
    ptr = ragged.pointers(np.maximum(graphs.edge_ptr[nodes + 1] - graphs.edge_ptr[nodes], 1))
    pair = ptr[node_ptr[parent_rank]] + number
    root = np.searchsorted(ptr, pair, side="right") - 1
    return nodes[root], pair - ptr[root]
