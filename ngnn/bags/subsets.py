"""Numbering the few classes of a batch among the many of its data set."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from ngnn.jit import compiler, jit


class Subset(NamedTuple):
    """A bit for each possible member. Unlike an array of new numbers, that stays in the cache."""

    members: np.ndarray
    """Ascending, so that reading their rows moves through memory one way."""
    bits: np.ndarray
    before: np.ndarray
    """For each word of bits, the members in earlier words."""


@intrinsic
def _ones(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compiler(nogil=True, inline="always")
def rank(subset: Subset, member: int) -> int:
    word, below = np.uint64(member >> 6), (np.uint64(1) << np.uint64(member & 63)) - np.uint64(1)
    return subset.before[word] + np.int32(_ones(subset.bits[word] & below))  # type: ignore[call-arg]


@jit
def subset_of(values: np.ndarray, bound: int) -> tuple[Subset, np.ndarray]:
    """The distinct values, which lie under `bound`, and the rank of each value among them."""
    bits = np.zeros(bound // 64 + 1, np.uint64)
    for value in values:
        bits[np.uint64(value >> 6)] |= np.uint64(1) << np.uint64(value & 63)
    before, count = np.empty(len(bits), np.int32), np.int64(0)
    for place, word in enumerate(bits):
        before[place] = count
        count += np.int64(_ones(word))  # type: ignore[call-arg]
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
    """`values[index]` as int32. NumPy would first widen the index, and take four times as long."""
    found = np.empty(len(index), np.int32)
    for place, row in enumerate(index):
        found[place] = values[np.uint32(row)]
    return found
