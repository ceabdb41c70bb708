"""Tuned kernels, replay and compiling, each trusted only once it equals the plain form."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import Padder, Steps, ahead
from ngnn.batch.pieces import Pieces
from ngnn.engine.model_copy import trial_copy
from ngnn.engine.objective import Objective
from ngnn.engine.replay import Replayer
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


def offer_kernels(device: torch.device) -> None:
    """Triton comes with the CUDA builds of torch for Linux."""
    if device.type == "cuda" and torch.version.cuda and find_spec("triton"):
        from ngnn.ops import triton

        forms.KERNELS["cuda"] = triton


class FastPaths:
    """How a job computes its training steps."""

    def __init__(self, batcher: Batcher, settings: EngineSettings) -> None:
        self.batcher, self.device = batcher, batcher.place.device
        spare_cores = int(np.clip(torch.get_num_threads() - 1, 1, MOST_WORKERS))
        usual = 0 if self.device.type == "cpu" else spare_cores
        self.workers = usual if settings.workers is None else settings.workers
        self.padder: Padder | None = None
        self.compiled: Callable[..., Tensor] | None = None
        self.replays = False
        self.failures: list[str] = []

    def describe(self) -> dict[str, Any]:
        """For the record."""
        return {
            "kernels": "tuned" if self.device.type in forms.KERNELS else "plain",
            "replayed": self.replays,
            "compiled": self.compiled is not None,
            "fallbacks": self.failures,
        }

    def check_kernels(self, model: Scheme, ids: np.ndarray) -> None:
        """Withdraw a GPU's kernels unless they give what plain torch does for these graphs."""
        if not forms.needs_inverses(self.device):
            return

        def step(model: Scheme, ids: np.ndarray) -> Tensor:
            y = model(self.batcher.batch(ids, training=True)).prediction.flatten()
            (
                loss := (y - torch.linspace(-1, 2, len(y), device=y.device)).square().mean()
            ).backward()
            return loss.detach()

        kernels = forms.KERNELS.pop(self.device.type)
        with self._falling_back("The tuned kernels", "plain torch, which is slower"):
            expected = None
            while expected is None:
                try:
                    expected = _gradients(model, partial(step, ids=ids))
                except (UserError, torch.OutOfMemoryError):  # the plain form stores every message
                    if not len(ids := ids[: len(ids) // 2]):
                        raise
            forms.KERNELS[self.device.type] = kernels
            _require_agreement(_gradients(model, partial(step, ids=ids)), expected)
            return
        forms.KERNELS.pop(self.device.type, None)

    def pad(
        self,
        model: Scheme,
        objective: Objective,
        ids: np.ndarray,
        labels: Tensor,
        *,
        replay: bool,
        compile: bool,
    ) -> None:
        """Pad batches to replay or compile their step, if that equals eager code on this one."""
        with self._falling_back("The padded step", "eager code"):
            bag = self.batcher.batch(ids, True)
            expected = _gradients(model, lambda model: Step(self, model, objective)(bag, labels))
            self.padder, self.replays = Padder(self.batcher, objective.settings.batch_size), replay
            if compile:
                torch.compiler.reset()  # the shapes of a sweep's earlier jobs count towards a limit
                options = GPU_OPTIONS if self.device.type == "cuda" else None
                self.compiled = torch.compile(_loss, fullgraph=True, dynamic=False, options=options)
            (padded,) = self.padder.batches([(ids, 0)], workers=0)

            def second_step(model: Scheme) -> Tensor:  # the first is never a replay
                step = Step(self, model, objective)
                step(padded, labels)
                return step(padded, labels)

            _require_agreement(_gradients(model, second_step), expected)
            if self.replays or self.compiled:
                return
        self.padder, self.compiled, self.replays = None, None, False

    def batches(self, steps: Steps) -> Iterator[Bag | Pieces]:
        if self.padder:
            return self.padder.batches(steps, self.workers)
        return ahead(lambda ids, seed: self.batcher.batch(ids, True, seed), steps, self.workers)

    def loss(
        self, model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor
    ) -> Tensor:
        if self.compiled and bag.graph_size is not None:  # each shape is compiled when it comes
            with self._falling_back("The compiled step", "eager code", "on a batch"):
                return self.compiled(model, objective, bag, labels)
            self.compiled = None
        return _loss(model, objective, bag, labels)

    @contextmanager
    def _falling_back(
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


class Step:
    """Gives the loss of a batch, and leaves the gradient of `weight` times that in the model."""

    def __init__(
        self,
        fast: FastPaths,
        model: nn.Module,
        objective: Objective,
        autocast: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        loss, parameters = partial(fast.loss, model, objective), list(model.parameters())

        # Not a method, since a cycle would keep a finished fold's recordings on the device.
        def eagerly(bag: Bag | Pieces, labels: Tensor, weight: float = 1.0) -> Tensor:
            for parameter in parameters:
                parameter.grad = None
            with autocast():
                value = loss(bag, labels)
            (value * weight).backward()
            return value.detach()

        self._eagerly, self._replayer = eagerly, Replayer(eagerly, model) if fast.replays else None
        self._fast = fast

    def __call__(self, bag: Bag | Pieces, labels: Tensor, weight: float = 1.0) -> Tensor:
        size = None if isinstance(bag, Pieces) else bag.example_size
        if size is not None:
            labels = nn.functional.pad(labels, (0, 0, 0, len(size) - len(labels)), value=torch.nan)
        if self._replayer:
            giving_up = partial(self._fast._falling_back, "Replaying", "eager code", "on a batch")
            if isinstance(bag, Bag) and size is not None and weight == 1:
                with giving_up():  # each shape is recorded when it comes, in each fold
                    return self._replayer(bag, labels)
            else:
                with giving_up(torch.OutOfMemoryError):  # the recordings hold memory
                    return self._eagerly(bag, labels, weight)
            self._replayer, self._fast.replays = None, False
        return self._eagerly(bag, labels, weight)


def _loss(model: nn.Module, objective: Objective, bag: Bag | Pieces, labels: Tensor) -> Tensor:
    return objective.training_loss(model(bag), labels)


def _gradients(model: Scheme, step: Callable[[Scheme], Tensor]) -> Gradients:
    """What a step leaves in a copy of the model without dropout, and its loss."""
    with trial_copy(model, next(model.parameters()).device) as model:
        for module in model.train().modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        model.zero_grad()
        loss = step(model)
    found = {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
    return found | {"the loss": loss}


def _require_agreement(found: Gradients, expected: Gradients) -> None:
    # A bias before batch norm has no gradient but rounding.
    floor = 0.01 * nn.utils.get_total_norm(expected.values())
    for name, value in expected.items():
        allowed = TOLERANCE * (value.norm() + floor) if name != "the loss" else 1e-3 * value.abs()
        if not (found[name] - value).norm() <= allowed:
            raise ArithmeticError(f"it differs from the plain form in {name}.")
