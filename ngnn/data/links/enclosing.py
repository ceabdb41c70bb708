"""The subgraph around a pair of nodes, with SEAL's labels (Zhang and Chen, 2018)."""

from dataclasses import dataclass, replace

import numpy as np

from ngnn.data.graphs import Features, Graphs
from ngnn.jit import jit

OUTSIDE = UNREACHED = -1


@dataclass(frozen=True)
class Enclosing:
    """All nodes within `hops` of either end, and the edges among them less the pair's own."""

    hops: int
    nodes_per_hop: int | None = None
    """A hop that would add more nodes adds a sample, which depends only on the pair."""
    num_labels: int | None = None
    """Larger labels count as the last of these. By default there are as many as occur."""

    def subgraphs(self, network: Graphs, pairs: np.ndarray) -> Graphs:
        """One for each row of `pairs`. The label is a first column of node categories."""
        node_ptr, node, label, edge_ptr, neighbour, edge = _extract(
            network.edge_ptr,
            network.neighbour,
            np.ascontiguousarray(np.sort(pairs, axis=1), np.int64),
            self.hops,
            self.nodes_per_hop or len(network.edge_ptr),
            bool(network.edges.columns),
        )
        own, count = network.nodes.take(node), self.num_labels or int(label.max(initial=1)) + 1
        codes = np.column_stack([np.minimum(label, count - 1), own.codes])
        nodes = Features.of(len(node), codes, own.values, (count, *own.vocabulary))
        edges = network.edges.take(edge) if network.edges.columns else Features.of(len(neighbour))
        return Graphs(node_ptr, edge_ptr, neighbour, nodes, edges)

    def bytes_for(self, network: Graphs, pairs: np.ndarray, probes: int = 64) -> float:
        """The size of a subgraph, on average over an even sample of these pairs."""
        sample = pairs[:: -(-len(pairs) // probes)]
        found = (self.subgraphs(network, pair[None]) for pair in sample)
        return sum(map(_bytes, found)) / len(sample)


def with_labels_of(graphs: Graphs, ids: np.ndarray) -> Graphs:
    """Cut the labels of all subgraphs down to the range that they have in some."""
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
    """The arrays of `Graphs`, with each copy's original node and edge, and its label."""
    place = np.full(len(ptr) - 1, OUTSIDE, np.int32)
    found, queue, a, b = place.copy(), place.copy(), place.copy(), place.copy()
    node_ptr, edge_ptr = np.zeros(len(pairs) + 1, np.int64), np.zeros(1, np.int64)
    node, label, neighbour = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32)
    edge = np.empty(0, np.int64)
    for i in range(len(pairs)):
        x, y, first = pairs[i, 0], pairs[i, 1], node_ptr[i]
        members = found[: _reach(ptr, adjacent, x, y, hops, cap, place, found)]
        members.sort()  # so that each copy's neighbours come out sorted too
        last = node_ptr[i + 1] = first + len(members)
        most_edges = edge_ptr[first] + 1
        for k, v in enumerate(members):
            place[v] = first + k
            most_edges += min(ptr[v + 1] - ptr[v], len(members))
        node, label = _with_room(node, last), _with_room(label, last)
        edge_ptr, neighbour = _with_room(edge_ptr, last + 1), _with_room(neighbour, most_edges)
        edge = _with_room(edge, most_edges * with_edges)

        rows = edge_ptr[first : last + 1]
        _induce(ptr, adjacent, members, x, y, place, rows, neighbour, edge)
        _walk(rows, neighbour, first, place[x] - first, place[y] - first, queue, a)
        _walk(rows, neighbour, first, place[y] - first, place[x] - first, queue, b)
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
def _reach(
    ptr: np.ndarray,
    adjacent: np.ndarray,
    x: int,
    y: int,
    hops: int,
    cap: int,
    place: np.ndarray,
    found: np.ndarray,
) -> int:
    """List the subgraph's nodes in `found`, and mark them in `place`. Gives their number."""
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
def _induce(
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
    """Write the edges among the members, less xy, from `rows[0]` on."""
    count = np.uint64(rows[0])
    for k, v in enumerate(members):
        partner = y if v == x else x if v == y else OUTSIDE
        start, stop = ptr[v], ptr[v + 1]
        is_hub = stop - start > 16 * len(members)  # then looking for each member takes less time
        for step in range(len(members) if is_hub else stop - start):
            e = start + step
            if is_hub:
                e = min(start + np.searchsorted(adjacent[start:stop], members[step]), stop - 1)
                if adjacent[e] != members[step]:
                    continue
            # Written whether or not it is kept, since that branch would be mispredicted.
            w = adjacent[np.uint64(e)]
            neighbour[count] = copy = place[np.uint32(w)]
            if len(edge):
                edge[count] = e
            count += np.uint64((copy != OUTSIDE) & (w != partner))
        rows[k + 1] = count


@jit
def _walk(
    rows: np.ndarray,
    neighbour: np.ndarray,
    first: int,
    origin: int,
    deleted: int,
    queue: np.ndarray,
    hops: np.ndarray,
) -> None:
    """Fill `hops` with the distances from `origin` that avoid `deleted`."""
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
    """Numbers the unordered pairs of distances from 2 on; 0 if an end cannot be reached.

    The ends get 1, since `_walk` leaves both at a distance of 0.
    """
    if min(a, b) == UNREACHED:
        return 0
    half, odd = divmod(a + b, 2)
    return min(1 + min(a, b) + half * (half + odd - 1), 2**31 - 2)


@jit
def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    longer = np.empty(2 * length, array.dtype)
    for i in range(len(array)):  # a slice takes seconds to compile
        longer[i] = array[i]
    return longer
