"""Colour refinement on 128-bit hashes. An array of colours is uint64 `[rows, 2]`."""

from typing import Any

import numpy as np

from ngnn.data.graphs import Features
from ngnn.jit import jit

NO_COLOURS = np.empty((0, 2), np.uint64)
NO_INDEX = np.empty(0, np.int32)
_SEEDS = np.array([0x243F6A8885A308D3, 0x13198A2E03707344], np.uint64)
_SALT = np.uint64(0xA4093822299F31D0)
"""Keeps a node's colour from cancelling that of an edge whose features are the node's plus a 0."""


@jit
def mix(x: Any) -> Any:
    """Apply SplitMix64's scrambler to a uint64, or to an array of them."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def blank(rows: int) -> np.ndarray:
    """Return the same starting colour for every row."""
    return np.tile(_SEEDS, (rows, 1))


@jit
def absorb(colours: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Hash each row of the integer matrix `columns` into its colour, in place. Return `colours`."""
    for row in range(len(columns)):
        for column in range(columns.shape[1]):
            value = np.uint64(columns[row, column])
            colours[row, 0] = mix(colours[row, 0] ^ value)
            colours[row, 1] = mix(colours[row, 1] + value)
    return colours


def feature_colours(features: Features) -> np.ndarray:
    colours = absorb(blank(len(features.codes)), features.codes.astype(np.int32))
    return absorb(colours, features.values.view(np.int32))


@jit
def refine(
    own: np.ndarray,
    colours: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    edge: np.ndarray,
    edge_colours: np.ndarray,
) -> np.ndarray:
    """Hash each row's `own` colour with the multiset of the `colours` of its sources.

    Entry `e` is paired with `edge_colours[edge[e]]`, unless `edge` is empty.
    """
    refined = np.empty((len(ptr) - 1, 2), np.uint64)
    for row in range(len(refined)):
        low, high = mix(own[row, 0]), mix(own[row, 1])
        for entry in range(ptr[row], ptr[row + 1]):
            other = source[entry]
            if len(edge):
                low += mix(mix(colours[other, 0] ^ _SALT) ^ edge_colours[edge[entry], 0])
                high += mix(mix(colours[other, 1] ^ _SALT) ^ edge_colours[edge[entry], 1])
            else:
                low += colours[other, 0]
                high += colours[other, 1]
        refined[row, 0], refined[row, 1] = mix(~low), mix(~high)
    return refined


@jit
def number(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct colours in order of appearance.

    Return the number of each row, and the first row that has each number.
    """
    capacity = 1
    while capacity < 2 * len(colours):
        capacity *= 2
    table = np.full(capacity, -1, np.int32)
    numbers = np.empty(len(colours), np.int32)
    first = np.empty(len(colours), np.int32)
    count = 0
    for row in range(len(colours)):
        low, high = colours[row, 0], colours[row, 1]
        slot = np.int64(low >> np.uint64(1)) & (capacity - 1)
        while table[slot] >= 0 and (
            colours[table[slot], 0] != low or colours[table[slot], 1] != high
        ):
            slot = (slot + 1) & (capacity - 1)
        if table[slot] < 0:
            table[slot], first[count], numbers[row] = row, row, count
            count += 1
        else:
            numbers[row] = numbers[table[slot]]
    return numbers, first[:count].copy()


def uniform(seed: int, *keys: np.ndarray) -> np.ndarray:
    """Return numbers in [0, 1) that depend only on the seed and the keys, not on the batch."""
    columns = np.stack([np.full(len(keys[0]), seed % 2**63), *keys], axis=1)
    return (absorb(blank(len(columns)), columns)[:, 0] >> np.uint64(11)) / 2**53
