"""The memory that a step may take, and that a model takes for each row of a bag."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch

from ngnn.bags.copies import Copies
from ngnn.batch.writer import Placement
from ngnn.ops import forms

GB = 2**30


def budget(memory_gb: float | None, device: torch.device) -> float:
    """The bytes that one step may take: `engine.memory_gb`, or else most of what is free."""
    return memory_gb * GB if memory_gb else 0.7 * _free_bytes(device)


def _free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        # The driver counts the blocks that torch keeps for reuse as taken.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used for limit in _cgroup_limits())])


def _cgroup_limits() -> list[int]:
    """The caps that a container or a Slurm job puts on this process, which psutil does not see."""
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return []
    group = Path(membership.read_text().splitlines()[-1].partition("::/")[2])
    files = [Path("/sys/fs/cgroup", each, "memory.max") for each in (group, *group.parents)]
    limits = [file.read_text().strip() for file in files if file.exists()]
    return [int(limit) for limit in limits if limit.isdigit()]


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

    def row_bytes(self, place: Placement, mean_degree: float, training: bool) -> float:
        # Without a backward pass, one layer's workings and the others' outputs are held.
        values = self.values + self.edge_values * mean_degree
        held = 1.2 * values * (1 if training else 1 / self.depth + 0.25)
        per_edge = self.per_edge or place.device.type not in forms.KERNELS
        return held * place.dtype.itemsize * (1 + mean_degree / 2 if per_edge else 1)
