"""Censored labels, which give only a bound on the true value.

An array `bounds` has each label's side: +1 for `>10`, -1 for `<0.5`, and 0 for a measured value.
"""

import numpy as np

SIGNS = {1: ">", -1: "<", 0: ""}
MAX_STEPS = 1000


def nearest(answer: np.ndarray, y: np.ndarray, bounds: np.ndarray | None) -> np.ndarray:
    """Return the value nearest to each answer that its label allows, to measure the error from."""
    return y if bounds is None else np.where((answer - y) * bounds > 0, answer, y)


def filled(y: np.ndarray, bounds: np.ndarray | None) -> np.ndarray:
    """Return `y` with each bound replaced by the allowed value nearest to its column's mean.

    The mean and the values are found together, by iteration. That mean is the constant with the
    least one-sided squared error.
    """
    if bounds is None:
        return y
    mean = _mean(np.where(bounds == 0, y, np.nan))
    for _ in range(MAX_STEPS):
        before, mean = mean, _mean(nearest(mean, y, bounds))
        if np.allclose(before, mean, 1e-9, 0):
            break
    return nearest(mean, y, bounds)


def median(y: np.ndarray, bounds: np.ndarray) -> float:
    """Return the constant with the least one-sided absolute error for a column without NaN."""
    # Up to a constant, the error of c for the label `>b` is (|c - b| + |c - y.max()|) / 2, and
    # likewise with y.min() for `<b`. So the answer is a plain median of two values for each label.
    far = np.select([bounds > 0, bounds < 0], [y.max(), y.min()], y)
    return float(np.median(np.concatenate([y, far])))


def limit(y: np.ndarray, bounds: np.ndarray, side: int) -> float:
    """Return the assay's limit on one `side` of a column, or an infinite value if it has none.

    For `side` +1, the limit is the smallest b among the labels `>b` such that there are at least as
    many of those labels at or below b as measured values above b. So a stray `>0.1` among many
    larger measured values is no limit. `side` -1 is the mirror image.
    """
    ends = np.sort(side * y[bounds == side])
    measured = np.sort(side * y[(bounds == 0) & ~np.isnan(y)])
    beyond = len(measured) - np.searchsorted(measured, ends, side="right")
    return side * float(ends[np.arange(1, len(ends) + 1) >= beyond].min(initial=np.inf))


def _mean(y: np.ndarray) -> np.ndarray:
    return np.nansum(y, axis=0) / np.maximum((~np.isnan(y)).sum(axis=0), 1)
