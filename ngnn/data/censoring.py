"""Labels that are only bounds. Each has a side: +1 for `>10`, -1 for `<0.5`, 0 if measured."""

import numpy as np

SIGNS = {1: ">", -1: "<", 0: ""}
MOST_STEPS = 1000


def nearest(answer: np.ndarray, y: np.ndarray, bounds: np.ndarray | None) -> np.ndarray:
    """Of the values that each label allows, the nearest to the answer. Errors are taken from it."""
    return y if bounds is None else np.where((answer - y) * bounds > 0, answer, y)


def filled(y: np.ndarray, bounds: np.ndarray | None) -> np.ndarray:
    """`y` with each bound replaced by what is `nearest` to the mean of the resulting column.

    That mean is the constant with the least one-sided squared error.
    """
    if bounds is None:
        return y
    mean = _mean(np.where(bounds == 0, y, np.nan))
    for _ in range(MOST_STEPS):
        before, mean = mean, _mean(nearest(mean, y, bounds))
        if np.allclose(before, mean, 1e-9, 0):
            break
    return nearest(mean, y, bounds)


def median(y: np.ndarray, bounds: np.ndarray) -> float:
    """Returns the constant with the least one-sided absolute error for one column without gaps."""
    # A bound's error is, up to a constant, half that of its number and half that of a far value.
    far = np.select([bounds > 0, bounds < 0], [y.max(), y.min()], y)
    return float(np.median(np.concatenate([y, far])))


def limit(y: np.ndarray, bounds: np.ndarray, side: int) -> float:
    """Returns the value at which a column's measurements end on one side, or an infinite one.

    It is the first bound beyond which the measured labels do not outnumber the bounds up to it.
    So a stray `>0.1` among many larger measured values is no limit.
    """
    ends = np.sort(side * y[bounds == side])
    measured = np.sort(side * y[(bounds == 0) & ~np.isnan(y)])
    beyond = len(measured) - np.searchsorted(measured, ends, side="right")
    return side * float(ends[np.arange(1, len(ends) + 1) >= beyond].min(initial=np.inf))


def _mean(y: np.ndarray) -> np.ndarray:
    return np.nansum(y, axis=0) / np.maximum((~np.isnan(y)).sum(axis=0), 1)
