"""The graphs on pairs and on connected triples of copies, which k-GNNs pass messages over."""

from dataclasses import dataclass

import numpy as np

from ngnn.bags.copies import Copies
from ngnn.jit import jit


@dataclass(frozen=True, eq=False)
class Sets:
    """Holds a graph whose nodes are sets of copies.

    Two sets are adjacent if replacing one member by one of its neighbours turns one into the other.
    """

    members: np.ndarray
    """`[sets, order]`. Each row is ascending, and the rows are sorted."""
    linked: np.ndarray
    """For each set, whether each of its pairs is an edge: (0, 1), then (0, 2) and (1, 2)."""
    edge_ptr: np.ndarray
    neighbour: np.ndarray


def node_sets(copies: Copies, order: int) -> Sets:
    """Return the graph on each subgraph's pairs (`order` 2) or connected triples (`order` 3)."""
    if order == 2:
        members = _pairs(copies.ptr)
    else:
        members = np.sort(_triples(copies.edge_ptr, copies.neighbour), axis=1)
        members = members[np.lexsort(members.T[::-1])]
    starts = np.searchsorted(members[:, 0], np.arange(len(copies) + 1))
    return Sets(members, *_connect(members, starts, copies.edge_ptr, copies.neighbour))


@jit
def _pairs(ptr: np.ndarray) -> np.ndarray:
    sizes = ptr[1:] - ptr[:-1]
    pairs = np.empty(((sizes * (sizes - 1) // 2).sum(), 2), np.int32)
    count = 0
    for s in range(len(sizes)):
        for v in range(ptr[s], ptr[s + 1]):
            for w in range(v + 1, ptr[s + 1]):
                pairs[count, 0], pairs[count, 1] = v, w
                count += 1
    return pairs


@jit
def _adjacent(edge_ptr: np.ndarray, neighbour: np.ndarray, v: int, w: int) -> bool:
    for e in range(edge_ptr[v], edge_ptr[v + 1]):  # noqa: SIM110 (Numba has no generators)
        if neighbour[e] == w:
            return True
    return False


@jit
def _triples(edge_ptr: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """List each path of three nodes from its middle, and each triangle from its lowest node."""
    degree = edge_ptr[1:] - edge_ptr[:-1]
    triples = np.empty(((degree * (degree - 1) // 2).sum(), 3), np.int32)
    count = 0
    for middle in range(len(degree)):
        for e in range(edge_ptr[middle], edge_ptr[middle + 1]):
            for f in range(edge_ptr[middle], e):
                v, w = neighbour[e], neighbour[f]
                if middle < min(v, w) or not _adjacent(edge_ptr, neighbour, v, w):
                    triples[count, 0], triples[count, 1], triples[count, 2] = middle, v, w
                    count += 1
    return triples[:count]


@jit
def _connect(
    members: np.ndarray, starts: np.ndarray, edge_ptr: np.ndarray, neighbour: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, order = members.shape
    linked = np.zeros((count, order * (order - 1) // 2), np.bool_)
    bound = 0
    for v in members.ravel():
        bound += edge_ptr[v + 1] - edge_ptr[v]
    set_ptr = np.zeros(count + 1, np.int64)
    set_neighbour = np.empty(bound, np.int32)
    end = 0
    for s in range(count):
        for i in range(order):
            # For a pair, `one` and `two` are the same member.
            one, two = members[s, (i + 1) % order], members[s, (i - 1) % order]
            for e in range(edge_ptr[members[s, i]], edge_ptr[members[s, i] + 1]):
                new = neighbour[e]
                if new in (one, two):
                    linked[s, i + (i + (1 if new == one else -1)) % order - 1] = True
                    continue
                low, high = min(one, two, new), max(one, two, new)
                second = high if order == 2 else one + two + new - low - high
                found = _find(members, starts[low], starts[low + 1], second, high)
                if found >= 0:
                    set_neighbour[end] = found
                    end += 1
        set_ptr[s + 1] = end
    return linked, set_ptr, set_neighbour[:end]


@jit
def _find(members: np.ndarray, start: int, stop: int, second: int, last: int) -> int:
    """Find a set by binary search among those with the same first member. Return -1 if absent."""
    while start < stop:
        middle = (start + stop) // 2
        here = (np.int64(members[middle, 1]), np.int64(members[middle, -1]))
        wanted = (np.int64(second), np.int64(last))
        if here == wanted:
            return middle
        if here < wanted:
            start = middle + 1
        else:
            stop = middle
    return -1
