"""The terms of `ngnn.wl.terms` on colours: they hash multisets where a network takes sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies
from ngnn.wl.colours import pooled


@dataclass(frozen=True, eq=False)
class Grid:
    """Holds the whole bags of some graphs, seen as a grid `x[s, v]`.

    Row `s` is a subgraph, column `v` holds the copies of a node, and the roots are the diagonal.
    """

    graphs: Copies
    copies: Copies
    graph: np.ndarray
    """The graph of each subgraph."""

    def gather(self, what: str, colours: np.ndarray) -> np.ndarray:
        """Select or pool the colours of the copies, as `Term.gather` says."""
        copies, num_graphs = self.copies, len(self.graphs.sizes)
        ways: dict[str, Callable[[], np.ndarray]] = {
            "copies": lambda: colours,
            "roots": lambda: colours[copies.root],
            "diagonal": lambda: colours[copies.root],
            "rows": lambda: pooled(colours, self.row, len(self.graph)),
            "columns": lambda: pooled(colours, copies.node, len(self.graphs)),
            "diagonal_total": lambda: pooled(colours[copies.root], self.graph, num_graphs),
            "total": lambda: pooled(colours, self.graph[self.row], num_graphs),
        }
        return ways[what]()

    def links(self, along: str) -> Copies:
        """Return the graphs along whose edges a local term passes messages."""
        ways: dict[str, Callable[[], Copies]] = {
            "subgraph": lambda: self.copies,
            "graph": lambda: self.graphs,
            "column": lambda: self._vertical,
            "summed": lambda: self._summed,
        }
        return ways[along]()

    def give(self, to: str, colours: np.ndarray) -> np.ndarray:
        """Broadcast gathered colours back to the copies, as `Term.give` says.

        In a whole node-based bag, a subgraph has the same index as its root node.
        """
        ways: dict[str, Callable[[], np.ndarray | slice]] = {
            "same": lambda: slice(None),
            "transposed": lambda: self._cell(self.copies.node, self.row),
            "row": lambda: self.row,
            "row_of_node": lambda: self.row,
            "column": lambda: self.copies.node,
            "column_of_root": lambda: self.copies.node,
            "graph": lambda: self.graph[self.row],
        }
        return colours[ways[to]()]

    @cached_property
    def row(self) -> np.ndarray:
        """The subgraph of each copy."""
        return ragged.owners(self.copies.ptr)

    @cached_property
    def is_root(self) -> np.ndarray:
        return self.row == self.copies.node

    def _cell(self, root: np.ndarray, node: np.ndarray) -> np.ndarray:
        """Return the index of the copy of `node` in the subgraph of `root`."""
        first = self.copies.ptr[root]
        return (first + node - self.copies.node[first]).astype(np.int32)

    @cached_property
    def _vertical(self) -> Copies:
        """The edges within columns: `x[s, v]` is linked to `x[t, v]` if `s` and `t` are
        adjacent."""
        ptr, edge = ragged.gather(self.graphs.edge_ptr, self.row)
        other = self._cell(self.graphs.neighbour[edge], np.repeat(self.copies.node, np.diff(ptr)))
        return replace(self.copies, edge_ptr=ptr, neighbour=other, edge=edge.astype(np.int32))

    @cached_property
    def _summed(self) -> Copies:
        """The original graphs, with each edge repeated once for each subgraph that has it."""
        edge = np.sort(self.copies.edge)
        ptr = np.searchsorted(edge, self.graphs.edge_ptr)
        return replace(self.graphs, edge_ptr=ptr, neighbour=self.graphs.neighbour[edge], edge=edge)
