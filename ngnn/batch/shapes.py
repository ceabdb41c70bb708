"""Choosing the few shapes that batches are padded to."""

from collections.abc import Sequence

import numpy as np

from ngnn.batch.writer import Dim

MULTIPLE = 8
QUANTILES = (0.99, 0.9, 0.6)
"""The shares of the batches, from the smallest up, that may get a shape of their own."""
LEAST_SAVING = 0.04
"""A further shape must save this share of all rows."""
LEAST_ROWS = 20_000
"""A step on fewer rows and edges than this takes as long with padding as without."""


def shapes_for(lengths: np.ndarray, dims: Sequence[Dim]) -> np.ndarray:
    """Return rising `[shapes, dims]`, of which the last holds every batch.

    Args:
        lengths: The `[batches, dims]` lengths of the batches.
        dims: The dimensions.
    """
    shapes = [padded(lengths.max(axis=0), dims)]
    # Short dimensions cost little, and should not decide the shape.
    short = shapes[0] < shapes[0].max() / 20
    for quantile in QUANTILES if shapes[0].sum() >= LEAST_ROWS else ():
        smaller = np.quantile(lengths, quantile, axis=0, method="higher")
        shape = padded(np.where(short, lengths.max(axis=0), smaller), dims)
        saving = (lengths < shape).all(axis=1).mean() * (shapes[0] - shape).sum()
        if saving >= LEAST_SAVING * lengths.sum(axis=1).mean():
            shapes.insert(0, shape)
    return np.array(shapes)


def smallest_fitting(lengths: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Return the number of each batch's shape, or the number of shapes if none holds it."""
    fits = np.all(lengths[:, None] < shapes, axis=2)
    return np.where(fits.any(axis=1), fits.argmax(axis=1), len(shapes))


def padded(lengths: np.ndarray, dims: Sequence[Dim]) -> np.ndarray:
    """Round lengths up. Each dimension gains a row at least, which its padding refers to."""
    shape, names = MULTIPLE * (lengths.astype(np.int64) // MULTIPLE + 1), [d.name for d in dims]
    for number, dim in enumerate(dims):
        if dim.multiple_of:
            name, factor = dim.multiple_of
            shape[number] = factor * shape[names.index(name)]
    return shape
