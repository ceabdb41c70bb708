"""The bags of a data set. Their classes are cached, and their copies are extracted on demand."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ngnn import ragged
from ngnn.bags.classes import Classes, Classifier, ColouredChunk, merge
from ngnn.bags.copies import Copies
from ngnn.bags.custom import CustomPolicy
from ngnn.bags.density import densest_degrees
from ngnn.bags.extraction import Extraction, Slots, chunks, in_parallel, with_progress
from ngnn.bags.hashing import NO_INDEX
from ngnn.bags.policies import Policy
from ngnn.bags.reads import Reads, Tie
from ngnn.bags.resistance_cache import ResistanceCache
from ngnn.bags.subsets import looked_up, ranks_in, subset_of
from ngnn.data.graphs import Features, Graphs
from ngnn.files import cached_arrays, intact_arrays

T = TypeVar("T")
CACHE_VERSION = 2
PROBED_GRAPHS, PROBED_SUBGRAPHS = 8, 256
CACHE_LIMIT_BYTES = 2.5 * 2**30
"""Classes that take more than this are not cached, but found again for each batch. The two ways
round their sums differently, so the limit is fixed unless the memory budget is too small for it."""
# The fractions of the memory budget for cached classes, chunks in progress and cached resistances.
FOR_CLASSES, FOR_CHUNKS, FOR_RESISTANCES = 0.6, 0.25, 0.05
LARGEST_CHUNK_BYTES = 2**31
COPY_BYTES, ENTRY_BYTES = 150, 40
"""The bytes that extraction and refinement need for a copy and for each of its neighbours."""


class Sizes(NamedTuple):
    """Holds, for each slot, an upper bound on its copies and an estimate of their mean degree."""

    copies: np.ndarray
    degree: np.ndarray

    def of(self, part: slice) -> Sizes:
        return Sizes(self.copies[part], self.degree[part])


class _OverBudget(Exception):
    """The classes take more memory than the estimate from a sample allowed for."""


@dataclass(frozen=True, eq=False)
class ChosenSubgraphs:
    """Identifies the outermost subgraphs of a batch, or of a piece of one."""

    ids: np.ndarray
    """The graphs' numbers in the data set."""
    graphs: Graphs
    slots: Slots
    seed: int
    policy: Policy
    examples: np.ndarray | None = None
    """The nodes of `graphs` that get a prediction, or None if the graphs do."""
    cut_out: bool = False
    """True if `graphs` is only a part of a graph. The slots' numbers then refer to that part."""

    @cached_property
    def whole(self) -> Copies:
        return Copies.of(self.graphs, self.ids, self.seed)

    @cached_property
    def root_nodes(self) -> np.ndarray | None:
        """The root of each subgraph, or -1 if it has none."""
        return self.policy.roots(self.whole, self.slots.graph, self.slots.number)

    def trimmed(self) -> ChosenSubgraphs:
        """Return the same subgraphs, without the graphs of which none is chosen."""
        present, graph = np.unique(self.slots.graph, return_inverse=True)
        slots = Slots(graph, self.slots.number)
        return replace(self, ids=self.ids[present], graphs=self.graphs.take(present), slots=slots)


@dataclass(frozen=True, eq=False)
class BagArrays:
    """Holds chosen subgraphs as classes, as copies, or as classes for only the first layers."""

    nodes: Features
    edges: Features
    """The features that the node and edge numbers of the classes and copies refer to."""
    classes: Classes | None = None
    copies: Copies | None = None
    copy_class: np.ndarray | None = None
    """If there are both classes and copies, the class of each copy at the last shared depth."""


class BagStore:
    """Provides the classes or the copies of any subgraphs of a data set.

    Args:
        graphs: The data set.
        extraction: The policy, and the layout and labels of its subgraphs.
        reads: What the model reads, which decides the classes.
        depth: The model's number of layers.
        threads: The number of threads that find classes.
        budget: The host memory that may be used, in bytes.
    """

    def __init__(
        self,
        graphs: Graphs,
        extraction: Extraction,
        reads: Reads,
        depth: int,
        threads: int = 1,
        budget: float = math.inf,
    ) -> None:
        if graphs.picked is None:
            graphs = extraction.policy.prepared(graphs, threads=threads)
        self.graphs, self.extraction, self.reads, self.depth = graphs, extraction, reads, depth
        self.threads, self.budget = threads, budget
        self.used = np.arange(len(graphs))
        """The graphs whose classes `prepare` finds. Any others are classified for each batch."""
        self._counts_dir: Path | None = None
        self._counts: np.ndarray | None = None
        self._slot_ptr: np.ndarray | None = None
        self._resistances: ResistanceCache | None = None
        self._sample_hash: str | None = None
        self._classes: Classes | None = None
        self._apart = False

    def restrict(self, used: np.ndarray, cache_dir: Path | None) -> None:
        """Limit `prepare` to the graphs `used`, given in rising order. Call this first.

        If the policy must extract a bag to count its subgraphs, the counts are cached in
        `cache_dir`.
        """
        assert self._counts is None
        self.used, self._counts_dir = used, cache_dir

    def counts(self) -> np.ndarray:
        """Return the number of subgraphs of each graph. The first call may run a user's policy.

        An unused graph gets 1 if counting its subgraphs would mean extracting them. If the number
        is random, this is one draw, which serves only to estimate costs.
        """
        if self._counts is None:
            self._counts = self._count_all()
        return self._counts

    def _count_all(self) -> np.ndarray:
        policy = self.extraction.policy
        if not self._counts_by_extracting:
            return policy.count(Copies.of(self.graphs))

        def count() -> dict[str, np.ndarray]:
            return {"counts": self._count(self.used)}

        cache_dir = None if policy.random else self._counts_dir
        folder = cache_dir and cache_dir / "counts" / self.key()
        counts = np.ones(len(self.graphs), np.int64)
        counts[self.used] = (cached_arrays(folder, count) if folder else count())["counts"]
        return counts

    @property
    def _counts_by_extracting(self) -> bool:
        policy = self.extraction.policy
        return isinstance(policy, CustomPolicy) and not policy.node_based

    def _count(self, ids: np.ndarray, seed: int = 0) -> np.ndarray:
        return self.extraction.policy.count(Copies.of(self.graphs.take(ids), ids, seed))

    @cached_property
    def _used_graphs(self) -> Graphs:
        """The graphs that the node and edge numbers of the prepared classes refer to."""
        return self.graphs if len(self.used) == len(self.graphs) else self.graphs.take(self.used)

    @cached_property
    def _is_used(self) -> np.ndarray:
        return np.bincount(self.used, minlength=len(self.graphs)) > 0

    def choose(self, ids: np.ndarray, fraction: float = 1.0, seed: int = 0) -> ChosenSubgraphs:
        """Return the subgraphs of the graphs `ids`, or a random `fraction` of each bag."""
        if self._counts_by_extracting and self.extraction.policy.random:
            counts = self._count(ids, seed)
        else:
            counts = self.counts()[ids]
            if self._counts_by_extracting and (unused := ~self._is_used[ids]).any():
                counts[unused] = self._count(ids[unused])
        slots = Slots.of(counts)
        slots = slots.sample(fraction, seed) if fraction < 1 else slots
        return ChosenSubgraphs(ids, self.graphs.take(ids), slots, seed, self.extraction.policy)

    def sizes(self, chosen: ChosenSubgraphs) -> np.ndarray:
        """Return an upper bound on the copies of each slot."""
        return self.extraction.sizes(chosen.whole, chosen.slots)

    def measure(self, chosen: ChosenSubgraphs) -> Sizes:
        copies, graph = self.sizes(chosen), chosen.slots.graph
        entries = np.diff(chosen.graphs.edge_ptr[chosen.graphs.node_ptr])[graph]
        degree = np.minimum(self.densest[chosen.ids[graph]], copies - 1)
        once = self.extraction.order == 1
        return Sizes(copies, np.minimum(degree, entries / copies) if once else degree)

    @cached_property
    def densest(self) -> np.ndarray:
        return densest_degrees(self.graphs)

    def can_take(self, chosen: ChosenSubgraphs) -> bool:
        """Return whether the subgraphs' classes are prepared, and certain to fit the budget.

        The cache may have been written by a job with a larger budget.
        """
        if self._classes is None or not self._is_used[chosen.ids].all():
            return False
        if _bytes_of(self._classes) <= (room := FOR_CLASSES * self.budget):
            return True
        sizes = self.measure(chosen)
        return (sizes.copies * self.class_bytes(sizes.degree)).sum() <= room

    @property
    def prepared(self) -> bool:
        return self._classes is not None

    def prepare(self, cache_dir: Path | None, originals: int | None = None) -> None:
        """Find the classes of the used graphs, or load them. Do nothing if they would not fit.

        If every graph is a relabelling of one of the first few, `originals` gives their number.
        """
        if self.extraction.policy.random:
            return
        folder = cache_dir / "classes" / self.key() if cache_dir else None
        if folder and (arrays := intact_arrays(folder)):
            self._classes = Classes.from_arrays(arrays)
            return
        too_many = folder and folder.with_suffix(".too_many")
        if too_many and too_many.exists():
            return
        first = self.choose(self.used[: originals or None])
        sizes, room = self.measure(first), FOR_CLASSES * self.budget
        needed = (sizes.copies * self.class_bytes(sizes.degree)).sum()
        if needed > min(CACHE_LIMIT_BYTES, room):
            needed *= self.estimate_fraction(first, sizes)
        # Record the verdict, since the estimate takes seconds. A small budget inflates the
        # estimate, so its verdict is not recorded.
        if too_many and min(needed, room) > CACHE_LIMIT_BYTES:
            too_many.parent.mkdir(parents=True, exist_ok=True)
            too_many.touch()
        if needed > min(CACHE_LIMIT_BYTES, room):
            return

        def find() -> dict[str, np.ndarray]:
            if not originals:
                return self._classify(first, sizes, room).to_arrays()
            everything = self.choose(self.used)
            rounds = len(self.used) // originals
            return self._classify(everything, self.measure(everything), room, rounds).to_arrays()

        with suppress(_OverBudget):
            self._classes = Classes.from_arrays(cached_arrays(folder, find) if folder else find())

    def within_graphs(self) -> BagStore:
        """Return a store whose classes never span two graphs, and which starts no threads."""
        store = copy(self)
        store._apart, store._classes, store.threads = True, None, 1
        return store

    def shared(self, chosen: ChosenSubgraphs) -> BagArrays:
        """Return the classes of the subgraphs, for all layers."""
        tied_twice = self.reads.tie and len(np.unique(chosen.ids)) < len(chosen.ids)
        if self._classes is None or tied_twice or not self._is_used[chosen.ids].all():
            classes = self._classify(chosen, self.measure(chosen))
            return BagArrays(chosen.graphs.nodes, chosen.graphs.edges, classes)
        return self._take(self._classes, chosen)

    def unshared(self, chosen: ChosenSubgraphs, shared_depth: int = 0) -> BagArrays:
        """Return the subgraphs' copies, and their classes for the first `shared_depth` layers."""
        copies = self._extract(chosen, chosen.slots)
        arrays = BagArrays(chosen.graphs.nodes, chosen.graphs.edges, copies=copies)
        if not shared_depth:
            return arrays
        classifier = Classifier(chosen.graphs, self.reads, shared_depth, self._apart)
        chunk, copy_class = classifier.classify(copies)
        return replace(arrays, classes=chunk.classes(), copy_class=copy_class)

    def class_bytes(self, degree: np.ndarray) -> np.ndarray:
        """Return the bytes that one class at each depth takes, its colour included."""
        return self.depth * (28 + degree * (12 if self.reads.edges else 8))

    def work_bytes(self, sizes: Sizes) -> np.ndarray:
        """Return the bytes that are needed to find the classes of each slot."""
        each = COPY_BYTES + ENTRY_BYTES * sizes.degree + self.class_bytes(sizes.degree)
        return sizes.copies * each

    def estimate_fraction(self, chosen: ChosenSubgraphs, sizes: Sizes) -> float:
        """Estimate the ratio of a layer's classes to its copies, from a few chunks."""
        parts, weights = self._parts(sizes), self.work_bytes(sizes)
        probes = parts[len(parts) // 16 :: -(-len(parts) // 8)]

        def fraction(chunk: ColouredChunk, part: slice) -> float:
            return np.mean([len(t.own) for t in chunk.tables[:-1]]) / sizes.copies[part].sum()

        found = self._classify_chunks(chosen, sizes, probes, fraction)
        return float(np.average(found, weights=[weights[part].sum() for part in probes]))

    def _slot_starts(self) -> np.ndarray:
        """Return where each graph's subgraphs start among those of all used graphs."""
        if self._slot_ptr is None:
            self._slot_ptr = ragged.pointers(self.counts() * self._is_used)
        return self._slot_ptr

    def _numbers(self, chosen: ChosenSubgraphs, slots: Slots) -> np.ndarray:
        """Return the slots' numbers among the subgraphs of all used graphs."""
        return self._slot_starts()[chosen.ids[slots.graph]] + slots.number

    def _extract(self, chosen: ChosenSubgraphs, slots: Slots) -> Copies:
        if chosen.cut_out or self.extraction.policy.random or not self._is_used[chosen.ids].all():
            return self.extraction.extract(chosen.whole, slots, chosen.seed)
        if self._resistances is None:
            count, room = self._slot_starts()[-1], FOR_RESISTANCES * self.budget
            self._resistances = ResistanceCache(self.extraction, count, room)
        numbers = self._numbers(chosen, slots)
        return self._resistances.extract(chosen.whole, slots, chosen.seed, numbers)

    def _take(self, every: Classes, chosen: ChosenSubgraphs) -> BagArrays:
        classes = every.take(self._numbers(chosen, chosen.slots))
        graphs = self._used_graphs
        if self.reads.tie == Tie.NONE:
            nodes, node = graphs.nodes.take(classes.node), np.arange(len(classes.node))
        else:
            _, originals = ragged.gather(graphs.node_ptr, self.used.searchsorted(chosen.ids))
            present, ranks = subset_of(originals, graphs.node_ptr[-1])
            numbers = np.empty_like(ranks)
            numbers[ranks] = np.arange(len(ranks))
            nodes, node = chosen.graphs.nodes, looked_up(numbers, ranks_in(present, classes.node))
        edges, layers = graphs.edges.take(NO_INDEX), classes.layers
        if self.reads.edges:  # every layer has the kinds of edge that the first has
            kinds, _ = subset_of(layers[0].edge, layers[0].edge.max(initial=0) + np.int64(1))
            edges = graphs.edges.take(kinds.members)
            layers = tuple(table._replace(edge=ranks_in(kinds, table.edge)) for table in layers)
        return BagArrays(nodes, edges, replace(classes, node=node, layers=layers))

    def _classify(
        self, chosen: ChosenSubgraphs, sizes: Sizes, room: float = math.inf, rounds: int = 1
    ) -> Classes:
        """Find the subgraphs' classes, or raise `_OverBudget` if they exceed `room` bytes.

        The chunks are merged after each of `rounds` rounds, so that duplicate classes do not pile
        up.
        """
        parts = self._parts(sizes)
        step = max(-(-len(parts) // rounds), self.threads)
        found: list[ColouredChunk] = []
        held: list[int] = []

        def keep(chunk: ColouredChunk, part: slice) -> ColouredChunk:
            held.append(_bytes_of(chunk.classes()))
            if sum(held) > room:
                raise _OverBudget
            return chunk

        for start in range(0, len(parts), step):
            new = self._classify_chunks(chosen, sizes, parts[start : start + step], keep)
            found = [merge(found + new)]
            held[:] = [_bytes_of(found[0].classes())]
        return found[0].classes()

    def _parts(self, sizes: Sizes) -> list[slice]:
        """Cut the slots into chunks of about equally many copies, or fewer in dense graphs."""
        work, limit = self.work_bytes(sizes), min(FOR_CHUNKS * self.budget, LARGEST_CHUNK_BYTES)
        return [
            slice(part.start + inner.start, part.start + inner.stop)
            for part in _chunks(sizes.copies)
            for inner in chunks(work[part], limit)
        ]

    def _classify_chunks(
        self,
        chosen: ChosenSubgraphs,
        sizes: Sizes,
        parts: list[slice],
        keep: Callable[[ColouredChunk, slice], T],
    ) -> list[T]:
        classifier = Classifier(chosen.graphs, self.reads, self.depth, self._apart)

        def classify(part: slice) -> T:
            copies = self._extract(chosen, chosen.slots[part])
            return keep(classifier.classify(copies)[0], part)

        largest = max(self.work_bytes(sizes.of(part)).sum() for part in parts)
        threads = int(np.clip(FOR_CHUNKS * self.budget / largest, 1, self.threads))
        work = with_progress(classify, "Finding the copies' classes", len(chosen.slots))
        return in_parallel(work, parts, threads)

    def key(self) -> str:
        """Return a hash of everything that determines the classes."""
        extraction, reads = self.extraction, self.reads
        settings: tuple[object, ...] = (
            (CACHE_VERSION, self.graphs.fingerprint, extraction.policy, extraction.aligned),
            (extraction.order, sorted(extraction.labels), reads.edges, reads.tie.name, self.depth),
        )
        if len(self.used) < len(self.graphs):
            settings += (digest(self.used),)
        if self.graphs.as_read:  # they are the first columns of those that the fingerprint covers
            settings += tuple(features.columns for features in self.graphs.as_read)
        if not type(extraction.policy).__module__.startswith("ngnn."):
            self._sample_hash = self._sample_hash or self._hash_sample()
            settings += (self._sample_hash,)
        return hashlib.sha256(repr(settings).encode()).hexdigest()[:32]

    def _hash_sample(self) -> str:
        """Hash a few subgraphs, to reveal changes in a file that a user's policy reads."""
        policy, picked = self.extraction.policy, self.graphs.picked
        whole = Copies.of(self.graphs.take(self.used[_spaced(len(self.used), PROBED_GRAPHS)]))
        slots = Slots.of(counts := policy.count(whole))
        slots = slots[_spaced(len(slots), PROBED_SUBGRAPHS)]
        found = policy.select(whole, slots.graph, slots.number)
        roots = NO_INDEX if picked is None else picked
        marked = NO_INDEX if found.marked is None else found.marked
        return digest(counts, found.ptr, found.members, found.cuts, roots, marked)


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most), dtype=int)


def digest(*arrays: np.ndarray) -> str:
    return " ".join(hashlib.sha256(array.tobytes()).hexdigest() for array in arrays)


def _chunks(sizes: np.ndarray) -> list[slice]:
    """Cut into chunks that balance two gains: small ones fit the CPU's cache, and large ones repeat
    fewer classes."""
    return chunks(sizes, np.clip(sizes.sum() / 256, 2**16, 2**21))


def _bytes_of(classes: Classes) -> int:
    return sum(array.nbytes for table in (*classes.layers, classes.subgraphs) for array in table)
