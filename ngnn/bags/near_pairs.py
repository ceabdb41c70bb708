"""The pairs of nodes that are at most some hops apart, and N²-GNN's messages between them."""

from typing import NamedTuple

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction
from ngnn.bags.policies import Ego
from ngnn.jit import jit


class NearPairs(NamedTuple):
    """Holds the pairs of nodes within some hops of each other, and their messages.

    The pair (u, v) gets a message for each neighbour a of v and each neighbour b of u, if all four
    nodes are near each other.
    """

    node: np.ndarray
    """The v of each pair. Pairs are sorted by u."""
    diagonal: np.ndarray
    """The pair (v, v) of each node."""
    hop: np.ndarray
    target: np.ndarray
    """The pair (u, v) that each message goes to."""
    sources: np.ndarray
    """`[5, messages]`: the pairs (u, a), (b, v), (u, b), (a, v) and (a, b) of each message."""
    edges: np.ndarray
    """`[2, messages]`: the original edges from a to v and from b to u of each message."""


def near_pairs(graphs: Copies, hops: int) -> NearPairs:
    """Find the near pairs. The pair (u, v) is the copy of v in the ego network of u."""
    numbered = Copies(
        graphs.ptr,
        graphs.edge_ptr,
        graphs.neighbour,
        node=np.arange(len(graphs), dtype=np.int32),
        edge=np.arange(len(graphs.edge), dtype=np.int32),
    )
    ego = Extraction(Ego(hops), labels=frozenset({"hop"}))
    balls = ego.extract(numbered, ego.slots(graphs))
    assert balls.root is not None
    u, v = ragged.owners(balls.ptr), balls.node.astype(np.int64)
    mirror = np.empty(len(balls), np.int32)  # from (u, v) to (v, u)
    mirror[np.argsort(u * len(graphs) + v)] = np.argsort(v * len(graphs) + u)
    structure = balls.ptr, balls.node, balls.edge_ptr, balls.neighbour, balls.edge
    target, sources, edges = _messages(*structure, balls.root, mirror, len(graphs.edge))
    hop = balls.labels["hop"][:, 0]
    return NearPairs(balls.node, balls.root, hop, target, sources, graphs.edge[edges])


def count_near_pairs(graphs: Copies, hops: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each graph's number of near pairs, and an upper bound on its messages.

    The bound is exact if all pairs are near.
    """
    return _counts(graphs.ptr, graphs.edge_ptr, graphs.neighbour, hops)


@jit
def _messages(
    ptr: np.ndarray,
    node: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
    edge: np.ndarray,
    diagonal: np.ndarray,
    mirror: np.ndarray,
    num_edges: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most, across = 0, np.empty(num_edges, np.int32)
    for u, uu in enumerate(diagonal):
        for entry in range(edge_ptr[uu], edge_ptr[uu + 1]):
            across[edge[entry]] = mirror[neighbour[entry]]  # the pair of the edge's own two ends
        most += (edge_ptr[uu + 1] - edge_ptr[uu]) * (edge_ptr[ptr[u + 1]] - edge_ptr[ptr[u]])
    target = np.empty(most, np.int32)
    sources, edges = np.empty((5, most), np.int32), np.empty((2, most), np.int32)
    with_b = np.full(len(diagonal), -1, np.int32)
    count = 0
    for u, uu in enumerate(diagonal):
        for to_b in range(edge_ptr[uu], edge_ptr[uu + 1]):
            ub = neighbour[to_b]
            first, last = ptr[node[ub]], ptr[node[ub] + 1]
            for pair in range(first, last):  # stale entries lie outside this range
                with_b[node[pair]] = pair
            for uv in range(ptr[u], ptr[u + 1]):
                bv = with_b[node[uv]]
                if not first <= bv < last:
                    continue
                for to_a in range(edge_ptr[uv], edge_ptr[uv + 1]):
                    ua = neighbour[to_a]
                    ba = with_b[node[ua]]
                    if first <= ba < last:
                        target[count] = uv
                        sources[0, count], sources[1, count], sources[2, count] = ua, bv, ub
                        sources[3, count], sources[4, count] = across[edge[to_a]], mirror[ba]
                        edges[0, count], edges[1, count] = edge[to_a], edge[to_b]
                        count += 1
    return target[:count], sources[:, :count], edges[:, :count]


@jit
def _counts(
    ptr: np.ndarray, edge_ptr: np.ndarray, neighbour: np.ndarray, hops: int
) -> tuple[np.ndarray, np.ndarray]:
    pairs, messages = np.zeros(len(ptr) - 1), np.zeros(len(ptr) - 1)
    degree = edge_ptr[1:] - edge_ptr[:-1]
    seen_from, ball = np.full(ptr[-1], -1), np.empty(ptr[-1], np.int64)
    for graph in range(len(pairs)):
        for u in range(ptr[graph], ptr[graph + 1]):
            ball[0], seen_from[u], shell, size = u, u, 0, 1
            for _ in range(min(hops, ptr[graph + 1] - ptr[graph])):
                shell, last_shell = size, shell
                for v in ball[last_shell:shell]:
                    for w in neighbour[edge_ptr[v] : edge_ptr[v + 1]]:
                        if seen_from[w] != u:
                            seen_from[w], ball[size] = u, w
                            size += 1
            pairs[graph] += size
            for v in ball[:size]:
                messages[graph] += degree[u] * degree[v]
    return pairs, messages
