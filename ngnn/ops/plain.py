"""The operators in plain torch. They run on any device, and are the reference for the kernels.

`ngnn.ops.operators` gives each operator's formula and shapes.
"""

import torch
from torch import Tensor, nn

EPSILON, MOMENTUM = 1e-5, 0.1

Index = list[Tensor | None]
"""The `index`, `ptr` and `order` of the target, source, edge and own groupings: 12 items."""


def _rows(x: Tensor, index: Tensor | None) -> Tensor:
    return x if index is None else x.index_select(0, index)


def gather(
    x: Tensor,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    index: Index,
    rows: int,
    base: Tensor | None,
    totals: Tensor | None,
    shift: float,
) -> Tensor:
    target, source, edge, own = index[::3]
    messages = _rows(x, source)
    if edge_x is not None:
        messages = (messages + _rows(edge_x, edge)).relu_()
    if weight is not None:
        messages = messages * weight[:, None]
    if target is not None:
        messages = x.new_zeros(rows, x.shape[1]).index_add_(0, target, messages)
    if totals is not None:
        messages = messages / totals.clamp(min=1)
    if scale is not None:
        messages = messages + (scale.reshape(-1, 1) + shift) * _rows(x, own)
    return messages if base is None else base + messages


def gather_max(x: Tensor, index: Index, rows: int) -> Tensor:
    target, source, _, _ = index[::3]
    assert target is not None
    messages = _rows(x, source)
    # Starting from infinity keeps the initial value from tying with a maximum.
    top = x.new_full((rows, x.shape[1]), -torch.inf).scatter_reduce(
        0, target.long()[:, None].expand_as(messages), messages, "amax"
    )
    return top.masked_fill(top == -torch.inf, 0)


def softmax(
    score: Tensor, own_score: Tensor, weight: Tensor | None, index: Index
) -> tuple[Tensor, Tensor]:
    target = index[0]
    assert target is not None
    top = own_score.detach().scatter_reduce(0, target.long(), score.detach(), "amax")
    mass, own_mass = (score - _rows(top, target)).exp(), (own_score - top).exp()
    mass = mass if weight is None else mass * weight
    total = own_mass.index_add(0, target, mass)
    return mass / _rows(total, target), own_mass / total


def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    size: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    relu: bool,
    momentum: float = MOMENTUM,
    eps: float = EPSILON,
) -> Tensor:
    """Apply weighted batch norm. Unlike the operator, this also updates the running statistics."""
    if not training or (size is None and len(x) > 1):
        y = nn.functional.batch_norm(
            x, running_mean, running_var, weight, bias, training, momentum, eps
        )
        return y.relu() if relu else y
    size = x.new_ones(len(x)) if size is None else size
    total = size.sum()
    enough = total > 1  # stays a tensor, so that a GPU need not wait for the host
    fraction = (size / total).where(enough, 0)[:, None]
    mean = (fraction * x).sum(0).where(enough, running_mean)
    variance = (fraction * (x - mean).square()).sum(0).where(enough, running_var)
    with torch.no_grad():
        running_mean.lerp_(mean, momentum)
        running_var.lerp_(variance * (total / (total - 1)).where(enough, 1), momentum)
    y = torch.addcmul(bias, x - mean, weight * (variance + eps).rsqrt())
    return y.relu() if relu else y


def pair_product(left: Tensor, right: Tensor, places: Tensor, largest: int) -> Tensor:
    """Multiply each subgraph's matrices. `largest` is an upper bound on their number of rows."""
    u, v, n = places.unbind(1)
    row, total = torch.arange(len(places), device=places.device), torch.zeros_like(left)
    for w in range(largest):
        inside = w < n
        term = _rows(left, row + (w - v) * inside) * _rows(right, row + (w - u) * n * inside)
        total += term.where(inside[:, None], 0)
    return total
