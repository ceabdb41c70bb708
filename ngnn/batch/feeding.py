"""Keeping a device supplied with training batches: built ahead, and padded to a few shapes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import starmap
from typing import NamedTuple, TypeVar

import numpy as np

from ngnn.batch.batcher import Batcher
from ngnn.batch.pieces import Pieces
from ngnn.batch.transfer import DeviceBuffer, HostBuffer
from ngnn.batch.writer import Dim, Writer
from ngnn.ops import Bag

T = TypeVar("T")
Steps = Iterable[tuple[np.ndarray, int]]
"""The graphs and the seed of each batch."""

SAMPLED_BATCHES = 32
DEVIATIONS = (1.0, 2.5, 5.0)
"""Each shape's lengths lie this many standard deviations above those of the mean batch."""


def ahead(make: Callable[[np.ndarray, int], T], steps: Steps, workers: int) -> Iterator[T]:
    """In order. Threads work on the next ones, and release the GIL in their heavy loops."""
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

    Each shape has one buffer on the device, so a batch is valid only until the next is loaded.
    A batch that fits no shape is left as it is.
    """

    def __init__(self, batcher: Batcher, batch_size: int) -> None:
        self.batcher = batcher
        self._loaded: dict[int, DeviceBuffer[Bag]] = {}
        random, count = np.random.default_rng(0), len(batcher.item_sizes)
        batches = (
            batcher.examples_of(random.choice(count, min(batch_size, count), False))
            for _ in range(SAMPLED_BATCHES)
        )
        samples = [lengths for ids in batches if (lengths := self._on_host(ids, 0)[2])]
        self.shapes = _shapes(samples) if samples else []

    def batches(self, steps: Steps, workers: int) -> Iterator[Bag | Pieces]:
        for batch in ahead(self.pack, steps, workers):
            yield self._load(batch) if isinstance(batch, Padded) else batch

    def _on_host(self, ids: np.ndarray, seed: int) -> tuple[Bag | Pieces, Writer, dict[str, int]]:
        writer = Writer(self.batcher.place, padded=True)
        bag = self.batcher.batch(ids, True, seed, writer=writer)
        dims = [dim for field in writer.fields + writer.to_invert for dim in field[2:4]]
        return bag, writer, {dim.name: int(dim) for dim in dims if isinstance(dim, Dim)}

    def pack(self, ids: np.ndarray, seed: int) -> Padded | Bag | Pieces:
        """All that the host does for a batch."""
        bag, writer, lengths = self._on_host(ids, seed)
        if isinstance(bag, Pieces):
            return bag
        for number, shape in enumerate(self.shapes):
            if all(length < shape[name] for name, length in lengths.items()):
                pinned = self.batcher.place.device.type == "cuda"
                return Padded(number, bag, HostBuffer(writer, pinned, shape))
        return self.batcher.batch(ids, True, seed)

    def _load(self, padded: Padded) -> Bag:
        if padded.shape not in self._loaded:
            device = self.batcher.place.device
            self._loaded[padded.shape] = DeviceBuffer(padded.bag, padded.buffer, device)
        return self._loaded[padded.shape].load(padded.buffer)


def _shapes(samples: list[dict[str, int]]) -> list[dict[str, int]]:
    lengths = np.array([[sample[name] for name in samples[0]] for sample in samples])
    mean, deviation = lengths.mean(axis=0), lengths.std(axis=0)
    # Short dimensions cost little, and should not decide the shape.
    short = mean < mean.max() / 20
    bounds = (mean + deviation * np.where(short, DEVIATIONS[-1], each) for each in DEVIATIONS)
    return [
        dict(zip(samples[0], (8 * (bound // 8 + 2)).astype(int).tolist(), strict=True))
        for bound in bounds
    ]
