"""The memory that a step may take, and that a model takes for each row of a bag."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import psutil
import torch

from ngnn.bags.copies import Copies
from ngnn.batch import ceilings
from ngnn.batch.writer import Placement
from ngnn.ops import forms
from ngnn.ops.cpu.process import release_freed_memory

GB = 2**30
USABLE = 0.7
"""The fraction of the free memory that the default budget takes."""


def budget(memory_gb: float | None, device: torch.device) -> float:
    """Return the bytes that one step may take: `engine.memory_gb`, or else most of what is free.

    On a CPU, the result never exceeds a limit at which the process would be killed.
    """
    if device.type == "cuda":
        return memory_gb * GB if memory_gb else USABLE * _free_on_gpu(device)
    peers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun's processes on this machine
    if memory_gb:
        return min(memory_gb * GB, ceilings.room() / peers)
    return USABLE * min(psutil.virtual_memory().available, ceilings.room()) / peers


def more_memory(needed: float, device: torch.device) -> str:
    """Return the advice, for an error message, on how to get `needed` bytes for a step."""
    most = math.floor(9 * budget(None, device) / USABLE / GB) / 10  # nine tenths of what is free
    if needed < most * GB:
        return f"raise the budget, up to engine.memory_gb={most}"
    return "run it with more memory"


def _free_on_gpu(device: torch.device) -> float:
    # This process's own memory counts as free, so other models in it do not shrink the budget.
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)


class HeapLimit:
    """Returns freed memory to the system once the process has grown by more than `allowed` bytes.

    The allocator keeps freed memory for speed, but batches of other sizes cannot always reuse it.
    """

    def __init__(self, allowed: float) -> None:
        self._most = _resident() + allowed

    def enforce(self) -> None:
        if _resident() > self._most:
            release_freed_memory()


def _resident() -> int:
    return _process(os.getpid()).memory_info().rss


_process = cache(psutil.Process)  # creating a Process is slower than querying it


class OwnRows(NamedTuple):
    """Describes the size of a model whose rows are not copies, such as N²-GNN."""

    of_graphs: Callable[[Copies], np.ndarray]
    """Gives, for each graph, the number of ordinary rows that would take the same memory."""
    advice: str
    """Tells the user how to get fewer rows."""


@dataclass(frozen=True)
class Footprint:
    """Describes the memory that a model takes for each row of a bag."""

    values: int
    """The number of values that a training pass keeps for each row."""
    depth: int
    per_edge: bool
    """True if it keeps a comparable number of values for each edge."""
    per_pair: bool
    """True if it has a row for each pair of copies within a subgraph."""
    separable: bool
    """True if training on a batch in pieces gives the same result as training on it whole."""
    edge_values: int = 0
    """The number of values that it keeps for each edge, if that is small compared with `values`."""
    own_rows: OwnRows | None = None

    def row_bytes(self, place: Placement, mean_degree: np.ndarray, training: bool) -> np.ndarray:
        # Evaluation holds only one layer's intermediate values, and the other layers' outputs.
        values = self.values + self.edge_values * mean_degree
        held = 1.2 * values * (1 if training else 1 / max(self.depth, 1) + 0.25)
        per_edge = self.per_edge or place.device.type not in forms.KERNELS
        return held * place.dtype.itemsize * (1 + mean_degree / 2 if per_edge else 1)
