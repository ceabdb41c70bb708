"""A bag written out in full: one row for each node of each subgraph."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError
from ngnn.jit import jit

CopyLabels = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Selection:
    """Lists the nodes and edges that a policy keeps, as row numbers of the parent `Copies`."""

    ptr: np.ndarray
    members: np.ndarray
    """Subgraph `s` holds the nodes `members[ptr[s]:ptr[s + 1]]` and the edges among them."""
    cuts: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """The edges that are removed, as rows of (subgraph, one end, other end), sorted by subgraph."""
    marked: np.ndarray | None = None
    """Whether each of the `members` is marked, if the policy marks sets of nodes."""


@dataclass(frozen=True, eq=False)
class Copies:
    """Holds subgraphs as one disjoint graph, with a row for each copy.

    A policy maps `Copies` to `Copies`, so it can be applied again inside its own subgraphs.
    """

    ptr: np.ndarray
    """Subgraph `s` holds the copies `ptr[s]:ptr[s + 1]`."""
    edge_ptr: np.ndarray
    neighbour: np.ndarray
    """The neighbours of copy `c` are `neighbour[edge_ptr[c]:edge_ptr[c + 1]]`."""
    node: np.ndarray
    """The original node of each copy."""
    edge: np.ndarray
    """The original edge of each entry of `neighbour`."""
    root: np.ndarray | None = None
    """The root copy of each subgraph, if all have one."""
    labels: CopyLabels = field(default_factory=dict)
    """Integer labels of each copy, such as its distance from the root. Each level of nesting adds a
    column. If subgraphs have partners, the partner's column comes before the root's."""
    nesting: tuple[np.ndarray, ...] = ()
    """One `ptr` per level of nesting, outermost first, that lists the subgraphs inside each."""
    picked: np.ndarray | None = None
    """The value of `Graphs.picked`. Only the bag that holds each graph once has it."""
    numbers: np.ndarray | None = None
    """The value of `Graphs.numbers`. Only the bag that holds each graph once has it."""
    features: tuple[Features, Features] | None = None
    """The features of the original nodes and edges, as a user's policy sees them."""
    ids: np.ndarray | None = None
    """The graphs' numbers in the data set. With `seed`, they seed a user's random policy."""
    seed: int = 0

    @classmethod
    def of(cls, graphs: Graphs, ids: np.ndarray | None = None, seed: int = 0) -> Copies:
        """Return the bag that holds each graph once."""
        if not graphs.num_nodes.all():
            raise UserError(f"Graph {graphs.num_nodes.argmin()} has no nodes. Remove it.")
        return cls(
            graphs.node_ptr,
            graphs.edge_ptr,
            graphs.neighbour,
            node=np.arange(graphs.node_ptr[-1], dtype=np.int32),
            edge=np.arange(len(graphs.neighbour), dtype=np.int32),
            picked=graphs.picked,
            numbers=graphs.numbers,
            features=graphs.as_read or (graphs.nodes, graphs.edges),
            ids=ids,
            seed=seed,
        )

    def __len__(self) -> int:
        return len(self.node)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.ptr)

    def induce(
        self, parent: np.ndarray, selection: Selection, root: np.ndarray | None, aligned: bool
    ) -> Copies:
        """Extract the selected subgraphs, each from its `parent` and with the row `root` as its
        root.

        With `aligned`, the nodes that are not selected stay in the subgraph without edges.
        """
        ptr, edge_ptr, neighbour, origin, edge, new_root = _induce(
            self.ptr,
            self.edge_ptr,
            self.neighbour,
            self.edge,
            parent,
            selection.ptr,
            selection.members.astype(np.int32, copy=False),
            selection.cuts,
            np.full(len(parent), -1) if root is None else root,
            aligned,
        )
        labels = {name: columns[origin] for name, columns in self.labels.items()}
        rooted = root is not None and bool((new_root >= 0).all())
        structure = ptr, edge_ptr, neighbour, self.node[origin], edge
        return Copies(*structure, new_root if rooted else None, labels, features=self.features)


@jit
def _induce(
    graph_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
    edge: np.ndarray,
    parent: np.ndarray,
    member_ptr: np.ndarray,
    members: np.ndarray,
    cuts: np.ndarray,
    root: np.ndarray,
    aligned: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    ptr = np.zeros(len(parent) + 1, np.int64)
    most_nodes = most_edges = edge_bound = 0
    for s, p in enumerate(parent):
        nodes = graph_ptr[p + 1] - graph_ptr[p]
        ptr[s + 1] = ptr[s] + (nodes if aligned else member_ptr[s + 1] - member_ptr[s])
        most_nodes = max(most_nodes, nodes)
        most_edges = max(most_edges, edge_ptr[graph_ptr[p + 1]] - edge_ptr[graph_ptr[p]])
        for v in members[member_ptr[s] : member_ptr[s + 1]]:
            edge_bound += min(edge_ptr[v + 1] - edge_ptr[v], member_ptr[s + 1] - member_ptr[s])

    origin = np.empty(ptr[-1], np.int32)
    new_edge_ptr = np.zeros(ptr[-1] + 1, np.int64)
    new_neighbour = np.empty(edge_bound, np.int32)
    new_edge = np.empty(edge_bound, np.int32)
    new_root = np.full(len(parent), -1, np.int32)
    # Stale entries are below ptr[s] and differ from s, so neither array needs a reset.
    copy_of = np.full(most_nodes, -1, np.int32)
    cut_in = np.full(most_edges, -1, np.int32)
    entries = next_cut = 0
    for s, p in enumerate(parent):
        first, first_edge, start = graph_ptr[p], edge_ptr[graph_ptr[p]], ptr[s]
        for i in range(member_ptr[s + 1] - member_ptr[s]):
            v = members[member_ptr[s] + i] - first
            copy_of[v] = start + (v if aligned else i)
        while next_cut < len(cuts) and cuts[next_cut, 0] == s:
            for end in (1, 2):
                v, w = cuts[next_cut, end], cuts[next_cut, 3 - end]
                for e in range(edge_ptr[v], edge_ptr[v + 1]):
                    if neighbour[e] == w:
                        cut_in[e - first_edge] = s
            next_cut += 1
        for copy in range(start, ptr[s + 1]):
            v = first + copy - start if aligned else members[member_ptr[s] + copy - start]
            origin[copy] = v
            if v == root[s]:
                new_root[s] = copy
            if copy_of[v - first] >= start:
                for e in range(edge_ptr[v], edge_ptr[v + 1]):
                    other = copy_of[neighbour[e] - first]
                    if other >= start and cut_in[e - first_edge] != s:
                        new_neighbour[entries], new_edge[entries] = other, edge[e]
                        entries += 1
            new_edge_ptr[copy + 1] = entries
    return ptr, new_edge_ptr, new_neighbour[:entries], origin, new_edge[:entries], new_root
