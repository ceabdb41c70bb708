"""Pairs of nodes: which of them are edges, and how those without an edge are drawn."""

from dataclasses import replace

import numpy as np

from ngnn import ragged
from ngnn.data.graphs import Graphs


class NonEdges:
    """The pairs of nodes that could have an edge but have none.

    Both ends of such a pair lie in one graph. All pairs are numbered, so that a uniform sample
    needs neither a list of them nor repeated tries.

    Args:
        graphs: The network.
        side: If the network has two sides, 0 or 1 for each node. A pair then joins the two.
        excluded: Further pairs to leave out, `[pairs, 2]`.
    """

    def __init__(
        self, graphs: Graphs, side: np.ndarray | None = None, excluded: np.ndarray | None = None
    ) -> None:
        # Each pair is numbered at one end, whose partners are a stretch of `_partners`. They are
        # the earlier nodes of its graph, or for a node of the second side, those of the first.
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
        """Draws distinct pairs uniformly, and returns them as `[count, 2]`, not in random order.

        The result is the same on every machine: NumPy has frozen the stream of `RandomState`, and
        only distinct whole numbers are sorted, so there are no ties for a sort to break.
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
    """Lists each edge once, as `[edges, 2]`, with its lower end first and sorted by the higher."""
    both_ways = graphs.edge_index.T
    return both_ways[both_ways[:, 0] < both_ways[:, 1]]


def first_side_first(pairs: np.ndarray, side: np.ndarray | None) -> np.ndarray:
    """Turns each pair so that it starts with its node of the first side, if there are sides."""
    if side is None:
        return pairs
    return np.where(side[pairs[:, :1]] > side[pairs[:, 1:]], pairs[:, ::-1], pairs)


def are_among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tells for each pair whether `others` holds it, in either direction."""
    wanted, known = _keys(pairs), np.append(np.sort(_keys(others)), -1)
    return known[known[:-1].searchsorted(wanted)] == wanted


def without(graphs: Graphs, pairs: np.ndarray) -> Graphs:
    """Returns the graphs with all their nodes, but no edge between the ends of these pairs."""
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
