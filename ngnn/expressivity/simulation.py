"""Figure 3 of Zhang and Li, "Nested Graph Neural Networks": collisions in random regular graphs."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ngnn.bags import Ego
from ngnn.bags.extraction import Extraction
from ngnn.bags.hashing import absorb, blank, number
from ngnn.batch.batcher import Batcher
from ngnn.batch.writer import Placement
from ngnn.data.graphs import Graphs
from ngnn.data.joining import join
from ngnn.nn import GIN, BaseGNN, Inputs, Nested
from ngnn.runtime.runtime import derive_seed
from ngnn.settings.expressivity import SimulateSettings

LEVELS = ("node", "graph")
WIDTH = 32
TOLERANCE = 1e-12
"""The relative gap below which values are equal. The paper's 1e-5 in float32 is smaller than the
differences that the order of summation alone can cause."""


class Collisions(NamedTuple):
    """The fraction of pairs of nodes or graphs that collide, in the network and in the oracle."""

    level: str
    nodes: int
    hops: int
    network: float
    oracle: float


def simulate(settings: SimulateSettings, nodes: int, seed: int) -> Iterator[Collisions]:
    graphs = regular_graphs(settings.graphs, nodes, settings.degree)
    for hops, counts in enumerate(degree_counts(graphs, settings.max_hops), start=1):
        torch.manual_seed(derive_seed(seed, nodes, hops))
        totals = counts.reshape(len(graphs), nodes, -1).sum(axis=1)
        for level, vectors, exact in zip(
            LEVELS, embed(graphs, hops), (counts, totals), strict=True
        ):
            yield Collisions(level, nodes, hops, colliding(snapped(vectors)), colliding(exact))


def regular_graphs(count: int, nodes: int, degree: int) -> Graphs:
    import networkx as nx

    graphs = (nx.random_regular_graph(degree, nodes, seed) for seed in range(count))
    return join([nodes] * count, [np.array(graph.edges).T for graph in graphs]).graphs()


@torch.no_grad()
def embed(graphs: Graphs, hops: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the node and graph embeddings from a new, untrained Nested GIN of one layer."""
    conv = partial(GIN, mlp=["linear", "relu", "linear"], train_eps=False)
    gnn = BaseGNN(conv=conv, layers=1, width=WIDTH, after=["relu"])
    model = Nested(Inputs(graphs.summary), gnn, 1, subgraph_pool="sum", graph_pool="sum")
    model.double().eval()
    place = Placement(torch.device("cpu"), torch.float64)
    batcher = Batcher(graphs, Extraction(Ego(hops)), model.needs(), place)
    bags = (batcher.batch(np.array([graph]), training=False) for graph in range(len(graphs)))
    nodes = torch.stack([model.embed_nodes(bag) for bag in bags])
    return nodes.flatten(0, 1).numpy(), nodes.sum(dim=1).numpy()


def degree_counts(graphs: Graphs, max_hops: int) -> np.ndarray:
    """Return the oracle's `[hops, nodes, degrees]` counts of each degree in each ego network.

    With constant inputs and one layer, these counts are all that the network sees. They are
    computed without any of the network's code.
    """
    nodes, degree = graphs.num_nodes[0], graphs.summary.max_degree
    counts = np.empty((max_hops, len(graphs), nodes, degree), np.int64)
    for graph, neighbours in enumerate(graphs.neighbour.reshape(-1, nodes, degree) % nodes):
        inside = np.eye(nodes, dtype=bool)  # [node, root]
        links = inside[neighbours].sum(axis=1, dtype=np.uint16)
        for hops in range(max_hops):
            inside |= links > 0
            links = inside[neighbours].sum(axis=1, dtype=np.uint16)
            for d in range(degree):
                counts[hops, graph, :, d] = (inside & (links == d + 1)).sum(axis=0, dtype=np.int32)
    return counts.reshape(max_hops, -1, degree)


def snapped(vectors: np.ndarray) -> np.ndarray:
    """Replace each entry by its rank in its column. Values within the tolerance get one rank."""
    order = np.argsort(vectors, axis=0)
    gaps = np.diff(np.take_along_axis(vectors, order, axis=0), axis=0, prepend=-np.inf)
    ranks = np.empty(vectors.shape, np.int64)
    np.put_along_axis(ranks, order, (gaps > TOLERANCE * abs(vectors).max()).cumsum(axis=0), axis=0)
    return ranks


def colliding(rows: np.ndarray) -> float:
    """Return the fraction of pairs of rows that are equal."""
    sizes = np.bincount(number(absorb(blank(len(rows)), rows))[0])
    return float((sizes * (sizes - 1)).sum() / (len(rows) * (len(rows) - 1)))
