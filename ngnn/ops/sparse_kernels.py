"""CPU kernels for `out[t] = scale * x[own[t]] + Σ weight * message`, and for its gradients.

A message is `x[source]`, or `relu(x[source] + edge_x[edge])`. None is ever stored. An empty array
stands for an argument that is absent, so that one compiled form serves every use; without `ptr`,
row `t` has the one entry `t`. `scale` has one number, or one for each row.
"""

import numpy as np
from numba import prange

from ngnn.ops.runtime import kernel


@kernel
def gather(
    out: np.ndarray,
    x: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    weight: np.ndarray,
    own: np.ndarray,
    scale: np.ndarray,
    edge: np.ndarray,
    edge_x: np.ndarray,
) -> None:
    width, zero, one = x.shape[1], x.dtype.type(0), x.dtype.type(1)
    for t in prange(len(out)):
        if len(own):
            s, w = np.uint64(own[t]), scale[t] if len(scale) > 1 else scale[0]
            for c in range(width):
                out[t, c] = w * x[s, c]
        else:
            for c in range(width):
                out[t, c] = zero
        row = np.int64(t)
        start, stop = (ptr[row], ptr[row + 1]) if len(ptr) else (row, row + 1)
        for entry in range(start, stop):
            s, w = np.uint64(source[entry]), weight[entry] if len(weight) else one
            if len(edge):
                k = np.uint64(edge[entry])
                for c in range(width):
                    message = x[s, c] + edge_x[k, c]
                    out[t, c] += zero if message <= zero else w * message
            else:
                for c in range(width):
                    out[t, c] += w * x[s, c]


@kernel
def scatter(
    grad_x: np.ndarray,
    grad_weight: np.ndarray,
    grad_scale: np.ndarray,
    grad_edge_x: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    weight: np.ndarray,
    own: np.ndarray,
    scale: np.ndarray,
    edge: np.ndarray,
    edge_x: np.ndarray,
) -> None:
    """Each thread owns a range of `grad_x` and one row of `grad_edge_x`."""
    width, zero, one = grad.shape[1], grad.dtype.type(0), grad.dtype.type(1)
    parts = len(grad_edge_x)
    for part in prange(parts):
        low = np.uint64(len(grad_x) * np.int64(part) // parts)
        high = np.uint64(len(grad_x) * (np.int64(part) + 1) // parts)
        for owned in range(low, high):
            for c in range(width):
                grad_x[owned, c] = zero
        for t in range(len(grad)):
            if len(own) and low <= np.uint64(own[t]) < high:
                s, w, dot = np.uint64(own[t]), scale[t] if len(scale) > 1 else scale[0], zero
                for c in range(width):
                    dot += grad[t, c] * x[s, c]
                    grad_x[s, c] += w * grad[t, c]
                grad_scale[t] = dot
            start, stop = (ptr[t], ptr[t + 1]) if len(ptr) else (t, t + 1)
            for entry in range(start, stop):
                s = np.uint64(source[entry])
                if s < low or s >= high:
                    continue
                w = weight[entry] if len(weight) else one
                if len(edge):
                    k = np.uint64(edge[entry])
                    for c in range(width):
                        passed = w * grad[t, c] if x[s, c] + edge_x[k, c] > zero else zero
                        grad_x[s, c] += passed
                        grad_edge_x[part, k, c] += passed
                else:
                    for c in range(width):
                        grad_x[s, c] += w * grad[t, c]
                if len(grad_weight):
                    dot = zero
                    for c in range(width):
                        dot += grad[t, c] * x[s, c]
                    grad_weight[entry] = dot
