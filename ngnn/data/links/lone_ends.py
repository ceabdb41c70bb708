"""Leaves out the pairs that have a lone end, which is a node with no other edge.

An edge list names only nodes that have an edge. If a pair's subgraph shows none at one of its ends,
the pair is probably that edge, and a model learns this even from a random network.
"""

import numpy as np

from ngnn.data.dataset import Split
from ngnn.data.graphs import Graphs
from ngnn.data.links.pairs import are_among, edges_of, without

ENOUGH_EDGES = 10
"""A test part must keep this many of its edges, or else a quarter of them."""


def left_out(
    split: Split,
    graphs: Graphs,
    pairs: np.ndarray,
    linked: np.ndarray,
    balance: np.random.RandomState | None,
) -> Split | None:
    """Returns the split without the pairs that have a lone end, or None if too few remain.

    Args:
        split: The split of all pairs. Its test edges do not count as other edges.
        graphs: The whole network.
        pairs: The ends of each example.
        linked: Whether each example is an edge.
        balance: If given, it thins out the non-edges of each part to the number of its edges.
    """
    observed = without(graphs, pairs[split.test])
    usable = observed.degree[pairs].min(axis=1) > are_among(pairs, edges_of(observed))
    parts = []
    for ids in vars(split).values():
        edges, others = ids[(usable & linked)[ids]], ids[(usable & ~linked)[ids]]
        if not (len(edges) and len(others)):
            return None
        if balance:
            others = balance.permutation(others)[: len(edges)]
        parts.append(np.sort(np.append(edges, others)))
    kept = Split(*parts)
    enough = linked[kept.test].sum() >= min(ENOUGH_EDGES, linked[split.test].sum() / 4)
    return kept if enough else None
