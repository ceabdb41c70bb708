"""A network whose missing edges are to be predicted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings

LINK = Target("link", ("0", "1"))
FEWEST_OF_A_CLASS = 3


@dataclass(frozen=True, eq=False)
class Network(Dataset):
    """Its examples are its edges, then as many pairs without an edge, which each fold draws anew.

    If `graphs` holds several, both ends of a pair lie in the same one.
    """

    @classmethod
    def of(
        cls,
        name: str,
        graphs: Graphs,
        names: Sequence[str] | np.ndarray | None = None,
        graph_names: Sequence[str] | np.ndarray | None = None,
    ) -> Network:
        """Without `names`, nodes go by their numbers, from 0 through all the graphs."""
        edges = len(graphs.neighbour) // 2
        others = num_non_edges(graphs)
        if min(edges, others) < FEWEST_OF_A_CLASS:
            raise UserError(
                f"{name} has {edges} edges and {others} pairs without one. To train, validate and "
                f"test on links takes at least {FEWEST_OF_A_CLASS} of each."
            )
        y = np.repeat([[1.0], [0.0]], [edges, min(edges, others)], axis=0)
        of_nodes, of_graphs = (
            n if n is None else np.array(n, object) for n in (names, graph_names)
        )
        network = cls(
            name, graphs, y, (LINK,), "rocauc", encoding={"format": "pairs"}, level="link"
        )
        return replace(network, node_names=of_nodes, graph_names=of_graphs)

    @cached_property
    def names(self) -> list[str]:
        given = self.node_names
        return list(map(str, range(self.graphs.node_ptr[-1]) if given is None else given))

    @cached_property
    def owners(self) -> list[str]:
        """The name of each node's graph; empty where the nodes' names hold throughout."""
        if self.graph_names is None:
            return [""] * len(self.names)
        return np.repeat(self.graph_names, self.graphs.num_nodes).tolist()

    @cached_property
    def edges(self) -> np.ndarray:
        return edges_of(self.graphs)

    def split(self, settings: SplitSettings, fold: int) -> Split:
        """Of each class, a share tests, and a share of the rest validates."""
        random, parts = np.random.RandomState([settings.seed, fold, 0]), []
        for label in (1, 0):
            ids = random.permutation(np.flatnonzero(self.y == label))
            test = _share(len(ids), settings.test_fraction, spare=2)
            valid = _share(len(ids) - test, settings.valid_fraction, spare=1)
            parts.append((ids[test + valid :], ids[test : test + valid], ids[:test]))
        return Split(*(np.sort(np.concatenate(both)) for both in zip(*parts, strict=True)))

    def pairs(self, settings: SplitSettings, fold: int) -> np.ndarray:
        """The two ends of each example."""
        random = np.random.RandomState([settings.seed, fold, 1])
        others = non_edges(self.graphs, len(self.y) - len(self.edges), random)
        return np.concatenate([self.edges, others])


def edges_of(graphs: Graphs) -> np.ndarray:
    """`[edges, 2]`, each once with its lower end first, sorted by the higher one."""
    both_ways = graphs.edge_index.T
    return both_ways[both_ways[:, 0] < both_ways[:, 1]]


def are_edges(graphs: Graphs, pairs: np.ndarray) -> np.ndarray:
    return np.isin(_numbers(graphs, pairs), _numbers(graphs, edges_of(graphs)))


def without(graphs: Graphs, pairs: np.ndarray) -> Graphs:
    """With all nodes, but no edge between the ends of these pairs."""
    kept = ~np.isin(_numbers(graphs, graphs.edge_index.T), _numbers(graphs, pairs))
    return replace(
        graphs,
        edge_ptr=ragged.pointers(kept)[graphs.edge_ptr],
        neighbour=graphs.neighbour[kept],
        edges=graphs.edges.take(np.flatnonzero(kept)),
    )


def num_non_edges(graphs: Graphs) -> int:
    return int(_pair_ptr(graphs)[-1]) - len(graphs.neighbour) // 2


def non_edges(graphs: Graphs, count: int, random: np.random.RandomState) -> np.ndarray:
    """So many distinct pairs without an edge, drawn uniformly."""
    total, ranks = num_non_edges(graphs), np.empty(0, np.int64)
    if total <= 4 * count:
        ranks = random.permutation(total)[:count]
    while lacking := count - len(ranks):
        ranks = np.union1d(ranks, random.randint(total, size=lacking, dtype=np.int64))
    taken = _numbers(graphs, edges_of(graphs))
    numbers = ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, side="right")
    ptr = _pair_ptr(graphs)
    higher = np.searchsorted(ptr, numbers, side="right") - 1
    return np.column_stack([higher - (ptr[higher + 1] - numbers), higher])


def _pair_ptr(graphs: Graphs) -> np.ndarray:
    """Pairs are numbered by their higher end, which has one with each earlier node of its graph."""
    starts = np.repeat(graphs.node_ptr[:-1], graphs.num_nodes)
    return ragged.pointers(np.arange(len(starts)) - starts)


def _numbers(graphs: Graphs, pairs: np.ndarray) -> np.ndarray:
    lower, higher = pairs.min(axis=1), pairs.max(axis=1)
    return _pair_ptr(graphs)[higher + 1] - (higher - lower)


def _share(count: int, fraction: float, spare: int) -> int:
    """Rounded down, with slack for 0.29 × 100 = 28.999999999999996; but at least one."""
    return int(np.clip(count * fraction + 1e-9, 1, count - spare))
