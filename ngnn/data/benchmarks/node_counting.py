"""The graphs of the counting benchmark, with the counts of small patterns at each node."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngnn import ragged
from ngnn.data.benchmarks import counting
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.settings.data import DatasetSettings


class Pattern(NamedTuple):
    """A pattern, described as a path from the counted node 0 plus the extra edges `chords`."""

    nodes: int
    chords: tuple[tuple[int, int], ...]
    symmetries: int
    """The number of such paths in one occurrence of the pattern."""


PATTERNS = {
    "3-cycle": Pattern(3, ((0, 2),), 2),
    "4-cycle": Pattern(4, ((0, 3),), 2),
    "5-cycle": Pattern(5, ((0, 4),), 2),
    "6-cycle": Pattern(6, ((0, 5),), 2),
    "tailed_triangle": Pattern(4, ((1, 3),), 2),
    "chordal_cycle": Pattern(4, ((0, 2), (1, 3)), 2),
    "4-clique": Pattern(4, ((0, 2), (0, 3), (1, 3)), 6),
    "4-path": Pattern(5, (), 1),
    "triangle_rectangle": Pattern(5, ((0, 2), (1, 4)), 2),
}
NOTE = "Labels computed on the graphs of the counting benchmark, not read from the authors' files"


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    source = counting.load(settings, data_dir, cache_dir)
    dataset = cached(cache_dir, [], (source.fingerprint, PATTERNS), lambda: _at_nodes(source))
    return replace(dataset, level="node")


def _at_nodes(source: Dataset) -> Dataset:
    assert source.given_split is not None
    graphs, y = source.graphs, counts(source.graphs)
    parts = (ragged.gather(graphs.node_ptr, part)[1] for part in vars(source.given_split).values())
    split = Split(*parts)
    known = y[np.concatenate([split.train, split.valid])]
    return Dataset(
        "node_counting",
        graphs,
        (y - known.mean(axis=0)) / known.std(axis=0, ddof=1),  # as published
        tuple(Target(name, unit="standard deviations") for name in PATTERNS),
        "mae",
        given_split=split,
        note=NOTE,
    )


def counts(graphs: Graphs) -> np.ndarray:
    """Count each pattern's occurrences, induced or not, at each node, as `[nodes, patterns]`."""
    edges, found = graphs.edge_index, []
    for first, last in pairwise(graphs.node_ptr):
        adjacent = np.zeros((last - first, last - first), bool)
        adjacent[*(edges[:, graphs.edge_ptr[first] : graphs.edge_ptr[last]] - first)] = True
        found.append(_counts_in(adjacent))
    return np.vstack(found)


def _counts_in(adjacent: np.ndarray) -> np.ndarray:
    paths, columns = {1: np.arange(len(adjacent))[:, None]}, []
    for length in range(1, max(pattern.nodes for pattern in PATTERNS.values())):
        onward = adjacent[paths[length][:, -1]]
        np.put_along_axis(onward, paths[length], False, axis=1)
        path, node = onward.nonzero()
        paths[length + 1] = np.column_stack([paths[length][path], node])
    for nodes, chords, symmetries in PATTERNS.values():
        fitting = paths[nodes]
        for one, other in chords:
            fitting = fitting[adjacent[fitting[:, one], fitting[:, other]]]
        columns.append(np.bincount(fitting[:, 0], minlength=len(adjacent)) / symmetries)
    return np.column_stack(columns)
