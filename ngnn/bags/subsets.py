"""Renumbering the few classes that a batch uses out of the many in its data set."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from ngnn.jit import compiler, jit


class Subset(NamedTuple):
    """Holds a set of integers as a bit mask, which fits the CPU's cache better than an array."""

    members: np.ndarray
    """The members in rising order, so that their rows are read sequentially."""
    bits: np.ndarray
    before: np.ndarray
    """The number of members that come before each word of `bits`."""


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compiler(nogil=True, inline="always")
def rank(subset: Subset, member: int) -> int:
    word, below = np.uint64(member >> 6), (np.uint64(1) << np.uint64(member & 63)) - np.uint64(1)
    return subset.before[word] + np.int32(_popcount(subset.bits[word] & below))  # type: ignore[call-arg]


@jit
def subset_of(values: np.ndarray, bound: int) -> tuple[Subset, np.ndarray]:
    """Return the set of the values, all below `bound`, and each value's rank in that set."""
    bits = np.zeros(bound // 64 + 1, np.uint64)
    for value in values:
        bits[np.uint64(value >> 6)] |= np.uint64(1) << np.uint64(value & 63)
    before, count = np.empty(len(bits), np.int32), np.int64(0)
    for place, word in enumerate(bits):
        before[place] = count
        count += np.int64(_popcount(word))  # type: ignore[call-arg]
    subset, ranks = Subset(np.empty(count, np.int32), bits, before), np.empty(len(values), np.int32)
    for place, value in enumerate(values):
        ranks[place] = rank(subset, value)
        subset.members[np.uint32(ranks[place])] = value
    return subset, ranks


@jit
def ranks_in(subset: Subset, values: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(values), np.int32)
    for place, value in enumerate(values):
        ranks[place] = rank(subset, value)
    return ranks


@jit
def looked_up(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return `values[index]` as int32. NumPy widens the index first, and is four times slower."""
    found = np.empty(len(index), np.int32)
    for place, row in enumerate(index):
        found[place] = values[np.uint32(row)]
    return found
