"""The packs of a data set: built once, cached on disk, and kept on the device."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor, cuda

from ngnn import __version__, ragged
from ngnn.bags.extraction import chunks, in_parallel, with_progress
from ngnn.batch.memory import GB, budget
from ngnn.batch.packing import Cut, Layout, SharedRows, Unpackable, cut
from ngnn.batch.writer import Placement
from ngnn.files import cached_arrays
from ngnn.jit import jit

COPIES_IN_A_CHUNK = 60_000
EXAMPLE_GRAPHS = 4
ON_THE_DEVICE = 0.5
"""Packs that need more than this fraction of a GPU's budget stay in pinned host memory."""

_LOADED: WeakValueDictionary[tuple[Path, torch.device], Packs] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Packs:
    """Holds the packs of some graphs, which are addressed by their numbers in the data set."""

    layout: Layout
    place: Placement
    data: Tensor
    """Uint8: all the packs. It lies on the device, or in pinned memory if it does not fit."""
    bounds: np.ndarray
    """`[graphs + 1, 2]`: the first and the end byte of each pack."""
    lengths: np.ndarray
    """Int32 `[graphs + 1, dims + 1]`: each graph's rows in each dimension. The extra graph fills an
    empty place in a batch, and the extra dimension stands for `NO_DIM`. Both have length 0, as does
    a graph that is not packed."""
    device_lengths: Tensor
    longest: list[int]
    """The length of the longest group in each column of pointers, over all graphs."""

    @property
    def absent(self) -> int:
        """The number of the dummy graph that fills an empty place in a batch."""
        return len(self.lengths) - 1

    @property
    def is_on_device(self) -> bool:
        return self.data.device.type == self.place.device.type

    def has(self, ids: np.ndarray) -> bool:
        return bool(self.bounds[ids, 1].all())

    def as_matrix(self, batches: Sequence[np.ndarray], places: int) -> np.ndarray:
        """Return `[batches, places]`, with `absent` in the places that a batch leaves empty."""
        matrix, sizes = np.full((len(batches), places), self.absent), np.array([*map(len, batches)])
        matrix[np.arange(places) < sizes[:, None]] = np.concatenate(batches)
        return matrix

    def totals(self, batches: np.ndarray) -> np.ndarray:
        """Return the `[batches, dims]` lengths of batches that are given as `[batches, places]`."""
        return _totals(self.lengths, batches)[:, :-1]

    def locate(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return a device tensor that holds these graphs' packs, and a selection that locates them.

        A selection is int64 `[2, places]`: the graphs, and the byte at which each one's pack
        starts.
        """
        data, starts = self.data, self.bounds[ids, 0]
        if not self.is_on_device:
            data, starts = self._staged(ids)
        return data, upload(np.stack([ids, starts]), self.place.device)

    def _staged(self, ids: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Copy packs from pinned memory on a separate stream, while earlier steps still run."""
        bounds, stream = self.bounds[ids], _copying_stream(self.place.device)
        starts = ragged.pointers(bounds[:, 1] - bounds[:, 0])
        with cuda.stream(stream):
            staged = torch.empty(starts[-1], dtype=torch.uint8, device=self.place.device)
            for (first, end), start in zip(bounds.tolist(), starts.tolist(), strict=False):
                staged[start : start + end - first].copy_(self.data[first:end], non_blocking=True)
        cuda.current_stream().wait_stream(stream)
        staged.record_stream(cuda.current_stream())
        return staged, starts[:-1]


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to a device without making the host wait for that device."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


@cache
def _copying_stream(device: torch.device) -> cuda.Stream:
    return cuda.Stream(device)


def load(
    build: Callable[[np.ndarray], Layout],
    copies: Callable[[np.ndarray], np.ndarray],
    ids: np.ndarray,
    num_graphs: int,
    place: Placement,
    stored: tuple[Path, Any] | None,
) -> Packs:
    """Pack some graphs, unless the cache or another job of this process has done so.

    Args:
        build: Builds a batch of the given graphs in which no two graphs share a row.
        copies: Gives the number of copies in the bag of each of the given graphs.
        ids: The graphs to pack, in rising order.
        num_graphs: The size of the data set.
        place: Where batches are collated, and in which precision.
        stored: The cache's folder, and whatever else decides what `build` gives.

    Raises:
        Unpackable: If the batches have no common layout, or the packs do not fit in memory.
    """
    layout = build(np.unique(ids[np.linspace(0, len(ids) - 1, EXAMPLE_GRAPHS, dtype=int)]))

    def compute() -> dict[str, np.ndarray]:
        return _pack(build, layout, ids, copies(ids))

    if stored is None:
        return _placed(layout, compute(), ids, num_graphs, place)
    about = repr((__version__, Cut._fields, stored[1], layout.signature, place.dtype)).encode()
    folder = stored[0] / "packs" / hashlib.sha256(about + ids.tobytes()).hexdigest()[:32]
    if (packs := _LOADED.get((folder, place.device))) is None:
        packs = _placed(layout, cached_arrays(folder, compute), ids, num_graphs, place)
        _LOADED[folder, place.device] = packs
    return packs


def _pack(
    build: Callable[[np.ndarray], Layout], layout: Layout, ids: np.ndarray, copies: np.ndarray
) -> dict[str, np.ndarray]:
    room, taken = (
        budget(None, torch.device("cpu")) / 2,
        [],
    )  # the rest is for joining chunks

    def together(graphs: np.ndarray) -> Cut:
        if (batch := build(graphs)).signature != layout.signature:
            raise Unpackable("the batches of different graphs hold different tensors")
        return cut(batch, len(graphs))

    def pack_chunk(part: slice) -> list[Cut]:
        try:
            cuts = [together(ids[part])]
        except SharedRows:  # some view merges equal rows of different graphs
            cuts = [together(graph) for graph in ids[part, None]]
        taken.append((sum(len(each.data) for each in cuts), copies[part].sum()))
        size, done = np.sum(taken, axis=0)
        if size > room or (len(taken) >= 16 and size / done * copies.sum() > 2 * room):
            raise Unpackable(f"the packs would take about {size / done * copies.sum() / GB:.1f} GB")
        return cuts

    work = with_progress(pack_chunk, "Packing", len(ids), "graphs")
    parts = in_parallel(work, chunks(copies, COPIES_IN_A_CHUNK), torch.get_num_threads())
    cuts = [each for part in parts for each in part]
    return dict(zip(Cut._fields, map(np.concatenate, zip(*cuts, strict=True)), strict=True))


def _placed(
    layout: Layout, arrays: dict[str, np.ndarray], ids: np.ndarray, count: int, place: Placement
) -> Packs:
    bounds = np.zeros((count + 1, 2), np.int64)
    bounds[ids, 1] = arrays["sizes"].cumsum()
    bounds[ids, 0] = bounds[ids, 1] - arrays["sizes"]
    lengths = np.zeros((count + 1, len(layout.dims) + 1), np.int32)
    lengths[ids, :-1] = arrays["lengths"]
    data, device = torch.from_numpy(arrays["data"]), place.device
    if device.type == "cuda":
        data = _for_gpu(data, device)
    on_device, longest = torch.from_numpy(lengths).to(device), arrays["longest"].max(axis=0)
    return Packs(layout, place, data, bounds, lengths, on_device, longest.tolist())


def _for_gpu(data: Tensor, device: torch.device) -> Tensor:
    """Return the bytes on the device if they fit, or else in pinned memory."""
    if data.nbytes <= ON_THE_DEVICE * budget(None, device):
        with suppress(torch.OutOfMemoryError):  # the budget does not count other models
            return data.to(device)
    try:
        return data.pin_memory()
    except RuntimeError as error:
        size = f"{data.nbytes / GB:.1f} GB"
        raise Unpackable(f"{size} of packs fit neither the GPU nor pinned memory") from error


@jit
def _totals(lengths: np.ndarray, batches: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(batches), lengths.shape[1]), np.int64)
    for batch in range(len(batches)):
        for graph in batches[batch]:
            for dim in range(lengths.shape[1]):
                totals[batch, dim] += lengths[graph, dim]
    return totals
