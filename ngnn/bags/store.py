"""The bags of a data set: their classes found once and cached, their copies made on demand."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ngnn import ragged
from ngnn.bags.classes import Classes, Classifier, Coloured, merge
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction, Slots, chunks, in_parallel
from ngnn.bags.hashing import NO_INDEX
from ngnn.bags.policies import Policy
from ngnn.bags.reads import Reads, Tie
from ngnn.bags.subsets import looked_up, ranks_in, subset_of
from ngnn.data.graphs import Features, Graphs
from ngnn.files import cached_arrays

CACHE_VERSION = 2
CACHE_LIMIT_BYTES = 2.5 * 2**30
"""Larger sets of classes are found again for each batch. The limit is fixed, not taken from the
free memory, because the two ways order their sums differently."""


@dataclass(frozen=True, eq=False)
class ChosenSubgraphs:
    """Some outermost subgraphs of some graphs: a batch, or a piece of one."""

    ids: np.ndarray
    """The graphs' numbers in the data set."""
    graphs: Graphs
    slots: Slots
    seed: int
    policy: Policy

    @cached_property
    def whole(self) -> Copies:
        return Copies.of(self.graphs)

    @cached_property
    def root_nodes(self) -> np.ndarray | None:
        """The node that each subgraph belongs to, or -1."""
        return self.policy.roots(self.whole, self.slots.graph, self.slots.number)

    def trimmed(self) -> ChosenSubgraphs:
        """The same subgraphs, without the graphs that have none among them."""
        present, graph = np.unique(self.slots.graph, return_inverse=True)
        slots = Slots(graph, self.slots.number)
        return replace(self, ids=self.ids[present], graphs=self.graphs.take(present), slots=slots)


@dataclass(frozen=True, eq=False)
class BagArrays:
    """Chosen subgraphs as arrays: classes, copies, or classes first and copies from there on."""

    nodes: Features
    edges: Features
    """The rows that the node and edge numbers of the classes and copies refer to."""
    classes: Classes | None = None
    copies: Copies | None = None
    copy_class: np.ndarray | None = None


class BagStore:
    def __init__(
        self, graphs: Graphs, extraction: Extraction, reads: Reads, depth: int, threads: int = 1
    ) -> None:
        if graphs.picked is None:
            graphs = extraction.policy.prepared(graphs, threads=threads)
        self.graphs, self.extraction, self.reads, self.depth = graphs, extraction, reads, depth
        self.threads = threads
        self.counts = extraction.policy.count(Copies.of(graphs))
        self._slot_ptr = ragged.pointers(self.counts)
        self._classes: Classes | None = None

    def choose(self, ids: np.ndarray, fraction: float = 1.0, seed: int = 0) -> ChosenSubgraphs:
        slots = Slots.of(self.counts[ids])
        slots = slots.sample(fraction, seed) if fraction < 1 else slots
        return ChosenSubgraphs(ids, self.graphs.take(ids), slots, seed, self.extraction.policy)

    def sizes(self, chosen: ChosenSubgraphs) -> np.ndarray:
        """The copies of each slot, at most."""
        return self.extraction.sizes(chosen.whole, chosen.slots)

    @property
    def prepared(self) -> bool:
        return self._classes is not None

    def prepare(self, cache_dir: Path | None, originals: int | None = None) -> None:
        """Find the classes of the whole data set, or load them, unless they are too many.

        If every graph is a relabelling of one of the first few, `originals` says how many.
        """
        if self.extraction.policy.random:
            return
        folder = cache_dir / "classes" / self._key() if cache_dir else None
        if folder and folder.is_dir():
            self._classes = Classes.from_arrays(cached_arrays(folder, dict))
            return
        too_many = folder and folder.with_suffix(".too_many")
        if too_many and too_many.exists():
            return
        first = self.choose(np.arange(originals or len(self.graphs)))
        sizes = self.sizes(first)
        most_rows = CACHE_LIMIT_BYTES / self.class_bytes(self.graphs)
        if self.estimate_rows(first, sizes, most_rows) > most_rows:
            if too_many:  # the estimate itself takes seconds at this size
                too_many.parent.mkdir(parents=True, exist_ok=True)
                too_many.touch()
            return

        def find() -> dict[str, np.ndarray]:
            if not originals:
                return self._classify(first, sizes).to_arrays()
            everything = self.choose(np.arange(len(self.graphs)))
            rounds = len(self.graphs) // originals
            return self._classify(everything, self.sizes(everything), rounds).to_arrays()

        self._classes = Classes.from_arrays(cached_arrays(folder, find) if folder else find())

    def shared(self, chosen: ChosenSubgraphs) -> BagArrays:
        """The classes of the subgraphs through all layers."""
        tied_twice = self.reads.tie and len(np.unique(chosen.ids)) < len(chosen.ids)
        if self._classes is None or tied_twice:
            classes = self._classify(chosen, self.sizes(chosen))
            return BagArrays(chosen.graphs.nodes, chosen.graphs.edges, classes)
        return self._take(self._classes, chosen)

    def unshared(self, chosen: ChosenSubgraphs, shared_depth: int = 0) -> BagArrays:
        """The copies of the subgraphs, with the classes of the first `shared_depth` layers."""
        copies = self.extraction.extract(chosen.whole, chosen.slots, chosen.seed)
        arrays = BagArrays(chosen.graphs.nodes, chosen.graphs.edges, copies=copies)
        if not shared_depth:
            return arrays
        chunk, copy_class = Classifier(chosen.graphs, self.reads, shared_depth).classify(copies)
        return replace(arrays, classes=chunk.classes(), copy_class=copy_class)

    def class_bytes(self, graphs: Graphs) -> float:
        """The memory that one class at each depth takes, with its colour."""
        degree = len(graphs.neighbour) / graphs.node_ptr[-1]
        return self.depth * (28 + degree * (12 if self.reads.edges else 8))

    def estimate_rows(self, chosen: ChosenSubgraphs, sizes: np.ndarray, harmless: float) -> float:
        """The classes per depth, from a few chunks; or the copies, if there are only `harmless`."""
        if sizes.sum() <= harmless:
            return sizes.sum()
        parts = _chunks(sizes)
        probes = parts[len(parts) // 16 :: -(-len(parts) // 8)]
        found = self._classify_chunks(chosen, probes)
        rows = sum(np.mean([len(table.own) for table in chunk.tables[:-1]]) for chunk in found)
        return rows * sizes.sum() / sum(sizes[part].sum() for part in probes)

    def _take(self, every: Classes, chosen: ChosenSubgraphs) -> BagArrays:
        classes = every.take(self._slot_ptr[chosen.ids[chosen.slots.graph]] + chosen.slots.number)
        if self.reads.tie == Tie.NONE:
            nodes, node = self.graphs.nodes.take(classes.node), np.arange(len(classes.node))
        else:
            _, originals = ragged.gather(self.graphs.node_ptr, chosen.ids)
            present, ranks = subset_of(originals, self.graphs.node_ptr[-1])
            numbers = np.empty_like(ranks)
            numbers[ranks] = np.arange(len(ranks))
            nodes, node = chosen.graphs.nodes, looked_up(numbers, ranks_in(present, classes.node))
        edges, layers = self.graphs.edges.take(NO_INDEX), classes.layers
        if self.reads.edges:  # every layer has the kinds of edge that the first has
            kinds, _ = subset_of(layers[0].edge, layers[0].edge.max(initial=0) + np.int64(1))
            edges = self.graphs.edges.take(kinds.members)
            layers = tuple(table._replace(edge=ranks_in(kinds, table.edge)) for table in layers)
        return BagArrays(nodes, edges, replace(classes, node=node, layers=layers))

    def _classify(self, chosen: ChosenSubgraphs, sizes: np.ndarray, rounds: int = 1) -> Classes:
        """Merging after each of several rounds keeps repeated classes from piling up."""
        parts = _chunks(sizes)
        step = max(-(-len(parts) // rounds), self.threads)
        found: list[Coloured] = []
        for start in range(0, len(parts), step):
            found = [merge(found + self._classify_chunks(chosen, parts[start : start + step]))]
        return found[0].classes()

    def _classify_chunks(self, chosen: ChosenSubgraphs, parts: list[slice]) -> list[Coloured]:
        classifier, whole = Classifier(chosen.graphs, self.reads, self.depth), chosen.whole

        def classify(part: slice) -> Coloured:
            copies = self.extraction.extract(whole, chosen.slots[part], chosen.seed)
            return classifier.classify(copies)[0]

        return in_parallel(classify, parts, self.threads)

    def _key(self) -> str:
        extraction, reads = self.extraction, self.reads
        settings = (
            (CACHE_VERSION, self.graphs.fingerprint, extraction.policy, extraction.aligned),
            (extraction.order, sorted(extraction.labels), reads.edges, reads.tie.name, self.depth),
        )
        return hashlib.sha256(repr(settings).encode()).hexdigest()[:32]


def _chunks(sizes: np.ndarray) -> list[slice]:
    """Small chunks stay in the processor's cache; large ones repeat fewer classes."""
    return chunks(sizes, np.clip(sizes.sum() / 256, 2**16, 2**21))
