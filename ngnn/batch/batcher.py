"""Builds the `Bag` that a model needs from the indices of some graphs, within a memory budget.

A pack is one graph's part of a batch, built in advance so that batches only need to be collated.
A piece is a part of a batch that is too large for one pass.
"""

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
from ngnn.bags.store import BagArrays, BagStore, ChosenSubgraphs, digest
from ngnn.batch import packs, refusals, transfer
from ngnn.batch.builder import BagBuilder, BatchBuilder
from ngnn.batch.collation import PackedBatch
from ngnn.batch.memory import HeapLimit, budget, more_memory
from ngnn.batch.packing import Layout, Unpackable
from ngnn.batch.packs import Packs
from ngnn.batch.pieces import Pieces
from ngnn.batch.planning import BATCHES_TRIED, Load, Needs, Planner, runs_within
from ngnn.batch.writer import Placement, Writer
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.ops import Bag

SAMPLED_GRAPHS, SAMPLED_COPIES = 64, 300_000
MOST_ROW_RATIO = 1.15
"""A CPU uses packs only if they multiply the rows by at most this factor. Building a batch, which
packs avoid, takes up to about 15% of a CPU's step."""
MOST_BYTES_ON_A_CPU = 2.5 * 2**30


class Batcher:
    """Builds the batches of a data set for one model.

    An example is what gets a prediction, and an item is what `train.batch_size` counts. Both are
    graphs here, but not always in `NodeBatcher`.

    Args:
        graphs: The data set.
        extraction: The policy, and the layout of its subgraphs.
        needs: What the model reads, and how much memory it takes.
        place: The model's device and precision.
        sample: The fraction of each bag's subgraphs that a pass uses.
        votes: The number of sampled bags that an evaluation uses, if `sample` is below 1.
        share: If false, each copy gets a row of its own.
        memory_gb: The memory budget of a step. By default it is most of the free memory.
        piece_size: If given, training batches are cut into pieces of about this many copies.
    """

    item_of: np.ndarray | None = None
    """The item of each example, or None if items and examples are the same."""
    packs: Packs | None = None
    """If set, batches of the packed graphs are collated on the device instead of being built."""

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
        """Gives the name of a graph for error messages."""
        self._checked_modes: set[bool] = set()
        """The values of `training` for which `_check_largest` has passed."""
        self._packs_suit: bool | None = None
        self._heap_limit = HeapLimit(on_host)

    @property
    def planner(self) -> Planner:
        return Planner(self.store, self.needs, self.place, self.budget, self.piece_size)

    @property
    def item_sizes(self) -> np.ndarray:
        """For each item, a number that grows with its cost."""
        return self.store.counts() * self.store.graphs.num_nodes

    def examples_of(self, items: np.ndarray) -> np.ndarray:
        """Return the examples that these items contain."""
        return items

    def examples_in(self, items: int) -> int:
        """Return about how many examples cost as much as the given number of items."""
        return items

    def choose(self, ids: np.ndarray, seed: int = 0) -> ChosenSubgraphs:
        """Return the subgraphs that these examples need."""
        return self.store.choose(ids, self.sample, seed)

    def within_copies(self, ids: np.ndarray, most: int) -> np.ndarray:
        """Return examples that have at most `most` copies in all, but at least one example."""
        chosen = self.store.choose(ids)
        copies = np.bincount(chosen.slots.graph, self.store.sizes(chosen))
        by_size = np.argsort(copies, kind="stable")
        return ids[by_size[: max((copies[by_size].cumsum() <= most).sum(), 1)]]

    def prepare(self, cache_dir: Path | None, originals: int | None = None) -> None:
        """Find or load the classes of all copies now, instead of finding them for each batch.

        If every graph is a relabelling of one of the first few, `originals` gives their number.
        """
        self._check_largest(training=False)
        if self._shared_depth(training=False) is None:
            self.store.prepare(cache_dir, originals)

    def packed(self, ids: np.ndarray, cache_dir: Path | None) -> Batcher:
        """Return a batcher with the packs of these graphs, or raise `Unpackable`.

        The packs share rows through as many layers as training allows, and evaluation uses them
        too.
        """
        if self.draws_bags:
            raise Unpackable("the subgraphs are drawn anew for every step")
        if self.piece_size:
            raise Unpackable("engine.piece_size cuts each batch into pieces")
        self._check_largest(training=False)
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
        extras = [a for a in (store.graphs.descriptors, store.graphs.picked) if a is not None]
        key = store.key(), depth, views, *map(digest, extras)
        cache = (cache_dir, key) if cache_dir else None
        batcher = copy(self)
        batcher.packs = packs.load(
            build, copies, np.unique(ids), len(store.graphs), self.place, cache
        )
        return batcher

    def packs_suit_a_cpu(self) -> bool:
        """Return whether packs would speed up training on a CPU, judging once by a fixed sample.

        Packs save the time of building batches, but different graphs no longer share rows. They are
        not used if evaluation could share more layers than training. Nor are they used with block
        views, which may do work for each kind of edge, since packs repeat the kinds for every
        graph.
        """
        if self._packs_suit is None:
            self._packs_suit = self._judge_packs_on_sample()
        return self._packs_suit

    def _judge_packs_on_sample(self) -> bool:
        store, depth = self.store, self._shared_depth(training=True)
        drawn = self.draws_bags or self.piece_size
        if drawn or self.needs.reads.block_views or depth != self._shared_depth(training=False):
            return False
        self._check_largest(training=False)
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
        # A packed value takes about two bytes.
        return rows[0] <= MOST_ROW_RATIO * rows[1] and 2 * values <= MOST_BYTES_ON_A_CPU

    @property
    def draws_bags(self) -> bool:
        """True if the subgraphs are drawn at random for each batch."""
        return self.sample < 1 or self.store.extraction.policy.random

    def _layout(self, ids: np.ndarray, apart: bool) -> Layout:
        """Build a training batch with explicit row weights. With `apart`, graphs share no row."""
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
        """Return the batch of the examples `ids`, on the model's device.

        Args:
            ids: The examples.
            training: Whether the batch is for training, where dropout ends the sharing of rows.
            seed: The seed for sampled or random subgraphs.
            share: If false, each row is a single copy, and all groupings are built.
            writer: If given, a `Bag` is written to it and stays on the host.

        Returns:
            A `Bag`, or `Pieces` if the batch is too large for one pass.
        """
        self._heap_limit.enforce()
        if self.packs and share and not writer and self.collates(ids, training):
            return PackedBatch.of(self.packs, np.asarray(ids)).collate()
        self._check_largest(training)
        chosen = self.choose(np.asarray(ids), seed)
        depth = self._shared_depth(training) if share else 0
        reads = self.needs.reads if share else self.needs.reads | Reads(tie=Tie.COPY)
        if cached := self._prepared_classes(chosen, training, depth):
            return self._bag(chosen, reads, depth, cached, writer)
        parts, rows = self._plan_pieces(chosen, training, depth)
        if len(parts) == 1:
            return self._bag(chosen, reads, depth, None, writer)
        pieces = [replace(chosen, slots=chosen.slots[part], examples=None) for part in parts]
        if not self.needs.independent:  # keep other graphs out of a piece's batch norm
            pieces = [piece.trimmed() for piece in pieces]
        writer = Writer(self.place)
        outer = BatchBuilder(chosen, reads, writer).outer_fields()
        return Pieces(
            *transfer.send(outer, writer, self.place.device),
            pieces=[partial(self._bag, piece, reads, depth) for piece in pieces],
            weights=[float(rows[part].sum() / rows.sum()) for part in parts],
        )

    def require_room(self, batches: Iterable[np.ndarray], batch_size: int) -> None:
        """Raise an error now, not hours into a run, if the largest training batches do not fit."""
        if self.planner.bounds(training=True).max() * batch_size <= self.budget:
            return
        every = self.store.choose(np.arange(len(self.store.graphs)))
        sizes = np.bincount(every.slots.graph, self.planner.load(every, training=True).bytes)
        for ids in heapq.nlargest(BATCHES_TRIED, batches, lambda ids: sizes[ids].sum()):
            chosen, depth = self.store.choose(ids, self.sample), self._shared_depth(training=True)
            if not self._prepared_classes(chosen, True, depth):
                self._plan_pieces(chosen, True, depth)

    def too_large(self, share: bool = True) -> dict[int, str]:
        """Return the graphs that are too large to evaluate even alone, each with the reason."""
        depth, reasons = self._shared_depth(training=False) if share else 0, {}
        for graph in np.flatnonzero(self.planner.bounds(training=False) > self.budget):
            chosen = self.store.choose(np.array([graph]), self.sample)
            load = self.planner.load(chosen, training=False)
            if (needed := self.planner.plan(chosen, load, False, depth)[1]) > self.budget:
                _, problem = refusals.heaviest(self.planner, chosen, load, needed)
                reasons[int(graph)] = f"The graph {problem}."
                if np.isfinite(needed):
                    reasons[int(graph)] += f" To fit it, {more_memory(needed, self.place.device)}."
        return reasons

    def size(self, ids: np.ndarray, training: bool) -> tuple[float, float]:
        """Return the rows that a layer computes for these graphs, and the bytes of a step."""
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
        """Return the number of layers that run on classes, or None if all do."""
        if not self.shares:
            return 0
        return (training and self.needs.shared_in_training) or self.needs.shared_layers

    def _prepared_classes(
        self, chosen: ChosenSubgraphs, training: bool, depth: int | None
    ) -> BagArrays | None:
        """Return the subgraphs' prepared classes, if they can be used and fit in one pass."""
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
        used = writer or Writer(self.place)
        bag = BagBuilder(chosen, reads, used, arrays, self.needs.unread).bag()
        return bag if writer else transfer.send(bag, used, self.place.device)

    def _plan_pieces(
        self, chosen: ChosenSubgraphs, training: bool, depth: int | None
    ) -> tuple[list[slice], np.ndarray]:
        """Return the slots of each piece, and the unshared rows of each slot.

        Raise a `UserError` if some piece exceeds the budget.
        """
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
        return UserError(f"{name} {problem}. To fit it: {'; '.join(advice)}; or leave it out.")

    def _check_largest(self, training: bool) -> None:
        """Check once that the largest graphs fit, so that the error does not come hours later."""
        if training in self._checked_modes:
            return
        for largest in sorted({self.item_sizes.argmax(), self.planner.bounds(training).argmax()}):
            chosen = self.store.choose(np.array([largest]), self.sample)
            self._plan_pieces(chosen, training, self._shared_depth(training))
        self._checked_modes.add(training)
