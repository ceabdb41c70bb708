"""Torch's optimisers, set up so that their update can be part of a recorded step."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.settings.training import OptimizerSettings


class Optimizer:
    """Wraps Adam, AdamW or SGD from `torch.optim`, which is available as `inner`.

    Args:
        model: The model whose parameters are updated.
        settings: The kind of optimiser, and its settings.
        lr: The initial learning rate.
        recordable: Whether the update will be part of a CUDA graph, and so must read its learning
            rate from the device.
    """

    def __init__(
        self, model: nn.Module, settings: OptimizerSettings, lr: float, recordable: bool = False
    ) -> None:
        self.parameters, self.settings = list(model.parameters()), settings
        self.inner = _torch_optimizer(self.parameters, settings, lr, recordable)
        # CUDA's fused kernels take the rate as a float32, whatever the type of the parameters.
        first = self.parameters[0]
        self._device_lr = first.new_tensor(lr, dtype=torch.float32) if recordable else None

    @property
    def lr(self) -> float:
        return self.inner.param_groups[0]["lr"]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def set_lr(self, lr: float | Tensor) -> None:
        self.inner.param_groups[0]["lr"] = lr

    def update(self, recompute: Callable[[], object]) -> None:
        """Update the parameters from their gradients. ASAM calls `recompute` for new gradients."""
        if self._device_lr is None:
            return self.inner.step()
        # Outside the update the rate stays a Python float, so that schedulers keep all its digits.
        lr = self.lr
        self.set_lr(self._device_lr)
        try:
            with warnings.catch_warnings():  # the warm-up step runs outside a CUDA graph
                warnings.filterwarnings("ignore", "This instance was constructed with capturable")
                self.inner.step()
        finally:
            self.set_lr(lr)

    def upload_lr(self) -> None:
        """Copy the learning rate to the device, where a recorded update reads it."""
        assert self._device_lr is not None
        self._device_lr.fill_(self.lr)

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Load the saved moments and rate, but keep this run's `fused` and `capturable` flags."""
        self.set_lr(saved["param_groups"][0]["lr"])
        self.inner.load_state_dict(self.inner.state_dict() | {"state": saved["state"]})


class ASAM(Optimizer):
    """Adaptive sharpness-aware minimisation (Kwon et al., 2021).

    It is SGD with the gradient taken at `w + ρ τ² g / ‖τ g‖`, where `τ = |w| + η` for weights, and
    1 for biases and GIN's ε.
    """

    def __init__(self, model: nn.Module, *arguments: Any) -> None:
        super().__init__(model, *arguments)
        self.is_weight = {
            parameter: not name.endswith(("bias", "eps", "epsilon"))
            for name, parameter in model.named_parameters()
        }

    def update(self, recompute: Callable[[], object]) -> None:
        moved: list[Tensor] = [p for p in self.parameters if p.grad is not None]
        with torch.no_grad():
            origins = torch._foreach_mul(moved, 1.0)  # copies them all in one launch
            self._climb(moved)
        recompute()
        with torch.no_grad():
            torch._foreach_copy_(moved, origins)
        super().update(recompute)

    def _climb(self, parameters: list[Any]) -> None:
        """Move the parameters uphill, for the second gradient. This overwrites their `grad`."""
        weights = [p for p in parameters if self.is_weight[p]]
        tau = torch._foreach_add(torch._foreach_abs(weights), self.settings.eta)
        gradients, of_weights = ([p.grad for p in each] for each in (parameters, weights))
        torch._foreach_mul_(of_weights, tau)
        length = self.settings.rho / (nn.utils.get_total_norm(gradients, foreach=True) + 1e-16)
        torch._foreach_mul_(of_weights, tau)
        torch._foreach_add_(parameters, torch._foreach_mul(gradients, length))


def _torch_optimizer(
    parameters: list[nn.Parameter], settings: OptimizerSettings, lr: float, recordable: bool
) -> torch.optim.Optimizer:
    options: dict[str, Any] = {"lr": lr, "weight_decay": settings.weight_decay}
    if settings.name in ("adam", "adamw"):  # fused, it is several times as fast on a CPU too
        kind = torch.optim.Adam if settings.name == "adam" else torch.optim.AdamW
        return kind(parameters, fused=True, capturable=recordable, **options)
    # Only the fused form takes a rate on the device, but it takes no sparse gradient.
    options |= {"fused": True} if recordable else {"foreach": True}
    return torch.optim.SGD(parameters, momentum=settings.momentum, **options)


def build_optimizer(
    model: nn.Module, settings: OptimizerSettings, lr: float, recordable: bool = False
) -> Optimizer:
    return (ASAM if settings.name == "asam" else Optimizer)(model, settings, lr, recordable)
