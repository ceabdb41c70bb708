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
from ngnn.bags.copies import Copies, Labels
from ngnn.bags.distances import distances
from ngnn.bags.policies import Policy
from ngnn.bags.resistance import resistances
from ngnn.errors import UserError

T = TypeVar("T")
DISTANCE_LABELS = ("hop", "forked", "resistance")
MOST_THREADS = 8  # each holds a chunk in memory
SECONDS_OF_SILENCE = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Slots:
    """Subgraphs not yet extracted, each named by its graph and its number in that graph's bag."""

    graph: np.ndarray
    number: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> Slots:
        """All the subgraphs of bags of these sizes."""
        ptr = ragged.pointers(counts)
        graph = ragged.owners(ptr)
        return cls(graph, np.arange(ptr[-1]) - ptr[graph])

    def __len__(self) -> int:
        return len(self.graph)

    def __getitem__(self, chosen: slice | np.ndarray) -> Slots:
        return Slots(self.graph[chosen], self.number[chosen])

    def sample(self, fraction: float, seed: int) -> Slots:
        """From whole bags, ⌈fraction × size⌉ subgraphs of each, without replacement."""
        # The slack keeps 0.2 × 15 = 3.0000000000000004 from rounding up.
        quota = np.ceil(fraction * np.bincount(self.graph) * (1 - 1e-12))
        shuffled = np.lexsort((np.random.default_rng(seed).random(len(self)), self.graph))
        return self[np.sort(shuffled[self.number < quota[self.graph]])]


@dataclass(frozen=True)
class Extraction:
    """A policy, and all else that decides the copies it gives."""

    policy: Policy
    aligned: bool = False
    """Nodes outside a subgraph stay in it, isolated."""
    order: int = 1
    labels: frozenset[str] = frozenset()
    """Out of `root`, `hop`, `forked`, `resistance` and `degree`."""

    def slots(self, graphs: Copies) -> Slots:
        return Slots.of(self.policy.count(graphs))

    def nodes(self, graphs: Copies, slots: Slots) -> np.ndarray:
        """The copies in each outermost subgraph, at most."""
        if self.aligned:
            return graphs.sizes[slots.graph]
        return self.policy.sizes(graphs, slots.graph, slots.number)

    def sizes(self, graphs: Copies, slots: Slots) -> np.ndarray:
        """The copies that each slot leads to through all levels, at most, in floating point."""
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
                outer = copies.labels.get(name)
                copies.labels[name] = (
                    column[:, None] if outer is None else np.column_stack([outer, column])
                )
        return policy.finish(copies, slots.number, seed)

    def _labels_from(self, nodes: np.ndarray | None, copies: Copies) -> Labels:
        """The mark of one node in each subgraph, and the distances from it."""
        measured = self.labels.intersection(DISTANCE_LABELS)
        if not measured and "root" not in self.labels:
            return {}
        if nodes is None or (measured and copies.root is None):
            raise UserError(f"{type(self.policy).__name__} has no roots to mark or measure from.")
        marked = copies.node == np.repeat(nodes, copies.sizes)
        labels: Labels = {"root": marked.astype(np.int32)} if "root" in self.labels else {}
        if measured:
            origins = np.flatnonzero(marked).astype(np.int32)
            structure = copies.edge_ptr, copies.neighbour
            found = dict(zip(("hop", "forked"), distances(*structure, origins), strict=True))
            if "resistance" in measured:
                found["resistance"] = resistances(*structure, copies.node, origins)
            labels |= {name: column for name, column in found.items() if name in measured}
        return labels


def chunks(sizes: np.ndarray, limit: float) -> list[slice]:
    """Cut items into runs of about equal total size, each under `limit` but for its last item."""
    starts = np.cumsum(sizes) - sizes
    total = starts[-1] + sizes[-1]
    chunk = starts // (total / np.ceil(total / limit))
    bounds = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def in_parallel(work: Callable[[slice], T], parts: Sequence[slice], threads: int) -> list[T]:
    """Map over threads, which run side by side because the kernels release the GIL."""
    if min(len(parts), threads) == 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(min(threads, MOST_THREADS)) as pool:
        return list(pool.map(work, parts))


def announced(
    work: Callable[[slice], T], activity: str, total: int, items: str = "subgraphs"
) -> Callable[[slice], T]:
    """The same work on parts of `total` items, which now and then says how far it has come."""
    said_at = time.monotonic()

    def announce(part: slice) -> T:
        nonlocal said_at
        if time.monotonic() - said_at >= SECONDS_OF_SILENCE:
            said_at = time.monotonic()
            log.info(f"{activity}: {part.start:,} of {total:,} {items}")
        return work(part)

    return announce
