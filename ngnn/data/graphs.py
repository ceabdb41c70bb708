"""Stores a collection of graphs in a few flat arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ngnn import ragged


@dataclass(frozen=True)
class Columns:
    """Describes the columns of node or edge features."""

    vocabulary: tuple[int, ...] = ()
    """The number of categories of each categorical column."""
    num_values: int = 0
    """The number of real columns."""
    weight_column: int | None = field(default=None, repr=False)  # fingerprints hash the repr
    """The real column that holds PyG's `edge_weight`."""

    def __bool__(self) -> bool:
        return bool(self.vocabulary or self.num_values)


@dataclass(frozen=True)
class Summary:
    """Holds the feature columns and statistics of a data set that are needed to build a model."""

    nodes: Columns
    edges: Columns
    mean_nodes: float
    max_degree: int
    mean_degree: float
    std_degree: float
    descriptors: int = 0
    usual_nodes: int = 0
    """The 60th percentile of the graphs' numbers of nodes."""


@dataclass(frozen=True, eq=False)
class Features:
    """Holds categorical `codes` and real `values`, with one row per node or per directed edge."""

    codes: np.ndarray
    values: np.ndarray
    vocabulary: tuple[int, ...]
    weight_column: int | None = None

    @classmethod
    def of(
        cls,
        rows: int,
        codes: np.ndarray | None = None,
        values: np.ndarray | None = None,
        vocabulary: tuple[int, ...] | None = None,
    ) -> Features:
        """Build features from `[rows, columns]` arrays. The default vocabulary fits the codes."""
        codes = np.zeros((rows, 0), np.uint8) if codes is None else codes
        values = np.zeros((rows, 0)) if values is None else values
        if vocabulary is None:
            vocabulary = tuple(int(top) + 1 for top in codes.max(axis=0, initial=0))
        smallest = np.uint8 if max(vocabulary, default=0) <= 256 else np.int32
        return cls(
            np.ascontiguousarray(codes, smallest),
            np.ascontiguousarray(values, np.float32),
            vocabulary,
        )

    @property
    def columns(self) -> Columns:
        return Columns(self.vocabulary, self.values.shape[1], self.weight_column)

    def take(self, rows: np.ndarray) -> Features:
        return replace(self, codes=self.codes.take(rows, 0), values=self.values.take(rows, 0))


@dataclass(frozen=True, eq=False)
class Graphs:
    """Holds simple undirected graphs in CSR form. Nodes are numbered across all graphs.

    Each edge is stored in both directions. `ngnn.data.pyg.from_pyg` builds these from PyG's `Data`.

    Args:
        node_ptr: Graph `g` has the nodes `node_ptr[g]:node_ptr[g + 1]`.
        edge_ptr: The edges into node `v` are `edge_ptr[v]:edge_ptr[v + 1]`.
        neighbour: The source of each edge, in ascending order among the edges into one node.
        nodes: The features of the nodes.
        edges: The features of the edges.

    Shapes:
        node_ptr: `[graphs + 1]`
        edge_ptr: `[nodes + 1]`
        neighbour: `[edges]`
    """

    node_ptr: np.ndarray
    edge_ptr: np.ndarray
    neighbour: np.ndarray
    nodes: Features
    edges: Features
    picked: np.ndarray | None = None
    """`[graphs, roots]`: the nodes that a policy picked, numbered within their graph."""
    numbers: np.ndarray | None = None
    """Each node's index in the original graphs, if this is a subgraph cut out of them."""
    descriptors: np.ndarray | None = None
    """Float32 `[graphs, columns]`: features of whole graphs, for the head. NaN where missing."""
    as_read: tuple[Features, Features] | None = None
    """The node and edge features that a user's policy sees. Encodings are not added to them."""

    @classmethod
    def from_edges(
        cls,
        num_nodes: np.ndarray,
        edge_index: np.ndarray,
        nodes: Features | None = None,
        edges: Features | None = None,
    ) -> Graphs:
        """Build graphs of the given sizes from `[2, E]` edges, with nodes numbered across graphs.

        Self-loops are dropped, a repeated edge keeps its first features, and a one-way edge gains
        its reverse.
        """
        node_ptr = ragged.pointers(np.asarray(num_nodes))
        total = int(node_ptr[-1])
        source, target = np.asarray(edge_index, np.int64)
        proper = np.flatnonzero(source != target)
        source, target = source[proper], target[proper]
        keys = np.concatenate([target * total + source, source * total + target])
        keys, first = np.unique(keys, return_index=True)
        return cls(
            node_ptr,
            np.searchsorted(keys, np.arange(total + 1) * total),
            (keys % max(total, 1)).astype(np.int32),
            nodes or Features.of(total),
            edges.take(proper[first % max(len(proper), 1)]) if edges else Features.of(len(keys)),
        )

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], nodes: Columns, edges: Columns
    ) -> Graphs:
        """Rebuild graphs from the result of `to_arrays`."""
        node_features, edge_features = (
            Features(arrays[f"{of}_codes"], arrays[f"{of}_values"], c.vocabulary, c.weight_column)
            for of, c in (("node", nodes), ("edge", edges))
        )
        structure = arrays["node_ptr"], arrays["edge_ptr"], arrays["neighbour"]
        return cls(*structure, node_features, edge_features)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the structure and the features by name. Fingerprints depend on their order."""
        arrays = {"node_ptr": self.node_ptr, "edge_ptr": self.edge_ptr, "neighbour": self.neighbour}
        for of, features in (("node", self.nodes), ("edge", self.edges)):
            arrays |= {f"{of}_codes": features.codes, f"{of}_values": features.values}
        return arrays

    def __len__(self) -> int:
        return len(self.node_ptr) - 1

    @property
    def num_nodes(self) -> np.ndarray:
        return np.diff(self.node_ptr)

    @property
    def degree(self) -> np.ndarray:
        return np.diff(self.edge_ptr)

    @property
    def edge_index(self) -> np.ndarray:
        """The source and target of each edge, `[2, E]`."""
        return np.stack([self.neighbour, ragged.owners(self.edge_ptr)])

    def take(self, graphs: np.ndarray) -> Graphs:
        """Return the graphs with these indices, in the given order."""
        node_ptr, nodes = ragged.gather(self.node_ptr, np.asarray(graphs, np.int64))
        edge_ptr, edges = ragged.gather(self.edge_ptr, nodes)
        shift = np.repeat(np.arange(len(nodes)) - nodes, np.diff(edge_ptr))
        neighbour = (self.neighbour[edges] + shift).astype(np.int32)
        features = self.nodes.take(nodes), self.edges.take(edges)
        picked, descriptors = (
            None if rows is None else rows[np.asarray(graphs, np.int64)]
            for rows in (self.picked, self.descriptors)
        )
        as_read = self.as_read and (self.as_read[0].take(nodes), self.as_read[1].take(edges))
        structure = node_ptr, edge_ptr, neighbour
        return Graphs(*structure, *features, picked, descriptors=descriptors, as_read=as_read)

    @cached_property
    def summary(self) -> Summary:
        return self.summary_of(np.ones(len(self), bool))

    def summary_of(self, chosen: np.ndarray) -> Summary:
        """Return the summary of the graphs that the mask `chosen` selects."""
        sizes, degree = self.num_nodes[chosen], self.degree[np.repeat(chosen, self.num_nodes)]
        return Summary(
            self.nodes.columns,
            self.edges.columns,
            float(sizes.mean()),
            int(degree.max()),
            float(degree.mean()),
            float(degree.std()) or 1.0,  # never 0, since degrees are divided by it
            0 if self.descriptors is None else self.descriptors.shape[1],
            int(np.quantile(sizes, 0.6, method="inverted_cdf")),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of structure and features."""
        digest = hashlib.sha256(repr((self.nodes.columns, self.edges.columns)).encode())
        if self.edges.weight_column is not None:
            digest.update(f"weights in {self.edges.weight_column}".encode())
        for array in self.to_arrays().values():
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array).ravel().data)
        return digest.hexdigest()[:32]
