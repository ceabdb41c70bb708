"""Estimating the memory that subgraphs take in a step, and cutting them into pieces that fit."""

import heapq
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ngnn import ragged
from ngnn.bags import Reads
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import chunks
from ngnn.bags.store import BagArrays, BagStore, ChosenSubgraphs, Sizes
from ngnn.batch.builder import ALL_READ, Unread
from ngnn.batch.memory import Footprint
from ngnn.batch.writer import Placement

MOST_COPIES = 2**31
"""The most copies that the bag of one graph may have."""
BATCHES_TRIED = 8
"""How many of the largest batches, or pieces, are checked against the budget in advance."""
INDEX_COPIES = 3
"""A step holds each neighbour list three times: as an array, as a tensor, and transposed."""


@dataclass(frozen=True)
class Needs:
    """Holds everything that batching needs to know about a model."""

    reads: Reads
    depth: int
    shared_layers: int | None
    """The number of layers that may run on classes, or None if all may."""
    shared_in_training: int | None
    """The number of layers that may run on classes in training, where dropout ends sharing."""
    independent: bool
    """True if subgraphs do not read each other, so that a piece may hold part of a graph's bag."""
    footprint: Footprint
    unread: Unread = ALL_READ


class Load(NamedTuple):
    """Holds the size, the rows and the bytes of each slot, assuming that no rows are shared."""

    sizes: Sizes
    rows: np.ndarray
    bytes: np.ndarray


@dataclass(frozen=True)
class Planner:
    """Estimates the memory of a step, and cuts a batch into pieces that fit the budget."""

    store: BagStore
    needs: Needs
    place: Placement
    budget: float
    piece_size: int | None

    def size_of(self, arrays: BagArrays, training: bool) -> tuple[float, float]:
        """Return the mean rows of a layer, and the bytes of a step, for known classes."""
        assert arrays.classes is not None
        tables = arrays.classes.layers
        rows, entries = sum(len(t.own) for t in tables), sum(len(t.source) for t in tables)
        each = self.row_bytes(np.array(entries / rows), training)
        return rows / len(tables), float(rows / len(tables) * each)

    def row_bytes(self, degree: np.ndarray, training: bool) -> np.ndarray:
        indices = self.store.class_bytes(INDEX_COPIES * degree)
        return self.needs.footprint.row_bytes(self.place, degree, training) + indices

    def load(self, chosen: ChosenSubgraphs, training: bool) -> Load:
        sizes, footprint = self.store.measure(chosen), self.needs.footprint
        rows = sizes.copies
        if footprint.own_rows:
            rows = footprint.own_rows.of_graphs(chosen.whole)[chosen.slots.graph]
        elif footprint.per_pair:
            rows = rows * self.store.extraction.nodes(chosen.whole, chosen.slots)
        return Load(sizes, rows, rows * self.row_bytes(sizes.degree, training))

    def bounds(self, training: bool) -> np.ndarray:
        """Return an upper bound on each graph's bytes, without searching for its subgraphs."""
        store, footprint = self.store, self.needs.footprint
        nodes = store.graphs.num_nodes.astype(float)
        copies = nodes * store.counts().astype(float) ** store.extraction.order
        rows = copies * nodes if footprint.per_pair else copies
        if footprint.own_rows:
            rows = footprint.own_rows.of_graphs(Copies.of(store.graphs)) * store.counts()
        work = store.work_bytes(Sizes(copies, store.densest))
        return np.maximum(rows * self.row_bytes(store.densest, training), work)

    def plan(
        self, chosen: ChosenSubgraphs, load: Load, training: bool, depth: int | None
    ) -> tuple[list[slice], float]:
        """Return the slots of each piece, and the bytes of the largest piece.

        The bytes are infinite if a graph has more than `MOST_COPIES` copies.
        """
        graph, whole = chosen.slots.graph, [slice(0, len(chosen.slots))]
        if np.bincount(graph, load.sizes.copies).max() > MOST_COPIES:
            return whole, np.inf
        if (one_slot := self.store.work_bytes(load.sizes).max()) > self.store.budget:
            return whole, max(one_slot, load.bytes.max())
        # Pieces are cut between subgraphs if those are independent, and otherwise between graphs.
        unit = np.arange(len(graph)) if self.needs.independent else graph
        ptr, unit_bytes = ragged.pointers(np.bincount(unit)), np.bincount(unit, load.bytes)

        def needed(part: slice) -> float:
            unshared = load.bytes[part].sum()
            if depth is not None or unshared <= self.budget:
                return unshared
            piece = replace(chosen, slots=chosen.slots[part])
            return unshared * self.store.estimate_fraction(piece, load.sizes.of(part))

        divisible = len(unit_bytes) > 1 and (self.needs.footprint.separable or not training)
        if training and self.piece_size:
            runs = chunks(np.bincount(unit, load.sizes.copies), self.piece_size)
        elif (size := needed(whole[0])) <= self.budget or not divisible:
            return whole, size
        else:
            runs = runs_within(unit_bytes, self.budget)
        parts = [slice(ptr[run.start], ptr[run.stop]) for run in runs]
        largest = heapq.nlargest(BATCHES_TRIED, parts, lambda part: load.bytes[part].sum())
        return parts, max(map(needed, largest))


def runs_within(sizes: np.ndarray, limit: float) -> list[slice]:
    """Cut items into consecutive runs whose sizes add up to at most `limit`.

    An item that exceeds the limit by itself gets a run of its own.
    """
    runs = []
    for run in chunks(sizes, max(limit - sizes.max(), limit / 8)):
        last = run.stop - 1
        spills = last > run.start and sizes[run].sum() > limit
        runs += [slice(run.start, last), slice(last, run.stop)] if spills else [run]
    return runs
