"""Extracts the enclosing subgraph of a pair of nodes, with SEAL's double-radius node labels.

See Zhang and Chen, "Link Prediction Based on Graph Neural Networks" (2018).
"""

from dataclasses import dataclass, replace

import numpy as np

from ngnn.data.graphs import Features, Graphs
from ngnn.jit import jit

OUTSIDE = UNREACHED = -1


@dataclass(frozen=True)
class Enclosing:
    """Extracts the subgraph induced by all nodes within `hops` of either end of a pair.

    The edge between the two ends, if there is one, is left out.
    """

    hops: int
    nodes_per_hop: int | None = None
    """A hop that reaches more new nodes keeps a random sample of this size, seeded by the pair."""
    num_labels: int | None = None
    """Node labels are clipped to `num_labels - 1`. By default they are not clipped."""

    def subgraphs(self, network: Graphs, pairs: np.ndarray) -> Graphs:
        """Return a subgraph for each pair, with the node label as first categorical feature."""
        node_ptr, node, label, edge_ptr, neighbour, edge = _extract(
            network.edge_ptr,
            network.neighbour,
            np.ascontiguousarray(np.sort(pairs, axis=1), np.int64),
            self.hops,
            self.nodes_per_hop or len(network.edge_ptr),
            bool(network.edges.columns),
        )
        features, count = network.nodes.take(node), self.num_labels or int(label.max(initial=1)) + 1
        codes = np.column_stack([np.minimum(label, count - 1), features.codes])
        nodes = Features.of(len(node), codes, features.values, (count, *features.vocabulary))
        edges = network.edges.take(edge) if network.edges.columns else Features.of(len(neighbour))
        return Graphs(node_ptr, edge_ptr, neighbour, nodes, edges)

    def bytes_for(self, network: Graphs, pairs: np.ndarray, probes: int = 64) -> float:
        """Estimate the mean size of a subgraph in bytes, from evenly spaced `pairs`."""
        sample = pairs[:: -(-len(pairs) // probes)]
        found = (self.subgraphs(network, pair[None]) for pair in sample)
        return sum(map(_bytes, found)) / len(sample)


def clip_labels(graphs: Graphs, ids: np.ndarray) -> Graphs:
    """Clip the node labels of all subgraphs to the largest label in the subgraphs `ids`."""
    nodes = graphs.nodes
    top = int(np.maximum.reduceat(nodes.codes[:, 0], graphs.node_ptr[:-1])[ids].max())
    codes = np.column_stack([np.minimum(nodes.codes[:, 0], top), nodes.codes[:, 1:]])
    vocabulary = (top + 1, *nodes.vocabulary[1:])
    return replace(graphs, nodes=Features.of(len(codes), codes, nodes.values, vocabulary))


def _bytes(graphs: Graphs) -> int:
    features = sum(f.codes.nbytes + f.values.nbytes for f in (graphs.nodes, graphs.edges))
    return graphs.edge_ptr.nbytes + graphs.neighbour.nbytes + features


@jit
def _extract(
    ptr: np.ndarray, adjacent: np.ndarray, pairs: np.ndarray, hops: int, cap: int, with_edges: bool
) -> tuple[np.ndarray, ...]:
    """Return the subgraphs in CSR form, with each node's label and the original nodes and edges."""
    place = np.full(len(ptr) - 1, OUTSIDE, np.int32)
    found, queue, a, b = place.copy(), place.copy(), place.copy(), place.copy()
    node_ptr, edge_ptr = np.zeros(len(pairs) + 1, np.int64), np.zeros(1, np.int64)
    node, label, neighbour = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32)
    edge = np.empty(0, np.int64)
    for i in range(len(pairs)):
        x, y, first = pairs[i, 0], pairs[i, 1], node_ptr[i]
        members = found[: _collect_nodes(ptr, adjacent, x, y, hops, cap, place, found)]
        members.sort()  # so that each copy's neighbours come out sorted too
        last = node_ptr[i + 1] = first + len(members)
        most_edges = edge_ptr[first] + 1
        for k, v in enumerate(members):
            place[v] = first + k
            most_edges += min(ptr[v + 1] - ptr[v], len(members))
        node, label = _grown(node, last), _grown(label, last)
        edge_ptr, neighbour = _grown(edge_ptr, last + 1), _grown(neighbour, most_edges)
        edge = _grown(edge, most_edges * with_edges)

        rows = edge_ptr[first : last + 1]
        _induce_edges(ptr, adjacent, members, x, y, place, rows, neighbour, edge)
        _distances(rows, neighbour, first, place[x] - first, place[y] - first, queue, a)
        _distances(rows, neighbour, first, place[y] - first, place[x] - first, queue, b)
        for k, v in enumerate(members):
            node[first + k], place[v] = v, OUTSIDE
            label[first + k] = _double_radius(a[k], b[k])
    nodes = node_ptr[-1]
    edges = edge_ptr[nodes]
    return (
        node_ptr,
        node[:nodes],
        label[:nodes],
        edge_ptr[: nodes + 1],
        neighbour[:edges],
        edge[:edges],
    )


@jit
def _collect_nodes(
    ptr: np.ndarray,
    adjacent: np.ndarray,
    x: int,
    y: int,
    hops: int,
    cap: int,
    place: np.ndarray,
    found: np.ndarray,
) -> int:
    """Write the subgraph's nodes to `found`, mark them in `place`, and return their number."""
    found[0], found[1], place[x], place[y] = x, y, 0, 0
    start, count = 0, 2
    for hop in range(hops):
        stop = count
        for v in found[start:stop]:
            for w in adjacent[ptr[v] : ptr[v + 1]]:
                if place[w] == OUTSIDE:
                    found[count], place[w] = w, 0
                    count += 1
        if count - stop > cap:
            np.random.seed((x * 1_000_003 + y * 101 + hop) % 2**32)
        while count - stop > cap:
            dropped, count = stop + int(np.random.random() * (count - stop)), count - 1
            place[found[dropped]], found[dropped] = OUTSIDE, found[count]
        start = stop
    return count


@jit
def _induce_edges(
    ptr: np.ndarray,
    adjacent: np.ndarray,
    members: np.ndarray,
    x: int,
    y: int,
    place: np.ndarray,
    rows: np.ndarray,
    neighbour: np.ndarray,
    edge: np.ndarray,
) -> None:
    """Write the edges among `members`, except x-y, in CSR form from offset `rows[0]` on."""
    count = np.uint64(rows[0])
    for k, v in enumerate(members):
        partner = y if v == x else x if v == y else OUTSIDE
        start, stop = ptr[v], ptr[v + 1]
        is_hub = stop - start > 16 * len(members)  # then a binary search per member is faster
        for step in range(len(members) if is_hub else stop - start):
            e = start + step
            if is_hub:
                e = min(start + np.searchsorted(adjacent[start:stop], members[step]), stop - 1)
                if adjacent[e] != members[step]:
                    continue
            # Write the edge even if it is not kept: a branch here would be mispredicted.
            w = adjacent[np.uint64(e)]
            neighbour[count] = copy = place[np.uint32(w)]
            if len(edge):
                edge[count] = e
            count += np.uint64((copy != OUTSIDE) & (w != partner))
        rows[k + 1] = count


@jit
def _distances(
    rows: np.ndarray,
    neighbour: np.ndarray,
    first: int,
    origin: int,
    deleted: int,
    queue: np.ndarray,
    hops: np.ndarray,
) -> None:
    """Fill `hops` with each node's distance from `origin` in the subgraph without `deleted`."""
    size = len(rows) - 1
    hops[:size] = UNREACHED
    queue[0], hops[origin], hops[deleted] = origin, 0, 0
    visited, reached = 0, 1
    while visited < reached < size - 1:
        v = queue[visited]
        visited += 1
        for copy in neighbour[rows[v] : rows[v + 1]]:
            w = np.uint64(copy - first)
            if hops[w] == UNREACHED:
                hops[w], queue[reached] = hops[v] + 1, w
                reached += 1


@jit
def _double_radius(a: int, b: int) -> int:
    """Return the label of a node at distances `a` and `b` from the two ends.

    The label is 0 if an end cannot be reached, and 1 for the ends themselves, which `_distances`
    leaves at distance 0. Other unordered pairs of distances are numbered from 2.
    """
    if min(a, b) == UNREACHED:
        return 0
    half, odd = divmod(a + b, 2)
    return min(1 + min(a, b) + half * (half + odd - 1), 2**31 - 2)


@jit
def _grown(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    longer = np.empty(2 * length, array.dtype)
    for i in range(len(array)):  # Numba takes seconds to compile a slice assignment
        longer[i] = array[i]
    return longer
