"""Moving a batch to its device: all of its tensors in one buffer, and so in one copy."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ngnn.batch import trees
from ngnn.batch.writer import Dim, Field

T = TypeVar("T")
ALIGNMENT = 16


class Buffer:
    """The fields of a batch end to end, with each named dimension padded to its given length.

    Padding has weight 0, lies in no segment, and refers only to the last row, which is padding too.
    """

    def __init__(
        self, fields: Sequence[Field], pinned: bool, lengths: Mapping[str, int] | None = None
    ) -> None:
        self._fields, self._lengths = fields, lengths or {}
        self._places: list[tuple[int, int, tuple[int, ...]]] = []
        arrays, end = [field.tensor.numpy() for field in fields], 0
        for field, array in zip(fields, arrays, strict=True):
            shape = self._padded(field.along) + field.is_ptr, *array.shape[1:]
            size = shape[0] * array.itemsize * (array.shape[1] if array.ndim > 1 else 1)
            self._places.append((end, end + size, shape))
            end += -(-size // ALIGNMENT) * ALIGNMENT
        self.host = torch.empty(end, dtype=torch.uint8, pin_memory=pinned)
        memory = self.host.numpy()
        for field, array, (start, _, shape) in zip(fields, arrays, self._places, strict=True):
            padded: np.ndarray = np.ndarray(shape, array.dtype, memory, start)
            padded[: len(array)] = array
            if len(padded) > len(array):
                last_row = 0 if field.into is None else self._padded(field.into) - 1
                padded[len(array) :] = array[-1] if field.is_ptr else last_row

    def views(self, tree: T, memory: Tensor) -> T:
        """The tree of these fields, with its tensors as views into a copy of `host`."""
        places = {
            id(field.tensor): at for field, at in zip(self._fields, self._places, strict=True)
        }

        def view(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return self._padded(leaf) if isinstance(leaf, Dim) else leaf
            start, stop, shape = places[id(leaf)]
            return memory[start:stop].view(leaf.dtype).view(shape)

        return trees.mapped(tree, view)

    def _padded(self, dim: int) -> int:
        return self._lengths.get(dim.name, int(dim)) if isinstance(dim, Dim) else dim


def send(tree: T, fields: Sequence[Field], device: torch.device) -> T:
    if device.type == "cpu":
        return tree
    # From pinned memory, the copy does not wait for the GPU.
    buffer = Buffer(fields, pinned=device.type == "cuda")
    return buffer.views(tree, buffer.host.to(device, non_blocking=True))
