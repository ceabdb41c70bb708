"""Applying a policy: from graphs to labelled copies, a chunk at a time."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies, CopyLabels, Selection
from ngnn.bags.distances import distances
from ngnn.bags.policies import Policy
from ngnn.bags.resistance import resistances
from ngnn.errors import UserError

T = TypeVar("T")
DISTANCE_LABELS = ("hop", "forked", "resistance")
MOST_THREADS = 8  # each holds a chunk in memory
SECONDS_BETWEEN_LOGS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Slots:
    """Identifies subgraphs before extraction, by their graph and their number in its bag."""

    graph: np.ndarray
    number: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> Slots:
        """Return every subgraph of bags that have the given sizes."""
        ptr = ragged.pointers(counts)
        graph = ragged.owners(ptr)
        return cls(graph, np.arange(ptr[-1]) - ptr[graph])

    def __len__(self) -> int:
        return len(self.graph)

    def __getitem__(self, chosen: slice | np.ndarray) -> Slots:
        return Slots(self.graph[chosen], self.number[chosen])

    def sample(self, fraction: float, seed: int) -> Slots:
        """Draw ⌈fraction × size⌉ subgraphs from each complete bag, without replacement."""
        # The slack keeps 0.2 × 15 = 3.0000000000000004 from rounding up.
        quota = np.ceil(fraction * np.bincount(self.graph) * (1 - 1e-12))
        shuffled = np.lexsort((np.random.default_rng(seed).random(len(self)), self.graph))
        return self[np.sort(shuffled[self.number < quota[self.graph]])]


@dataclass(frozen=True)
class Extraction:
    """Applies a policy, with the layout, depth of nesting and labels that a model asks for."""

    policy: Policy
    aligned: bool = False
    """If true, the nodes outside a subgraph stay in it, without edges."""
    order: int = 1
    """How many times the policy is applied, each time inside the subgraphs of the last."""
    labels: frozenset[str] = frozenset()
    """The labels to compute: any of `root`, `mark`, `hop`, `forked`, `resistance` and `degree`."""

    def slots(self, graphs: Copies) -> Slots:
        return Slots.of(self.policy.count(graphs))

    def nodes(self, graphs: Copies, slots: Slots) -> np.ndarray:
        """Return an upper bound on the nodes of each outermost subgraph."""
        if self.aligned:
            return graphs.sizes[slots.graph]
        return self.policy.sizes(graphs, slots.graph, slots.number)

    def sizes(self, graphs: Copies, slots: Slots) -> np.ndarray:
        """Return an upper bound on each slot's copies, nested ones included, as floats."""
        nodes = self.nodes(graphs, slots).astype(np.float64)
        if self.order == 1:
            return nodes
        inner = nodes if self.policy.node_based else self.policy.count(graphs)[slots.graph]
        return nodes * inner.astype(np.float64) ** (self.order - 1)

    def extract(self, graphs: Copies, slots: Slots, seed: int = 0) -> Copies:
        copies = self._apply(graphs, slots, seed)
        for _ in range(self.order - 1):
            counts = self.policy.count(copies)
            nesting = (*copies.nesting, ragged.pointers(counts))
            copies = replace(self._apply(copies, Slots.of(counts), seed), nesting=nesting)
        if "degree" in self.labels:
            copies.labels["degree"] = np.diff(copies.edge_ptr).astype(np.int32)[:, None]
        return copies

    def _apply(self, graphs: Copies, slots: Slots, seed: int) -> Copies:
        policy = self.policy
        root = policy.roots(graphs, slots.graph, slots.number)
        selection = policy.select(graphs, slots.graph, slots.number)
        copies = graphs.induce(slots.graph, selection, root, self.aligned)
        partner = [policy.partners(graphs, slots.graph, slots.number)] if policy.paired else []
        for origin in (*partner, root):
            nodes = None if origin is None else np.where(origin < 0, -1, graphs.node[origin])
            for name, column in self._labels_from(nodes, copies).items():
                _add_label(copies, name, column)
        if "mark" in self.labels:
            _add_label(copies, "mark", self._marks(graphs, slots, selection, copies))
        return policy.finish(copies, slots.number, seed)

    def _marks(
        self, graphs: Copies, slots: Slots, selection: Selection, copies: Copies
    ) -> np.ndarray:
        """Return 1 for each copy that is in its subgraph's marked set, and 0 for the others."""
        if selection.marked is None:
            name = type(self.policy).__name__
            raise UserError(f"The model reads the label `mark`, but {name} marks no sets of nodes.")
        if not self.aligned:
            return selection.marked.astype(np.int32)
        shift = np.repeat(copies.ptr[:-1] - graphs.ptr[slots.graph], np.diff(selection.ptr))
        marks = np.zeros(len(copies), np.int32)
        marks[selection.members + shift] = selection.marked
        return marks

    def _labels_from(self, nodes: np.ndarray | None, copies: Copies) -> CopyLabels:
        """Return the labels that mark one node in each subgraph, or measure distance from it."""
        measured = self.labels.intersection(DISTANCE_LABELS)
        if not measured and "root" not in self.labels:
            return {}
        if nodes is None or (measured and copies.root is None):
            name = type(self.policy).__name__
            raise UserError(f"Marks and distances need roots, and {name} has none. Try Ego.")
        marked = copies.node == np.repeat(nodes, copies.sizes)
        labels: CopyLabels = {"root": marked.astype(np.int32)} if "root" in self.labels else {}
        if measured:
            origins = np.flatnonzero(marked).astype(np.int32)
            structure = copies.edge_ptr, copies.neighbour
            found = dict(zip(("hop", "forked"), distances(*structure, origins), strict=True))
            if "resistance" in measured:
                found["resistance"] = resistances(*structure, copies.node, origins)
            labels |= {name: column for name, column in found.items() if name in measured}
        return labels


def _add_label(copies: Copies, name: str, column: np.ndarray) -> None:
    """Append a column to a label, after those of the outer levels of nesting."""
    outer = copies.labels.get(name)
    copies.labels[name] = column[:, None] if outer is None else np.column_stack([outer, column])


def chunks(sizes: np.ndarray, limit: float) -> list[slice]:
    """Cut items into consecutive chunks of about equal total size.

    Without its last item, each chunk is smaller than `limit`.
    """
    starts = np.cumsum(sizes) - sizes
    total = starts[-1] + sizes[-1]
    chunk = starts // (total / np.ceil(total / limit))
    bounds = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def in_parallel(work: Callable[[slice], T], parts: Sequence[slice], threads: int) -> list[T]:
    """Apply `work` to each part on threads. The kernels release the GIL, so these overlap."""
    if min(len(parts), threads) == 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(min(threads, MOST_THREADS)) as pool:
        return list(pool.map(work, parts))


def with_progress(
    work: Callable[[slice], T], activity: str, total: int, items: str = "subgraphs"
) -> Callable[[slice], T]:
    """Wrap `work` so that it logs its progress through `total` items every few seconds."""
    logged_at = time.monotonic()

    def logged(part: slice) -> T:
        nonlocal logged_at
        if time.monotonic() - logged_at >= SECONDS_BETWEEN_LOGS:
            logged_at = time.monotonic()
            log.info(f"{activity}: {part.start:,} of {total:,} {items}")
        return work(part)

    return logged
