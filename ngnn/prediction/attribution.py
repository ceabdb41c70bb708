"""Integrated gradients (Sundararajan et al., 2017) with respect to the nodes' encoded features."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.errors import UserError
from ngnn.nn import Encoder, Scheme
from ngnn.ops import Bag

STEPS = 16


class Attribution(NamedTuple):
    """Holds the attributions of several quantities, each a weighted sum of a graph's outputs."""

    nodes: np.ndarray
    """`[nodes, quantities]`"""
    descriptors: np.ndarray
    """`[graphs, quantities]`, for all of a graph's descriptors together."""


def integrated_gradients(model: Scheme, bag: Bag, weights: np.ndarray) -> Attribution:
    """Attribute weighted sums of each graph's outputs to its nodes and its descriptors.

    All features are scaled together from zero to their values. A node's attribution sums over its
    copies, so the bag must be unshared. `weights` has the shape `[quantities, graphs, outputs]`.
    """
    steps = [_gradients(model, bag, weights, level) for level in (np.arange(STEPS) + 0.5) / STEPS]
    return Attribution(*(np.mean(gradients, axis=0) for gradients in zip(*steps, strict=True)))


def _gradients(model: Scheme, bag: Bag, weights: np.ndarray, level: float) -> Attribution:
    """Return the gradient with respect to each node's scale factor, where all equal `level`."""
    node_scales: list[Tensor] = []

    def new_scale(like: Tensor) -> Tensor:
        return torch.full_like(like[:, :1], level).requires_grad_()

    def scale_features(encoder: nn.Module, arguments: tuple[Bag], x: Tensor) -> Tensor:
        by_node = arguments[0].rows(0).nodes  # none for `bag.plain`, whose rows are the nodes
        if not node_scales:
            node_scales.append(new_scale(by_node.pool(x, "sum") if by_node else x))
        return x * (by_node.spread(node_scales[0]) if by_node else node_scales[0])

    output_weights = torch.from_numpy(weights).to(next(model.parameters()))
    graph_scale = new_scale(output_weights[0])
    with ExitStack() as hooks, torch.enable_grad():
        for module in model.modules():
            if isinstance(module, Encoder):
                hooks.enter_context(module.register_forward_hook(scale_features))
            elif module is model.descriptor_scale:
                hooks.enter_context(module.register_forward_hook(lambda _, __, x: x * graph_scale))
        outputs = model.eval()(bag).prediction
    if not node_scales:
        raise UserError("predict.explain needs a model that reads nodes through ngnn.nn.Encoder.")
    scales = node_scales[0], graph_scale
    gradients = [
        torch.autograd.grad(outputs, scales, grad_output, retain_graph=True, materialize_grads=True)
        for grad_output in output_weights
    ]
    joined = (torch.cat(each, dim=1) for each in zip(*gradients, strict=True))
    return Attribution(*(each.double().numpy(force=True) for each in joined))
