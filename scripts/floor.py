"""A lower bound for a CPU step: the time of its matrix products at the machine's peak speed."""

import timeit
from collections.abc import Callable
from functools import partial
from importlib import import_module
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ngnn.ops import chains
from ngnn.runtime.runtime import Runtime
from ngnn.training.trainer import Trainer

linear = import_module("ngnn.ops.linear")
ROWS, SIDE, REPEATS = 24_576, 256, 10


def operations(trainer: Trainer, batches: list[np.ndarray]) -> int:
    """Take these steps, and count the floating-point operations of their matrix products."""
    trainer.model.train()
    with (  # the counter cannot see into our kernels, so torch multiplies the same rows
        patch.object(chains, "MAX_MATRIX_ENTRIES", 0),
        FlopCounterMode(display=False) as counter,
    ):
        for ids in batches:
            labels = trainer.labels(ids).to(trainer.runtime.dtype)
            trainer.step(trainer.batcher.batch(ids, training=True), labels)
    return counter.get_total_flops()


def peak(runtime: Runtime) -> float:
    """Return the operations a second of the fastest product here: torch's, NumPy's or ours."""
    x, y = (torch.randn(rows, SIDE, dtype=runtime.dtype) for rows in (ROWS, SIDE))
    products: list[Callable[[], object]] = [partial(torch.mm, x, y), partial(linear.linear, x, y)]
    products.append(partial(np.dot, x.numpy(), y.numpy()))
    with runtime.autocast():
        seconds = min(min(timeit.repeat(each, number=1, repeat=REPEATS)) for each in products)
    return 2 * ROWS * SIDE**2 / seconds
