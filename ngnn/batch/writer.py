"""Turning arrays into the tensors, groupings and relations of one batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ngnn.jit import jit
from ngnn.ops import forms
from ngnn.ops.sparse import Grouping, Relation


@dataclass(frozen=True)
class Placement:
    """Holds a model's device and precision."""

    device: torch.device
    dtype: torch.dtype


class Dim(int):
    """Holds a length that varies from batch to batch. Lengths of one name are padded alike.

    Args:
        length: The number of rows.
        name: What the rows are.
        graph: Gives the graph of each row. Packing needs it if no index reveals that.
        multiple_of: The name of another dimension and a factor. After padding, this length must
            still be that factor times the other's.
    """

    name: str
    graph: Callable[[], np.ndarray] | None
    multiple_of: tuple[str, int] | None

    def __new__(
        cls,
        length: int,
        name: str,
        graph: Callable[[], np.ndarray] | None = None,
        multiple_of: tuple[str, int] | None = None,
    ) -> Self:
        dim = super().__new__(cls, length)
        dim.name, dim.graph, dim.multiple_of = name, graph, multiple_of
        return dim


class Field(NamedTuple):
    """Holds one tensor of a batch, with what is needed to pad it."""

    tensor: Tensor
    array: np.ndarray
    along: int
    """The dimension of its rows. A `ptr` has one row more than this."""
    into: int | None = None
    """The dimension that its values index, if it is an index."""
    is_ptr: bool = False
    is_ones: bool = False
    """True if it holds weights that are 1 in every batch."""


class InversePart(NamedTuple):
    """Stands for a grouping's `ptr` (0) or `order` (1), which the device computes."""

    of: Tensor
    part: int


class Writer:
    """Makes the tensors of a batch on the host, and lists them. It avoids copying arrays.

    Args:
        place: The device and precision that the batch is for.
        padded: Whether the batch will be padded, so that all rows need weights.
        apart: Whether the batch will be cut into packs, so that no two graphs may share a row.
    """

    def __init__(self, place: Placement, padded: bool = False, apart: bool = False) -> None:
        self.padded, self.apart = padded, apart
        self.inverses = forms.needs_inverses(place.device)
        self.real_type = np.float64 if place.dtype == torch.float64 else np.float32
        self.fields: list[Field] = []
        self.to_invert: list[Field] = []

    def dims(self) -> list[Dim]:
        """Return one dimension of each name that the fields have."""
        found: dict[str, Dim] = {}
        for field in self.fields + self.to_invert:
            for dim in (field.along, field.into):
                if isinstance(dim, Dim):
                    found.setdefault(dim.name, dim)
        return list(found.values())

    def integers(self, values: np.ndarray, along: int, into: int | None = None) -> Tensor:
        return self._add(np.ascontiguousarray(values, np.int32), along, into)

    def reals(self, values: np.ndarray, along: int) -> Tensor:
        return self._add(np.ascontiguousarray(values, self.real_type), along)

    def size(self, values: np.ndarray | None, along: int) -> Tensor | None:
        """Return the rows' weights. Without `values`, return ones if padded, and otherwise None."""
        if values is not None:
            return self.reals(values, along)
        if not self.padded:
            return None
        return self._add(np.ones(along, self.real_type), along, is_ones=True)

    def lookup(self, index: np.ndarray, along: int, into: int) -> Grouping:
        """Return a grouping without weights, which is meant only for `spread`."""
        tensor = self.integers(index, along, into)
        return Grouping(tensor, into, None, None, *self._inverse(tensor))

    def grouping(
        self, index: np.ndarray, along: int, into: int, weight: Tensor | None = None
    ) -> Grouping:
        weight = self.size(None, along) if weight is None else weight
        tensor = self.integers(index, along, into)
        inverse, totals = (
            self._inverse(tensor),
            _totals(tensor.numpy(), self._weights(weight), int(into)),
        )
        return Grouping(tensor, into, weight, self._add(totals, into), *inverse)

    def segments(
        self, ptr: np.ndarray, along: int, into: int, weight: Tensor | None = None
    ) -> Grouping:
        """Return the grouping in which group `g` holds the rows `ptr[g]:ptr[g + 1]`."""
        weight = self.size(None, along) if weight is None else weight
        narrow, index, totals = _segments(ptr, self._weights(weight))
        pointers = self._add(narrow, into, along, is_ptr=True)
        return Grouping(
            self._add(index, along, into), into, weight, self._add(totals, into), pointers
        )

    def relation(
        self,
        name: str,
        ptr: np.ndarray,
        source: np.ndarray,
        rows: int,
        inputs: int,
        weight: np.ndarray | None = None,
    ) -> Relation:
        """Return the relation in which row `t` reads the inputs `source[ptr[t]:ptr[t + 1]]`."""
        entries = Dim(len(source), name)
        target = self.segments(ptr, entries, rows, self.size(weight, entries))
        return Relation(target, self.lookup(source, entries, inputs))

    def categories(self, name: str, codes: np.ndarray, rows: int, vocabulary: int) -> Relation:
        """Return the relation that sums the embeddings of each row's `[rows, columns]` codes."""
        ptr = np.arange(len(codes) + 1) * codes.shape[1]
        return self.relation(name, ptr, codes.ravel(), rows, vocabulary)

    def _add(self, array: np.ndarray, along: int, into: int | None = None, **kind: bool) -> Tensor:
        self.fields.append(Field(tensor := torch.from_numpy(array), array, along, into, **kind))
        return tensor

    def _weights(self, weight: Tensor | None) -> np.ndarray:
        return np.empty(0, self.real_type) if weight is None else weight.numpy()

    def _inverse(self, index: Tensor) -> tuple[Any, ...]:
        """Return placeholders for the inverse of the last field added, if the device needs one."""
        if not self.inverses:
            return ()
        self.to_invert.append(self.fields.pop())
        return InversePart(index, 0), InversePart(index, 1)


@jit
def _totals(index: np.ndarray, weight: np.ndarray, groups: int) -> np.ndarray:
    totals = np.zeros((groups, 1))
    for row, group in enumerate(index):
        totals[np.uint32(group), 0] += weight[row] if len(weight) else 1
    return totals.astype(weight.dtype)


@jit
def _segments(ptr: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    narrow, totals = np.empty(len(ptr), np.int32), np.empty((len(ptr) - 1, 1), weight.dtype)
    # Use running sums: the CPU mispredicts inner loops over groups of two or three entries.
    index, before, group = np.zeros(ptr[-1] + 1, np.int32), np.empty(len(weight) + 1), np.int32(-1)
    for row, start in enumerate(ptr):
        narrow[row] = start
        index[np.uint64(start)] += 1
    for entry in range(len(index)):
        group += index[entry]
        index[entry] = group
    before[0] = total = 0.0
    for entry, each in enumerate(weight):
        before[entry + 1] = total = total + each
    for row in range(len(totals)):
        start, stop = np.uint64(ptr[row]), np.uint64(ptr[row + 1])
        totals[row, 0] = before[stop] - before[start] if len(weight) else stop - start
    return narrow, index[:-1], totals
