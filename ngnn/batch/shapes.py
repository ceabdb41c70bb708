"""Choosing the few shapes that batches are padded to."""

from collections.abc import Sequence

import numpy as np

from ngnn.batch.writer import Dim

MULTIPLE = 8
QUANTILES = (0.99, 0.9, 0.6)
"""The quantiles of the batches' lengths at which a smaller shape is considered."""
LEAST_SAVING = 0.04
"""A further shape must save at least this fraction of all rows."""
LEAST_ROWS = 20_000
"""Below this many rows and edges, padding costs no time, so one shape is enough."""


def shapes_for(lengths: np.ndarray, dims: Sequence[Dim]) -> np.ndarray:
    """Return the shapes `[shapes, dims]`, smallest first. The last one holds every batch.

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
    """Round lengths up. Each dimension gains at least one row, for padded indices to point to."""
    shape, names = MULTIPLE * (lengths.astype(np.int64) // MULTIPLE + 1), [d.name for d in dims]
    for number, dim in enumerate(dims):
        if dim.multiple_of:
            name, factor = dim.multiple_of
            shape[number] = factor * shape[names.index(name)]
    return shape
