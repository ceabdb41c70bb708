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


def budget(memory_gb: float | None, device: torch.device) -> float:
    """The bytes that one step may take: `engine.memory_gb`, or else most of what is free.

    No setting lifts it over a limit at which the process would be killed.
    """
    if device.type == "cuda":
        return memory_gb * GB if memory_gb else USABLE * _free_on_gpu(device)
    peers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun's processes on this machine
    if memory_gb:
        return min(memory_gb * GB, ceilings.room() / peers)
    return USABLE * min(psutil.virtual_memory().available, ceilings.room()) / peers


def more_memory(needed: float, device: torch.device) -> str:
    """The advice for a step that needs more than its budget."""
    most = math.floor(9 * budget(None, device) / USABLE / GB) / 10  # nine tenths of what is free
    if needed < most * GB:
        return f"raise the budget, up to engine.memory_gb={most}"
    return "run it with more memory"


def _free_on_gpu(device: torch.device) -> float:
    # What this process holds counts as free, so that a model's budget is the same beside others.
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)


class Growth:
    """Keeps the holes in the heap from carrying the process far past its budget.

    Freed memory is kept for speed, but batches of other sizes do not always fit into it.
    """

    def __init__(self, allowed: float) -> None:
        self._most = _resident() + allowed

    def curb(self) -> None:
        if _resident() > self._most:
            release_freed_memory()


def _resident() -> int:
    return _process(os.getpid()).memory_info().rss


_process = cache(psutil.Process)  # making one takes longer than asking it


class OwnRows(NamedTuple):
    """For a model whose rows are not copies."""

    of_graphs: Callable[[Copies], np.ndarray]
    """As many rows for each graph as take the same memory."""
    advice: str
    """How to get fewer."""


@dataclass(frozen=True)
class Footprint:
    values: int
    """The numbers that a training pass keeps for each row."""
    depth: int
    per_edge: bool
    """Whether it also keeps some for each edge."""
    per_pair: bool
    """Whether rows are counted as pairs of copies within a subgraph."""
    separable: bool
    """Whether training on pieces of a batch gives what training on the whole of it does."""
    edge_values: int = 0
    """The numbers that it keeps for each edge, if they are few beside a row's."""
    own_rows: OwnRows | None = None

    def row_bytes(self, place: Placement, mean_degree: np.ndarray, training: bool) -> np.ndarray:
        # Without a backward pass, one layer's workings and the others' outputs are held.
        values = self.values + self.edge_values * mean_degree
        held = 1.2 * values * (1 if training else 1 / max(self.depth, 1) + 0.25)
        per_edge = self.per_edge or place.device.type not in forms.KERNELS
        return held * place.dtype.itemsize * (1 + mean_degree / 2 if per_edge else 1)
