"""Subgraphormer's positional encoding: eigenvectors of the product of a graph with itself."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from torch import Tensor

from ngnn import ragged
from ngnn.bags.spectra import laplacian_spectra
from ngnn.batch.builder import BagBuilder
from ngnn.data.graphs import Features, Graphs

FACTORS = 4
"""The number of the graph's own eigenvectors that the products are made of."""


@dataclass(frozen=True)
class ProductEigenvectors:
    """Builds the encoding u_a[s] u_b[v] of each copy (s, v), from the graph's eigenvectors u.

    It keeps the first `count` products by rising λ_a + λ_b. A small graph's are padded with zeros.
    """

    count: int

    def __call__(self, bag: BagBuilder) -> Tensor:
        graphs, found = bag.chosen.graphs, []
        for first, last in pairwise(graphs.node_ptr.tolist()):
            ptr = graphs.edge_ptr[first : last + 1]
            structure = ptr - ptr[0], graphs.neighbour[ptr[0] : ptr[-1]] - first
            vectors, a, b = _factors(*(each.astype(np.int32).tobytes() for each in structure))
            found.append((vectors[:, a[: self.count]], vectors[:, b[: self.count]]))
        real = bag.writer.real_type
        of_root, of_node = (np.concatenate(each, dtype=real) for each in zip(*found, strict=True))
        products = np.repeat(of_root[bag.root_nodes], bag.copies.sizes, axis=0)
        products *= of_node.take(bag.copies.node, axis=0)
        return bag.writer.reals(products, bag.copy_dim)


@lru_cache(2**16)  # every epoch asks for the same graphs
def _factors(edge_ptr: bytes, neighbour: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one graph's eigenvectors, and the indices a and b of each product."""
    ptr, source = (np.frombuffer(each, np.int32) for each in (edge_ptr, neighbour))
    nodes, edges = len(ptr) - 1, np.stack([source, ragged.owners(ptr)])
    graph = Graphs.from_edges(
        np.array([nodes]), edges, Features.of(nodes), Features.of(len(source))
    )
    (values,), vectors = laplacian_spectra(graph, FACTORS)
    values[nodes - 1 :] = np.inf  # a small graph's padding goes last
    # Rounding keeps equal sums in the order of (a, b).
    order = np.argsort(np.add.outer(values, values).round(10), axis=None, kind="stable")
    return vectors, *np.divmod(order, FACTORS)
