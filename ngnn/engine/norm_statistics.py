"""Batch-norm statistics that belong to the weights as they are, where running averages lag them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.pieces import Pieces
from ngnn.engine.evaluation import FixedBatches
from ngnn.ops.norm import NORMS, BatchNorm, moments
from ngnn.runtime.runtime import Runtime
from ngnn.settings.training import TrainSettings

SAMPLE_SIZE = 512
ROUNDING = 8 * torch.finfo(torch.float32).eps


class Moments(NamedTuple):
    rows: Tensor
    mean: Tensor
    variance: Tensor


def sample_of(
    batcher: Batcher, ids: np.ndarray, settings: TrainSettings, seed: int
) -> FixedBatches | None:
    """Return the training examples to estimate the statistics on, or None for running ones."""
    if settings.norm_statistics != "reestimated":
        return None
    sample = np.sort(np.random.default_rng(seed).permutation(ids)[:SAMPLE_SIZE])
    return FixedBatches(batcher, [(part, seed) for part in batcher.parts(sample)])


def norms_of(model: nn.Module) -> list[Any]:
    return [m for m in model.modules() if isinstance(m, NORMS) and m.running_mean is not None]


@contextmanager
def for_evaluation(
    model: nn.Module, sample: FixedBatches | None, runtime: Runtime
) -> Iterator[None]:
    """Within the block, each norm holds the mean and variance of its input on the sample.

    Evaluating the sample then equals one training pass over all of it without dropout. Afterwards
    the running averages are back, since a training batch of one row falls back on them.
    """
    if not (sample and (norms := norms_of(model))):
        yield
        return
    running = _statistics(norms)
    model.eval()
    with torch.no_grad(), runtime.autocast():
        bags = sample if sample.steps[1:] else list(sample)
        whole = isinstance(bags, list) and not isinstance(bags[0], Pieces)
        (_in_one_pass if whole else _layer_by_layer)(norms, lambda: [model(bag) for bag in bags])
    try:
        yield
    finally:
        for norm, (mean, variance) in zip(norms, running, strict=True):
            _assign(norm, mean, variance)


def _in_one_pass(norms: Sequence[Any], run: Callable[[], object]) -> None:
    """Each norm takes its statistics from its input just before it uses them."""
    with _observed(norms, at_once=True) as calls:
        run()
    # One that is called again has changed since its first use, and with it what the others saw.
    if any(count > 1 for count in calls.values()):
        with _observed([norm for norm in norms if calls[norm] == 1], at_once=True):
            run()


def _layer_by_layer(norms: Sequence[Any], run: Callable[[], object]) -> None:
    """A norm's input is right once the norms before it are, so each pass settles one more layer."""
    for norm in norms:
        _assign(norm, torch.zeros(()), torch.ones(()))
    tolerance = 64 * torch.finfo(norms[0].running_mean.dtype).eps
    for _ in norms:
        before = _statistics(norms)
        with _observed(norms, at_once=False):
            run()
        after = _statistics(norms)
        if all(torch.allclose(*pair, tolerance, 0) for pair in zip(before, after, strict=True)):
            return


@contextmanager
def _observed(norms: Sequence[Any], at_once: bool) -> Iterator[Counter[nn.Module]]:
    """Give each norm the moments of all that it is called on within the block. Counts the calls.

    The model runs the kernels that evaluation will: fixed statistics cancel only the rounding that
    they were measured with, and on graphs that look alike the norms magnify any other.
    """
    seen: dict[nn.Module, Moments] = {}
    calls: Counter[nn.Module] = Counter()

    def observe(norm: nn.Module, *measured: Tensor) -> None:
        new = Moments(*measured)
        seen[norm] = _pooled(seen[norm], new) if norm in seen else new
        calls[norm] += 1
        if at_once:
            _adopt(norm, seen[norm])

    def hook(norm: nn.Module, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        x, *_ = *arguments, *named.values()
        observe(norm, *moments(x.movedim(1, -1).flatten(0, -2)))

    with ExitStack() as stack:
        for norm in norms:
            if isinstance(norm, BatchNorm):
                norm.observer = partial(observe, norm)
                stack.callback(delattr, norm, "observer")
            else:
                stack.enter_context(norm.register_forward_pre_hook(hook, with_kwargs=True))
        yield calls
    for norm, found in seen.items():
        _adopt(norm, found)


def _adopt(norm: Any, found: Moments) -> None:
    """A column that varies by no more than float32's rounding is centred, but not magnified.

    Another batch or kernel rounds it otherwise, and each norm would multiply the difference by
    1/√ε, about 300. A column of zeros has no rounding. Float64 is left alone, since it is chosen
    for differences too small for the measured variance to show.
    """
    _, mean, variance = found
    if norm.running_mean.dtype != torch.float64:
        constant = (variance.sqrt() <= ROUNDING * mean.abs().clamp(min=1)) & (mean != 0)
        variance = variance.where(~constant, variance.clamp(min=1))
    _assign(norm, mean, variance)


def _pooled(first: Moments, second: Moments) -> Moments:
    rows = first.rows + second.rows
    share, shift = second.rows / rows.clamp(min=1), second.mean - first.mean
    variance = first.variance.lerp(second.variance, share) + share * (1 - share) * shift**2
    return Moments(rows, first.mean + share * shift, variance)


def _statistics(norms: Sequence[Any]) -> list[Tensor]:
    return [torch.stack([norm.running_mean, norm.running_var]) for norm in norms]


def _assign(norm: Any, mean: Tensor, variance: Tensor) -> None:
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
