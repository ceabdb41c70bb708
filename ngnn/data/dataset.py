"""Graphs together with what is to be predicted of them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.data.graphs import Graphs
from ngnn.data.tabular.text import Column, TextTable
from ngnn.settings.data import Level, Metric


@dataclass(frozen=True)
class Target:
    """One label column. It holds real values unless it has class names; of two, the last is
    the positive one."""

    name: str
    classes: tuple[str, ...] = ()
    unit: str = ""
    # Fingerprints hash the repr, which must stay as it is in stored runs.
    log: bool = field(default=False, repr=False)
    """Whether models are fitted to the base-10 logarithms of the values."""

    def to_fitted(self, values: np.ndarray) -> np.ndarray:
        """Converts values in the user's units to the scale on which models are fitted."""
        return np.log10(values) if self.log else values

    def from_fitted(self, values: np.ndarray) -> np.ndarray:
        """Converts values on the fitted scale to the user's units."""
        return 10**values if self.log else values

    def mean(self, answers: np.ndarray) -> np.ndarray:
        """Averages over the first axis on the fitted scale: geometrically, if that is `log`."""
        return self.from_fitted(self.to_fitted(answers).mean(axis=0))


def on_fitted_scale(targets: Sequence[Target], y: np.ndarray) -> np.ndarray:
    """Converts `[examples, targets]` labels to the scale on which each target is fitted."""
    if not any(target.log for target in targets):
        return y
    return np.column_stack([t.to_fitted(column) for t, column in zip(targets, y.T, strict=True)])


@dataclass(frozen=True, eq=False)
class Split:
    """The numbers of examples."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class ListedPairs:
    """The pairs of nodes that a user lists for link prediction, each unordered pair once."""

    ends: np.ndarray
    """Int64 `[pairs, 2]`. Nodes are numbered through all the graphs."""
    linked: np.ndarray
    """Bool `[pairs]`. The graphs have an edge for each linked pair, and none for the others."""
    split: Split | None = None
    """The user's own split, as rows of `ends`."""


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    graphs: Graphs
    y: np.ndarray
    """Float64 `[examples, targets]`: a class number, a value or a bound's number; NaN where the
    label is missing."""
    targets: tuple[Target, ...]
    """Each holds classes or values, whatever the others hold."""
    metric: Metric
    bounds: np.ndarray | None = None
    """If any label is censored, int8 like `y`: +1 where the truth lies above it, -1 below, or 0."""
    given_split: Split | None = None
    """The publisher's split, or the one in a user's column."""
    groups: np.ndarray | None = None
    """Graphs with the same number stay together in every split."""
    note: str = ""
    """A caveat to print beside every figure from this data."""
    encoding: dict[str, Any] = field(default_factory=dict)
    """What is needed, as JSON, to give new graphs the same feature columns."""
    smiles: np.ndarray | None = None
    """One string per graph, for scaffold splits."""
    same_molecule: np.ndarray | None = None
    """If any molecule is repeated: for each graph, the first one that is the same molecule."""
    skipped: tuple[str, ...] = ()
    """The records that were left out because they could not be read, each with the reason."""
    remarks: tuple[str, ...] = ()
    """How the reader understood a user's file."""
    rows: np.ndarray | None = None
    """From a user's table: each graph's row, counted from 0 among those below the header."""
    packed_table: np.ndarray | None = None
    """`table`, as `TextTable.packed` gives it."""
    level: Level = "graph"
    """What an example is: that which has a row of `y`, and which splits and batches number.
    Nodes are numbered through all the graphs."""
    node_names: np.ndarray | None = None
    """One string for each node, if it is known by more than its number."""
    graph_names: np.ndarray | None = None
    """The same for each graph. A node's name then holds within its graph."""
    side: np.ndarray | None = None
    """In a bipartite network, int8 `[nodes]`: 0 for a node of the first side, 1 for the second.
    A node's name then holds within its side."""
    listed_pairs: ListedPairs | None = None
    """For links: the user's own non-edges or split, if there are any."""

    @cached_property
    def table(self) -> TextTable | None:
        """All columns of a user's table, as text, with one row for each graph."""
        return None if self.packed_table is None else TextTable.unpacked(self.packed_table)

    @property
    def own_descriptors(self) -> np.ndarray:
        """Those from the user's table. Any others follow from the molecules."""
        if self.graphs.descriptors is None:
            return np.zeros((len(self.y), 0), np.float32)
        return self.graphs.descriptors[:, : len(self.encoding["descriptors"]["columns"])]

    def node_values(self, ids: np.ndarray) -> np.ndarray:
        """The real features of these examples' nodes."""
        nodes = ids if self.level == "node" else ragged.gather(self.graphs.node_ptr, ids)[1]
        return np.asarray(self.graphs.nodes.values[nodes])

    def bounds_of(self, ids: np.ndarray) -> np.ndarray | None:
        return None if self.bounds is None else self.bounds[ids]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.graphs.fingerprint}{self.targets}".encode())
        for block in np.array_split(self.y, 64):
            digest.update(np.where(np.isnan(block), np.inf, block).tobytes())  # NaNs differ in bits
        if any(logs := [target.log for target in self.targets]):
            digest.update(b"logarithms" + bytes(logs))
        if self.bounds is not None:
            digest.update(b"bounds" + self.bounds.tobytes())
        if split := self.given_split:
            for part in (split.train, split.valid, split.test):
                digest.update(np.append(part, -1).astype(np.int64).tobytes())
        if self.groups is not None:
            digest.update(self.groups.astype(np.int64).tobytes())
        if self.same_molecule is not None:
            digest.update(b"repeats" + self.same_molecule.astype(np.int64).tobytes())
        for names in (self.node_names, self.graph_names):
            if names is not None and any(name != str(i) for i, name in enumerate(names)):
                digest.update(b"names" + "\n".join(names).encode())
        if self.side is not None:
            digest.update(b"sides" + self.side.astype(np.int8).tobytes())
        if pairs := self.listed_pairs:
            digest.update(b"pairs" + pairs.ends.tobytes() + pairs.linked.tobytes())
            for part in vars(pairs.split).values() if pairs.split else ():
                digest.update(np.append(part, -1).astype(np.int64).tobytes())
        digest.update(np.nan_to_num(self.own_descriptors, nan=np.inf).tobytes())
        return digest.hexdigest()[:32]

    @cached_property
    def repeats(self) -> dict[str, int]:
        """Counts of the molecules that occur more than once. Empty if there are none."""
        if (first := self.same_molecule) is None:
            return {}
        side = 0 if self.bounds is None else self.bounds
        low, high = np.full((2, *self.y.shape), np.nan)
        np.fmin.at(low, first, np.where(side > 0, np.nan, self.y))
        np.fmax.at(high, first, np.where(side < 0, np.nan, self.y))
        rows = np.bincount(first)
        counts = {
            "molecules": int((rows > 1).sum()),
            "rows": int(rows[rows > 1].sum()),
            "disagreeing": int((low < high).any(axis=1).sum()),
        }
        parts = vars(self.given_split).items() if self.given_split else ()
        for (one, these), (other, those) in combinations(parts, 2):
            counts[f"in_{one}_and_{other}"] = len(np.intersect1d(first[these], first[those]))
        return counts


@dataclass(frozen=True, eq=False)
class NewGraphs:
    """Graphs to predict on. An input row is a row of a table, or a graph of a file or folder."""

    graphs: Graphs
    rows: np.ndarray
    """The input row of each graph, counted from 0."""
    identifiers: list[str]
    """One for every input row."""
    problems: dict[int, str]
    """The input rows that gave no graph, each with the place and the reason."""
    other_columns: Sequence[Column] = ()
    """What else the input rows hold."""
    node_order: Mapping[int, np.ndarray] = field(default_factory=dict)
    """By input row, where a graph was renumbered: its nodes in the order that the input gave."""
    smiles: Mapping[int, str] = field(default_factory=dict)
    """By input row, for molecules: the SMILES whose atoms are the graph's nodes, in order."""
    fragments: Mapping[int, str] = field(default_factory=dict)
    """By input row, for a salt or a mixture: what was made of it."""
    node_names: Mapping[int, np.ndarray] = field(default_factory=dict)
    """By input row, where nodes are known by more than their numbers."""
    labelled: Mapping[int, np.ndarray] = field(default_factory=dict)
    """By input row, where the input says so: whether each node has its labels already."""
    guessed: Mapping[int, Mapping[int, str]] = field(default_factory=dict)
    """By input row and node within it: the unknown category that a known one stands in for."""
    graphs_named: bool = False
    """The identifiers are the user's own, and so worth showing even for a single graph."""
    nodes: np.ndarray | None = None
    """The nodes to predict for, if not the graphs. `rows` then has the row of each of these."""

    @property
    def examples(self) -> np.ndarray:
        return np.arange(len(self.graphs)) if self.nodes is None else self.nodes

    def nodes_as_given(self) -> np.ndarray:
        """Every node, in the order of the input."""
        nodes = np.arange(self.graphs.node_ptr[-1])
        for row, start in zip(self.rows.tolist(), self.graphs.node_ptr, strict=False):
            if (order := self.node_order.get(row)) is not None:
                nodes[start : start + len(order)] = start + order
        return nodes

    def without(self, problems: Mapping[int, str]) -> NewGraphs:
        """Set these graphs aside, each for its reason."""
        kept = np.setdiff1d(np.arange(len(self.rows)), list(problems))
        by_row = {int(self.rows[graph]): reason for graph, reason in problems.items()}
        return replace(
            self,
            graphs=self.graphs.take(kept),
            rows=self.rows[kept],
            problems=self.problems | by_row,
        )
