"""A data set's graphs, labels and split, and the new graphs that a trained model predicts on."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from ngnn import ragged
from ngnn.data.encoding import FeatureEncoding, SmilesEncoding
from ngnn.data.graphs import Graphs
from ngnn.data.tabular.text import Column, TextTable
from ngnn.settings.data import Level, Metric


@dataclass(frozen=True)
class Target:
    """Describes one label column.

    Args:
        name: The column's name.
        classes: The class names, or none for real values. Of two classes, the last is positive.
        unit: The unit of real values.
        log: If true, models are fitted to the base-10 logarithms of the values.
    """

    name: str
    classes: tuple[str, ...] = ()
    unit: str = ""
    # Fingerprints hash the repr, which must stay as it is in stored runs.
    log: bool = field(default=False, repr=False)

    def to_fitted(self, values: np.ndarray) -> np.ndarray:
        """Convert values in the user's units to the scale on which models are fitted."""
        return np.log10(values) if self.log else values

    def from_fitted(self, values: np.ndarray) -> np.ndarray:
        """Convert values on the fitted scale to the user's units."""
        return 10**values if self.log else values

    def mean(self, answers: np.ndarray) -> np.ndarray:
        """Average over the first axis on the fitted scale: a geometric mean if `log` is set."""
        return self.from_fitted(self.to_fitted(answers).mean(axis=0))


def on_fitted_scale(targets: Sequence[Target], y: np.ndarray) -> np.ndarray:
    """Convert `[examples, targets]` labels to the scale on which each target is fitted."""
    if not any(target.log for target in targets):
        return y
    return np.column_stack([t.to_fitted(column) for t, column in zip(targets, y.T, strict=True)])


@dataclass(frozen=True, eq=False)
class Split:
    """Holds the indices of the examples in each part of one fold.

    Args:
        train: The training examples, as rows of `Dataset.y`.
        valid: The validation examples.
        test: The test examples.
    """

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


def _split_bytes(split: Split | None) -> bytes:
    parts = vars(split).values() if split else ()
    return b"".join(np.append(part, -1).astype(np.int64).tobytes() for part in parts)


@dataclass(frozen=True, eq=False)
class ListedPairs:
    """Holds the pairs of nodes that a user lists for link prediction, each unordered pair once."""

    ends: np.ndarray
    """Int64 `[pairs, 2]`. Nodes are numbered consecutively across all graphs."""
    linked: np.ndarray
    """Bool `[pairs]`. The graphs have an edge for each linked pair, and none for the others."""
    split: Split | None = None
    """The user's own split, as rows of `ends`."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Holds graphs with their labels, as `ngnn.data.load` returns them.

    An example is a graph, a node or a pair of nodes, as `level` says. It has one row of `y`.

    Args:
        name: The name under which results are reported.
        graphs: All the graphs.
        y: The labels, in float64: a class index, a value or a bound. NaN marks a missing label.
        targets: A description of each column of `y`. Classes and values may be mixed.
        metric: The metric that scores the targets.

    Shapes:
        y: `[examples, targets]`
    """

    name: str
    graphs: Graphs
    y: np.ndarray
    targets: tuple[Target, ...]
    metric: Metric
    bounds: np.ndarray | None = None
    """Int8, shaped like `y`: +1 where the true value is above the label, -1 where it is below,
    and otherwise 0. None if no label is censored."""
    given_split: Split | None = None
    """The publisher's split, or the one in a user's column."""
    groups: np.ndarray | None = None
    """A group number for each graph. A group stays together in every split."""
    note: str = ""
    """A caveat to print beside every figure from this data."""
    encoding: FeatureEncoding | None = None
    """How to give new graphs the same feature columns. `load` fills it in if a reader does not."""
    smiles: np.ndarray | None = None
    """One string per graph, for scaffold splits."""
    same_molecule: np.ndarray | None = None
    """The index of the first graph that is the same molecule as each. None if none repeats."""
    skipped: tuple[str, ...] = ()
    """The records that were left out because they could not be read, each with the reason."""
    remarks: tuple[str, ...] = ()
    """Lines for the log that say how the reader understood a user's file."""
    rows: np.ndarray | None = None
    """Each example's row in the user's table, counted from 0 below the header."""
    packed_table: np.ndarray | None = None
    """The user's table as bytes, from `TextTable.packed`. The property `table` unpacks it."""
    level: Level = "graph"
    """The kind of example. Nodes are numbered consecutively across all graphs."""
    node_names: np.ndarray | None = None
    """The name of each node, if the input names them."""
    graph_names: np.ndarray | None = None
    """The name of each graph, if the input names them. Node names are then unique per graph."""
    side: np.ndarray | None = None
    """The side of each node in a bipartite network, 0 or 1. Names are then unique per side."""
    listed_pairs: ListedPairs | None = None
    """The user's own non-edges or split for link prediction, if there are any."""

    @cached_property
    def table(self) -> TextTable | None:
        """All columns of a user's table, as text, with one row for each graph."""
        return None if self.packed_table is None else TextTable.unpacked(self.packed_table)

    @property
    def own_descriptors(self) -> np.ndarray:
        """The descriptors from the user's table, without those that RDKit computes."""
        named = isinstance(self.encoding, SmilesEncoding) and self.encoding.descriptors
        if self.graphs.descriptors is None or not named:
            return np.zeros((len(self.y), 0), np.float32)
        return self.graphs.descriptors[:, : len(named.columns)]

    def node_values(self, ids: np.ndarray) -> np.ndarray:
        """Return the real-valued features of all nodes in the examples `ids`."""
        nodes = ids if self.level == "node" else ragged.gather(self.graphs.node_ptr, ids)[1]
        return np.asarray(self.graphs.nodes.values[nodes])

    def bounds_of(self, ids: np.ndarray) -> np.ndarray | None:
        return None if self.bounds is None else self.bounds[ids]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the graphs, the labels and all that affects splits. Run ids depend on it."""
        digest = hashlib.sha256(f"{self.graphs.fingerprint}{self.targets}".encode())
        for block in np.array_split(self.y, 64):
            digest.update(np.where(np.isnan(block), np.inf, block).tobytes())  # NaNs differ in bits
        if any(logs := [target.log for target in self.targets]):
            digest.update(b"logarithms" + bytes(logs))
        if self.bounds is not None:
            digest.update(b"bounds" + self.bounds.tobytes())
        digest.update(_split_bytes(self.given_split))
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
            digest.update(_split_bytes(pairs.split))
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
    """Holds graphs to predict on, and how they correspond to the rows of the input.

    An input row is a row of a table, or a graph of a file or folder. Rows count from 0, and are the
    keys of the mappings here.

    Args:
        graphs: The graphs of the rows that could be read.
        rows: The input row of each graph.
        identifiers: A name for every input row, such as its SMILES.
        problems: For each row that gave no graph, its place in the input and the reason.
    """

    graphs: Graphs
    rows: np.ndarray
    identifiers: list[str]
    problems: dict[int, str]
    other_columns: Sequence[Column] = ()
    """The input's remaining columns, which are copied to the output."""
    node_order: Mapping[int, np.ndarray] = field(default_factory=dict)
    """The nodes of each renumbered graph, in the order of the input."""
    smiles: Mapping[int, str] = field(default_factory=dict)
    """A SMILES for each molecule, whose atoms are in the order of the graph's nodes."""
    fragments: Mapping[int, str] = field(default_factory=dict)
    """A note on which fragments of each salt or mixture were kept."""
    node_names: Mapping[int, np.ndarray] = field(default_factory=dict)
    """The names of a graph's nodes, if the input names them."""
    labelled: Mapping[int, np.ndarray] = field(default_factory=dict)
    """A mask of the nodes whose labels the input already gives."""
    guessed: Mapping[int, Mapping[int, str]] = field(default_factory=dict)
    """Descriptions of the categories that training never saw, by row and then by node."""
    graphs_named: bool = False
    """True if the user named the graphs. The name is then shown even for a single graph."""
    nodes: np.ndarray | None = None
    """The nodes that a model of nodes predicts for. `rows` then has one entry for each."""

    @property
    def examples(self) -> np.ndarray:
        return np.arange(len(self.graphs)) if self.nodes is None else self.nodes

    def nodes_as_given(self) -> np.ndarray:
        """Return the indices of all nodes, in the order of the input."""
        nodes = np.arange(self.graphs.node_ptr[-1])
        for row, start in zip(self.rows.tolist(), self.graphs.node_ptr, strict=False):
            if (order := self.node_order.get(row)) is not None:
                nodes[start : start + len(order)] = start + order
        return nodes

    def without(self, problems: Mapping[int, str]) -> NewGraphs:
        """Return a copy without the graphs that are keys of `problems`, and record each reason."""
        kept = np.setdiff1d(np.arange(len(self.rows)), list(problems))
        by_row = {int(self.rows[graph]): reason for graph, reason in problems.items()}
        graphs, rows = self.graphs.take(kept), self.rows[kept]
        return replace(self, graphs=graphs, rows=rows, problems=self.problems | by_row)
