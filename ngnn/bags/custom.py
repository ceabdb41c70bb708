"""The base class of the policies that users write with networkx."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies, Selection
from ngnn.bags.policies import Policy
from ngnn.data.graphs import Features, Graphs, Summary
from ngnn.errors import UserError

if TYPE_CHECKING:
    import networkx as nx

MOST_CACHED_BYTES = 2**28
"""The most memory that a `CustomPolicy` uses to cache the bags that it has extracted."""
MOST_DRAWN_BYTES = 2**24
"""The same for a random policy, whose bags are needed only until their batch is built."""


class CustomPolicy(Policy):
    """The base class for a policy written with networkx. Subclass it and define `subgraphs`.

    These class attributes describe the policy, and are false by default:

    - `node_based`: It gives one subgraph for each node, in the order of the nodes.
    - `keeps_root`: Each of those contains its node. This makes root marks and distances available.
    - `marks_nodes`: It gives pairs of a subgraph and the nodes to mark in it.
    - `random`: It is called as `subgraphs(graph, rng)`, with a seeded `numpy.random.Generator`.

    The bag must depend only on the arguments of `subgraphs`, since it is cached.
    """

    node_based = keeps_root = False
    _cached_bags: dict[bytes, Selection] | None = None
    _bag_bytes = 0

    def subgraphs(self, graph: nx.Graph) -> Iterable[nx.Graph | tuple[nx.Graph, Iterable[int]]]:
        """Return the subgraphs of one graph.

        Args:
            graph: An undirected graph on the nodes 0, 1, .... If the data has features, they are
                the NumPy vectors `graph.nodes[v]["x"]` and `graph.edges[v, w]["edge_attr"]`.

        Returns:
            Non-empty subgraphs that use only the nodes and edges of `graph`. With `marks_nodes`,
            each is paired with the nodes to mark in it. If there are none, the bag holds the graph
            itself, unmarked.
        """
        raise NotImplementedError

    @classmethod
    def check_declarations(cls) -> None:
        """Raise `UserError` if only one of `random` and the argument `rng` is there."""
        rng = inspect.signature(cls.subgraphs).parameters.get("rng")
        if cls.random and rng is None:
            raise UserError(f"{cls.__name__} is random, so define subgraphs(self, graph, rng).")
        if not cls.random and rng is not None and rng.default is rng.empty:
            raise UserError(f"{cls.__name__} takes an rng, so set random = True in the class.")

    def for_data(self, summary: Summary) -> Policy:
        return self.with_bag_cache()

    def with_bag_cache(self) -> Self:
        """Return a copy that caches its bags, since checks and steps ask for them repeatedly."""
        caching = copy(self)
        vars(caching).update(_cached_bags={}, _bag_bytes=0)  # a subclass may be frozen
        return caching

    def prepared(self, graphs: Graphs, cache_dir: Path | None = None, threads: int = 1) -> Graphs:
        return graphs if graphs.as_read else replace(graphs, as_read=(graphs.nodes, graphs.edges))

    def count(self, graphs: Copies) -> np.ndarray:
        if self.node_based:
            return graphs.sizes
        return np.array([len(self._bag(graphs, p).ptr) - 1 for p in range(len(graphs.sizes))])

    def select(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> Selection:
        present, rank = np.unique(parent, return_inverse=True)
        bags = [self._bag(graphs, p) for p in present]
        starts = ragged.pointers(np.array([len(bag.ptr) - 1 for bag in bags]))
        chosen, first = starts[rank] + number, graphs.ptr[parent]
        if (chosen >= starts[rank + 1]).any():
            raise UserError(
                f"{type(self).__name__} gave two different bags for one graph. If it is random, "
                "set random = True, and draw only from the rng that subgraphs is then given."
            )
        sizes = np.concatenate([np.diff(bag.ptr) for bag in bags])
        ptr, rows = ragged.gather(ragged.pointers(sizes), chosen)
        members = np.concatenate([bag.members for bag in bags])[rows] + first[ragged.owners(ptr)]
        marks = [bag.marked for bag in bags if bag.marked is not None]
        marked = np.concatenate(marks)[rows] if marks else None

        cuts = np.concatenate([bag.cuts for bag in bags])
        cut_from = cuts[:, 0] + np.repeat(starts[:-1], [len(bag.cuts) for bag in bags])
        cut_ptr, rows = ragged.gather(cut_from.searchsorted(np.arange(starts[-1] + 1)), chosen)
        owner = ragged.owners(cut_ptr)
        removed = np.column_stack([owner, cuts[rows, 1:] + first[owner, None]])
        return Selection(ptr, members, removed, marked)

    def _bag(self, graphs: Copies, parent: int) -> Selection:
        """Return the whole bag of one graph, in that graph's own node numbers."""
        assert graphs.features is not None
        first, last = graphs.ptr[parent : parent + 2].tolist()
        edge_ptr = graphs.edge_ptr[first : last + 1]
        entries = slice(edge_ptr[0], edge_ptr[-1])
        edge_index = np.stack([graphs.neighbour[entries] - first, ragged.owners(edge_ptr)])
        x = _rows(graphs.features[0], graphs.node[first:last])
        edge_attr = _rows(graphs.features[1], graphs.edge[entries])
        # A draw ignores the graph's place in the batch, which changes when a batch is cut up.
        number = parent if graphs.ids is None else graphs.ids[parent]
        seed = [int(graphs.seed), int(number)] if self.random else []

        key = _key(seed, edge_index, x, edge_attr)
        if self._cached_bags and (bag := self._cached_bags.get(key)):
            return bag
        bag = self._extract_bag(_networkx(edge_index, x, edge_attr), seed)
        self._cache_bag(key, bag)
        return bag

    def _cache_bag(self, key: bytes, bag: Selection) -> None:
        if self._cached_bags is None:
            return
        if self.random and self._bag_bytes >= MOST_DRAWN_BYTES:
            self._cached_bags.clear()
            vars(self)["_bag_bytes"] = 0
        if self._bag_bytes < MOST_CACHED_BYTES:
            self._cached_bags[key] = bag
            arrays = (array for array in vars(bag).values() if array is not None)
            vars(self)["_bag_bytes"] = self._bag_bytes + sum(map(sys.getsizeof, arrays))

    def _extract_bag(self, graph: nx.Graph, seed: list[int]) -> Selection:
        later = {v: {w for w in graph[v] if w > v} for v in graph}
        subgraphs: Callable[..., Iterable[Any]] = self.subgraphs
        drawn = {"rng": np.random.default_rng(seed)} if type(self).random else {}
        given = [self._with_marks(item) for item in subgraphs(graph.copy(), **drawn)]
        name, sizes, members, marked, cuts = type(self).__name__, [], [], [], []
        for i, (subgraph, marks) in enumerate(given or [(graph, set())]):
            nodes, kept = set(subgraph), {(v, w) if v < w else (w, v) for v, w in subgraph.edges()}
            among = {(v, w) for v in nodes if v in later for w in later[v] & nodes}
            if not nodes or not nodes <= later.keys() or not kept <= among:
                raise UserError(f"{name} gave an empty subgraph, or one with new nodes or edges.")
            if self.keeps_root and i not in nodes:
                raise UserError(f"{name} sets keeps_root, but left node {i} out of subgraph {i}.")
            if outside := marks - nodes:
                raise UserError(f"{name} marked {outside.pop()!r}, which is not in subgraph {i}.")
            sizes.append(len(nodes))
            members += sorted(nodes)
            marked += [v in marks for v in sorted(nodes)] if self.marks_nodes else []
            cuts += [(i, *edge) for edge in sorted(among - kept)]
        if self.node_based and len(sizes) != len(graph):
            raise UserError(f"{name} is node-based, so it must give one subgraph for each node.")
        return Selection(
            ragged.pointers(np.array(sizes)),
            np.array(members, np.int32),
            np.array(cuts, np.int32).reshape(-1, 3).copy(),  # getsizeof counts no view's data
            np.array(marked) if self.marks_nodes else None,
        )

    def _with_marks(self, item: Any) -> tuple[nx.Graph, set[int]]:
        """Return an item that `subgraphs` gave as a subgraph and its marked nodes."""
        import networkx as nx

        name, marks_nodes = type(self).__name__, type(self).marks_nodes
        match item:
            case nx.Graph() if not marks_nodes:
                return item, set()
            case (nx.Graph() as subgraph, Iterable() as given) if marks_nodes:
                marks = list(given)
                if any(type(v) is bool or not isinstance(v, int | np.integer) for v in marks):
                    raise UserError(f"{name} must give its marks as node numbers, not as a mask.")
                return subgraph, set(map(int, marks))
        raise UserError(
            f"{name} gave a {type(item).__name__} that does not fit marks_nodes = {marks_nodes}. "
            "Give networkx graphs, or set marks_nodes = True in the class and give pairs of a "
            "graph and a collection of its nodes."
        )


def _rows(features: Features, rows: np.ndarray) -> np.ndarray:
    """Return the categories and then the real values, as integers if there are no real values."""
    codes, values = features.codes[rows], features.values[rows]
    if not values.shape[1]:
        return codes.astype(np.int64)
    return np.hstack([codes, values], dtype=np.float32)


def _key(seed: list[int], *arrays: np.ndarray) -> bytes:
    """Return a hash of everything that a policy is given for one graph."""
    digest = hashlib.sha256(repr((seed, [(a.shape, a.dtype.str) for a in arrays])).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()


def _networkx(edge_index: np.ndarray, x: np.ndarray, edge_attr: np.ndarray) -> nx.Graph:
    """Build a graph whose edges have the features of their direction from the lower number."""
    import networkx as nx

    graph, edges = nx.empty_graph(len(x)), edge_index.T.tolist()
    graph.add_edges_from(edges)
    if x.shape[1]:
        nx.set_node_attributes(graph, dict(enumerate(x)), "x")
    if edge_attr.shape[1]:
        rising = {(v, w): row for (v, w), row in zip(edges, edge_attr, strict=True) if v < w}
        nx.set_edge_attributes(graph, rising, "edge_attr")
    return graph
