"""Operations on `[pairs, 2]` arrays of nodes, and uniform sampling of non-edges."""

from dataclasses import replace

import numpy as np

from ngnn import ragged
from ngnn.data.edge_lists import find_sorted
from ngnn.data.graphs import Graphs


class NonEdges:
    """The pairs of nodes that could have an edge but have none.

    Both ends of such a pair lie in one graph. Every possible pair has an index, so a uniform sample
    is drawn without listing the pairs and without rejecting edges.

    Args:
        graphs: The network.
        side: In a bipartite network, 0 or 1 for each node. A pair then has an end on each side.
        excluded: Further pairs to leave out, `[pairs, 2]`.
    """

    def __init__(
        self, graphs: Graphs, side: np.ndarray | None = None, excluded: np.ndarray | None = None
    ) -> None:
        # A pair's index is `_ptr[v] + k`, where v is one end and the other is v's k-th partner,
        # `_partners[_start[v] + k]`. The partners of v are the earlier nodes of its graph. In a
        # bipartite network, a node on side 1 has all those on side 0, and the others have none.
        nodes = np.arange(graphs.node_ptr[-1])
        self._partners = nodes if side is None else nodes[side == 0]
        bounds = self._partners.searchsorted(graphs.node_ptr)
        self._start = np.repeat(bounds[:-1], graphs.num_nodes)
        taken = edges_of(graphs)
        taken = taken if excluded is None else np.concatenate([taken, np.sort(excluded, axis=1)])
        if side is None:
            counts = nodes - self._start
        else:
            counts = np.repeat(np.diff(bounds), graphs.num_nodes) * side
            taken = first_side_first(taken[side[taken[:, 0]] != side[taken[:, 1]]], side)
        self._ptr = ragged.pointers(counts)
        partner, end = taken.T
        self._taken = np.sort(
            self._ptr[end] + self._partners.searchsorted(partner) - self._start[end]
        )

    def __len__(self) -> int:
        return int(self._ptr[-1]) - len(self._taken)

    def draw(self, count: int, random: np.random.RandomState) -> np.ndarray:
        """Draw distinct pairs uniformly, and return them as `[count, 2]`, not always shuffled.

        The result is the same on every machine: NumPy has frozen the stream of `RandomState`, and
        only distinct integers are sorted, so there are no ties for a sort to break.
        """
        ranks = np.empty(0, np.int64)
        if len(self) <= 4 * count:
            ranks = random.permutation(len(self))[:count]
        while lacking := count - len(ranks):
            ranks = np.union1d(ranks, random.randint(len(self), size=lacking, dtype=np.int64))
        free_below = self._taken - np.arange(len(self._taken))
        numbers = ranks + free_below.searchsorted(ranks, side="right")
        end = self._ptr.searchsorted(numbers, side="right") - 1
        return np.column_stack([self._partners[self._start[end] + numbers - self._ptr[end]], end])


def edges_of(graphs: Graphs) -> np.ndarray:
    """Return each edge once, as `[edges, 2]`, with its lower node first, sorted by the higher."""
    both_ways = graphs.edge_index.T
    return both_ways[both_ways[:, 0] < both_ways[:, 1]]


def first_side_first(pairs: np.ndarray, side: np.ndarray | None) -> np.ndarray:
    """Order each pair so that its node on side 0 comes first, if the network is bipartite."""
    if side is None:
        return pairs
    return np.where(side[pairs[:, :1]] > side[pairs[:, 1:]], pairs[:, ::-1], pairs)


def are_among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return for each pair whether it occurs in `others`, in either direction."""
    return find_sorted(np.sort(_keys(others)), _keys(pairs))[1]


def without(graphs: Graphs, pairs: np.ndarray) -> Graphs:
    """Return the graphs with the edges in `pairs` removed. All nodes are kept."""
    kept = ~are_among(graphs.edge_index.T, pairs)
    return replace(
        graphs,
        edge_ptr=ragged.pointers(kept)[graphs.edge_ptr],
        neighbour=graphs.neighbour[kept],
        edges=graphs.edges.take(np.flatnonzero(kept)),
    )


def _keys(pairs: np.ndarray) -> np.ndarray:
    one, other = pairs.astype(np.int64).T
    return np.maximum(one, other) << 32 | np.minimum(one, other)
