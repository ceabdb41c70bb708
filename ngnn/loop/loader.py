"""A data loader that gives a `SubgraphGNN` its batches, with shared rows."""

from collections.abc import Iterable, Iterator
from typing import Any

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
from ngnn.loop.bag_model import BagModel
from ngnn.loop.loaded_batch import LoadedBatch
from ngnn.loop.reading import as_list


class BagLoader:
    """Loads batches of PyG graphs for a `SubgraphGNN`, like PyG's `DataLoader`.

    The graphs are read once, and their copy classes are found at the first pass. If you change a
    batch, or its features need a gradient, the model reads it again, which is slower. Models that
    were built from the same graphs and overrides can use one loader.

    Args:
        model: The `SubgraphGNN` that takes the batches. They arrive on its device.
        dataset: The PyG graphs, with the same feature columns as those that the model was built
            from.
        batch_size: The number of graphs in a batch.
        shuffle: Whether to reshuffle the graphs at every pass.
        sampler: The graphs' indices in the order to load them, as for torch's `DataLoader`. It
            cannot be combined with `shuffle`.
        drop_last: Whether to drop a last batch that has fewer than `batch_size` graphs.
        generator: The random generator for shuffling, and for sampling subgraphs.
        cache: Whether to keep the copy classes on disk, in the model's `cache_dir`.

    Yields:
        Batches with the attributes and methods of PyG's `Batch`. Each also has `ids`, the indices
        of its graphs in `dataset`.

    Shapes:
        ids: `[graphs]`, a NumPy array. The other attributes are collated as in PyG.
    """

    @collection_paused()
    def __init__(
        self,
        model: BagModel,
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
        model.warn_unused(items)
        self._graphs = model.reader.read(items).graphs(model.reader.forms)
        self._as_read = [_inputs(data) for data in self.dataset]
        every = range(len(self.dataset))
        self.ids = every if sampler is None else sampler
        """The indices of the graphs in one pass, before any shuffling."""
        order = RandomSampler(every, generator=generator) if shuffle else self.ids
        self._steps = BatchSampler(order, batch_size, drop_last)
        self.batch_size, self._generator = batch_size, generator
        self._batcher: Batcher | None = None
        self.changed_in_training = False
        """True if a model has trained on a batch that the caller had changed."""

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
        """Return whether a graph's inputs are unchanged since loading, and need no gradient."""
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
    """Return a seed for one batch. The generator advances only if the bags are random."""
    random = batcher.draws_bags
    return int(torch.randint(2**31, (), generator=generator)) if random else 0


def _inputs(data: Data) -> list[tuple[Any, int]]:
    """Return a graph's model inputs, each with torch's counter of its in-place changes."""
    values = [value for key, value in data.items() if key in INPUT_KEYS]
    return [(v, v._version if torch.is_tensor(v) and not v.is_inference() else 0) for v in values]
