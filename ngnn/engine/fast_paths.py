"""Tuned kernels, replay and compiling, each trusted only once it equals the plain form."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import Padder, Steps, ahead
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
"""Relative to a parameter's gradient. Sums in another order flip the odd ReLU in float32."""
GPU_OPTIONS: dict[str, Any] = {"deterministic": True}
"""Let no timing choose the order of a sum."""

Gradients = dict[str, Tensor]
GradientPass = Callable[[Any, Tensor, Any], Tensor]
"""Takes a batch, its labels and a weight. Returns the loss, and leaves its weighted gradient."""


def offer_kernels(device: torch.device) -> None:
    """Give a GPU the Triton kernels. Triton comes with the CUDA builds of torch for Linux."""
    if device.type == "cuda" and torch.version.cuda and find_spec("triton"):
        from ngnn.ops import triton

        forms.KERNELS["cuda"] = triton


class FastPaths:
    """How a job gets its batches and computes its steps. It starts with the host and eager code."""

    def __init__(self, batcher: Batcher, settings: EngineSettings) -> None:
        self.batcher, self.device = batcher, batcher.place.device
        spare_cores = int(np.clip(torch.get_num_threads() - 1, 1, MOST_WORKERS))
        usual = 0 if self.device.type == "cpu" else spare_cores
        self.workers = usual if settings.workers is None else settings.workers
        self.padder: Padder | None = None
        self.compiled: Callable[..., Tensor] | None = None
        self.replays = False
        """Whether the gradient of a batch that the host has loaded is replayed."""
        self.records = False
        """Whether the whole step is replayed, with its collation and its update."""
        self.memory_share = 1.0
        """The share of the device's memory that one model was measured to need."""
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
        """Withdraw a GPU's kernels unless they give what plain torch does for these graphs."""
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
        torch.compiler.reset()  # the shapes of a sweep's earlier jobs count towards a limit
        options = GPU_OPTIONS if self.device.type == "cuda" else None
        self.compiled = torch.compile(_loss, fullgraph=True, dynamic=False, options=options)

    def recording(self) -> AbstractContextManager[None]:
        """Return a context that reports a failed recording, and lets the run go on."""
        return self.falling_back("Recording", "eager code for that part", "on a batch")

    def replayed(self, gradients: GradientPass, model: nn.Module) -> GradientPass:
        """Return a function that does what `gradients` does, by a replay where it can."""
        replayer = GradientReplayer(gradients, model) if self.replays else None

        def replay(bag: Bag | Pieces, labels: Tensor, weight: float) -> Tensor:
            nonlocal replayer
            if replayer:
                giving_up = partial(self.falling_back, "Replaying", "eager code", "on a batch")
                if isinstance(bag, Bag) and bag.example_size is not None:
                    with giving_up():  # each shape is recorded when it comes, in each fold
                        return replayer(bag, labels, weight)
                else:
                    with giving_up(torch.OutOfMemoryError):  # the recordings hold memory
                        return gradients(bag, labels, weight)
                replayer, self.replays = None, False
            return gradients(bag, labels, weight)

        return replay

    def batches(self, steps: Steps) -> Iterator[Bag | Pieces]:
        if self.padder:
            return self.padder.batches(steps, self.workers)
        return ahead(lambda ids, seed: self.batcher.batch(ids, True, seed), steps, self.workers)

    def loss(
        self, model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor
    ) -> Tensor:
        if self.compiled and bag.graph_size is not None:  # each shape is compiled when it comes
            with self.falling_back("The compiled step", "eager code", "on a batch"):
                return self.compiled(model, objective, bag, labels)
            self.compiled = None
        return _loss(model, objective, bag, labels)

    @contextmanager
    def falling_back(
        self,
        what: str,
        instead: str,
        when: str = "the check on the first batch",
        errors: type[Exception] = Exception,
    ) -> Iterator[None]:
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
    """Return what a step leaves in a copy of the model, and its loss."""
    with without_dropout(model) as model:
        loss = step(model)
    found = {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
    return found | {"the loss": loss}


def require_agreement(found: Gradients, expected: Gradients) -> None:
    # A bias before batch norm has no gradient but rounding.
    floor = 0.01 * nn.utils.get_total_norm(expected.values())
    for name, value in expected.items():
        allowed = TOLERANCE * (value.norm() + floor) if name != "the loss" else 1e-3 * value.abs()
        if not (found[name] - value).norm() <= allowed:
            raise ArithmeticError(f"it differs from the plain form in {name}.")
