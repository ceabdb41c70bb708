"""Cutting one large batch into packs. A graph's pack is its own part of every tensor of a batch.

A pack is a block of bytes. It starts with a header that locates its part of each column, and each
part is stored in the narrowest type that holds it exactly.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, cast

import numpy as np

from ngnn import ragged
from ngnn.batch import trees
from ngnn.batch.writer import Dim, Field, Writer
from ngnn.jit import jit
from ngnn.ops import Bag

WORD = 8
"""Parts start at multiples of this many bytes."""
BYTE, SHORT, FULL = range(3)
"""The storage types. A header entry is four times the part's start in words, plus its type."""
NO_DIM = -1


class Unpackable(Exception):
    """These batches cannot be collated from packs. The message says why."""


class SharedRows(Unpackable):
    """Some rows of a batch do not belong to exactly one graph."""


class Role(IntEnum):
    """Says what a column holds, which decides how it is padded."""

    VALUES = 0
    """Padded with zeros."""
    INDEX = 1
    """Padded with the number of the last row."""
    POINTERS = 2
    """Padded with the number of real entries, and one row longer than its dimension."""
    ONES = 3
    """Weights that are all 1. They are not stored."""


class PackColumn(NamedTuple):
    """Describes one tensor of a batch. Dimensions are given by their number in the layout."""

    role: Role
    along: int
    into: int = NO_DIM
    """The dimension that its values index. Collation shifts them by each graph's offset in it."""
    row_shape: tuple[int, ...] = ()
    is_real: bool = False
    vocabulary: int = 0
    """The number of rows of the embedding that it indexes, if any. Such values are not shifted."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Describes the tensors and dimensions that all batches of a model have."""

    example: Bag
    dims: list[Dim]
    columns: list[PackColumn]
    numbers: dict[Any, int]
    """Maps the `id` of each tensor of `example`, or `(id, part)` of its inverse, to a column."""
    inverted: list[int]
    """The columns that index an embedding, whose inverses must be computed for each batch."""
    fields: list[Field]

    @classmethod
    def of(cls, example: Bag, writer: Writer) -> Layout:
        """Describe a batch that `writer` has just written."""
        fields, dims = [*writer.fields, *writer.to_invert], writer.dims()
        place = {dim.name: number for number, dim in enumerate(dims)}
        columns = []
        numbers: dict[Any, int] = {}
        for number, field in enumerate(fields):
            if not isinstance(field.along, Dim):
                raise Unpackable("a tensor of the batch has no rows for single graphs")
            indexes_rows = isinstance(field.into, Dim)
            role = Role.VALUES if field.into is None else Role.INDEX
            numbers[id(field.tensor)] = number
            columns.append(
                PackColumn(
                    Role.POINTERS if field.is_ptr else Role.ONES if field.is_ones else role,
                    place[field.along.name],
                    place[field.into.name] if isinstance(field.into, Dim) else NO_DIM,
                    field.array.shape[1:],
                    field.array.dtype.kind == "f",
                    0 if indexes_rows else field.into or 0,
                )
            )
        inverted = []
        for number in range(len(writer.fields), len(fields)):
            index, key = columns[number], id(fields[number].tensor)
            if index.into == NO_DIM:
                inverted.append(number)
                continue
            numbers[key, 0], numbers[key, 1] = len(columns), len(columns) + 1
            columns.append(PackColumn(Role.POINTERS, index.into, index.along))
            columns.append(PackColumn(Role.VALUES, index.along, index.along))
        return cls(example, dims, columns, numbers, inverted, fields)

    @property
    def signature(self) -> tuple[Any, ...]:
        """A value that is equal for two layouts if their packs can be mixed."""
        leaves: list[Any] = []
        trees.mapped(self.example, leaves.append)
        constants = [leaf for leaf in leaves if type(leaf) in (int, bool, float, str)]
        return [dim.name for dim in self.dims], self.columns, sorted(set(map(repr, constants)))

    def number(self, name: str) -> int:
        """Return the number of the dimension of this name."""
        return [dim.name for dim in self.dims].index(name)

    def layer_rows(self, depth: int) -> list[int]:
        """Return the dimension of each layer's output rows."""
        blocks = map(self.example.block, range(max(depth, 1)))
        return [self.number(cast(Dim, block.neighbours.target.num_groups).name) for block in blocks]


class Cut(NamedTuple):
    """Holds the packs of consecutive graphs."""

    data: np.ndarray
    """Uint8: the packs, end to end."""
    sizes: np.ndarray
    """The bytes of each pack."""
    lengths: np.ndarray
    """Int32 `[graphs, dims]`: the rows that each graph has in each dimension."""
    longest: np.ndarray
    """`[1, columns]`: the longest group of each column of pointers, and 0 for the others."""


def cut(layout: Layout, count: int) -> Cut:
    """Cut the layout's own example, a batch of `count` graphs, into packs."""
    owners = _owners(layout, count)
    arrays = _sorted_by_graph(layout, owners)
    for field in layout.fields:
        if (id(field.tensor), 0) in layout.numbers:
            arrays += _inverse(arrays[layout.numbers[id(field.tensor)]], int(field.into or 0))
    lengths = np.column_stack([np.bincount(each, minlength=count) for each in owners])
    starts = [ragged.pointers(each) for each in lengths.T] + [np.zeros(count + 1, np.int64)]

    header = np.zeros((count, len(arrays)), np.int32)
    ends = np.full(count, -(-header[0].nbytes // WORD))
    parts = []
    for number, (column, array) in enumerate(zip(layout.columns, arrays, strict=True)):
        if column.role != Role.ONES:
            bounds = starts[column.along] * int(np.prod(column.row_shape))
            parts.append(part := (array.ravel(), bounds, starts[column.into], number, header))
            checked = column.role == Role.INDEX and column.into != NO_DIM
            if not _reserve(*part, ends, checked):
                raise SharedRows("an index of the batch leads from one graph to another")
    if ends.max() >= 2**29:
        raise Unpackable("a single graph's pack would exceed 4 GB")
    first = WORD * ragged.pointers(ends)
    data = np.zeros(first[-1], np.uint8)
    data.view(np.int32)[first[:-1, None] // 4 + np.arange(len(arrays))] = header
    for part in parts:
        _store(*part, first, data, data.view(np.int16), data.view(part[0].dtype))
    longest = [
        np.diff(array).max(initial=0) if column.role == Role.POINTERS else 0
        for column, array in zip(layout.columns, arrays, strict=True)
    ]
    return Cut(data, np.diff(first), lengths.astype(np.int32), np.array([longest]))


def _owners(layout: Layout, count: int) -> list[np.ndarray]:
    """Return the graph of each row of each dimension, found by following the indices."""
    if count == 1:
        return [np.zeros(dim, np.int32) for dim in layout.dims]
    known = {i: dim.graph() for i, dim in enumerate(layout.dims) if dim.graph}
    indices = [
        (column.along, column.into, field.array)
        for column, field in zip(layout.columns, layout.fields, strict=False)
        if column.role == Role.INDEX and column.into != NO_DIM
    ]
    while (before := len(known)) < len(layout.dims):
        for along, into, index in indices:
            if into in known and along not in known:
                known[along] = known[into].take(index)
            elif along in known and into not in known:
                owner = np.full(layout.dims[into], -1, np.int32)
                owner[index] = known[along]
                if owner.min(initial=0) >= 0:
                    known[into] = owner
        if len(known) == before:
            raise SharedRows("some rows of the batch belong to no graph")
    return [known[number] for number in range(len(layout.dims))]


def _sorted_by_graph(layout: Layout, owners: list[np.ndarray]) -> list[np.ndarray]:
    """Return the fields' arrays with each graph's rows next to each other."""
    arrays = [field.array for field in layout.fields]
    for dim, owner in enumerate(owners):
        if (owner[1:] >= owner[:-1]).all():
            continue
        order = np.argsort(owner, kind="stable")
        rank = np.argsort(order).astype(np.int32)
        for number, column in enumerate(layout.columns[: len(arrays)]):
            if column.along == dim and column.role == Role.POINTERS:
                arrays[number] = ragged.pointers(np.diff(arrays[number])[order]).astype(np.int32)
            elif column.along == dim:
                arrays[number] = arrays[number][order]
            if column.into == dim and column.role == Role.INDEX:
                arrays[number] = rank[arrays[number]]
    return arrays


@jit
def _inverse(index: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `ptr` and the `order` of a grouping, by a stable counting sort."""
    ptr, order = np.zeros(groups + 2, np.int32), np.empty(len(index), np.int32)
    for group in index:
        ptr[np.uint32(group + 2)] += 1
    for group in range(groups):
        ptr[group + 2] += ptr[group + 1]
    for row, group in enumerate(index):
        place = np.uint32(group + 1)
        order[np.uint32(ptr[place])] = row
        ptr[place] += 1
    return ptr[:-1], order


@jit
def _reserve(
    values: np.ndarray,
    bounds: np.ndarray,
    shifts: np.ndarray,
    column: int,
    header: np.ndarray,
    ends: np.ndarray,
    checked: bool,
) -> bool:
    """Choose the storage type and the position of each graph's part of a column.

    With `checked`, return False if some index points outside its own graph.
    """
    for graph in range(len(header)):
        part, shift = values[bounds[graph] : bounds[graph + 1]], shifts[graph]
        length, outside, over_byte, over_short = shifts[graph + 1] - shift, False, False, False
        for i in range(len(part)):
            local = part[i] - shift
            whole = local >= 0 and local == np.floor(local)
            outside |= local < 0 or local >= length
            over_byte |= not (whole and local < 2**8)
            over_short |= not (whole and local < 2**15)
        if checked and outside:
            return False
        kind = FULL if over_short else SHORT if over_byte else BYTE
        header[graph, column] = 4 * ends[graph] + kind
        ends[graph] += -(-len(part) * (values.itemsize if kind == FULL else kind + 1) // WORD)
    return True


@jit
def _store(
    values: np.ndarray,
    bounds: np.ndarray,
    shifts: np.ndarray,
    column: int,
    header: np.ndarray,
    first: np.ndarray,
    as_bytes: np.ndarray,
    as_shorts: np.ndarray,
    as_full: np.ndarray,
) -> None:
    for graph in range(len(header)):
        part, shift = values[bounds[graph] : bounds[graph + 1]], shifts[graph]
        start, kind = first[graph] + WORD * (header[graph, column] // 4), header[graph, column] % 4
        if kind == BYTE:
            copy_shifted(as_bytes[start:], part, len(part), -shift)
        elif kind == SHORT:
            copy_shifted(as_shorts[start // 2 :], part, len(part), -shift)
        else:
            copy_shifted(as_full[start // values.itemsize :], part, len(part), -shift)


@jit
def copy_shifted(target: np.ndarray, source: np.ndarray, count: int, shift: int) -> None:
    narrow = np.int32(shift)
    if narrow:
        for i in range(count):
            target[i] = np.int32(np.int32(source[i]) + narrow)
    else:
        for i in range(count):
            target[i] = source[i]
