"""Several checkpoints as one model: each with its own batch norm statistics, logits averaged."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch import nn

from ngnn.engine.evaluation import Batches


def outputs_of(
    checkpoints: Iterable[dict[str, Any]], model: nn.Module, batches: Batches
) -> Iterator[np.ndarray]:
    """Each checkpoint's `[votes, graphs, outputs]`. They are loaded into `model` in turn."""
    for checkpoint in checkpoints:
        model.load_state_dict(checkpoint["model"])
        yield batches.run(model)


def mean(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of equal-shaped arrays, without holding all of them."""
    total, count = np.zeros(()), 0
    for array in arrays:
        total, count = total + array, count + 1
    return total / count
