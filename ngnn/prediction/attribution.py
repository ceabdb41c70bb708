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


class Credit(NamedTuple):
    nodes: np.ndarray
    """`[nodes, questions]`"""
    descriptors: np.ndarray
    """`[graphs, questions]`, for all of a graph's descriptors together."""


def credit(model: Scheme, bag: Bag, weights: np.ndarray) -> Credit:
    """A question is the sum of a graph's outputs with `weights`, `[questions, graphs, outputs]`.

    All features rise together from zero, and a node is credited with what its copies' rise adds.
    The bag must be unshared.
    """
    steps = [_rates(model, bag, weights, level) for level in (np.arange(STEPS) + 0.5) / STEPS]
    return Credit(*(np.mean(rates, axis=0) for rates in zip(*steps, strict=True)))


def _rates(model: Scheme, bag: Bag, weights: np.ndarray, level: float) -> Credit:
    """The gradients where all features are at `level` times their values."""
    of_nodes: list[Tensor] = []

    def dial(like: Tensor) -> Tensor:
        return torch.full_like(like[:, :1], level).requires_grad_()

    def turn_down(encoder: nn.Module, arguments: tuple[Bag], x: Tensor) -> Tensor:
        by_node = arguments[0].rows(0).nodes  # none for `bag.plain`, whose rows are the nodes
        if not of_nodes:
            of_nodes.append(dial(by_node.pool(x, "sum") if by_node else x))
        return x * (by_node.spread(of_nodes[0]) if by_node else of_nodes[0])

    questions = torch.from_numpy(weights).to(next(model.parameters()))
    of_graphs = dial(questions[0])
    with ExitStack() as hooks, torch.enable_grad():
        for module in model.modules():
            if isinstance(module, Encoder):
                hooks.enter_context(module.register_forward_hook(turn_down))
            elif module is model.descriptor_scale:
                hooks.enter_context(module.register_forward_hook(lambda _, __, x: x * of_graphs))
        outputs = model.eval()(bag).prediction
    if not of_nodes:
        raise UserError("predict.explain needs a model that reads nodes through ngnn.nn.Encoder.")
    dials = of_nodes[0], of_graphs
    gradients = [
        torch.autograd.grad(outputs, dials, question, retain_graph=True, materialize_grads=True)
        for question in questions
    ]
    joined = (torch.cat(each, dim=1) for each in zip(*gradients, strict=True))
    return Credit(*(each.double().numpy(force=True) for each in joined))
