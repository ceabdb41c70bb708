"""Moving a batch to its device. All its tensors lie in one buffer, so that one copy is enough."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from ngnn.batch import trees
from ngnn.batch.writer import Dim, Field, InversePart, Writer

T = TypeVar("T")
ALIGNMENT = 16
"""Tensors start at multiples of this many bytes, which the kernels assume."""


def _aligned(size: int, multiple: int = ALIGNMENT) -> int:
    return -(-size // multiple) * multiple


class HostBuffer:
    """Holds a writer's fields end to end, with each named dimension padded to its given length.

    A padded entry has weight 0 and points to the last row, which is padding too. The indices that
    need an inverse come first, and a table of their lengths comes last. Inverses leave padding out.
    """

    def __init__(
        self, writer: Writer, pinned: bool, lengths: Mapping[str, int] | None = None
    ) -> None:
        self.lengths, self.to_invert = lengths or {}, writer.to_invert
        # Extra groups own the alignment gap after each index, and keep each `ptr` aligned.
        entries = [_aligned(self.padded(field.along), 4) for field in self.to_invert]
        groups = [_aligned(self.padded(field.into or 0) + 1, 4) for field in self.to_invert]
        self.starts = [list(accumulate(each, initial=0)) for each in (groups, entries)]
        real = [len(field.array) for field in self.to_invert]
        table = np.array([groups, entries, *(each[:-1] for each in self.starts), real], np.int32)
        self.table = torch.from_numpy(table)
        fields = [*self.to_invert, *writer.fields, Field(self.table, table, len(table))]

        self.places: dict[int, tuple[int, int, tuple[int, ...]]] = {}
        end = 0
        for tensor, array, along, _, is_ptr, _ in fields:
            shape = self.padded(along) + is_ptr, *array.shape[1:]
            stop = end + shape[0] * array.itemsize * (shape[1] if array.ndim > 1 else 1)
            self.places[id(tensor)], end = (end, stop, shape), _aligned(stop)
        self.bytes = torch.empty(end, dtype=torch.uint8, pin_memory=pinned)
        memory = self.bytes.numpy()
        for number, (tensor, array, _, into, is_ptr, _) in enumerate(fields):
            start, stop, shape = self.places[id(tensor)]
            padded: np.ndarray = np.ndarray(shape, array.dtype, memory, start)
            padded[: len(array)] = array
            padded[len(array) :] = (
                array[-1] if is_ptr else self.padded(into) - 1 if into is not None else 0
            )
            if number < len(groups):
                memory[stop : _aligned(stop)].view(np.int32)[:] = groups[number] - 1
        self._fields = fields  # keeps the tensors alive, since `places` is keyed by their ids

    def padded(self, dim: int) -> int:
        return self.lengths.get(dim.name, int(dim)) if isinstance(dim, Dim) else dim


class DeviceBuffer(Generic[T]):
    """Holds a batch of one shape as views into a single block of the device's memory."""

    def __init__(self, tree: T, host: HostBuffer, device: torch.device) -> None:
        self._bytes = torch.empty(len(host.bytes), dtype=torch.uint8, device=device)
        self._ptr, self._order = (
            self._bytes.new_empty(each[-1], dtype=torch.int32) for each in host.starts
        )
        numbers = {id(field.tensor): number for number, field in enumerate(host.to_invert)}

        def view(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                start, stop, shape = host.places[id(leaf)]
                return self._bytes[start:stop].view(leaf.dtype).view(shape)
            if isinstance(leaf, InversePart):
                field, start = (
                    host.to_invert[number := numbers[id(leaf.of)]],
                    host.starts[leaf.part][number],
                )
                length = host.padded(field.along) if leaf.part else host.padded(field.into or 0) + 1
                return (self._order if leaf.part else self._ptr)[start : start + length]
            return host.padded(leaf) if isinstance(leaf, Dim) else leaf

        self._tree, self._table = trees.mapped(tree, view), view(host.table)

    def load(self, host: HostBuffer) -> T:
        self._bytes.copy_(host.bytes, non_blocking=True)  # from pinned memory, this does not wait
        if host.to_invert:
            self._invert()
        return self._tree

    def _invert(self) -> None:
        """Compute the inverses of all groupings with one stable sort on the device."""
        (groups, entries), count = self._table[:2], len(self._order)
        shifts = self._table[2:4].repeat_interleave(entries, dim=1, output_size=count)
        keys, order = (self._bytes[: 4 * count].view(torch.int32) + shifts[0]).sort(stable=True)
        torch.sub(order.int(), shifts[1], out=self._order)
        every = torch.arange(len(self._ptr), dtype=torch.int32, device=keys.device)
        before, real = self._table[3:].repeat_interleave(groups, dim=1, output_size=len(every))
        # Padding is sorted last. Leave it out, or the last group would be very long.
        torch.minimum(torch.searchsorted(keys, every, out_int32=True) - before, real, out=self._ptr)


def send(tree: T, writer: Writer, device: torch.device) -> T:
    if device.type == "cpu" and not writer.to_invert:
        return tree
    host = HostBuffer(writer, pinned=device.type == "cuda")
    return DeviceBuffer(tree, host, device).load(host)
