"""Removes the pairs that have a lone end: a node with no edge other than the pair's own.

An edge list names only nodes that have an edge. So if one end of a pair looks isolated in the
pair's subgraph, the pair is probably an edge. A model learns this leak even from a random network.
"""

import numpy as np

from ngnn.data.dataset import Split
from ngnn.data.graphs import Graphs
from ngnn.data.links.pairs import are_among, edges_of, without

ENOUGH_EDGES = 10
"""The test part must keep this many of its edges, or a quarter of them if that is fewer."""


def remove(
    split: Split,
    graphs: Graphs,
    pairs: np.ndarray,
    linked: np.ndarray,
    balance: np.random.RandomState | None,
) -> Split | None:
    """Return the split without the pairs that have a lone end, or None if too few remain.

    Args:
        split: The split of all pairs. Its test edges do not count as a node's other edges.
        graphs: The whole network.
        pairs: The two nodes of each example, `[examples, 2]`.
        linked: True for each example that is an edge.
        balance: If given, it is used to subsample each part's non-edges to as many as its edges.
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
