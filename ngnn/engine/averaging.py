"""Keeps an exponential moving average of a model's weights, for `train.ema`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ngnn.engine.norm_statistics import norms_of


class WeightAverage:
    """Averages the parameters and batch norm's running statistics over the updates.

    It equals torch's `AveragedModel` with `get_ema_multi_avg_fn(decay)` and `use_buffers=True`, but
    reads nothing back from the device, so it can be part of a recorded step.

    Args:
        model: The model that is trained.
        decay: The weight that each update gives to the average so far.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        statistics = [s for norm in norms_of(model) for s in (norm.running_mean, norm.running_var)]
        self.decay, self._live = decay, [*model.parameters(), *statistics]
        self._averages = [torch.zeros_like(tensor) for tensor in self._live]
        self._rate = self._live[0].new_ones(())  # so that the first update copies the weights

    @torch.no_grad()
    def update(self) -> None:
        """Move the average towards the model's current weights."""
        changes = torch._foreach_sub(self._live, self._averages)
        torch._foreach_mul_(changes, self._rate)
        torch._foreach_add_(self._averages, changes)
        self._rate.fill_(1 - self.decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the model the averaged weights within the block, and its own back afterwards."""
        with torch.no_grad():
            own = torch._foreach_mul(self._live, 1.0)  # copies them all in one launch
            torch._foreach_copy_(self._live, self._averages)
        try:
            yield
        finally:
            with torch.no_grad():
                torch._foreach_copy_(self._live, own)

    def state_dict(self) -> dict[str, Any]:
        return {"averages": self._averages, "rate": self._rate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rate.copy_(state["rate"])
        for average, saved in zip(self._averages, state["averages"], strict=True):
            average.copy_(saved)
