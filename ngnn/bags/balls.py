"""Breadth-first search for the nodes near each root."""

import numpy as np

from ngnn.bags.hashing import mix
from ngnn.jit import jit


@jit
def balls(
    graph_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
    parent: np.ndarray,
    root: np.ndarray,
    key: np.ndarray,
    hops: int,
    max_per_hop: int,
    keep: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes within `hops` of each root, nearest first, as `ptr` and members.

    Roots are numbered within their graph. If more than `max_per_hop` nodes lie at one distance, a
    random subset stays. That draw depends only on the root's `key`, so a root gets the same ball in
    every batch. Without `keep`, only `ptr` is filled.
    """
    most_nodes = 0
    for p in parent:
        most_nodes = max(most_nodes, graph_ptr[p + 1] - graph_ptr[p])
    seen_in = np.full(most_nodes, -1, np.int32)
    ball = np.empty(most_nodes, np.int32)
    ptr = np.zeros(len(parent) + 1, np.int64)
    members = np.empty(most_nodes, np.int32)
    for s, p in enumerate(parent):
        first = graph_ptr[p]
        ball[0], seen_in[root[s]] = first + root[s], s
        shell, size = 0, 1
        for _ in range(hops):
            shell, last_shell = size, shell
            for v in ball[last_shell:shell]:
                for e in range(edge_ptr[v], edge_ptr[v + 1]):
                    if seen_in[neighbour[e] - first] != s:
                        seen_in[neighbour[e] - first], ball[size] = s, neighbour[e]
                        size += 1
            while size - shell > max_per_hop:
                draw = mix(mix(mix(np.uint64(key[s])) + np.uint64(shell)) + np.uint64(size))
                rejected = shell + np.int64(draw % np.uint64(size - shell))
                size -= 1
                seen_in[ball[rejected] - first], ball[rejected] = -1, ball[size]
            if size == shell:
                break
        ptr[s + 1] = ptr[s] + size
        if keep:
            if ptr[s + 1] > len(members):
                members = np.concatenate((members, members))
            for i in range(size):
                members[ptr[s] + i] = ball[i]
    return ptr, members[: ptr[-1] if keep else 0]
