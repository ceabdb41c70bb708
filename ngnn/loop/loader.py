"""Batches of a PyG data set's bags."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch.utils.data import BatchSampler, RandomSampler
from torch_geometric.data import Batch, Data

from ngnn import ragged
from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import ahead
from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement
from ngnn.errors import UserError
from ngnn.loop.reading import as_list
from ngnn.ops import Bag
from ngnn.training.fast_paths import FastPaths

if TYPE_CHECKING:
    from ngnn.loop.subgraph_gnn import SubgraphGNN


class BagLoader:
    """Like PyG's `DataLoader`, for one model and any others that were built like it.

    The graphs are read once. Their copy classes are found at the first pass, and kept in
    `cache_dir` unless `cache` is false. Batches arrive on the model's device.
    """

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
        self._graphs = model.reader.read(self.dataset)
        every = range(len(self.dataset))
        self.ids = every if sampler is None else sampler
        """The graphs of a pass, before any shuffling."""
        order = RandomSampler(every, generator=generator) if shuffle else self.ids
        self._steps = BatchSampler(order, batch_size, drop_last)
        self.batch_size, self._generator = batch_size, generator
        self._batcher: Batcher | None = None

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[LoadedBatch]:
        place, training = self.model.placement, self.model.training
        batcher = self.batcher(place)
        workers = FastPaths(batcher, self.model.blueprint.config.engine).workers
        random = batcher.sample < 1 or batcher.store.extraction.policy.random

        def make(ids: np.ndarray, seed: int) -> LoadedBatch:
            batch = LoadedBatch(self, ids, seed, place.device)
            if workers:
                batch.bag(place, training)
                getattr(batch, "y", None)
            return batch

        def seed() -> int:
            return int(torch.randint(2**31, (), generator=self._generator)) if random else 0

        return ahead(make, ((np.array(ids), seed()) for ids in self._steps), workers)

    def batcher(self, place: Placement) -> Batcher:
        if self._batcher is None or self._batcher.place != place:
            self._batcher = self.model.batcher(self._graphs, place, self._cache)
            first = np.arange(min(len(self._graphs), max(self.batch_size, 2)))
            self.model.check(self._batcher, self.examples(first))
        return self._batcher

    def examples(self, graphs: np.ndarray) -> np.ndarray:
        """What gets a prediction: these graphs, or all their nodes."""
        if self.model.blueprint.config.dataset.level == "node":
            return ragged.gather(self._graphs.node_ptr, graphs)[1]
        return graphs


class LoadedBatch:
    """Has the attributes of PyG's `Batch`, each collated when it is first read, and `ids`."""

    def __init__(self, loader: BagLoader, ids: np.ndarray, seed: int, device: torch.device) -> None:
        self.loader, self.ids, self.num_graphs = loader, ids, len(ids)
        self._seed, self._device = seed, device
        self._bags: dict[tuple[torch.device, torch.dtype, bool], Bag | Pieces] = {}
        self._attributes: dict[str, Any] = {}

    def __len__(self) -> int:
        return self.num_graphs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._attributes:
            items = [self.loader.dataset[graph] for graph in self.ids]
            others = [key for key in items[0].keys() if key != name]  # noqa: SIM118
            whole = Batch.from_data_list(items, exclude_keys=others if name in items[0] else None)
            self._attributes[name] = getattr(whole, name)
        if torch.is_tensor(value := self._attributes[name]):
            if value.is_cpu and self._device.type == "cuda":  # so that the copy does not wait
                value = value.pin_memory().to(self._device, non_blocking=True)
            value = self._attributes[name] = value.to(self._device)
        return value

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """Moves the attributes. The bag goes wherever the model is."""
        self._device = torch.device(device)
        return self

    def bag(self, place: Placement, training: bool) -> Bag | Pieces:
        """It depends on the mode, since dropout ends the sharing."""
        if (key := (place.device, place.dtype, training)) not in self._bags:
            examples = self.loader.examples(self.ids)
            self._bags[key] = self.loader.batcher(place).batch(examples, training, self._seed)
        return self._bags[key]
