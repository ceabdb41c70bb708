"""Batches of a PyG data set's bags."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import BatchSampler, RandomSampler
from torch_geometric.data import Data

from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import ahead
from ngnn.batch.writer import Placement
from ngnn.data.garbage import collection_paused
from ngnn.data.pyg_graphs import INPUT_KEYS, standardised
from ngnn.engine.fast_paths import FastPaths
from ngnn.errors import UserError
from ngnn.loop.loaded_batch import LoadedBatch
from ngnn.loop.reading import as_list

if TYPE_CHECKING:
    from ngnn.loop.subgraph_gnn import SubgraphGNN


class BagLoader:
    """Like PyG's `DataLoader`, for one model and any others that were built like it.

    The graphs are read once. Their copy classes are found at the first pass, and kept in
    `cache_dir` unless `cache` is false. A batch that has changed since then, or whose features
    carry a gradient, is read again when the model gets it. Batches arrive on the model's device.
    """

    @collection_paused()
    def __init__(
        self,
        model: SubgraphGNN,
        dataset: Iterable[Data],
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        sampler: Iterable[int] | None = None,
        drop_last: bool = False,
        generator: torch.Generator | None = None,
        cache: bool = True,
    ) -> None:
        if shuffle and sampler is not None:
            raise UserError("A sampler decides the order, so leave shuffle out.")
        self.model, self.dataset, self._cache = model, as_list(dataset), cache
        items = standardised(self.dataset, model.reader.weighted)
        model.name_unused(items)
        self._graphs = model.reader.read(items).graphs(model.reader.forms)
        self._as_read = [_inputs(data) for data in self.dataset]
        every = range(len(self.dataset))
        self.ids = every if sampler is None else sampler
        """The graphs of a pass, before any shuffling."""
        order = RandomSampler(every, generator=generator) if shuffle else self.ids
        self._steps = BatchSampler(order, batch_size, drop_last)
        self.batch_size, self._generator = batch_size, generator
        self._batcher: Batcher | None = None
        self.changed_in_training = False
        """Whether a model has trained on a batch that the caller had changed."""

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[LoadedBatch]:
        place, training = self.model.placement, self.model.training
        batcher = self.batcher(place)
        workers = FastPaths(batcher, self.model.builder.config.engine).workers

        def make(ids: np.ndarray, seed: int) -> LoadedBatch:
            batch = LoadedBatch(self, ids, seed, place.device)
            if workers:
                batch.bag(place, training)
                getattr(batch, "y", None)
            return batch

        steps = ((np.array(ids), draw_seed(batcher, self._generator)) for ids in self._steps)
        return ahead(make, steps, workers)

    def is_current(self, graph: int) -> bool:
        """Returns whether what was read of this graph is still all that a model needs of it."""
        before, now = self._as_read[graph], _inputs(self.dataset[graph])
        return len(before) == len(now) and all(
            old[0] is new[0] and old[1] == new[1] and not getattr(new[0], "requires_grad", False)
            for old, new in zip(before, now, strict=True)
        )

    def batcher(self, place: Placement) -> Batcher:
        if self._batcher is None or self._batcher.place != place:
            self._batcher = self.model.batcher(self._graphs, place, self._cache)
            first = np.arange(min(len(self._graphs), max(self.batch_size, 2)))
            self.model.check(self._batcher, self.examples(first))
        return self._batcher

    def examples(self, graphs: np.ndarray) -> np.ndarray:
        return self.model.examples(self._graphs, graphs)


def draw_seed(batcher: Batcher, generator: torch.Generator | None = None) -> int:
    """Returns a seed for one batch. The generator only advances if the bags are random."""
    random = batcher.sample < 1 or batcher.store.extraction.policy.random
    return int(torch.randint(2**31, (), generator=generator)) if random else 0


def _inputs(data: Data) -> list[tuple[Any, int]]:
    """Lists what a model reads of a graph, each with torch's count of its changes in place."""
    values = [value for key, value in data.items() if key in INPUT_KEYS]
    return [(v, v._version if torch.is_tensor(v) and not v.is_inference() else 0) for v in values]
