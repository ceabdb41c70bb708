"""Lists of lists, held flat: list `i` is `values[ptr[i]:ptr[i + 1]]`."""

import numpy as np


def pointers(lengths: np.ndarray) -> np.ndarray:
    """The `ptr` of lists with these lengths."""
    ptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=ptr[1:])
    return ptr


def owners(ptr: np.ndarray) -> np.ndarray:
    """For each value, the list that holds it."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))


def gather(ptr: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `ptr` of the chosen lists laid end to end, and where their values come from."""
    starts = ptr[lists]
    lengths = ptr[lists + 1] - starts
    new_ptr = pointers(lengths)
    return new_ptr, np.arange(new_ptr[-1]) + np.repeat(starts - new_ptr[:-1], lengths)


def batched(values: np.ndarray, size: int) -> list[np.ndarray]:
    """Consecutive lists of `size` values; the last may be shorter."""
    return np.split(values, range(size, len(values), size))
