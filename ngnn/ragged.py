"""Ragged arrays in CSR form: list `i` is `values[ptr[i]:ptr[i + 1]]`."""

import numpy as np


def pointers(lengths: np.ndarray) -> np.ndarray:
    """Return the `ptr` array for lists of these lengths."""
    ptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=ptr[1:])
    return ptr


def owners(ptr: np.ndarray) -> np.ndarray:
    """Return the index of the list that holds each value, like PyG's `batch` vector."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))


def gather(ptr: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select some lists. Return their new `ptr`, and the old position of each of their values."""
    starts = ptr[lists]
    lengths = ptr[lists + 1] - starts
    new_ptr = pointers(lengths)
    return new_ptr, np.arange(new_ptr[-1]) + np.repeat(starts - new_ptr[:-1], lengths)


def batched(values: np.ndarray, size: int) -> list[np.ndarray]:
    """Split `values` into consecutive chunks of `size`. The last chunk may be shorter."""
    return np.split(values, range(size, len(values), size))
