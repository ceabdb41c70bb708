"""Copies a model, so that a check can run without changing the model or the random state."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor

from ngnn.nn import Scheme


@contextmanager
def model_copy(model: Scheme, device: torch.device) -> Iterator[Scheme]:
    """Yield a copy of the model under a fixed seed, and restore the random state afterwards."""
    # `deepcopy` refuses a computed tensor, such as the weight that `weight_norm` leaves behind.
    computed = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with torch.random.fork_rng([] if device.type == "cpu" else [device]):
        torch.default_generator.manual_seed(0)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(0)
        yield deepcopy(model, computed)
