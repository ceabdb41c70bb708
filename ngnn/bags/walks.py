"""Counting the walks that return to their start or end next to it, for positional encodings."""

import numpy as np

from ngnn.bags import hashing
from ngnn.bags.extraction import chunks, in_parallel
from ngnn.data.graphs import Graphs
from ngnn.jit import jit

NODES_PER_CHUNK = 2**16


def random_walks(
    graphs: Graphs, steps: int, on_edges: bool = False, threads: int = 1
) -> np.ndarray:
    """Return (Pᵏ)_vv for each node, with P = D⁻¹A and k = 1…`steps`.

    With `on_edges`, return (Pᵏ)_wv for each edge w → v.
    """
    out = np.zeros((len(graphs.neighbour if on_edges else graphs.degree), steps), np.float32)
    return _filled(out, graphs, True, on_edges, threads)


def closed_walks(graphs: Graphs, steps: int, threads: int = 1) -> np.ndarray:
    """Return (Aᵏ)_vv / k! for each node and k = 1…`steps`, in float64."""
    return _filled(np.zeros((len(graphs.degree), steps)), graphs, False, False, threads)


def _filled(
    out: np.ndarray, graphs: Graphs, random: bool, on_edges: bool, threads: int
) -> np.ndarray:
    def fill(part: slice) -> None:
        some, first = graphs.take(np.arange(part.start, part.stop)), graphs.node_ptr[part.start]
        rows = out[graphs.edge_ptr[first] if on_edges else first :]
        _walk(rows, some.edge_ptr, some.neighbour, _twins(some), random, on_edges)

    in_parallel(fill, chunks(graphs.num_nodes, NODES_PER_CHUNK), threads)
    return out


def _twins(graphs: Graphs) -> np.ndarray:
    """Return, for each node, the first node with the same neighbours, whose walks it reuses."""
    blank, no_edges = hashing.blank(len(graphs.degree)), (hashing.NO_INDEX, hashing.NO_COLOURS)
    names = hashing.absorb(blank.copy(), np.arange(len(blank))[:, None])
    colours = hashing.refine(blank, names, graphs.edge_ptr, graphs.neighbour, *no_edges)
    kind, first = hashing.number(colours)
    return first[kind]


@jit
def _walk(
    out: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
    twin: np.ndarray,
    random: bool,
    on_edges: bool,
) -> None:
    """Fill `out` from column v of each matrix power, for every node v.

    Only the nodes from which a walk can still return in time are visited. All terms are whole
    numbers, so a sum below 2⁵³ does not depend on how the nodes are numbered.
    """
    steps = out.shape[1]
    reach = steps + on_edges
    old, new = np.zeros(len(twin)), np.zeros(len(twin))
    seen_from, ball = np.full(len(twin), -1), np.empty(len(twin), np.int64)
    within = np.ones(reach // 2 + 1, np.int64)
    for v in range(len(twin)):
        if edge_ptr[v] == edge_ptr[v + 1]:
            continue
        same = twin[v]
        if same < v:
            if on_edges:
                out[edge_ptr[v] : edge_ptr[v + 1]] = out[edge_ptr[same] : edge_ptr[same + 1]]
            else:
                out[v] = out[same]
            continue
        ball[0], seen_from[v], shell, size = v, v, 0, 1
        for hops in range(1, len(within)):
            for u in ball[shell : within[hops - 1]]:
                for w in neighbour[edge_ptr[u] : edge_ptr[u + 1]]:
                    if seen_from[w] != v:
                        ball[size], seen_from[w] = w, v
                        size += 1
            shell, within[hops] = within[hops - 1], size
        unit = float(2**52 // (edge_ptr[v + 1] - edge_ptr[v])) if random else 1.0
        old[v] = unit
        for k in range(1, steps + 1):
            for u in ball[: within[min(k, reach - k)]]:
                total = 0.0
                for e in range(edge_ptr[u], edge_ptr[u + 1]):
                    total += old[np.uint32(neighbour[e])]
                degree = edge_ptr[u + 1] - edge_ptr[u]
                new[np.uint32(u)] = np.floor(total / degree) if random else total
            old, new, unit = new, old, unit if random else unit * k
            if on_edges:
                for e in range(edge_ptr[v], edge_ptr[v + 1]):
                    out[e, k - 1] = old[neighbour[e]] / unit
            else:
                out[v, k - 1] = old[v] / unit
        for u in ball[:size]:
            old[u] = new[u] = 0
