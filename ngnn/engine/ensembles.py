"""Runs several checkpoints as one model, by averaging their outputs."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch import nn

from ngnn.engine.evaluation import Batches


def outputs_of(
    checkpoints: Iterable[dict[str, Any]], model: nn.Module, batches: Batches
) -> Iterator[np.ndarray]:
    """Load each checkpoint into `model` in turn, and yield its `[votes, graphs, outputs]`."""
    for checkpoint in checkpoints:
        model.load_state_dict(checkpoint["model"])
        yield batches.run(model)


def mean(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return the mean of arrays of one shape, without holding all of them in memory."""
    total, count = np.zeros(()), 0
    for array in arrays:
        total, count = total + array, count + 1
    return total / count
