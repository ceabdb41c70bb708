"""Torch's optimisers, set up so that their update can be part of a recorded step."""

import copy
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.config.torch_classes import class_of
from ngnn.settings.training import OptimizerSettings

_FUSED = {"fused": True, "capturable": True}  # Adam's other capturable forms divide by the rate
_FOREACH = {"foreach": True, "capturable": True}
RECORDABLE: dict[type, dict[str, bool]] = {
    torch.optim.SGD: {"fused": True},
    torch.optim.Adam: _FUSED,
    torch.optim.AdamW: _FUSED,
    torch.optim.Adadelta: _FOREACH,
    torch.optim.Adamax: _FOREACH,
    torch.optim.NAdam: _FOREACH,
    torch.optim.RAdam: _FOREACH,
    torch.optim.RMSprop: _FOREACH,
}
"""The optimisers that can be recorded, and the arguments that make them take a device's rate."""
FORMS = ("fused", "foreach", "capturable", "differentiable")
"""The arguments that choose among torch's implementations of one optimiser."""


class Optimizer:
    """Wraps a `torch.optim.Optimizer`, which is available as `inner`.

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
        step = inspect.signature(self.inner.step).parameters
        self.takes_closure = bool(settings.target) and "closure" in step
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

    def update(self, recompute: Callable[[], object], loss: Tensor | float | None = None) -> None:
        """Update the parameters from their gradients.

        Args:
            recompute: Computes the gradients anew, and returns the loss. ASAM and L-BFGS call it.
            loss: The loss that gave the current gradients. It answers the closure's first call.
        """
        if self._device_lr is None and self.takes_closure:
            known = [] if loss is None else [loss]
            closure: Any = lambda: known.pop() if known else recompute()  # noqa: E731
            self.inner.step(closure=closure)
            return None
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

    def hold_still(self) -> None:
        """Keep the updates from changing the parameters, for a check of the gradients."""
        if why_unrecordable(self.settings):  # it may move them even at a rate of zero
            self.inner = torch.optim.SGD(self.parameters)
        self.set_lr(0.0)

    def groups(self) -> list[dict[str, Any]]:
        """Return a copy of the settings that a scheduler may change, such as rate and momentum."""
        return [
            plain({key: value for key, value in group.items() if key not in ("params", *FORMS)})
            for group in self.inner.param_groups
        ]

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Load the saved moments and rate, but keep this run's `fused` and `capturable` flags."""
        for group, values in zip(self.inner.param_groups, saved["param_groups"], strict=True):
            group.update({k: v for k, v in values.items() if k not in ("params", *FORMS)})
        self.inner.load_state_dict(self.inner.state_dict() | {"state": saved["state"]})
        # Torch casts each tensor to its parameter's type, which changes the digits of NAdam.
        parameters = [p for group in self.inner.param_groups for p in group["params"]]
        for index, values in saved["state"].items():
            if self.settings.target and isinstance(index, int):
                loaded = self.inner.state[parameters[index]]
                for key, value in values.items():
                    if key != "step" and isinstance(value, Tensor):
                        loaded[key] = value.to(loaded[key].device)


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

    def update(self, recompute: Callable[[], object], loss: Tensor | float | None = None) -> None:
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
    if settings.target:
        cls, arguments = class_of("optimizer", settings.target), settings.arguments()
        arguments |= RECORDABLE[cls] if recordable else {}
        return cls(parameters, lr=lr, **arguments)
    options: dict[str, Any] = {"lr": lr, "weight_decay": settings.weight_decay}
    if settings.name in ("adam", "adamw"):  # fused, it is several times as fast on a CPU too
        kind = torch.optim.Adam if settings.name == "adam" else torch.optim.AdamW
        return kind(parameters, fused=True, capturable=recordable, **options)
    # Only the fused form takes a rate on the device, but it takes no sparse gradient.
    options |= {"fused": True} if recordable else {"foreach": True}
    return torch.optim.SGD(parameters, momentum=settings.momentum, **options)


def why_unrecordable(settings: OptimizerSettings) -> str | None:
    """Return why this optimiser's update cannot be part of a CUDA graph, or None if it can."""
    if not settings.target:
        return None
    cls = class_of("optimizer", settings.target)
    if cls not in RECORDABLE:
        return f"{cls.__name__} may need the host for its update"
    chosen = [key for key in FORMS if key in settings.arguments()]
    return f"optimizer.{chosen[0]} is set" if chosen else None


def plain(state: Any) -> Any:
    """Copy a state so that it loads with `weights_only`.

    NumPy's scalars become Python's. Functions are left out, since constructors make them again.
    """
    if type(state) is dict:
        return {key: plain(value) for key, value in state.items() if not callable(value)}
    if type(state) in (list, tuple):
        return type(state)(map(plain, state))
    return state.item() if isinstance(state, np.generic) else copy.deepcopy(state)


def build_optimizer(
    model: nn.Module, settings: OptimizerSettings, lr: float, recordable: bool = False
) -> Optimizer:
    return (ASAM if settings.name == "asam" else Optimizer)(model, settings, lr, recordable)
