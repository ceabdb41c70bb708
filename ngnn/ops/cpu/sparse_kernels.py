"""CPU kernels for the sparse operators. They never store the messages.

An empty array stands for an absent argument. An absent index is the identity: for example, without
`ptr`, target row `t` has the single entry `t`.
"""

from typing import Any

import numpy as np
from numba import prange

from ngnn.ops.cpu.process import kernel, serial_kernel
from ngnn.ops.cpu.vectors import lanes, load, store, sum_of, where_at_most, zeros

Indices = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The targets' CSR pointers, each entry's source row, each entry's row of `edge_x`, and each
target's own row of `x`."""
Terms = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The arguments `weight`, `edge_x`, `scale` and `base` of `operators.gather`."""


@serial_kernel
def _at(index: np.ndarray, place: int) -> Any:
    return np.int64(index[np.uint64(place)]) if len(index) else place


@serial_kernel
def _gather_rows(
    out: np.ndarray, x: np.ndarray, indices: Indices, terms: Terms, low: int, high: int
) -> None:
    """Compute the rows `low:high` of `gather`, keeping each sum in registers."""
    (ptr, source, edge, own), (weight, edge_x, scale, base) = indices, terms
    zero, one = x.dtype.type(0), x.dtype.type(1)
    for t in range(low, high):
        for c in range(0, x.shape[1], lanes(x)):
            total = load(base, t, c) if len(base) else zeros(x)
            if len(scale):
                total += load(x, _at(own, t), c) * scale[np.uint64(t if len(scale) > 1 else 0)]
            for entry in range(_at(ptr, t), _at(ptr, t + 1)):
                message = load(x, _at(source, entry), c)
                if len(edge):
                    message += load(edge_x, _at(edge, entry), c)
                    message = where_at_most(message, zero, zeros(x), message)
                total += message * (weight[np.uint64(entry)] if len(weight) else one)
            store(out, t, c, total)


@kernel
def gather(out: np.ndarray, x: np.ndarray, indices: Indices, terms: Terms, parts: int) -> None:
    """Compute `operators.gather` of `x`, `[sources, width]`, into `out`, `[targets, width]`."""
    (ptr, source, edge, own), (weight, edge_x, scale, base) = indices, terms
    for part in prange(parts):
        low, high = len(out) * np.int64(part) // parts, len(out) * (np.int64(part) + 1) // parts
        _gather_rows(out, x, (ptr, source, edge, own), (weight, edge_x, scale, base), low, high)


@serial_kernel
def _dot(first: np.ndarray, i: int, second: np.ndarray, j: int) -> float:
    products = zeros(first)
    for c in range(0, first.shape[1], lanes(first)):
        products += load(first, i, c) * load(second, j, c)
    return sum_of(products)


@serial_kernel
def _scatter_rows(
    grads: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    grad: np.ndarray,
    x: np.ndarray,
    indices: Indices,
    terms: Terms,
    low: int,
    high: int,
) -> float:
    """Accumulate the gradients of the source rows `low:high`, and of the entries that read them.

    Return those rows' contribution to the gradient of a scalar `scale`.
    """
    (ptr, source, edge, own), (weight, edge_x, scale, base) = indices, terms
    grad_x, grad_weight, grad_edge_x, grad_scale = grads
    zero, one, scale_sum = grad.dtype.type(0), grad.dtype.type(1), 0.0
    grad_edge_x[:] = 0
    for row in range(low, high):
        for c in range(0, grad.shape[1], lanes(grad)):
            store(grad_x, row, c, load(base, row, c) if len(base) else zeros(grad))
    for t in range(len(grad)):
        start, stop, mine = _at(ptr, t), _at(ptr, t + 1), _at(own, t)
        has_own, products = len(scale) > 0 and low <= mine < high, zeros(grad)
        for c in range(0, grad.shape[1], lanes(grad)):
            incoming = load(grad, t, c)
            if has_own:
                products += incoming * load(x, mine, c)
                w = scale[np.uint64(t if len(scale) > 1 else 0)]
                store(grad_x, mine, c, load(grad_x, mine, c) + incoming * w)
            for entry in range(start, stop):
                s = _at(source, entry)
                if s < low or s >= high:
                    continue
                passed = incoming * (weight[np.uint64(entry)] if len(weight) else one)
                if len(edge):
                    k = _at(edge, entry)
                    message = load(x, s, c) + load(edge_x, k, c)
                    passed = where_at_most(message, zero, zeros(x), passed)
                    store(grad_edge_x, k, c, load(grad_edge_x, k, c) + passed)
                store(grad_x, s, c, load(grad_x, s, c) + passed)
        if has_own:
            scale_sum += sum_of(products)
            if len(scale) > 1:
                grad_scale[t] = sum_of(products)
        for entry in range(start, stop if len(grad_weight) else start):
            if low <= _at(source, entry) < high:
                grad_weight[entry] = _dot(grad, t, x, _at(source, entry))
    return scale_sum


@kernel
def scatter(
    grad_x: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    indices: Indices,
    terms: Terms,
    learns_weight: bool,
    parts: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the gradients of `gather`, given `grad`, `[targets, width]`.

    Fill `grad_x`, `[sources, width]`, and return the gradients of `weight`, `edge_x` and `scale`.
    Each thread owns a range of `grad_x`, and keeps its own sums for `edge_x` and a scalar `scale`.
    """
    (ptr, source, edge, own), (weight, edge_x, scale, base) = indices, terms
    grad_weight = _zeros(len(weight) * learns_weight, grad)  # padding is never visited
    grad_edge_x = np.empty((parts, len(edge_x), grad.shape[1]), grad.dtype)
    grad_scale, scale_sums = np.empty(len(scale), grad.dtype), np.empty(parts)
    for part in prange(parts):
        rows, number = len(grad_x), np.int64(part)
        scale_sums[part] = _scatter_rows(
            (grad_x, grad_weight, grad_edge_x[part], grad_scale), grad, x,
            (ptr, source, edge, own), (weight, edge_x, scale, base),
            rows * number // parts, rows * (number + 1) // parts,
        )  # fmt: skip
    return grad_weight, _joined(grad_edge_x, grad_scale, scale_sums), grad_scale


@serial_kernel
def _zeros(count: int, like: np.ndarray) -> np.ndarray:
    """Return zeros. In a parallel kernel, `np.zeros` itself would start Numba's threads."""
    return np.zeros(count, like.dtype)


@serial_kernel
def _joined(grad_edge_x: np.ndarray, grad_scale: np.ndarray, scale_sums: np.ndarray) -> np.ndarray:
    """Sum the threads' gradients: write that of a scalar `scale`, and return that of `edge_x`."""
    if len(grad_scale) == 1:
        grad_scale[0] = scale_sums.sum()
    for other in range(1, len(grad_edge_x)):
        for kind in range(grad_edge_x.shape[1]):
            for c in range(grad_edge_x.shape[2]):
                grad_edge_x[0, kind, c] += grad_edge_x[other, kind, c]
    return grad_edge_x[0]


@serial_kernel
def largest(x: np.ndarray, target: np.ndarray, source: np.ndarray, rows: int) -> np.ndarray:
    """Return the maximum of each target's source rows, `[rows, width]`, or 0 if it has none."""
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
    """Return the gradient of `largest`, shaped like `x`. Tied maxima split it equally."""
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
    """Return the results of `Grouping.softmax`, `[entries]` and `[targets]`."""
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
    attention: np.ndarray,
    own_attention: np.ndarray,
    target: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `softmax`'s two scores, given its two results and their gradients."""
    mean = own_attention * own_grad
    for entry, t in enumerate(target):
        mean[t] += attention[entry] * grad[entry]
    return attention * (grad - mean[target]), own_attention * (own_grad - mean)
