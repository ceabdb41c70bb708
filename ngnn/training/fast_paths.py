"""A GPU's tuned kernels and the compiled step, each trusted only once it equals the plain form."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import Padder, Steps, ahead
from ngnn.batch.pieces import Pieces
from ngnn.errors import UserError
from ngnn.nn import Scheme
from ngnn.ops import Bag, forms
from ngnn.settings.model import EngineSettings
from ngnn.training.objective import Objective
from ngnn.training.trial import trial_copy

log = logging.getLogger(__name__)

MOST_WORKERS = 3
TOLERANCE = 0.02
"""Relative to a parameter's gradient. Sums in another order flip the odd ReLU in float32."""
GPU_OPTIONS: dict[str, Any] = {"triton.cudagraphs": True, "deterministic": True}
"""Replay the step as a CUDA graph, and let no timing choose the order of a sum."""

Gradients = dict[str, Tensor]


def offer_kernels(device: torch.device) -> None:
    """Triton comes with the CUDA builds of torch for Linux."""
    if device.type == "cuda" and torch.version.cuda and find_spec("triton"):
        from ngnn.ops import triton

        forms.KERNELS["cuda"] = triton


class FastPaths:
    """How a job computes its training steps."""

    def __init__(self, batcher: Batcher, settings: EngineSettings) -> None:
        self.batcher, self.device = batcher, batcher.place.device
        spare_cores = min((os.cpu_count() or 1) - 1, MOST_WORKERS) * (self.device.type != "cpu")
        self.workers = spare_cores if settings.workers is None else settings.workers
        self.padder: Padder | None = None
        self.failures: list[str] = []
        self._compiled: Callable[..., Tensor] = _loss

    def describe(self) -> dict[str, Any]:
        """For the record."""
        kernels = "tuned" if self.device.type in forms.KERNELS else "plain"
        compiled = bool(self.padder) and self._compiled is not _loss
        return {"kernels": kernels, "compiled": compiled, "fallbacks": self.failures}

    def check_kernels(self, model: Scheme, ids: np.ndarray) -> None:
        """Withdraw a GPU's kernels unless they give what plain torch does for these graphs."""
        if not forms.needs_inverses(self.device):
            return

        def loss(model: Scheme, ids: np.ndarray) -> Tensor:
            y = model(self.batcher.batch(ids, training=True)).prediction.flatten()
            return (y - torch.linspace(-1, 2, len(y), device=y.device)).square().mean()

        kernels = forms.KERNELS.pop(self.device.type)
        with self._falling_back("The tuned kernels", "plain torch, which is slower"):
            expected = None
            while expected is None:
                try:
                    expected = _gradients(model, partial(loss, ids=ids))
                except (UserError, torch.OutOfMemoryError):  # the plain form stores every message
                    if not len(ids := ids[: len(ids) // 2]):
                        raise
            forms.KERNELS[self.device.type] = kernels
            _require_agreement(_gradients(model, partial(loss, ids=ids)), expected)
            return
        forms.KERNELS.pop(self.device.type, None)

    def compile(self, model: Scheme, objective: Objective, ids: np.ndarray, labels: Tensor) -> None:
        """Pad batches and compile their step, if that equals eager code on these graphs."""
        with self._falling_back("The compiled step", "eager code"):
            torch.compiler.reset()  # the shapes of a sweep's earlier jobs count towards a limit
            options = GPU_OPTIONS if self.device.type == "cuda" else None
            self._compiled = torch.compile(_loss, fullgraph=True, dynamic=False, options=options)
            padder = Padder(self.batcher, objective.settings.batch_size)
            bag = self.batcher.batch(ids, True)
            expected = _gradients(model, lambda model: _loss(model, objective, bag, labels))
            (padded,) = padder.batches([(ids, 0)], workers=0)
            # A CUDA graph is recorded at the second call, and replayed from the third.
            found = _gradients(model, lambda model: self.loss(model, objective, padded, labels), 3)
            _require_agreement(found, expected)
            self.padder = padder

    def batches(self, steps: Steps) -> Iterator[Bag | Pieces]:
        if self.padder:
            return self.padder.batches(steps, self.workers)
        return ahead(lambda ids, seed: self.batcher.batch(ids, True, seed), steps, self.workers)

    def loss(
        self, model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor
    ) -> Tensor:
        if bag.graph_size is None:
            return _loss(model, objective, bag, labels)
        labels = nn.functional.pad(
            labels, (0, 0, 0, len(bag.graph_size) - len(labels)), value=torch.nan
        )
        if self.padder and self._compiled is not _loss:  # each new shape is compiled when it comes
            with self._falling_back("The compiled step", "eager code", "on a later batch"):
                return self._replay(model, objective, bag, labels)
            self._compiled = _loss
        return self._replay(model, objective, bag, labels)

    def _replay(self, *step: Any) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        return self._compiled(*step).clone()  # the next replay overwrites its own

    @contextmanager
    def _falling_back(
        self, what: str, instead: str, when: str = "the check on the first batch"
    ) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            self.failures.append(f"{what} failed {when}. {cause}")
            log.warning(f"{self.failures[-1]}\nThe run goes on with {instead}.")


def _loss(model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor) -> Tensor:
    return objective.training_loss(model(bag), labels)


def _gradients(model: Scheme, loss: Callable[[Scheme], Tensor], repeats: int = 1) -> Gradients:
    """Of a copy of the model without dropout, with the loss among them."""
    with trial_copy(model, next(model.parameters()).device) as model:
        for module in model.train().modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        for _ in range(repeats):
            model.zero_grad()
            (value := loss(model)).backward()
    found = {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
    return found | {"the loss": value.detach()}


def _require_agreement(found: Gradients, expected: Gradients) -> None:
    # A bias before batch norm has no gradient but rounding.
    floor = 0.01 * nn.utils.get_total_norm(expected.values())
    for name, value in expected.items():
        allowed = TOLERANCE * (value.norm() + floor) if name != "the loss" else 1e-3 * value.abs()
        if not (found[name] - value).norm() <= allowed:
            raise ArithmeticError(f"it differs from the plain form in {name}.")
