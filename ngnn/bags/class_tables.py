"""Sparse rows that say which classes a class is computed from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngnn import ragged
from ngnn.bags.hashing import NO_INDEX
from ngnn.jit import jit

ONCE = np.empty(0, np.float32)


class ClassTable(NamedTuple):
    """Lists, for each row, the rows of the previous depth that it is computed from.

    Row `r` reads its own earlier row `own[r]`, and the rows `source[ptr[r]:ptr[r + 1]]`.
    """

    own: np.ndarray
    ptr: np.ndarray
    source: np.ndarray
    edge: np.ndarray = NO_INDEX
    """The original edge that supplies each entry's features. It is empty if none are read."""
    repeats: np.ndarray = ONCE
    """How often each entry occurs. Empty if each occurs once."""

    def select(self, rows: np.ndarray, renumber: np.ndarray, merge: bool = False) -> ClassTable:
        """Return the given rows, with the earlier rows renumbered by `renumber`.

        With `merge`, entries that become equal are joined and their repeats are added.
        """
        places = np.full(renumber.max() + 1, -1, np.int32) if merge else NO_INDEX
        return ClassTable(*_select(*self, rows, renumber, places))

    def take(self, rows: np.ndarray) -> ClassTable:
        """Return the given rows, which still refer to the earlier rows by their old numbers."""
        return ClassTable(*_take(*self, rows))

    @classmethod
    def concatenate(cls, tables: Sequence[ClassTable]) -> ClassTable:
        return cls(
            np.concatenate([table.own for table in tables]),
            ragged.pointers(np.concatenate([np.diff(table.ptr) for table in tables])),
            np.concatenate([table.source for table in tables]),
            np.concatenate([table.edge for table in tables]),
            np.concatenate([table.repeats for table in tables]),
        )


@jit
def _select(
    own: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    edge: np.ndarray,
    repeats: np.ndarray,
    rows: np.ndarray,
    renumber: np.ndarray,
    places: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    bound = 0
    for row in rows:
        bound += ptr[row + 1] - ptr[row]
    new_own = np.empty(len(rows), np.int32)
    new_ptr = np.zeros(len(rows) + 1, np.int64)
    new_source = np.empty(bound, np.int32)
    new_edge = np.empty(bound if len(edge) else 0, np.int32)
    new_repeats = np.empty(bound, np.float32)
    end = 0
    for i, row in enumerate(rows):
        new_own[i] = renumber[own[row]]
        for entry in range(ptr[row], ptr[row + 1]):
            other = renumber[source[entry]]
            times = repeats[entry] if len(repeats) else np.float32(1)
            if len(places):
                place = places[other]
                if place >= new_ptr[i] and (not len(edge) or new_edge[place] == edge[entry]):
                    new_repeats[place] += times
                    continue
                places[other] = end
            new_source[end], new_repeats[end] = other, times
            if len(edge):
                new_edge[end] = edge[entry]
            end += 1
        new_ptr[i + 1] = end
    if end < bound:  # a slice would keep the whole allocation alive
        new_source, new_edge = new_source[:end].copy(), new_edge[:end].copy()
        new_repeats = new_repeats[:end].copy()
    return new_own, new_ptr, new_source, new_edge, new_repeats


@jit
def _take(
    own: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    edge: np.ndarray,
    repeats: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Copy rows without branching on loaded values, so that the memory reads can overlap."""
    new_own, new_ptr = np.empty(len(rows), np.int32), np.zeros(len(rows) + 1, np.int64)
    starts = np.empty(len(rows), np.int64)
    for i, row in enumerate(rows):
        at = np.uint64(row)
        new_own[i], starts[i] = own[at], ptr[at]
        new_ptr[i + 1] = new_ptr[i] + ptr[at + np.uint64(1)] - ptr[at]
    jumps, shift, count = np.zeros(new_ptr[-1] + 1, np.int64), 0, new_ptr[-1]
    for i, start in enumerate(starts):
        jumps[np.uint64(new_ptr[i])] += start - new_ptr[i] - shift
        shift = start - new_ptr[i]
    new_source, new_repeats = np.empty(count, np.int32), np.empty(count, np.float32)
    new_edge, shift = np.empty(count if len(edge) else 0, np.int32), 0
    for entry in range(count):
        shift += jumps[entry]
        at = np.uint64(entry + shift)
        new_source[entry], new_repeats[entry] = source[at], repeats[at]
        if len(edge):
            new_edge[entry] = edge[at]
    return new_own, new_ptr, new_source, new_edge, new_repeats
