"""From graph numbers to the bag that a model asks for, within a budget of memory."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from ngnn import ragged
from ngnn.bags import Reads, Tie
from ngnn.bags.extraction import Extraction, chunks
from ngnn.bags.store import BagArrays, BagStore, ChosenSubgraphs
from ngnn.batch import transfer
from ngnn.batch.builder import ALL_READ, BagBuilder, BatchBuilder, Unread
from ngnn.batch.memory import GB, Footprint, budget
from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement, Writer
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.ops import Bag

MOST_COPIES = 2**31
"""In the bag of one graph."""
BATCHES_TRIED = 8
"""Of a run's training batches, this many with the most copies are planned beforehand."""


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


class Batcher:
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
        self.store = BagStore(graphs, extraction, needs.reads, needs.depth, torch.get_num_threads())
        self._vetted: set[bool] = set()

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
        chosen = self.store.choose(np.asarray(ids), self.sample, seed)
        depth = self._shared_depth(training) if share else 0
        reads = self.needs.reads if share else self.needs.reads | Reads(tie=Tie.COPY)
        if cached := self._cached(chosen, training, depth):
            return self._bag(chosen, reads, depth, cached, writer)
        parts, rows = self._cut(chosen, training, depth)
        if len(parts) == 1:
            return self._bag(chosen, reads, depth, None, writer)
        pieces = [replace(chosen, slots=chosen.slots[part]) for part in parts]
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
        graphs, depth = self.store.graphs, self._shared_depth(training=True)
        whole_graphs = self.store.counts * graphs.num_nodes.astype(float)
        bound = whole_graphs.max() ** self.store.extraction.order * batch_size
        bound *= graphs.num_nodes.max() if self.needs.footprint.per_pair else 1
        densest = (np.diff(graphs.edge_ptr[graphs.node_ptr]) / graphs.num_nodes).argmax(
            keepdims=True
        )
        fits = bound <= self._most_rows(self.store.choose(densest), training=True)
        if fits and not self.needs.footprint.own_rows:
            return
        for ids in heapq.nlargest(BATCHES_TRIED, batches, lambda ids: self._rows[ids].sum()):
            chosen = self.store.choose(ids, self.sample)
            if not self._cached(chosen, True, depth):
                self._cut(chosen, True, depth)

    def size(self, ids: np.ndarray, training: bool) -> tuple[float, float]:
        """The rows that a layer computes for these graphs in one pass, and the bytes of a step."""
        chosen = self.store.choose(ids, self.sample)
        shared = self.store.prepared and self._shared_depth(training) is None
        classes = self.store.shared(chosen).classes if shared else None
        rows = float(np.mean(classes.num_rows[1:]) if classes else self._sizes(chosen)[1].sum())
        return rows, rows * self._budget / self._most_rows(chosen, training)

    @cached_property
    def _rows(self) -> np.ndarray:
        """For each graph, its rows if nothing were shared."""
        every = self.store.choose(np.arange(len(self.store.graphs)))
        return np.bincount(every.slots.graph, self._sizes(every)[1])

    def _sizes(self, chosen: ChosenSubgraphs) -> tuple[np.ndarray, np.ndarray]:
        """The copies of each slot, and its rows if nothing were shared."""
        copies = self.store.sizes(chosen)
        if own := self.needs.footprint.own_rows:
            return copies, own.of_graphs(chosen.whole)[chosen.slots.graph]
        if not self.needs.footprint.per_pair:
            return copies, copies
        return copies, copies * self.store.extraction.nodes(chosen.whole, chosen.slots)

    def _shared_depth(self, training: bool) -> int | None:
        """The number of layers that run on classes; None for all."""
        if not self.shares:
            return 0
        return (training and self.needs.shared_in_training) or self.needs.shared_layers

    def _cached(
        self, chosen: ChosenSubgraphs, training: bool, depth: int | None
    ) -> BagArrays | None:
        """The stored classes of the subgraphs, if they serve and fit in one pass."""
        if depth is not None or not self.store.prepared or (training and self.piece_size):
            return None
        arrays = self.store.shared(chosen)
        assert arrays.classes is not None
        rows = arrays.classes.num_rows[1:]
        return arrays if sum(rows) / len(rows) <= self._most_rows(chosen, training) else None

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

    def _most_rows(self, chosen: ChosenSubgraphs, training: bool) -> float:
        degree = len(chosen.graphs.neighbour) / chosen.graphs.node_ptr[-1]
        row_bytes = self.needs.footprint.row_bytes(self.place, degree, training)
        return self._budget / (row_bytes + self.store.class_bytes(chosen.graphs))

    def _cut(
        self, chosen: ChosenSubgraphs, training: bool, depth: int | None
    ) -> tuple[list[slice], np.ndarray]:
        """The slots of each piece, and the rows of each slot if nothing were shared."""
        copies, rows = self._sizes(chosen)
        per_graph = np.bincount(chosen.slots.graph, copies)
        if per_graph.max() > MOST_COPIES:
            raise self._refusal(chosen, copies, f"is past the limit of {MOST_COPIES:,}")
        most = self._most_rows(chosen, training)

        def fits(part: slice) -> bool:
            if depth is None:
                piece = replace(chosen, slots=chosen.slots[part])
                return self.store.estimate_rows(piece, rows[part], most) <= most
            return rows[part].sum() <= most

        def split(weights: np.ndarray, limit: float) -> list[slice]:
            if self.needs.independent:
                return chunks(weights, limit)
            ptr = ragged.pointers(np.bincount(chosen.slots.graph))
            runs = chunks(np.bincount(chosen.slots.graph, weights), limit)
            return [slice(ptr[run.start], ptr[run.stop]) for run in runs]

        advice = "lower train.batch_size"
        unit = rows.max() if self.needs.independent else np.bincount(chosen.slots.graph, rows).max()
        if training and self.piece_size:
            parts, advice = split(copies, self.piece_size), "lower engine.piece_size"
        elif fits(slice(None)):
            return [slice(None)], rows
        elif training and not self.needs.footprint.separable:
            parts = [slice(None)]
            advice += ", set engine.piece_size (which gives each piece its own batch norm)"
        else:
            parts = split(rows, max(most - unit, most / 8))
        largest = max(parts, key=lambda part: rows[part].sum())
        if not fits(largest):
            needed = rows[largest].sum() / most * self._budget / GB
            problem = (
                f"makes a step need up to {needed:,.1f} GB, of {self._budget / GB:.1f} allowed"
            )
            raise self._refusal(chosen, copies, problem, advice, "raise engine.memory_gb")
        return parts, rows

    def _refusal(
        self, chosen: ChosenSubgraphs, copies: np.ndarray, problem: str, *advice: str
    ) -> UserError:
        per_graph = np.bincount(chosen.slots.graph, copies)
        worst = per_graph.argmax()
        smaller = "make the bag smaller with policy=ego, fewer policy.hops or policy.sample"
        if self.store.extraction.order > 1:
            smaller += ", or lower policy.order"
        if self.needs.footprint.per_pair:
            smaller += ", or take a base GNN that does not work on pairs of nodes"
        size = f"a bag of about {per_graph[worst]:,.0f} copies"
        if own := self.needs.footprint.own_rows:
            worst, smaller = own.of_graphs(chosen.whole).argmax(), own.advice
            size = f"{chosen.graphs.take(np.array([worst])).degree.sum() // 2:,} edges"
        return UserError(
            f"Graph {chosen.ids[worst]} has {chosen.graphs.num_nodes[worst]:,} nodes and {size}, "
            f"which {problem}. "
            f"To go on: {'; '.join([*advice, smaller])}."
        )

    def _vet(self, training: bool) -> None:
        """Try the plan on the largest graph once, so that a refusal does not come hours later."""
        if training not in self._vetted:
            largest = (self.store.counts * self.store.graphs.num_nodes).argmax(keepdims=True)
            self._cut(
                self.store.choose(largest, self.sample), training, self._shared_depth(training)
            )
            self._vetted.add(training)
