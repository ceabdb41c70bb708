"""Torch's optimisers, set up so that their update can be part of a recorded step."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ngnn.settings.training import OptimizerSettings

Loss = TypeVar("Loss")


class Optimizer:
    """Adam, AdamW or SGD from `torch.optim`.

    Args:
        model: The model whose parameters are updated.
        settings: Which optimiser, and its settings.
        lr: The learning rate to start with.
        recordable: Whether the update reads its rate from the device, as a recorded one must.
    """

    def __init__(
        self, model: nn.Module, settings: OptimizerSettings, lr: float, recordable: bool = False
    ) -> None:
        self.parameters, self.settings, self.lr = list(model.parameters()), settings, lr
        self.recordable = recordable
        # CUDA's fused kernels take the rate as a float32, whatever the type of the parameters.
        rate = self.parameters[0].new_tensor(lr, dtype=torch.float32) if recordable else lr
        options: dict[str, Any] = {"lr": rate, "weight_decay": settings.weight_decay}
        self.inner: torch.optim.Optimizer
        if settings.name in ("adam", "adamw"):  # fused, it is several times as fast on a CPU too
            kind = torch.optim.Adam if settings.name == "adam" else torch.optim.AdamW
            self.inner = kind(self.parameters, fused=True, capturable=recordable, **options)
        else:
            # Only the fused form takes a rate on the device, but it takes no sparse gradient.
            options |= {"fused": True} if recordable else {"foreach": True}
            self.inner = torch.optim.SGD(self.parameters, momentum=settings.momentum, **options)

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self, closure: Callable[[], Loss]) -> Loss:
        """Update the parameters. The closure computes the loss and its gradients."""
        loss = closure()
        self.update()
        return loss

    def update(self) -> None:
        """Follow the gradients that the parameters hold."""
        if self.recordable:
            with warnings.catch_warnings():  # the step before a recording has to run without one
                warnings.filterwarnings("ignore", "This instance was constructed with capturable")
                self.inner.step()
        else:
            self.inner.param_groups[0]["lr"] = self.lr
            self.inner.step()

    def upload_rates(self) -> None:
        """Give `lr` to a recordable optimiser."""
        self.inner.param_groups[0]["lr"].fill_(self.lr)

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.inner.state_dict()["state"], "param_groups": [{"lr": self.lr}]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Take the saved state and rate, but keep the form of the update that suits this run."""
        self.lr = saved["param_groups"][0]["lr"]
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

    def step(self, closure: Callable[[], Loss]) -> Loss:
        loss = closure()
        moved: list[Tensor] = [p for p in self.parameters if p.grad is not None]
        with torch.no_grad():
            origins = torch._foreach_mul(moved, 1.0)  # copies them all in one launch
            self._climb(moved)
        closure()
        with torch.no_grad():
            torch._foreach_copy_(moved, origins)
        self.update()
        return loss

    def _climb(self, parameters: list[Any]) -> None:
        """Move the parameters uphill. This overwrites their gradients."""
        weights = [p for p in parameters if self.is_weight[p]]
        tau = torch._foreach_add(torch._foreach_abs(weights), self.settings.eta)
        gradients, of_weights = ([p.grad for p in each] for each in (parameters, weights))
        torch._foreach_mul_(of_weights, tau)
        length = self.settings.rho / (nn.utils.get_total_norm(gradients, foreach=True) + 1e-16)
        torch._foreach_mul_(of_weights, tau)
        torch._foreach_add_(parameters, torch._foreach_mul(gradients, length))


def build_optimizer(
    model: nn.Module, settings: OptimizerSettings, lr: float, recordable: bool = False
) -> Optimizer:
    return (ASAM if settings.name == "asam" else Optimizer)(model, settings, lr, recordable)
