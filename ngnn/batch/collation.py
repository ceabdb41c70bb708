"""Collating a batch from packs: one kernel joins the graphs' parts and shifts their indices."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ngnn.batch import trees
from ngnn.batch.packing import BYTE, NO_DIM, SHORT, WORD, Layout, Role, copy_shifted
from ngnn.batch.packs import Packs, upload
from ngnn.batch.writer import Dim, InversePart
from ngnn.jit import jit
from ngnn.ops import Bag, forms
from ngnn.ops.hubs import bound_groups

ALIGNMENT = 4
"""Columns start at multiples of this many values, since GPU kernels assume 16-byte alignment."""
ROLE, ALONG, INTO, WIDTH, IS_REAL, LAST, TARGET, COUNT = range(8)
"""The fields of a column's line in `Plan.lines`. `LAST` is the value that pads an index."""


class Plan:
    """Says where each column goes in the buffers of a batch of one shape.

    Args:
        packs: The packs to collate.
        shape: The length of each dimension.
        padded: If true, each length exceeds that of every batch. If false, they are the exact
            lengths of one batch, and weights that would all be 1 are left out.
    """

    def __init__(self, packs: Packs, shape: np.ndarray, padded: bool) -> None:
        self.packs, self.shape, self.padded = packs, shape, padded
        self.lines = lines = _lines(packs.layout).copy()
        roles, is_real = lines[:, ROLE], lines[:, IS_REAL] > 0
        self.rows = shape[lines[:, ALONG]] + (roles == Role.POINTERS)
        lines[:, COUNT] = self.rows * lines[:, WIDTH] * (padded | (roles != Role.ONES))
        indices = (roles == Role.INDEX) & (lines[:, INTO] < len(shape))
        lines[indices, LAST] = shape[lines[indices, INTO]] - 1
        room = -(-lines[:, COUNT] // ALIGNMENT) * ALIGNMENT
        self.sizes = []
        for chosen in (~is_real, is_real):
            lines[chosen, TARGET] = room[chosen].cumsum() - room[chosen]
            self.sizes.append(int(room[chosen].sum()))
        self.device_lines = upload(lines, packs.place.device)


class Collator:
    """Owns the tensors of one batch, which `load` fills in place."""

    def __init__(self, plan: Plan) -> None:
        self.plan, layout, place = plan, plan.packs.layout, plan.packs.place
        self.integers = torch.empty(plan.sizes[0] + 1, dtype=torch.int32, device=place.device)
        self.reals = torch.empty(plan.sizes[1] + 1, dtype=place.dtype, device=place.device)
        lengths = dict(zip((dim.name for dim in layout.dims), plan.shape.tolist(), strict=True))
        targets, rows = plan.lines[:, TARGET].tolist(), plan.rows.tolist()
        self._columns: list[Any] = []
        for column, start, count in zip(layout.columns, targets, rows, strict=True):
            buffer = self.reals if column.is_real else self.integers
            strides = (max(column.row_shape[0], 1), 1) if column.row_shape else (1,)
            wanted = plan.padded or column.role != Role.ONES
            view = wanted and buffer.as_strided((count, *column.row_shape), strides, start)
            self._columns.append(view if wanted else None)
        for column, view, longest in zip(
            layout.columns, self._columns, plan.packs.longest, strict=True
        ):
            if column.role == Role.POINTERS:
                bound_groups(view, longest)
        self._inverses = {
            number: (
                self.integers.new_empty(layout.columns[number].vocabulary + 1),
                self.integers.new_empty(rows[number]),
            )
            for number in layout.inverted
        }

        def replaced(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return self._columns[layout.numbers[id(leaf)]]
            if isinstance(leaf, InversePart):
                if inverse := self._inverses.get(layout.numbers[id(leaf.of)]):
                    return inverse[leaf.part]
                return self._columns[layout.numbers[id(leaf.of), leaf.part]]
            return lengths[leaf.name] if isinstance(leaf, Dim) else leaf

        self.bag = trees.mapped(layout.example, replaced)

    def load(self, data: Tensor, selection: Tensor) -> Bag:
        """Collate the packs that `Packs.locate` found. Nothing here waits for the device."""
        collate(self.integers, self.reals, data, selection, self.plan)
        for number, (ptr, order) in self._inverses.items():
            keys, found = self._columns[number].sort(stable=True)
            order.copy_(found)
            every = torch.arange(len(ptr), dtype=torch.int32, device=ptr.device)
            torch.searchsorted(keys, every, out_int32=True, out=ptr)
        return self.bag


class PackedBatch(NamedTuple):
    """Holds what is needed to collate one unpadded batch, as often as it is wanted."""

    plan: Plan
    data: Tensor
    selection: Tensor

    @classmethod
    def of(cls, packs: Packs, ids: np.ndarray) -> PackedBatch:
        return cls(Plan(packs, packs.totals(ids[None])[0], padded=False), *packs.locate(ids))

    def collate(self) -> Bag:
        return Collator(self.plan).load(self.data, self.selection)


def collate(integers: Tensor, reals: Tensor, data: Tensor, selection: Tensor, plan: Plan) -> None:
    sources = [data.view(dtype) for dtype in (torch.uint8, torch.int16, torch.int32, reals.dtype)]
    tensors = integers, reals, *sources, selection, plan.packs.device_lengths, plan.device_lines
    if forms.needs_inverses(reals.device):
        from ngnn.batch import collation_kernel  # imports Triton

        collation_kernel.launch(tensors, int(plan.lines[:, COUNT].max()))
    else:
        _collate(*(tensor.numpy() for tensor in tensors))


@lru_cache(maxsize=8)
def _lines(layout: Layout) -> np.ndarray:
    """Return the entries of a plan that are the same for every shape."""
    lines = np.zeros((len(layout.columns), COUNT + 1), np.int64)
    for line, column in zip(lines, layout.columns, strict=True):
        into = len(layout.dims) if column.into == NO_DIM else column.into
        width, last = np.prod(column.row_shape), max(column.vocabulary - 1, 0)
        line[:TARGET] = column.role, column.along, into, width, column.is_real, last
    return lines


@jit
def _collate(
    integers: np.ndarray,
    reals: np.ndarray,
    as_bytes: np.ndarray,
    as_shorts: np.ndarray,
    as_integers: np.ndarray,
    as_reals: np.ndarray,
    selection: np.ndarray,
    lengths: np.ndarray,
    lines: np.ndarray,
) -> None:
    before = np.zeros(lengths.shape[1], np.int64)
    for place in range(selection.shape[1]):
        graph, first = selection[0, place], selection[1, place]
        for column, line in enumerate(lines):
            count = lengths[graph, line[ALONG]] * line[WIDTH]
            if count and line[ROLE] != Role.ONES.value:
                at, shift = line[TARGET] + before[line[ALONG]] * line[WIDTH], before[line[INTO]]
                entry = as_integers[first // 4 + column]
                part = as_bytes, as_shorts, first + WORD * np.int64(entry // 4), entry % 4, count
                if line[IS_REAL]:
                    _copy_part(reals[at:], as_reals, *part, shift)
                else:
                    _copy_part(integers[at:], as_integers, *part, shift)
        before += lengths[graph]
    for line in lines:
        start, end = line[TARGET], line[TARGET] + line[COUNT]
        filled = min(start + before[line[ALONG]] * line[WIDTH], end)
        if line[IS_REAL]:
            reals[filled:end] = 0
            if line[ROLE] == Role.ONES.value:
                reals[start:filled] = 1
        else:
            is_ptr = line[ROLE] == Role.POINTERS.value
            integers[filled:end] = before[line[INTO]] if is_ptr else line[LAST]


@jit
def _copy_part(
    target: np.ndarray,
    as_full: np.ndarray,
    as_bytes: np.ndarray,
    as_shorts: np.ndarray,
    start: int,
    kind: int,
    count: int,
    shift: int,
) -> None:
    if kind == BYTE:
        copy_shifted(target, as_bytes[start:], count, shift)
    elif kind == SHORT:
        copy_shifted(target, as_shorts[start // 2 :], count, shift)
    else:
        copy_shifted(target, as_full[start // as_full.itemsize :], count, shift)
