"""CPU kernels for the sparse operators. No message is ever stored.

An empty index is the identity: without `ptr`, row `t` has the one entry `t`.
"""

import numpy as np
from numba import prange

from ngnn.ops.cpu.process import kernel, serial_kernel


@kernel
def gather(
    out: np.ndarray,
    x: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    edge: np.ndarray,
    own: np.ndarray,
    weight: np.ndarray,
    edge_x: np.ndarray,
    scale: np.ndarray,
) -> None:
    width, zero, one = x.shape[1], x.dtype.type(0), x.dtype.type(1)
    for t in prange(len(out)):
        row = np.int64(t)
        if len(scale):
            s = np.uint64(own[t] if len(own) else row)
            w = scale[t] if len(scale) > 1 else scale[0]
            for c in range(width):
                out[t, c] = w * x[s, c]
        else:
            for c in range(width):
                out[t, c] = zero
        start, stop = (np.int64(ptr[row]), np.int64(ptr[row + 1])) if len(ptr) else (row, row + 1)
        for entry in range(start, stop):
            s = np.uint64(source[entry] if len(source) else entry)
            w = weight[entry] if len(weight) else one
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
    grad: np.ndarray,
    x: np.ndarray,
    ptr: np.ndarray,
    source: np.ndarray,
    edge: np.ndarray,
    own: np.ndarray,
    weight: np.ndarray,
    edge_x: np.ndarray,
    scale: np.ndarray,
    learns_weight: bool,
    parts: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of `gather`: into `grad_x`, and then of the weights, `edge_x` and `scale`.

    Each thread owns a range of `grad_x`, and has its own sums for what all rows have in common.
    """
    width, zero, one = grad.shape[1], grad.dtype.type(0), grad.dtype.type(1)
    grad_weight = np.empty(len(weight) * learns_weight, grad.dtype)
    grad_edge_x = np.empty((parts, len(edge_x), width), grad.dtype)
    grad_scale, scale_sums = np.empty(len(scale), grad.dtype), np.empty(parts)
    for entry in range(len(grad_weight)):  # padding is never visited
        grad_weight[entry] = zero
    for part in prange(parts):
        low = np.uint64(len(grad_x) * np.int64(part) // parts)
        high = np.uint64(len(grad_x) * (np.int64(part) + 1) // parts)
        for owned in range(low, high):
            for c in range(width):
                grad_x[owned, c] = zero
        for kind in range(len(edge_x)):
            for c in range(width):
                grad_edge_x[part, kind, c] = zero
        scale_sum = 0.0
        for t in range(len(grad)):
            s = np.uint64(own[t] if len(own) else t)
            if len(scale) and low <= s < high:
                w, dot = scale[t] if len(scale) > 1 else scale[0], zero
                for c in range(width):
                    dot += grad[t, c] * x[s, c]
                    grad_x[s, c] += w * grad[t, c]
                scale_sum += dot
                if len(scale) > 1:
                    grad_scale[t] = dot
            start, stop = (np.int64(ptr[t]), np.int64(ptr[t + 1])) if len(ptr) else (t, t + 1)
            for entry in range(start, stop):
                s = np.uint64(source[entry] if len(source) else entry)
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
                if learns_weight:
                    dot = zero
                    for c in range(width):
                        dot += grad[t, c] * x[s, c]
                    grad_weight[entry] = dot
        scale_sums[part] = scale_sum
    for other in range(1, parts):
        scale_sums[0] += scale_sums[other]
        for kind in range(len(edge_x)):
            for c in range(width):
                grad_edge_x[0, kind, c] += grad_edge_x[other, kind, c]
    if len(scale) == 1:
        grad_scale[0] = scale_sums[0]
    return grad_weight, grad_edge_x[0], grad_scale


@serial_kernel
def largest(x: np.ndarray, target: np.ndarray, source: np.ndarray, rows: int) -> np.ndarray:
    out, seen = np.zeros((rows, x.shape[1]), x.dtype), np.zeros(rows, np.bool_)
    for entry, t in enumerate(target):
        s = source[entry] if len(source) else entry
        for c in range(x.shape[1]):
            out[t, c] = np.maximum(out[t, c], x[s, c]) if seen[t] else x[s, c]
        seen[t] = True
    return out


@serial_kernel
def largest_gradient(
    grad: np.ndarray, x: np.ndarray, out: np.ndarray, target: np.ndarray, source: np.ndarray
) -> np.ndarray:
    ties, grad_x = np.zeros_like(out), np.zeros_like(x)
    for entry, t in enumerate(target):
        s = source[entry] if len(source) else entry
        for c in range(x.shape[1]):
            ties[t, c] += x[s, c] == out[t, c]
    for entry, t in enumerate(target):
        s = source[entry] if len(source) else entry
        for c in range(x.shape[1]):
            if x[s, c] == out[t, c]:
                grad_x[s, c] += grad[t, c] / ties[t, c]
    return grad_x


@serial_kernel
def softmax(
    score: np.ndarray, own_score: np.ndarray, weight: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    top, mass = own_score.copy(), np.empty_like(score)
    for entry, t in enumerate(target):
        top[t] = max(top[t], score[entry])
    own_mass = np.exp(own_score - top)
    total = own_mass.copy()
    for entry, t in enumerate(target):
        mass[entry] = np.exp(score[entry] - top[t]) * (weight[entry] if len(weight) else 1)
        total[t] += mass[entry]
    return mass / total[target], own_mass / total


@serial_kernel
def softmax_gradients(
    grad: np.ndarray,
    own_grad: np.ndarray,
    share: np.ndarray,
    own_share: np.ndarray,
    target: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    mean = own_share * own_grad
    for entry, t in enumerate(target):
        mean[t] += share[entry] * grad[entry]
    return share * (grad - mean[target]), own_share * (own_grad - mean)
