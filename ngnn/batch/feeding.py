"""Keeping a device supplied with training batches: built ahead, and padded to a few shapes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ngnn.batch import shapes
from ngnn.batch.batcher import Batcher
from ngnn.batch.collation import Collator, Plan
from ngnn.batch.pieces import Pieces
from ngnn.batch.transfer import DeviceBuffer, HostBuffer
from ngnn.batch.writer import Dim, Writer
from ngnn.ops import Bag

T = TypeVar("T")
BatchSpecs = Iterable[tuple[np.ndarray, int]]
"""The examples and the seed of each batch."""

SAMPLED_BATCHES = 32
DEVIATIONS = (1.0, 2.5, 5.0)
"""Each shape's lengths lie this many standard deviations above those of the mean batch."""


def ahead(make: Callable[[np.ndarray, int], T], steps: BatchSpecs, workers: int) -> Iterator[T]:
    """Yield each step's batch in order, while `workers` threads make the next ones."""
    if not workers:
        yield from starmap(make, steps)
        return
    with ThreadPoolExecutor(workers) as pool:
        queue: deque[Future[T]] = deque()
        for ids, seed in steps:
            queue.append(pool.submit(make, ids, seed))
            if len(queue) > workers:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()


class Padded(NamedTuple):
    shape: int
    bag: Bag
    buffer: HostBuffer


class Padder:
    """Pads all dimensions of a batch together, to the smallest of a few shapes that holds it.

    Each shape has one buffer on the device, so a batch is valid only until the next is loaded. A
    batch that fits no shape is not padded.

    Args:
        batcher: Builds the batches.
        batch_size: The number of items in a batch.
        items: The items that batches are drawn from, by default all. They decide the shapes.
    """

    def __init__(self, batcher: Batcher, batch_size: int, items: np.ndarray | None = None) -> None:
        self.batcher = batcher
        self._buffers: dict[int, Any] = {}
        random = np.random.default_rng(0)
        items = np.arange(len(batcher.item_sizes)) if items is None else items
        batches = [
            batcher.examples_of(random.choice(items, min(batch_size, len(items)), False))
            for _ in range(SAMPLED_BATCHES)
        ]
        if packs := batcher.packs:
            self.dims, lengths = packs.layout.dims, packs.totals(np.array(batches))
        else:
            samples = [dims for ids in batches if (dims := self._on_host(ids, 0)[1].dims())]
            self.dims, lengths = samples[0] if samples else [], np.array(samples)
        self.shapes = _shapes(lengths, self.dims) if self.dims else np.zeros((0, 0), int)

    def batches(self, steps: BatchSpecs, workers: int) -> Iterator[Bag | Pieces]:
        if self.batcher.packs:
            return starmap(self._collated, steps)
        return map(self._load, ahead(self._padded, steps, workers))

    def _collated(self, ids: np.ndarray, seed: int) -> Bag | Pieces:
        packs = self.batcher.packs
        assert packs is not None
        (number,) = shapes.smallest_fitting(packs.totals(ids[None]), self.shapes)
        if number == len(self.shapes):
            return self.batcher.batch(ids, True, seed)
        if number not in self._buffers:
            self._buffers[number] = Collator(Plan(packs, self.shapes[number], padded=True))
        return self._buffers[number].load(*packs.locate(ids))

    def _on_host(self, ids: np.ndarray, seed: int) -> tuple[Bag | Pieces, Writer]:
        writer = Writer(self.batcher.place, padded=True)
        return self.batcher.batch(ids, True, seed, writer=writer), writer

    def _padded(self, ids: np.ndarray, seed: int) -> Padded | Bag | Pieces:
        """Build and pad a batch on the host. This may run on a worker thread."""
        bag, writer = self._on_host(ids, seed)
        if isinstance(bag, Pieces):
            return bag
        for number, lengths in enumerate(self.shapes.tolist()):
            shape = {dim.name: length for dim, length in zip(self.dims, lengths, strict=True)}
            if all(dim < shape.get(dim.name, 0) for dim in writer.dims()):
                pinned = self.batcher.place.device.type == "cuda"
                return Padded(number, bag, HostBuffer(writer, pinned, shape))
        return self.batcher.batch(ids, True, seed)

    def _load(self, batch: Padded | Bag | Pieces) -> Bag | Pieces:
        if not isinstance(batch, Padded):
            return batch
        if batch.shape not in self._buffers:
            device = self.batcher.place.device
            self._buffers[batch.shape] = DeviceBuffer(batch.bag, batch.buffer, device)
        return self._buffers[batch.shape].load(batch.buffer)


def _shapes(lengths: np.ndarray, dims: list[Dim]) -> np.ndarray:
    mean, deviation = lengths.mean(axis=0), lengths.std(axis=0)
    # Short dimensions cost little, and should not decide the shape.
    short = mean < mean.max() / 20
    bounds = (mean + deviation * np.where(short, DEVIATIONS[-1], each) for each in DEVIATIONS)
    return np.array([shapes.padded(bound + shapes.MULTIPLE, dims) for bound in bounds])
