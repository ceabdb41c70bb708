"""Converts directed multigraphs to simple undirected graphs, keeping the rest as features."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn import ragged
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError

FORMS = {"loops": "a self-loop", "parallel": "a repeated edge", "one_way": "a one-way edge"}
"""The kinds of edge that a simple undirected graph cannot hold, with their names in messages."""
MAX_SUMS = 2**28

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class EdgeList:
    """Holds directed multigraphs, with nodes numbered consecutively across all graphs."""

    num_nodes: np.ndarray
    edge_index: np.ndarray
    nodes: Features
    edges: Features
    directed: bool = True
    """If false, an edge that is listed in one direction stands for both."""

    @classmethod
    def of(cls, graphs: Graphs) -> EdgeList:
        return cls(graphs.num_nodes, graphs.edge_index, graphs.nodes, graphs.edges)

    @cached_property
    def forms(self) -> dict[str, np.ndarray]:
        """The `FORMS` that occur, each with the indices of its edges."""
        source, target = self.edge_index
        proper, pairs = source != target, self._pairs(source, target)
        repeated = proper.copy()
        distinct, first = np.unique(pairs, return_index=True)
        repeated[first] = False
        one_way = self.directed & ~find_sorted(distinct, self._pairs(target, source))[1]
        found = zip(FORMS, (~proper, repeated, one_way), strict=True)
        return {form: np.flatnonzero(mask) for form, mask in found if mask.any()}

    def without_loops(self) -> EdgeList:
        """Drop the self-loops.

        Link prediction needs this: loops add a column of degrees, which counts held-out edges too.
        """
        kept = np.flatnonzero(self.edge_index[0] != self.edge_index[1])
        return replace(self, edge_index=self.edge_index[:, kept], edges=self.edges.take(kept))

    def graphs(self, carry: Collection[str] = ()) -> Graphs:
        """Return simple undirected graphs, with feature columns for each of the `FORMS` in `carry`.

        The columns are added even if the form does not occur. Other forms are dropped, as
        `Graphs.from_edges` describes.
        """
        listed = self._merged() if "parallel" in carry else self
        graphs = Graphs.from_edges(self.num_nodes, listed.edge_index, self.nodes, listed.edges)
        if "one_way" in carry:
            graphs = replace(graphs, edges=self._with_directions(graphs))
        if "loops" in carry:
            graphs = replace(graphs, nodes=self._with_loops(graphs))
        return graphs

    def rows_of(self, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find every listed edge from `source[i]` to `target[i]`, and return its `i` and index."""
        listed, wanted = self._pairs(*self.edge_index), self._pairs(source, target)
        order = np.argsort(listed, kind="stable")
        distinct, repeats = np.unique(listed, return_counts=True)
        place, found = find_sorted(distinct, wanted)
        ptr, rows = ragged.gather(ragged.pointers(repeats), place[found])
        return np.repeat(np.flatnonzero(found), np.diff(ptr)), order[rows]

    def _pairs(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return source.astype(np.int64) * self.num_nodes.sum() + target

    def _merged(self) -> EdgeList:
        """Merge parallel edges into one, whose features are their `_sums`."""
        pairs = self._pairs(*self.edge_index)
        _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
        edges = Features.of(len(first), values=_sums(self.edges, pair, len(first)))
        edges = replace(edges, weight_column=self.edges.weight_column)
        return replace(self, edge_index=self.edge_index[:, first], edges=edges)

    def _with_directions(self, graphs: Graphs) -> Features:
        """Return each edge's values, its reverse's values, and a flag for each that is listed."""
        source, target = graphs.edge_index
        reverse = np.lexsort((target, source))
        given = np.sort(self._pairs(*self.edge_index))
        listed = find_sorted(given, self._pairs(source, target))[1][:, None]
        listed |= not self.directed
        own = np.where(listed, graphs.edges.values, 0)
        values = np.hstack([own, own[reverse], listed, listed[reverse]], dtype=np.float32)
        return replace(graphs.edges, values=values)

    def _with_loops(self, graphs: Graphs) -> Features:
        """Return the node features, extended by the `_sums` of each node's self-loops."""
        source, target = self.edge_index
        loops = np.flatnonzero(source == target)
        added = [_sums(self.edges.take(loops), source[loops], len(graphs.degree))]
        if not self.nodes.columns:  # models supply degrees only to nodes without features
            added.append(np.log1p(graphs.degree)[:, None])
        return replace(self.nodes, values=np.hstack([self.nodes.values, *added], dtype=np.float32))


def announce(forms: Collection[str]) -> None:
    """Log how each of these forms of edge becomes a feature."""
    if "loops" in forms:
        log.info("The graphs have self-loops. They become node features.")
    if "parallel" in forms:
        log.info("The graphs have repeated edges. Their number and sums become edge features.")
    if "one_way" in forms:
        log.info(
            "The graphs have one-way edges. Their direction becomes an edge feature. "
            "If an edge that is listed once goes both ways, add dataset.directed=false."
        )


def find_sorted(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each wanted number belongs in a sorted array, and a mask of those present.

    The numbers are not negative. `np.isin` is far slower, and may allocate a table of their range.
    """
    place = ordered.searchsorted(wanted)
    return place, (ordered if len(ordered) else np.array([-1])).take(place, mode="clip") == wanted


def _sums(edges: Features, group: np.ndarray, num_groups: int) -> np.ndarray:
    """Return for each group of edges the sum of each value, each category's count, and its size."""
    starts = np.cumsum([edges.columns.num_values, *edges.vocabulary])
    if num_groups * sum(edges.vocabulary) > MAX_SUMS:
        raise UserError(
            f"The edges have {sum(edges.vocabulary):,} categories, too many to count for each "
            "self-loop or repeated edge. If they are quantities, give them as real values."
        )
    sums = np.zeros((num_groups, starts[-1] + 1))
    np.add.at(sums[:, : starts[0]], group, edges.values)
    np.add.at(sums, (group[:, None], edges.codes + starts[:-1]), 1)
    sums[:, -1] = np.bincount(group, minlength=num_groups)
    return sums
