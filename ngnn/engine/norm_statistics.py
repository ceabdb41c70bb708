"""Re-estimates batch norm's statistics for evaluation, since running averages lag the weights."""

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
    """Return training batches to estimate the statistics on, or None to use running averages."""
    if settings.norm_statistics != "reestimated":
        return None
    sample = np.sort(np.random.default_rng(seed).permutation(ids)[:SAMPLE_SIZE])
    return FixedBatches(batcher, [(part, seed) for part in batcher.parts(sample)])


def norms_of(model: nn.Module) -> list[Any]:
    """Return the norms that have running statistics, but for those that `train.freeze` holds."""
    norms = [m for m in model.modules() if isinstance(m, NORMS) and m.running_mean is not None]
    return [norm for norm in norms if not hasattr(norm, "frozen")]


@contextmanager
def for_evaluation(
    model: nn.Module, sample: FixedBatches | None, runtime: Runtime
) -> Iterator[None]:
    """Within the block, set each norm's statistics to those of its input on the sample.

    Evaluating the sample then equals one training pass over all of it without dropout. The running
    averages are restored afterwards, since a training batch of one row falls back on them.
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
    """Estimate on a single batch: each norm measures its input just before normalising it."""
    with _observed(norms, at_once=True) as calls:
        run()
    # A norm that is called twice changes after its first call, so the others must measure again.
    if any(count > 1 for count in calls.values()):
        with _observed([norm for norm in norms if calls[norm] == 1], at_once=True):
            run()


def _layer_by_layer(norms: Sequence[Any], run: Callable[[], object]) -> None:
    """Estimate on several batches, with one pass per layer until the statistics stop changing.

    A norm's input is correct only once all the norms before it are.
    """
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
    """Set each norm's statistics from all its inputs within the block. Yield the call counts.

    With `at_once`, a norm is updated at each call, and otherwise at the end. The model runs the
    same kernels as in evaluation, because other kernels round differently, and the norms magnify
    that difference when graphs look alike.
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
    """Set a norm's statistics, with a variance of 1 for columns that vary only by rounding.

    Another batch or kernel rounds such a column differently, and the norm would multiply the
    difference by 1/√ε, about 300. Columns of zeros have no rounding error. Float64 models are left
    as they are, since float64 is chosen to resolve such tiny differences.
    """
    _, mean, variance = found
    if norm.running_mean.dtype != torch.float64:
        constant = (variance.sqrt() <= ROUNDING * mean.abs().clamp(min=1)) & (mean != 0)
        variance = variance.where(~constant, variance.clamp(min=1))
    _assign(norm, mean, variance)


def _pooled(first: Moments, second: Moments) -> Moments:
    rows = first.rows + second.rows
    weight, shift = second.rows / rows.clamp(min=1), second.mean - first.mean
    variance = first.variance.lerp(second.variance, weight) + weight * (1 - weight) * shift**2
    return Moments(rows, first.mean + weight * shift, variance)


def _statistics(norms: Sequence[Any]) -> list[Tensor]:
    return [torch.stack([norm.running_mean, norm.running_var]) for norm in norms]


def _assign(norm: Any, mean: Tensor, variance: Tensor) -> None:
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
