"""From graph numbers to the bag that a model asks for, within a budget of memory."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ngnn import ragged
from ngnn.bags import Reads, Tie
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction, chunks
from ngnn.bags.store import BagArrays, BagStore, ChosenSubgraphs, Sizes
from ngnn.batch import refusals, transfer
from ngnn.batch.builder import ALL_READ, BagBuilder, BatchBuilder, Unread
from ngnn.batch.memory import Footprint, budget, more_memory
from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement, Writer
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.ops import Bag

MOST_COPIES = 2**31
"""In the bag of one graph."""
BATCHES_TRIED = 8
"""Of a run's training batches, this many of the largest are planned beforehand."""
INDEX_COPIES = 3
"""A step holds a class's neighbours as taken, as written and transposed."""


@dataclass(frozen=True)
class Needs:
    """All that batching knows of a model."""

    reads: Reads
    depth: int
    shared_layers: int | None
    shared_in_training: int | None
    """The layers that may run on classes; None for all."""
    independent: bool
    footprint: Footprint
    unread: Unread = ALL_READ


class _Load(NamedTuple):
    """Of each slot, if nothing were shared."""

    sizes: Sizes
    rows: np.ndarray
    bytes: np.ndarray


class Batcher:
    """An example is what gets a prediction, and an item what `train.batch_size` counts.

    Here both are graphs.
    """

    item_of: np.ndarray | None = None
    """The item of each example, if they differ."""

    def __init__(
        self,
        graphs: Graphs,
        extraction: Extraction,
        needs: Needs,
        place: Placement,
        *,
        sample: float = 1.0,
        votes: int = 5,
        share: bool = True,
        memory_gb: float | None = None,
        piece_size: int | None = None,
    ) -> None:
        self.needs, self.place, self.sample, self.piece_size = needs, place, sample, piece_size
        self.votes = votes if sample < 1 else 1
        self.shares = share and needs.reads.tie < Tie.COPY
        self._budget = budget(memory_gb, place.device)
        extraction = replace(extraction, labels=needs.reads.labels)
        on_host = self._budget if place.device.type == "cpu" else budget(None, torch.device("cpu"))
        threads = torch.get_num_threads()
        self.store = BagStore(graphs, extraction, needs.reads, needs.depth, threads, on_host)
        self.name_of: Callable[[int], str] = "Graph {}".format
        """What a refusal calls a graph."""
        self._vetted: set[bool] = set()

    @property
    def item_sizes(self) -> np.ndarray:
        """For each item, a number that grows with its cost."""
        return self.store.counts * self.store.graphs.num_nodes

    def examples_of(self, items: np.ndarray) -> np.ndarray:
        return items

    def examples_in(self, items: int) -> int:
        """About how many examples cost as much as so many items."""
        return items

    def choose(self, ids: np.ndarray, seed: int = 0) -> ChosenSubgraphs:
        """The subgraphs that these examples need."""
        return self.store.choose(ids, self.sample, seed)

    def within_copies(self, ids: np.ndarray, most: int) -> np.ndarray:
        """Some of the examples, and at least one."""
        chosen = self.store.choose(ids)
        copies = np.bincount(chosen.slots.graph, self.store.sizes(chosen))
        by_size = np.argsort(copies, kind="stable")
        return ids[by_size[: max((copies[by_size].cumsum() <= most).sum(), 1)]]

    def prepare(self, cache_dir: Path | None, originals: int | None = None) -> None:
        """Find all copy classes now, or load them, rather than for each batch."""
        self._vet(training=False)
        if self._shared_depth(training=False) is None:
            self.store.prepare(cache_dir, originals)

    def batch(
        self,
        ids: np.ndarray,
        training: bool,
        seed: int = 0,
        share: bool = True,
        writer: Writer | None = None,
    ) -> Bag | Pieces:
        """Without `share`, its rows are single copies, with all their groupings.

        A bag that goes to the caller's own `writer` stays on the host.
        """
        self._vet(training)
        chosen = self.choose(np.asarray(ids), seed)
        depth = self._shared_depth(training) if share else 0
        reads = self.needs.reads if share else self.needs.reads | Reads(tie=Tie.COPY)
        if cached := self._cached(chosen, training, depth):
            return self._bag(chosen, reads, depth, cached, writer)
        parts, rows = self._cut(chosen, training, depth)
        if len(parts) == 1:
            return self._bag(chosen, reads, depth, None, writer)
        pieces = [replace(chosen, slots=chosen.slots[part], examples=None) for part in parts]
        if not self.needs.independent:  # other graphs stay out of a piece's statistics
            pieces = [piece.trimmed() for piece in pieces]
        writer = Writer(self.place)
        outer = BatchBuilder(chosen, reads, writer).outer_fields()
        return Pieces(
            *transfer.send(outer, writer, self.place.device),
            pieces=[partial(self._bag, piece, reads, depth) for piece in pieces],
            shares=[float(rows[part].sum() / rows.sum()) for part in parts],
        )

    def require_room(self, batches: Iterable[np.ndarray], batch_size: int) -> None:
        """Refuse now, rather than hours into a run, if its largest training batches do not fit."""
        if self._bounds(training=True).max() * batch_size <= self._budget:
            return
        every = self.store.choose(np.arange(len(self.store.graphs)))
        sizes = np.bincount(every.slots.graph, self._load(every, training=True).bytes)
        for ids in heapq.nlargest(BATCHES_TRIED, batches, lambda ids: sizes[ids].sum()):
            chosen, depth = self.store.choose(ids, self.sample), self._shared_depth(training=True)
            if not self._cached(chosen, True, depth):
                self._cut(chosen, True, depth)

    def too_large(self, share: bool = True) -> dict[int, str]:
        """The graphs that cannot be evaluated even alone, each with the reason."""
        depth, reasons = self._shared_depth(training=False) if share else 0, {}
        for graph in np.flatnonzero(self._bounds(training=False) > self._budget):
            chosen = self.store.choose(np.array([graph]), self.sample)
            load = self._load(chosen, training=False)
            if (needed := self._plan(chosen, load, False, depth)[1]) > self._budget:
                reasons[int(graph)] = f"The graph {self._problem(chosen, load, needed)[1]}."
                if np.isfinite(needed):
                    reasons[int(graph)] += f" To go on: {more_memory(needed, self.place.device)}."
        return reasons

    def size(self, ids: np.ndarray, training: bool) -> tuple[float, float]:
        """The rows that a layer computes for these graphs in one pass, and the bytes of a step."""
        chosen = self.choose(ids)
        if self._shared_depth(training) is None and self.store.can_take(chosen):
            return self._size_of(self.store.shared(chosen), training)
        load = self._load(chosen, training)
        return float(load.rows.sum()), float(load.bytes.sum())

    def _size_of(self, arrays: BagArrays, training: bool) -> tuple[float, float]:
        assert arrays.classes is not None
        tables = arrays.classes.layers
        rows, entries = sum(len(t.own) for t in tables), sum(len(t.source) for t in tables)
        each = self._row_bytes(np.array(entries / rows), training)
        return rows / len(tables), float(rows / len(tables) * each)

    def _row_bytes(self, degree: np.ndarray, training: bool) -> np.ndarray:
        indices = self.store.class_bytes(INDEX_COPIES * degree)
        return self.needs.footprint.row_bytes(self.place, degree, training) + indices

    def _load(self, chosen: ChosenSubgraphs, training: bool) -> _Load:
        sizes, footprint = self.store.measure(chosen), self.needs.footprint
        rows = sizes.copies
        if footprint.own_rows:
            rows = footprint.own_rows.of_graphs(chosen.whole)[chosen.slots.graph]
        elif footprint.per_pair:
            rows = rows * self.store.extraction.nodes(chosen.whole, chosen.slots)
        return _Load(sizes, rows, rows * self._row_bytes(sizes.degree, training))

    def _bounds(self, training: bool) -> np.ndarray:
        """For each graph, its bytes at most, without a search of its subgraphs."""
        store, footprint = self.store, self.needs.footprint
        nodes = store.graphs.num_nodes.astype(float)
        copies = nodes * store.counts.astype(float) ** store.extraction.order
        rows = copies * nodes if footprint.per_pair else copies
        if footprint.own_rows:
            rows = footprint.own_rows.of_graphs(Copies.of(store.graphs)) * store.counts
        work = store.work_bytes(Sizes(copies, store.densest))
        return np.maximum(rows * self._row_bytes(store.densest, training), work)

    def _shared_depth(self, training: bool) -> int | None:
        """The number of layers that run on classes; None for all."""
        if not self.shares:
            return 0
        return (training and self.needs.shared_in_training) or self.needs.shared_layers

    def _cached(
        self, chosen: ChosenSubgraphs, training: bool, depth: int | None
    ) -> BagArrays | None:
        """The stored classes of the subgraphs, if they serve and fit in one pass."""
        if depth is not None or (training and self.piece_size) or not self.store.can_take(chosen):
            return None
        arrays = self.store.shared(chosen)
        return arrays if self._size_of(arrays, training)[1] <= self._budget else None

    def _bag(
        self,
        chosen: ChosenSubgraphs,
        reads: Reads,
        depth: int | None,
        arrays: BagArrays | None = None,
        writer: Writer | None = None,
    ) -> Bag:
        if arrays is None:
            arrays = (
                self.store.shared(chosen) if depth is None else self.store.unshared(chosen, depth)
            )
        if writer:
            return BagBuilder(chosen, reads, writer, arrays, self.needs.unread).bag()
        writer = Writer(self.place)
        bag = BagBuilder(chosen, reads, writer, arrays, self.needs.unread).bag()
        return transfer.send(bag, writer, self.place.device)

    def _cut(
        self, chosen: ChosenSubgraphs, training: bool, depth: int | None
    ) -> tuple[list[slice], np.ndarray]:
        """The slots of each piece, and the rows of each slot if nothing were shared."""
        load = self._load(chosen, training)
        parts, needed = self._plan(chosen, load, training, depth)
        if needed > self._budget:
            raise self._refusal(chosen, load, needed, training, depth)
        return parts, load.rows

    def _plan(
        self, chosen: ChosenSubgraphs, load: _Load, training: bool, depth: int | None
    ) -> tuple[list[slice], float]:
        """The slots of each piece, and the bytes of the largest: infinite past `MOST_COPIES`."""
        graph, whole = chosen.slots.graph, [slice(0, len(chosen.slots))]
        if np.bincount(graph, load.sizes.copies).max() > MOST_COPIES:
            return whole, np.inf
        if (one_slot := self.store.work_bytes(load.sizes).max()) > self.store.budget:
            return whole, max(one_slot, load.bytes.max())
        # A piece is a run of units: single subgraphs if these are independent, else graphs.
        unit = np.arange(len(graph)) if self.needs.independent else graph
        ptr, unit_bytes = ragged.pointers(np.bincount(unit)), np.bincount(unit, load.bytes)

        def needed(part: slice) -> float:
            unshared = load.bytes[part].sum()
            if depth is not None or unshared <= self._budget:
                return unshared
            piece = replace(chosen, slots=chosen.slots[part])
            return unshared * self.store.estimate_fraction(piece, load.sizes.of(part))

        divisible = len(unit_bytes) > 1 and (self.needs.footprint.separable or not training)
        if training and self.piece_size:
            runs = chunks(np.bincount(unit, load.sizes.copies), self.piece_size)
        elif (size := needed(whole[0])) <= self._budget or not divisible:
            return whole, size
        else:
            runs = _runs_within(unit_bytes, self._budget)
        parts = [slice(ptr[run.start], ptr[run.stop]) for run in runs]
        largest = heapq.nlargest(BATCHES_TRIED, parts, lambda part: load.bytes[part].sum())
        return parts, max(map(needed, largest))

    def _problem(self, chosen: ChosenSubgraphs, load: _Load, needed: float) -> tuple[int, str]:
        """The heaviest of the chosen graphs, and what to say of it."""
        worst = int(np.bincount(chosen.slots.graph, load.bytes).argmax())
        graph, copies = chosen.graphs.take(np.array([worst])), load.sizes.copies
        size = f"{graph.num_nodes[0]:,} nodes and {len(graph.neighbour) // 2:,} edges"
        if not (self.needs.footprint.own_rows or self.store.extraction.policy.plain):
            size += f", and a bag of about {copies[chosen.slots.graph == worst].sum():,.0f} copies"
        if np.isinf(needed):
            return worst, f"has {size}, which is past the limit of {MOST_COPIES:,}"
        return worst, f"has {size}, which {refusals.shortage(needed, self._budget)}"

    def _refusal(
        self, chosen: ChosenSubgraphs, load: _Load, needed: float, training: bool, depth: int | None
    ) -> UserError:
        worst, problem = self._problem(chosen, load, needed)
        own = chosen.slots.graph == worst
        alone, advice = replace(chosen, slots=chosen.slots[own]).trimmed(), []
        subgraphs_fit = load.bytes[own].max() <= self._budget
        if np.isfinite(needed):
            fits_alone = len(chosen.ids) > 1 and (
                self._plan(alone, self._load(alone, training), training, depth)[1] <= self._budget
            )
            if training and fits_alone and not self.piece_size:
                advice.append("lower train.batch_size")
            if training and (fits_alone or (self.needs.independent and subgraphs_fit)):
                unset = "set engine.piece_size, which gives each piece its own batch norm"
                advice.append("lower engine.piece_size" if self.piece_size else unset)
            advice.append(more_memory(needed, self.place.device))
        advice += refusals.smaller_bags(self.store.extraction, self.needs.footprint, subgraphs_fit)
        name = self.name_of(int(chosen.ids[worst]))
        return UserError(f"{name} {problem}. To go on: {'; '.join(advice)}; or leave it out.")

    def _vet(self, training: bool) -> None:
        """Try the plan on the largest graphs once, so that a refusal does not come hours later."""
        if training in self._vetted:
            return
        for largest in sorted({self.item_sizes.argmax(), self._bounds(training).argmax()}):
            chosen = self.store.choose(np.array([largest]), self.sample)
            self._cut(chosen, training, self._shared_depth(training))
        self._vetted.add(training)


def _runs_within(sizes: np.ndarray, limit: float) -> list[slice]:
    """Runs of items, of which only those that hold a single item can pass the limit."""
    runs = []
    for run in chunks(sizes, max(limit - sizes.max(), limit / 8)):
        last = run.stop - 1
        spills = last > run.start and sizes[run].sum() > limit
        runs += [slice(run.start, last), slice(last, run.stop)] if spills else [run]
    return runs
