"""From graph numbers to the bag that a model asks for, within a budget of memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ngnn import ragged
from ngnn.bags import Tie
from ngnn.bags.extraction import Extraction, chunks
from ngnn.bags.store import BagStore, Draw, Packed
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.nn.memory import GB, Footprint, budget
from ngnn.nn.schemes.base import Scheme
from ngnn.ops.bag import Bag, Pieces
from ngnn.ops.placement import Placement

MOST_COPIES = 2**31
"""In the bag of one graph."""


class Batcher:
    def __init__(
        self,
        graphs: Graphs,
        extraction: Extraction,
        model: Scheme,
        place: Placement,
        *,
        sample: float = 1.0,
        votes: int = 5,
        share: bool = True,
        memory_gb: float | None = None,
        piece_size: int | None = None,
    ) -> None:
        self.place, self.sample, self.piece_size = place, sample, piece_size
        self.random = sample < 1 or extraction.policy.random
        self.votes = votes if sample < 1 else 1
        self._reads = model.all_reads
        self._share = share and self._reads.tie < Tie.COPY
        self._independent = model.independent
        self._shared_layers = {
            False: model.shared_layers,
            True: model.shared_in_training or model.shared_layers,
        }
        self._footprint = Footprint(model, place)
        self._budget = budget(memory_gb, place.device)
        extraction = replace(extraction, labels=self._reads.labels)
        self.store = BagStore(graphs, extraction, self._reads, model.depth, torch.get_num_threads())
        self._vetted: set[bool] = set()

    def prepare(self, cache_dir: Path | None, originals: int | None = None) -> None:
        """Find all copy classes now, or load them, rather than for each batch."""
        self._vet(training=False)
        if self._shared_depth(training=False) is None:
            self.store.prepare(cache_dir, originals)

    def batch(
        self, ids: np.ndarray, training: bool, seed: int = 0, share: bool = True
    ) -> Bag | Pieces:
        self._vet(training)
        draw = self.store.draw(np.asarray(ids), self.sample, seed)
        depth = self._shared_depth(training) if share else 0
        if depth is None and self.store.prepared and not (training and self.piece_size):
            packed = self.store.shared(draw)
            assert packed.classes is not None
            if np.mean(packed.classes.num_rows[1:]) <= self._most_rows(draw, training):
                return self._bag(draw, depth, packed)
        parts, rows = self._cut(draw, training, depth)
        if len(parts) == 1:
            return self._bag(draw, depth)
        draws = [replace(draw, slots=draw.slots[part]) for part in parts]
        if not self._independent:
            draws = [piece.trimmed() for piece in draws]  # other graphs stay out of its statistics
        pieces = [partial(self._bag, piece, depth) for piece in draws]
        shares = [float(rows[part].sum() / rows.sum()) for part in parts]
        return Pieces(draw, self._reads, self.place, pieces, shares)

    def training_batches(self, steps: Iterable[tuple[np.ndarray, int]]) -> Iterator[Bag | Pieces]:
        """The batch of each (graphs, seed). While a GPU works on one, a thread packs the next."""
        if self.place.device.type == "cpu":
            yield from (self.batch(ids, True, seed) for ids, seed in steps)
            return

        def pack(ids: np.ndarray, seed: int) -> Bag | Pieces:
            batch = self.batch(ids, True, seed)
            if isinstance(batch, Bag):  # asking for its largest parts sends them to the device
                _ = batch.block(0), batch.rows(0).features
            return batch

        with ThreadPoolExecutor(1) as packer:
            queue: deque[Future[Bag | Pieces]] = deque()
            for ids, seed in steps:
                queue.append(packer.submit(pack, ids, seed))
                if len(queue) > 1:
                    yield queue.popleft().result()
            yield from (future.result() for future in queue)

    def _shared_depth(self, training: bool) -> int | None:
        """The number of layers that run on classes; None for all."""
        return self._shared_layers[training] if self._share else 0

    def _bag(self, draw: Draw, depth: int | None, packed: Packed | None = None) -> Bag:
        if packed is None:
            packed = self.store.shared(draw) if depth is None else self.store.unshared(draw, depth)
        return Bag(draw, self._reads, self.place, packed)

    def _most_rows(self, draw: Draw, training: bool) -> float:
        degree = len(draw.graphs.neighbour) / draw.graphs.node_ptr[-1]
        row_bytes = self._footprint.row_bytes(degree, training)
        return self._budget / (row_bytes + self.store.class_bytes(draw.graphs))

    def _cut(self, draw: Draw, training: bool, depth: int | None) -> tuple[list[slice], np.ndarray]:
        """The slots of each piece, and the rows of each slot if nothing were shared."""
        copies = rows = self.store.sizes(draw)
        if self._footprint.per_pair:
            rows = copies * self.store.extraction.nodes(draw.whole, draw.slots)
        per_graph = np.bincount(draw.slots.graph, copies)
        if per_graph.max() > MOST_COPIES:
            raise self._refusal(draw, copies, f"is past the limit of {MOST_COPIES:,}")
        most = self._most_rows(draw, training)

        def fits(part: slice) -> bool:
            if depth is None:
                piece = replace(draw, slots=draw.slots[part])
                return self.store.estimate_rows(piece, rows[part], most) <= most
            return rows[part].sum() <= most

        def split(weights: np.ndarray, limit: float) -> list[slice]:
            if self._independent:
                return chunks(weights, limit)
            ptr = ragged.pointers(np.bincount(draw.slots.graph))
            runs = chunks(np.bincount(draw.slots.graph, weights), limit)
            return [slice(ptr[run.start], ptr[run.stop]) for run in runs]

        advice = "lower train.batch_size"
        unit = rows.max() if self._independent else np.bincount(draw.slots.graph, rows).max()
        if training and self.piece_size:
            parts, advice = split(copies, self.piece_size), "lower engine.piece_size"
        elif fits(slice(None)):
            return [slice(None)], rows
        elif training and not self._footprint.separable:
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
            raise self._refusal(draw, copies, problem, advice, "raise engine.memory_gb")
        return parts, rows

    def _refusal(self, draw: Draw, copies: np.ndarray, problem: str, *advice: str) -> UserError:
        per_graph = np.bincount(draw.slots.graph, copies)
        worst = per_graph.argmax()
        smaller = "make the bag smaller with policy=ego, fewer policy.hops or policy.sample"
        if self.store.extraction.order > 1:
            smaller += ", or lower policy.order"
        if self._footprint.per_pair:
            smaller += ", or take a base GNN that does not work on pairs of nodes"
        return UserError(
            f"Graph {draw.ids[worst]} has {draw.graphs.num_nodes[worst]:,} nodes and a bag of "
            f"about {per_graph[worst]:,.0f} copies, which {problem}. "
            f"To go on: {'; '.join([*advice, smaller])}."
        )

    def _vet(self, training: bool) -> None:
        """Try the plan on the largest graph once, so that a refusal does not come hours later."""
        if training not in self._vetted:
            largest = (self.store.counts * self.store.graphs.num_nodes).argmax(keepdims=True)
            self._cut(self.store.draw(largest, self.sample), training, self._shared_depth(training))
            self._vetted.add(training)
