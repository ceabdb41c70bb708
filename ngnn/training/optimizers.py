"""Optimisers. Each takes a closure that computes the loss and its gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.settings.training import OptimizerSettings


def build_optimizer(
    model: nn.Module, settings: OptimizerSettings, lr: float
) -> torch.optim.Optimizer:
    # Fused Adam takes a fraction of the default's time, on a CPU too. Fused SGD cannot start the
    # momentum of a parameter that the first step left unused, so SGD takes the next fastest form.
    common = {"lr": lr, "weight_decay": settings.weight_decay}
    adam: dict[str, Any] = common | {"fused": True}
    sgd: dict[str, Any] = common | {"foreach": True, "momentum": settings.momentum}
    match settings.name:
        case "adam":
            return torch.optim.Adam(model.parameters(), **adam)
        case "adamw":
            return torch.optim.AdamW(model.parameters(), **adam)
        case "sgd":
            return torch.optim.SGD(model.parameters(), **sgd)
        case "asam":
            return ASAM(model, settings.rho, settings.eta, **sgd)


class ASAM(torch.optim.SGD):
    """Adaptive sharpness-aware minimisation (Kwon et al., 2021).

    SGD with the gradient taken at `w + ρ τ² g / ‖τ g‖`, where `τ = |w| + η` for weights, and 1 for
    biases and GIN's ε.
    """

    def __init__(self, model: nn.Module, rho: float, eta: float, **sgd: Any) -> None:
        super().__init__(model.parameters(), **sgd)
        self.rho, self.eta = rho, eta
        self.is_weight = {
            parameter: not name.endswith(("bias", "eps", "epsilon"))
            for name, parameter in model.named_parameters()
        }

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        loss = closure()
        with torch.no_grad():
            origins = self._climb()
        closure()
        with torch.no_grad():
            for parameter, origin in origins.items():
                parameter.copy_(origin)
        super().step()
        return loss

    def _climb(self) -> dict[Tensor, Tensor]:
        """Move the parameters uphill, and return where they were."""
        gradients = {p: p.grad for p in self.is_weight if p.grad is not None}
        tau = {p: p.abs() + self.eta if self.is_weight[p] else 1.0 for p in gradients}
        scaled = {p: tau[p] * gradient for p, gradient in gradients.items()}
        length = self.rho / (nn.utils.get_total_norm(scaled.values()) + 1e-16)
        origins: dict[Tensor, Tensor] = {p: p.clone() for p in gradients}
        for p in gradients:
            p.addcmul_(tau[p] * scaled[p], length)
        return origins
