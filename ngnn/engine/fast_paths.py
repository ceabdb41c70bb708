"""Tuned kernels, replay and compiling. Each is used only after it has matched plain torch."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import BatchSpecs, Padder, ahead
from ngnn.batch.pieces import Pieces
from ngnn.engine.model_copy import model_copy
from ngnn.engine.objective import Objective
from ngnn.engine.replay import GradientReplayer
from ngnn.errors import UserError, raise_interruption_in
from ngnn.nn import Scheme
from ngnn.ops import Bag, forms
from ngnn.settings.model import EngineSettings

log = logging.getLogger(__name__)

MOST_WORKERS = 3
TOLERANCE = 0.02
"""The allowed relative error of a gradient. In float32, a different order of sums flips a few
ReLUs."""
GPU_OPTIONS: dict[str, Any] = {"deterministic": True}
"""Options for `torch.compile` that keep its autotuning from changing the order of sums."""

Gradients = dict[str, Tensor]
GradientPass = Callable[[Any, Tensor, Any], Tensor]
"""Takes a batch, labels and a weight. It backpropagates the weighted loss, and returns the loss."""


class FastPaths:
    """Holds the speed-ups that a job uses, and falls back to plain code when one of them fails.

    A new one builds batches on the host and runs steps eagerly. `PathChoice` enables the rest.
    """

    def __init__(self, batcher: Batcher, settings: EngineSettings) -> None:
        self.batcher, self.device = batcher, batcher.place.device
        spare_cores = int(np.clip(torch.get_num_threads() - 1, 1, MOST_WORKERS))
        usual = 0 if self.device.type == "cpu" else spare_cores
        self.workers = usual if settings.workers is None else settings.workers
        self.padder: Padder | None = None
        self.compiled: Callable[..., Tensor] | None = None
        self.replays = False
        """True if the forward and backward pass is replayed, on batches that the host loads."""
        self.records = False
        """True if the whole step is replayed, including collation and the update."""
        self.memory_fraction = 1.0
        """The fraction of the device's memory that one model was measured to need."""
        self.failures: list[str] = []

    def describe(self) -> dict[str, Any]:
        """Return the paths and the fallbacks that were used, for the record's `environment`."""
        return {
            "kernels": "tuned" if self.device.type in forms.KERNELS else "plain",
            "resident": self.batcher.packs is not None,
            "replayed": self.replays or self.records,
            "compiled": self.compiled is not None,
            "fallbacks": self.failures,
        }

    def check_kernels(self, model: Scheme, ids: np.ndarray) -> None:
        """Disable a GPU's tuned kernels unless their gradients match plain torch's on `ids`."""
        if not forms.needs_inverses(self.device):
            return

        def step(model: Scheme, ids: np.ndarray) -> Tensor:
            y = model(self.batcher.batch(ids, training=True)).prediction.flatten()
            loss = (y - torch.linspace(-1, 2, len(y), device=y.device)).square().mean()
            loss.backward()
            return loss.detach()

        kernels = forms.KERNELS.pop(self.device.type)
        with (
            forms.tf32_products(False),
            self.falling_back("The tuned kernels", "plain torch, which is slower"),
        ):
            expected = None
            while expected is None:
                try:
                    expected = _gradients(model, partial(step, ids=ids))
                except (UserError, torch.OutOfMemoryError):  # the plain form stores every message
                    if not len(ids := ids[: len(ids) // 2]):
                        raise
            forms.KERNELS[self.device.type] = kernels
            require_agreement(_gradients(model, partial(step, ids=ids)), expected)
            return
        forms.KERNELS.pop(self.device.type, None)

    def compile(self) -> None:
        torch.compiler.reset()  # or earlier jobs' shapes would count towards its recompile limit
        options = GPU_OPTIONS if self.device.type == "cuda" else None
        self.compiled = torch.compile(_loss, fullgraph=True, dynamic=False, options=options)

    def recording(self) -> AbstractContextManager[None]:
        """Return a context that logs a failed CUDA graph capture, and lets the run go on."""
        return self.falling_back("Recording", "eager code for that part", "on a batch")

    def replayed(self, gradients: GradientPass, model: nn.Module) -> GradientPass:
        """Wrap `gradients` so that padded batches are replayed as CUDA graphs.

        After a failure, the wrapper calls `gradients` directly.
        """
        replayer: GradientReplayer | None = GradientReplayer(gradients, model)

        def replay(bag: Bag | Pieces, labels: Tensor, weight: float) -> Tensor:
            nonlocal replayer
            if replayer:
                giving_up = partial(self.falling_back, "Replaying", "eager code", "on a batch")
                if isinstance(bag, Bag) and bag.example_size is not None:
                    with giving_up():  # each new shape is recorded on first use
                        return replayer(bag, labels, weight)
                else:
                    with giving_up(torch.OutOfMemoryError):  # the recordings hold memory
                        return gradients(bag, labels, weight)
                replayer, self.replays = None, False
            return gradients(bag, labels, weight)

        return replay

    def batches(self, steps: BatchSpecs) -> Iterator[Bag | Pieces]:
        """Yield the training batch of each `(ids, seed)`, built ahead on worker threads."""
        if self.padder:
            return self.padder.batches(steps, self.workers)
        return ahead(lambda ids, seed: self.batcher.batch(ids, True, seed), steps, self.workers)

    def compiled_loss(
        self, model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor
    ) -> Tensor | None:
        """Return the loss from the compiled forward pass, or None if the batch must run eagerly."""
        if self.compiled and bag.graph_size is not None:  # each new shape is compiled on first use
            with self.falling_back("The compiled step", "eager code", "on a batch"):
                return self.compiled(model, objective, bag, labels)
            self.compiled = None
        return None

    @contextmanager
    def falling_back(
        self,
        what: str,
        instead: str,
        when: str = "the check on the first batch",
        errors: type[Exception] = Exception,
    ) -> Iterator[None]:
        """Log and swallow an error in the block. The code after the block is the fallback."""
        try:
            yield
        except errors as error:
            raise_interruption_in(error)
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            self.failures.append(f"{what} failed {when}. {cause}")
            log.warning(f"{self.failures[-1]}\nThe run goes on with {instead}.")


def _loss(model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor) -> Tensor:
    return objective.training_loss(model(bag), labels)


@contextmanager
def without_dropout(model: Scheme) -> Iterator[Scheme]:
    """Yield a copy of the model for a check: in training mode, but with its dropout off."""
    with model_copy(model, next(model.parameters()).device) as model:
        for module in model.train().modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        model.zero_grad()
        yield model


def _gradients(model: Scheme, step: Callable[[Scheme], Tensor]) -> Gradients:
    """Run `step` on a copy of the model, and return its gradients and its loss."""
    with without_dropout(model) as model:
        loss = step(model)
    found = {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
    return found | {"the loss": loss}


def require_agreement(found: Gradients, expected: Gradients) -> None:
    """Raise `ArithmeticError` if any of these tensors differs by more than rounding."""
    # A bias before batch norm has a gradient of zero, so only rounding errors would be compared.
    floor = 0.01 * nn.utils.get_total_norm(expected.values())
    for name, value in expected.items():
        allowed = TOLERANCE * (value.norm() + floor) if name != "the loss" else 1e-3 * value.abs()
        if not (found[name] - value).norm() <= allowed:
            raise ArithmeticError(f"it differs from the plain form in {name}.")
