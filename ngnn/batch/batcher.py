"""From graph numbers to the bag that a model asks for, within a budget of memory."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from ngnn.bags import Reads, Tie
from ngnn.bags.extraction import Extraction
from ngnn.bags.store import BagArrays, BagStore, ChosenSubgraphs
from ngnn.batch import packs, refusals, transfer
from ngnn.batch.builder import BagBuilder, BatchBuilder
from ngnn.batch.collation import PackedBatch
from ngnn.batch.memory import Growth, budget, more_memory
from ngnn.batch.packing import Layout, Unpackable
from ngnn.batch.packs import Packs
from ngnn.batch.pieces import Pieces
from ngnn.batch.planning import BATCHES_TRIED, Load, Needs, Planner, runs_within
from ngnn.batch.writer import Placement, Writer
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.ops import Bag

SAMPLED_GRAPHS, SAMPLED_COPIES = 64, 300_000
MOST_FURTHER_ROWS = 1.15
"""Building a batch takes up to about this share of a CPU's step."""
MOST_BYTES_ON_A_CPU = 2.5 * 2**30


class Batcher:
    """An example is what gets a prediction, and an item what `train.batch_size` counts.

    Here both are graphs.
    """

    item_of: np.ndarray | None = None
    """The item of each example, if they differ."""
    packs: Packs | None = None
    """If it has these, it collates their graphs' batches on the device, and builds none."""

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
        self.budget = budget(memory_gb, place.device)
        extraction = replace(extraction, labels=needs.reads.labels)
        on_host = self.budget if place.device.type == "cpu" else budget(None, torch.device("cpu"))
        threads = torch.get_num_threads()
        self.store = BagStore(graphs, extraction, needs.reads, needs.depth, threads, on_host)
        self.name_of: Callable[[int], str] = "Graph {}".format
        """What a refusal calls a graph."""
        self._vetted: set[bool] = set()
        self._growth = Growth(on_host)

    @property
    def planner(self) -> Planner:
        return Planner(self.store, self.needs, self.place, self.budget, self.piece_size)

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

    def packed(self, ids: np.ndarray, cache_dir: Path | None) -> Batcher:
        """Return a batcher with the packs of these graphs, or raise `Unpackable`.

        The packs share rows as far as training can, and serve for evaluation too.
        """
        if self.sample < 1 or self.store.extraction.policy.random:
            raise Unpackable("the subgraphs are drawn anew for every step")
        if self.piece_size:
            raise Unpackable("engine.piece_size cuts each batch into pieces")
        self._vet(training=False)
        store, reads, depth = self.store.within_graphs(), self.needs.reads, self._shared_depth(True)
        build = partial(self._layout, apart=True)

        def copies(ids: np.ndarray) -> np.ndarray:
            sizes = store.measure(chosen := store.choose(ids))
            if depth is not None and (
                np.bincount(chosen.slots.graph, store.work_bytes(sizes)).max() > store.budget
            ):
                raise Unpackable("the copies of a single graph do not fit in memory")
            return np.bincount(chosen.slots.graph, sizes.copies)

        views = [getattr(view, "__name__", view) for view in (*reads.views, *reads.block_views)]
        extras = [
            each for each in (store.graphs.descriptors, store.graphs.picked) if each is not None
        ]
        key = store.key(), depth, views, *map(packs.digest, extras)
        cache = (cache_dir, key) if cache_dir else None
        batcher = copy(self)
        batcher.packs = packs.load(
            build, copies, np.unique(ids), len(store.graphs), self.place, cache
        )
        return batcher

    @cached_property
    def packs_suit_a_cpu(self) -> bool:
        """Whether packs would save a CPU time. It is judged on a fixed sample of the graphs.

        They spare it the building of batches, but lose the rows that graphs have in common. They
        also share no more rows in evaluation than in training, and a layer with views of its own
        may work on each kind of edge, which packs repeat for every graph.
        """
        store, depth = self.store, self._shared_depth(training=True)
        drawn = self.sample < 1 or store.extraction.policy.random or self.piece_size
        if drawn or self.needs.reads.block_views or depth != self._shared_depth(training=False):
            return False
        self._vet(training=False)
        ids = np.random.RandomState(0).permutation(store.used)[:SAMPLED_GRAPHS]
        copies = np.bincount((chosen := store.choose(ids)).slots.graph, store.sizes(chosen))
        if not len(ids := ids[copies.cumsum() <= SAMPLED_COPIES]):
            return False
        apart, together = (self._layout(ids, apart) for apart in (True, False))
        rows = [
            sum(each.dims[i] for i in each.layer_rows(self.needs.depth))
            for each in (apart, together)
        ]
        values = sum(field.array.size for field in apart.fields) / len(ids) * len(store.used)
        return rows[0] <= MOST_FURTHER_ROWS * rows[1] and 2 * values <= MOST_BYTES_ON_A_CPU

    def _layout(self, ids: np.ndarray, apart: bool) -> Layout:
        """Build a training batch with all its weights. With `apart`, graphs share no row."""
        store = self.store.within_graphs() if apart else self.store
        chosen, depth = store.choose(ids), self._shared_depth(training=True)
        arrays = store.shared(chosen) if depth is None else store.unshared(chosen, depth)
        writer = Writer(self.place, padded=True, apart=apart)
        bag = BagBuilder(chosen, self.needs.reads, writer, arrays, self.needs.unread).bag()
        return Layout.of(bag, writer)

    def parts(self, ids: np.ndarray) -> list[np.ndarray]:
        """Cut an evaluation batch of packed graphs into batches that fit the budget."""
        if not self.packs or self.collates(ids, training=False):
            return [ids]
        return [ids[run] for run in runs_within(self._packed_bytes[False][ids], self.budget)]

    def collates(self, ids: np.ndarray, training: bool) -> bool:
        """Return whether this batch comes from the packs."""
        if not (self.packs and self.packs.has(ids)):
            return False
        return self._packed_bytes[training][ids].sum() <= self.budget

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
        self._growth.curb()
        if self.packs and share and not writer and self.collates(ids, training):
            return PackedBatch.of(self.packs, np.asarray(ids)).collate()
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
        if self.planner.bounds(training=True).max() * batch_size <= self.budget:
            return
        every = self.store.choose(np.arange(len(self.store.graphs)))
        sizes = np.bincount(every.slots.graph, self.planner.load(every, training=True).bytes)
        for ids in heapq.nlargest(BATCHES_TRIED, batches, lambda ids: sizes[ids].sum()):
            chosen, depth = self.store.choose(ids, self.sample), self._shared_depth(training=True)
            if not self._cached(chosen, True, depth):
                self._cut(chosen, True, depth)

    def too_large(self, share: bool = True) -> dict[int, str]:
        """The graphs that cannot be evaluated even alone, each with the reason."""
        depth, reasons = self._shared_depth(training=False) if share else 0, {}
        for graph in np.flatnonzero(self.planner.bounds(training=False) > self.budget):
            chosen = self.store.choose(np.array([graph]), self.sample)
            load = self.planner.load(chosen, training=False)
            if (needed := self.planner.plan(chosen, load, False, depth)[1]) > self.budget:
                _, problem = refusals.heaviest(self.planner, chosen, load, needed)
                reasons[int(graph)] = f"The graph {problem}."
                if np.isfinite(needed):
                    reasons[int(graph)] += f" To go on: {more_memory(needed, self.place.device)}."
        return reasons

    def size(self, ids: np.ndarray, training: bool) -> tuple[float, float]:
        """The rows that a layer computes for these graphs in one pass, and the bytes of a step."""
        chosen = self.choose(ids)
        if self._shared_depth(training) is None and self.store.can_take(chosen):
            return self.planner.size_of(self.store.shared(chosen), training)
        load = self.planner.load(chosen, training)
        return float(load.rows.sum()), float(load.bytes.sum())

    @cached_property
    def _packed_bytes(self) -> dict[bool, np.ndarray]:
        """The bytes that each packed graph takes in a step: in evaluation, and in training."""
        assert self.packs is not None
        graphs, footprint = self.store.graphs, self.needs.footprint
        if footprint.own_rows or footprint.per_pair:
            chosen = self.store.choose(np.arange(len(graphs)))
            rows = np.bincount(chosen.slots.graph, self.planner.load(chosen, False).rows)
        else:
            layers = self.packs.layout.layer_rows(self.needs.depth)
            rows = self.packs.lengths[:-1, layers].mean(axis=1)
        degree = np.diff(graphs.edge_ptr[graphs.node_ptr]) / graphs.num_nodes
        return {mode: rows * self.planner.row_bytes(degree, mode) for mode in (False, True)}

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
        return arrays if self.planner.size_of(arrays, training)[1] <= self.budget else None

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
        load = self.planner.load(chosen, training)
        parts, needed = self.planner.plan(chosen, load, training, depth)
        if needed > self.budget:
            raise self._refusal(chosen, load, needed, training, depth)
        return parts, load.rows

    def _refusal(
        self, chosen: ChosenSubgraphs, load: Load, needed: float, training: bool, depth: int | None
    ) -> UserError:
        worst, problem = refusals.heaviest(self.planner, chosen, load, needed)
        advice = refusals.remedies(self.planner, chosen, load, worst, needed, training, depth)
        name = self.name_of(int(chosen.ids[worst]))
        return UserError(f"{name} {problem}. To go on: {'; '.join(advice)}; or leave it out.")

    def _vet(self, training: bool) -> None:
        """Try the plan on the largest graphs once, so that a refusal does not come hours later."""
        if training in self._vetted:
            return
        for largest in sorted({self.item_sizes.argmax(), self.planner.bounds(training).argmax()}):
            chosen = self.store.choose(np.array([largest]), self.sample)
            self._cut(chosen, training, self._shared_depth(training))
        self._vetted.add(training)
