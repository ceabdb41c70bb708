"""The resistance between each copy and its root, if every edge of the subgraph has one ohm."""

from typing import NamedTuple

import numpy as np

from ngnn.bags.distances import RESISTANCE_GRID
from ngnn.bags.hashing import mix
from ngnn.jit import jit

LINKS_WORTH_REUSING = 8
"""An elimination is reused only if it has more links per node than this. A sparser subgraph is
solved again as quickly as it is recognised."""


class Elimination(NamedTuple):
    """Holds a Laplacian after Gaussian elimination, with node 0 as the ground.

    Nodes are eliminated from last to first, by the star-mesh transform. When node `k` is
    eliminated, its total conductance is `total[k]`. For each `e` in `ptr[k + 1]:ptr[k]`, the part
    `fraction[e]` of that leads to the earlier node `link[e]`.
    """

    ptr: np.ndarray
    link: np.ndarray
    fraction: np.ndarray
    total: np.ndarray


@jit
def resistances(
    edge_ptr: np.ndarray, neighbour: np.ndarray, node: np.ndarray, roots: np.ndarray
) -> np.ndarray:
    """Return each copy's resistance to its root, times `RESISTANCE_GRID`; 0 if unconnected.

    Time and memory grow with the links that elimination creates, which on a tree are its edges. A
    dense subgraph that recurs with other roots is eliminated only once.
    """
    resistance, rank = np.zeros(len(node), np.int64), np.full(len(node), -1, np.int32)
    queue = np.empty(len(node), np.int32)
    solved = Elimination(np.zeros(1, np.int64), queue[:0], np.zeros(0), np.zeros(0))
    solved_order, to_ground, kept = queue[:0], np.zeros(0), np.uint64(0)
    for root in roots:
        order = _component(edge_ptr, neighbour, root, rank, queue)
        if len(order) == len(solved_order) and _edge_hash(edge_ptr, neighbour, node, order) == kept:
            ranks = np.argsort(node[solved_order])
            by_node = order[np.argsort(node[order])]
            source = ranks[np.argmax(by_node == root)]
            potential = _potentials(solved, source)
            for i, k in enumerate(ranks):
                ohms = to_ground[source] + to_ground[k] - 2 * potential[k]
                resistance[by_node[i]] = np.rint(ohms * RESISTANCE_GRID)
            continue
        solved = _eliminate(edge_ptr, neighbour, order, rank)
        to_ground, solved_order = _inverse_diagonal(solved), queue[:0]
        for k, copy in enumerate(order):
            resistance[copy] = np.rint(to_ground[k] * RESISTANCE_GRID)
        if len(solved.link) > LINKS_WORTH_REUSING * len(order):
            solved_order, kept = order.copy(), _edge_hash(edge_ptr, neighbour, node, order)
    return resistance


@jit
def _component(
    edge_ptr: np.ndarray, neighbour: np.ndarray, root: int, rank: np.ndarray, queue: np.ndarray
) -> np.ndarray:
    """Return the root's component in order: the root, the hubs, and the rest breadth first.

    This puts hubs last in the elimination, where they no longer link all their neighbours.
    """
    queue[0], rank[root], visited, reached, top_degree = root, 0, 0, 1, 0
    while visited < reached:
        v = queue[visited]
        visited += 1
        top_degree = max(top_degree, edge_ptr[v + 1] - edge_ptr[v])
        for e in range(edge_ptr[v], edge_ptr[v + 1]):
            if rank[neighbour[e]] < 0:
                rank[neighbour[e]], queue[reached] = reached, neighbour[e]
                reached += 1
    hub_degree = 10 * np.sqrt(reached)
    if top_degree > hub_degree:
        others, k = queue[1:reached].copy(), 1
        for hubs in (True, False):
            for v in others:
                if (edge_ptr[v + 1] - edge_ptr[v] > hub_degree) == hubs:
                    rank[v], queue[k] = k, v
                    k += 1
    return queue[:reached]


@jit
def _edge_hash(
    edge_ptr: np.ndarray, neighbour: np.ndarray, node: np.ndarray, copies: np.ndarray
) -> np.uint64:
    """Hash the original edges among these copies, whatever their order."""
    digest = np.uint64(0)
    for v in copies:
        own = mix(np.uint64(node[v]))
        for e in range(edge_ptr[v], edge_ptr[v + 1]):
            digest += mix(own + np.uint64(node[neighbour[e]]))
    return digest


@jit
def _eliminate(
    edge_ptr: np.ndarray, neighbour: np.ndarray, order: np.ndarray, rank: np.ndarray
) -> Elimination:
    """Eliminate the nodes of `order`, from last to first.

    Each node collects the conductances that the nodes eliminated before it have passed on. Until
    then, those nodes wait in a linked list at the next node that they are linked to.
    """
    size = len(order)
    ptr, total, conductance = np.zeros(size + 1, np.int64), np.zeros(size), np.zeros(size)
    link, fraction = np.empty(4 * size, np.int32), np.empty(4 * size)
    lists = np.full((4, size), -1, np.int64)
    first_waiting, next_waiting, cursor, linked_to = lists[0], lists[1], lists[2], lists[3]
    for k in range(size - 1, -1, -1):
        start = end = ptr[k + 1]
        if start + k > len(link):
            link, fraction = np.concatenate((link, link)), np.concatenate((fraction, fraction))
        for e in range(edge_ptr[order[k]], edge_ptr[order[k] + 1]):
            i = rank[neighbour[e]]
            if i < k:
                link[end], linked_to[i], conductance[i] = i, k, 1.0
                end += 1
        later = first_waiting[k]
        while later >= 0:
            following, passed = next_waiting[later], fraction[cursor[later]] * total[later]
            cursor[later] += 1
            for e in range(cursor[later], ptr[later]):
                i = link[e]
                if linked_to[i] != k:
                    link[end], linked_to[i], conductance[i] = i, k, 0.0
                    end += 1
                conductance[i] += passed * fraction[e]
            if cursor[later] < ptr[later]:
                i = link[cursor[later]]
                next_waiting[later], first_waiting[i] = first_waiting[i], later
            later = following
        for e in range(start, end):  # an insertion sort, into the order of their turns
            i, place = link[e], e
            total[k] += conductance[i]
            while place > start and link[place - 1] < i:
                link[place] = link[place - 1]
                place -= 1
            link[place] = i
        for e in range(start, end):
            fraction[e] = conductance[link[e]] / total[k]
        ptr[k], cursor[k] = end, start
        if start < end:
            next_waiting[k], first_waiting[link[start]] = first_waiting[link[start]], k
    return Elimination(ptr, link[: ptr[0]], fraction[: ptr[0]], total)


@jit
def _inverse_diagonal(solved: Elimination) -> np.ndarray:
    """Return the diagonal of the inverse Laplacian, which is each node's resistance to ground.

    Takahashi's recurrence needs the other entries of the inverse only on the links.
    """
    ptr, link, fraction, total = solved
    diagonal, inverse, entry_of = np.zeros(len(total)), np.zeros(len(link)), np.full(len(total), -1)
    for k in range(1, len(total)):
        start, end = ptr[k + 1], ptr[k]
        for e in range(start, end):
            entry_of[link[e]] = e
        for e in range(start, end):
            inverse[e] += fraction[e] * diagonal[link[e]]
            for between in range(ptr[link[e] + 1], ptr[link[e]]):
                other = entry_of[link[between]]
                if start <= other < end:
                    inverse[e] += fraction[other] * inverse[between]
                    inverse[other] += fraction[e] * inverse[between]
        diagonal[k] = 1 / total[k]
        for e in range(start, end):
            diagonal[k] += fraction[e] * inverse[e]
    return diagonal


@jit
def _potentials(solved: Elimination, source: int) -> np.ndarray:
    """Return each node's potential when a unit current flows from `source` to the ground."""
    ptr, link, fraction, total = solved
    current, potential = np.zeros(len(total)), np.zeros(len(total))
    current[source] = 1
    for k in range(source, 0, -1):
        for e in range(ptr[k + 1], ptr[k]):
            current[link[e]] += fraction[e] * current[k]
    for k in range(1, len(total)):
        potential[k] = current[k] / total[k]
        for e in range(ptr[k + 1], ptr[k]):
            potential[k] += fraction[e] * potential[link[e]]
    return potential
