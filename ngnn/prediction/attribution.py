"""Integrated gradients (Sundararajan et al., 2017) with respect to the nodes' encoded features."""

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.errors import UserError
from ngnn.nn import Encoder, Scheme
from ngnn.ops import Bag

STEPS = 16


def node_shares(model: Scheme, bag: Bag, weights: np.ndarray) -> np.ndarray:
    """`[nodes, questions]`, where a question is a sum of each graph's outputs with `weights`,
    `[questions, graphs, outputs]`. The bag must be unshared.

    All features rise together from zero, and a node is credited with what its copies' rise adds.
    """
    encoders = [module for module in model.modules() if isinstance(module, Encoder)]
    if not encoders:
        raise UserError("predict.explain needs a scheme that reads nodes through ngnn.nn.Encoder.")
    dials: list[Tensor] = []

    def turn_down(encoder: nn.Module, arguments: tuple[Bag], x: Tensor) -> Tensor:
        by_node = arguments[0].rows(0).nodes  # none for `bag.plain`, whose rows are the nodes
        column = by_node.pool(x[:, :1], "sum") if by_node else x[:, :1]
        dials.append(dial := torch.full_like(column, level).requires_grad_())
        return x * (by_node.spread(dial) if by_node else dial)

    hooks = [encoder.register_forward_hook(turn_down) for encoder in encoders]
    shares = []
    try:
        for level in (np.arange(STEPS) + 0.5) / STEPS:  # noqa: B007 (the hook reads it)
            dials.clear()
            with torch.enable_grad():
                outputs = model.eval()(bag).prediction
            if not dials:
                raise UserError("predict.explain needs features of nodes; this model reads none.")
            gradients = [
                torch.autograd.grad(outputs, dials, question, retain_graph=True)
                for question in torch.from_numpy(weights).to(outputs)
            ]
            shares.append(torch.stack([torch.cat(each, dim=1).sum(dim=1) for each in gradients]))
    finally:
        for hook in hooks:
            hook.remove()
    return torch.stack(shares).mean(dim=0).T.double().numpy(force=True)
