"""Shortlists the non-edges that a model scores in a search for missing links."""

import heapq

import numpy as np

from ngnn.data.links.network import Network
from ngnn.data.links.pairs import are_among, first_side_first
from ngnn.jit import jit

MOST_STEPS = 2**29
"""A search stops after following this many edges, which takes a few seconds."""


def candidates(network: Network, count: int, fewest: int = 0) -> np.ndarray:
    """Choose up to `count` of the network's unknown pairs, and return them as `[pairs, 2]`.

    If there are more than `count`, take those that are best connected by short walks: half by walks
    of two edges and half by walks of three, or all by walks of three in a bipartite network. A walk
    through high-degree nodes counts less. If walks connect fewer than `fewest` pairs, add random
    pairs to reach that number.
    """
    unknown, random = network.unknown_pairs, np.random.RandomState(0)
    if len(unknown) <= count:
        return unknown.draw(len(unknown), random)
    lengths = (2, 3) if network.side is None else (3,)
    ranked = [_best_connected(network, length, count) for length in lengths]
    interleaved = np.concatenate([np.arange(len(pairs)) for pairs in ranked]).argsort(kind="stable")
    pairs = np.concatenate(ranked)[interleaved]
    pairs = pairs[np.sort(np.unique(pairs, axis=0, return_index=True)[1])[:count]]
    if len(pairs) < fewest:
        drawn = random.permutation(unknown.draw(fewest, random))
        pairs = np.concatenate([pairs, drawn[~are_among(drawn, pairs)]])[:fewest]
    return first_side_first(pairs, network.side)


def _best_connected(network: Network, length: int, count: int) -> np.ndarray:
    """Return the unknown pairs that walks of this length connect most strongly, best first."""
    graphs, listed = network.graphs, network.listed_non_edges
    # Start from the highest degrees, so that a search that stops early has seen the most walks.
    starts, weight = np.argsort(-graphs.degree, kind="stable"), graphs.degree.clip(min=1) ** -0.5
    structure = graphs.edge_ptr, graphs.neighbour
    best = _search(*structure, weight, starts, length, count + len(listed), MOST_STEPS)
    keys = np.array([-key for _, key in sorted(best, reverse=True)], np.int64)
    pairs = np.column_stack(np.divmod(keys, len(starts)))
    return pairs[~are_among(pairs, listed)][:count]


@jit
def _search(
    ptr: np.ndarray,
    neighbour: np.ndarray,
    weight: np.ndarray,
    starts: np.ndarray,
    length: int,
    count: int,
    steps_left: int,
) -> list[tuple[float, int]]:
    """Return a heap of the `count` best pairs x < y, as (weight of the walks, -(x × nodes + y))."""
    size = len(starts)
    best = [(0.0, 0) for _ in range(0)]
    # `reached` lists the nodes at which walks from x end, and `total` holds the walks' weights.
    reached, total = np.empty(size + 1, np.uint32), np.zeros(size)
    frontier, carried = np.empty(size, np.uint32), np.empty(size)
    started, adjacent_to, to_beat = np.zeros(size, np.bool_), np.full(size, -1), 0.0
    for x in starts:
        if steps_left < 0:
            break
        started[x], width = True, 0
        for u in neighbour[ptr[x] : ptr[x + 1]]:
            adjacent_to[u], frontier[width], carried[width] = x, u, 1.0
            width += 1
        for _ in range(length - 1):
            found = np.uint64(0)
            for i in range(width):
                u = frontier[i]
                onward = carried[i] * weight[u]
                steps_left -= ptr[u + 1] - ptr[u]
                for e in range(ptr[u], ptr[u + 1]):
                    # Write v even if it was reached before: a branch here would be mispredicted.
                    v = reached[found] = np.uint32(neighbour[np.uint64(e)])
                    found += np.uint64(total[v] == 0)
                    total[v] += onward
            width = int(np.int64(found))
            for i in range(width):
                v = frontier[i] = reached[i]
                carried[i], total[v] = total[v], 0
        for i in range(width):
            y = int(np.int64(frontier[i]))
            if carried[i] >= to_beat and not started[y] and adjacent_to[y] != x:
                heapq.heappush(best, (carried[i], -(min(x, y) * size + max(x, y))))
                if len(best) > count:
                    to_beat = heapq.heappop(best)[0]
    return best
