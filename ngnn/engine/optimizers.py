"""Optimisers: torch's own updates, without the classes of `torch.optim`.

Those import torch's compiler, which takes longer than many a job, and add to each step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from ngnn.settings.training import OptimizerSettings

Loss = TypeVar("Loss")


class Optimizer(ABC):
    def __init__(self, model: nn.Module, settings: OptimizerSettings, lr: float) -> None:
        self.parameters, self.settings, self.lr = list(model.parameters()), settings, lr
        self.state: dict[int, dict[str, Tensor]] = {}
        """By the number of the parameter, from its first gradient on."""

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self, closure: Callable[[], Loss]) -> Loss:
        """The closure computes the loss and its gradients."""
        loss = closure()
        self.update()
        return loss

    def update(self) -> None:
        """Follow the gradients that the parameters hold."""
        gradients = {i: g for i, p in enumerate(self.parameters) if (g := p.grad) is not None}
        with torch.no_grad():
            self._update(gradients)

    @abstractmethod
    def _update(self, gradients: dict[int, Tensor]) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        """In the layout of `torch.optim`."""
        return {"state": self.state, "param_groups": [{"lr": self.lr}]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.lr = saved["param_groups"][0]["lr"]
        self.state = {
            i: {name: tensor.to(self.parameters[i].device) for name, tensor in state.items()}
            for i, state in saved["state"].items()
        }


class Adam(Optimizer):
    """Adam or AdamW, fused, which takes a fraction of the default form's time on a CPU too."""

    def _update(self, gradients: dict[int, Tensor]) -> None:
        for i in gradients.keys() - self.state.keys():
            parameter = self.parameters[i]
            self.state[i] = {
                "step": parameter.new_zeros((), dtype=torch.float32),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        states = [self.state[i] for i in gradients]
        adam(
            [self.parameters[i] for i in gradients],
            list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            lr=self.lr,
            weight_decay=self.settings.weight_decay,
            decoupled_weight_decay=self.settings.name == "adamw",
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class SGD(Optimizer):
    """Not fused, since that form cannot start the momentum of a parameter at a later step."""

    def _update(self, gradients: dict[int, Tensor]) -> None:
        momenta = [self.state.get(i, {}).get("momentum_buffer") for i in gradients]
        sgd(
            [self.parameters[i] for i in gradients],
            list(gradients.values()),
            momenta,
            has_sparse_grad=any(gradient.is_sparse for gradient in gradients.values()),
            foreach=True,
            lr=self.lr,
            weight_decay=self.settings.weight_decay,
            momentum=self.settings.momentum,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )
        for i, momentum in zip(gradients, momenta, strict=True):
            if momentum is not None:
                self.state[i] = {"momentum_buffer": momentum}


class ASAM(SGD):
    """Adaptive sharpness-aware minimisation (Kwon et al., 2021).

    SGD with the gradient taken at `w + ρ τ² g / ‖τ g‖`, where `τ = |w| + η` for weights, and 1 for
    biases and GIN's ε.
    """

    def __init__(self, model: nn.Module, settings: OptimizerSettings, lr: float) -> None:
        super().__init__(model, settings, lr)
        self.is_weight = {
            parameter: not name.endswith(("bias", "eps", "epsilon"))
            for name, parameter in model.named_parameters()
        }

    def step(self, closure: Callable[[], Loss]) -> Loss:
        loss = closure()
        with torch.no_grad():
            origins = self._climb()
        closure()
        with torch.no_grad():
            for parameter, origin in origins.items():
                parameter.copy_(origin)
        self.update()
        return loss

    def _climb(self) -> dict[Tensor, Tensor]:
        """Move the parameters uphill, and return where they were."""
        gradients = {p: p.grad for p in self.is_weight if p.grad is not None}
        tau = {p: p.abs() + self.settings.eta if self.is_weight[p] else 1.0 for p in gradients}
        scaled = {p: tau[p] * gradient for p, gradient in gradients.items()}
        length = self.settings.rho / (nn.utils.get_total_norm(scaled.values()) + 1e-16)
        origins: dict[Tensor, Tensor] = {p: p.clone() for p in gradients}
        for p in gradients:
            p.addcmul_(tau[p] * scaled[p], length)
        return origins


def build_optimizer(model: nn.Module, settings: OptimizerSettings, lr: float) -> Optimizer:
    kinds: dict[str, type[Optimizer]] = {"adam": Adam, "adamw": Adam, "sgd": SGD, "asam": ASAM}
    return kinds[settings.name](model, settings, lr)
