"""The `torch.ops.ngnn` operators: their signatures, fake implementations and gradients.

Each operator calls the function of the same name in `ngnn.ops.cpu` or `ngnn.ops.triton`, depending
on its first argument's device. The argument `index` holds the `index`, `ptr` and `order` of up to
four groupings: target, source, edge and own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ngnn.ops import forms

Function = Callable[..., Any]
NORM_STATISTICS = 7
"""The number of rows in `batch_norm`'s second result, which the kernels call `terms`. In order,
they hold the mean, the gain (weight / std), the bias, 1 / std, 1 / copies (or 0 if the running
statistics were used), the next running mean, and the next running variance."""


def _define(name: str, signature: str, fake: Function) -> tuple[Function, Function]:
    """Register an operator. Return it, and a function that calls its kernel directly."""

    def kernel(x: Tensor, *arguments: Any) -> Any:
        return getattr(forms.KERNELS["cpu" if x.is_cpu else "cuda"], name)(x, *arguments)

    torch.library.define(f"ngnn::{name}", signature)
    torch.library.impl(f"ngnn::{name}", ("cpu", "cuda"), kernel)
    torch.library.register_fake(f"ngnn::{name}", fake)
    return getattr(torch.ops.ngnn, name).default, kernel


def refuse_second_derivative() -> None:
    if torch.is_grad_enabled():  # a GPU's kernels would silently leave those terms out
        raise RuntimeError("ngnn's operators have no second derivative.")


def _differentiable(
    forward: tuple[Function, Function],
    gradient: tuple[Function, Function],
    keep: Function,
    backward: Function,
) -> Function:
    """Join an operator and its gradient operator into one differentiable function.

    `keep` saves what `backward` needs. The function calls the operator under `torch.compile`, and
    otherwise its kernel, because on small batches torch's dispatcher takes longer than the work.
    """
    operator, kernel = forward
    torch.library.register_autograd(operator, partial(backward, gradient[0]), setup_context=keep)  # type: ignore[arg-type]

    class Direct(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            keep(ctx, inputs, output := kernel(*inputs))
            return output

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> Any:
            refuse_second_derivative()
            return backward(gradient[1], ctx, *grads)

    def call(*inputs: Any) -> Any:
        if torch.compiler.is_compiling():
            return operator(*inputs)
        return Direct.apply(*inputs) if torch.is_grad_enabled() else kernel(*inputs)

    return call


def _keep_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, edge_x, scale, ctx.index, _, base, totals, ctx.shift = inputs
    ctx.has_base = base is not None
    ctx.inputs, ctx.learns_weight = len(x), weight is not None and weight.requires_grad
    linear = edge_x is None and scale is None and not ctx.learns_weight
    ctx.save_for_backward(None if linear else x, weight, edge_x, scale, totals)


def _gather_backward(
    gradients: Function, ctx: Any, grad: Tensor, so_far: Tensor | None = None
) -> tuple[Tensor | None, ...]:
    """Return the gradients of `gather`. `so_far` is added to the gradient of `x`."""
    x, weight, edge_x, scale, totals = ctx.saved_tensors
    others = ctx.index, ctx.inputs, ctx.learns_weight, so_far, totals, ctx.shift
    grads = gradients(grad, x, weight, edge_x, scale, *others)
    grad_weight = grads[1] if ctx.learns_weight else None
    grad_edge_x = None if edge_x is None else grads[2]
    grad_scale = None if scale is None else grads[3]
    grad_base = grad if ctx.has_base else None
    return grads[0], grad_weight, grad_edge_x, grad_scale, None, None, grad_base, None, None


def _fake_gather_gradients(grad: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    _, weight, edge_x, scale, _, inputs, learns_weight, *_ = arguments
    others = weight if learns_weight else None, edge_x, scale
    shapes = [(0,) if each is None else each.shape for each in others]
    return tuple(grad.new_empty(shape) for shape in [(inputs, grad.shape[1]), *shapes])


_GATHERED = "Tensor? weight, Tensor? edge_x, Tensor? scale, Tensor?[] index, SymInt rows"
_FOLDED = "Tensor? base, Tensor? totals, float shift"
_GATHER = _define(
    "gather",
    f"(Tensor x, {_GATHERED}, {_FOLDED}) -> Tensor",
    lambda x, weight, edge_x, scale, index, rows, *folded: x.new_empty(rows, x.shape[1]),
)
_GATHER_GRADIENTS = _define(
    "gather_gradients",
    f"(Tensor grad, Tensor? x, {_GATHERED}, bool learns_weight, {_FOLDED}) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    _fake_gather_gradients,
)

# out[t] = base[t] + (shift + scale[t]) x[own[t]] + Σ weight[e] m[e] over the entries e of the
# target t, where m[e] is x[source[e]], or ReLU(x[source[e]] + edge_x[edge[e]]). An absent grouping
# is the identity. `totals` makes it a mean, Σ weight[e] x[source[e]] / max(totals[t], 1), which has
# no other term and learns no weight.
# Shapes: x is [sources, width], weight [entries], edge_x [distinct edges, width], scale a scalar or
# [rows], totals [rows, 1], and base and out [rows, width].
gather = _differentiable(_GATHER, _GATHER_GRADIENTS, _keep_gather, _gather_backward)


class GatherAndRelay(torch.autograd.Function):
    """Computes `gather`, and also returns `x` for the next operator of a `GradientRelay`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        _keep_gather(ctx, inputs, output := _GATHER[1](*inputs))
        ctx.set_materialize_grads(False)
        return output, inputs[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, so_far: Tensor | None) -> Any:
        refuse_second_derivative()
        if grad is None:
            return so_far, *[None] * 8
        return _gather_backward(_GATHER_GRADIENTS[1], ctx, grad, so_far)


def _keep_max(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.index, _ = inputs
    ctx.save_for_backward(x, output)


# out[t] = max x[source[e]] over the entries of t, or 0. Tied maxima split the gradient equally.
# Shapes: x is [sources, width], and out [rows, width].
gather_max = _differentiable(
    _define(
        "gather_max",
        "(Tensor x, Tensor?[] index, SymInt rows) -> Tensor",
        lambda x, index, rows: x.new_empty(rows, x.shape[1]),
    ),
    _define(
        "gather_max_gradient",
        "(Tensor grad, Tensor x, Tensor out, Tensor?[] index) -> Tensor",
        lambda grad, x, out, index: x.new_empty(x.shape),
    ),
    _keep_max,
    lambda gradient, ctx, grad: (gradient(grad, *ctx.saved_tensors, ctx.index), None, None),
)


def _keep_softmax(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.index = inputs[-1]
    ctx.save_for_backward(*output)


def _fake_pair(first: Tensor, second: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    return first.new_empty(first.shape), second.new_empty(second.shape)


# weight[e] exp(score[e]) and exp(own_score[t]), each divided by their total for the target t.
# Shapes: score, weight and the first result are [entries]; own_score and the second [targets].
softmax = _differentiable(
    _define(
        "softmax",
        "(Tensor score, Tensor own_score, Tensor? weight, Tensor?[] index) -> (Tensor, Tensor)",
        _fake_pair,
    ),
    _define(
        "softmax_gradients",
        "(Tensor grad, Tensor own_grad, Tensor attention, Tensor own_attention, "
        "Tensor?[] index) -> (Tensor, Tensor)",
        _fake_pair,
    ),
    _keep_softmax,
    lambda gradients, ctx, *grads: (*gradients(*grads, *ctx.saved_tensors, ctx.index), None, None),
)


def _keep_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, _, _, size, *_, ctx.relu = inputs
    ctx.save_for_backward(x, size, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _norm_backward(gradients: Function, ctx: Any, grad: Tensor | None, _: None) -> tuple[Any, ...]:
    grads = (None,) * 3 if grad is None else gradients(grad, *ctx.saved_tensors, ctx.relu)
    return *grads, *(None,) * 5


# Batch norm of the rows repeated `size` times, then ReLU if `relu` is set.
# Shapes: x and the first result are [rows, width], size [rows], and the second result [7, width].
batch_norm = _differentiable(
    _define(
        "batch_norm",
        "(Tensor x, Tensor weight, Tensor bias, Tensor? size, Tensor running_mean, "
        "Tensor running_var, bool training, bool relu) -> (Tensor, Tensor)",
        lambda x, *others: (x.new_empty(x.shape), x.new_empty(NORM_STATISTICS, x.shape[1])),
    ),
    _define(
        "batch_norm_gradients",
        "(Tensor grad, Tensor x, Tensor? size, Tensor statistics, bool relu) "
        "-> (Tensor, Tensor, Tensor)",
        lambda grad, x, *others: tuple(map(x.new_empty, (x.shape, x.shape[1], x.shape[1]))),
    ),
    _keep_norm,
    _norm_backward,
)


# out[u,v] = Σ_w left[u,w] right[w,v] for the row whose `places` are (u, v, n), with w below n.
# Shapes: left, right and out are [entries, channels], and places [entries, 3].
pair_product = _differentiable(
    _define(
        "pair_product",
        "(Tensor left, Tensor right, Tensor places) -> Tensor",
        lambda left, *others: left.new_empty(left.shape),
    ),
    _define(
        "pair_product_gradients",
        "(Tensor grad, Tensor left, Tensor right, Tensor places) -> (Tensor, Tensor)",
        _fake_pair,
    ),
    lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    lambda gradients, ctx, grad: (*gradients(grad, *ctx.saved_tensors), None),
)
