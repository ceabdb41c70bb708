"""An estimate of the memory that a model takes for each row of a bag."""

from pathlib import Path

import psutil
import torch
from torch import nn

from ngnn.nn.schemes.base import Scheme
from ngnn.ops import BatchNorm
from ngnn.ops.placement import Placement

GB = 2**30
WIDEST_ROW = 512
"""A wider linear map makes matrices for kinds of edges, not rows for copies."""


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


class Footprint:
    """Counts linear maps and batch norms. A module tells of more by three optional attributes.

    They are `hidden_values` for each row, `stores_messages` and `stores_pairs`.
    """

    def __init__(self, model: Scheme, place: Placement) -> None:
        modules = [module for part in model.encoding_modules() for module in part.modules()]
        linears = [module for module in modules if isinstance(module, nn.Linear)]
        norms = [module for module in modules if isinstance(module, BatchNorm)]
        values = sum(each.in_features + min(each.out_features, WIDEST_ROW) for each in linears)
        values += sum(len(norm.weight) for norm in norms)
        values += sum(getattr(module, "hidden_values", 0) for module in modules)
        self._training_bytes = 1.2 * values * place.dtype.itemsize
        # Without a backward pass, one layer's workings and the others' outputs are held.
        self._evaluation_bytes = self._training_bytes * (1 / model.depth + 0.25)
        self._per_edge = place.device.type != "cpu" or any(
            getattr(module, "stores_messages", False) for module in modules
        )
        self.per_pair = any(getattr(module, "stores_pairs", False) for module in modules)
        """Whether rows are counted as pairs of copies within a subgraph."""
        self.separable = not any(_couples_rows(module) for module in modules)
        """Whether training on pieces of a batch gives what training on the whole of it does."""

    def row_bytes(self, mean_degree: float, training: bool) -> float:
        states = self._training_bytes if training else self._evaluation_bytes
        return states * (1 + mean_degree / 2 if self._per_edge else 1)


def _couples_rows(module: nn.Module) -> bool:
    """Dropout draws differently for pieces, and nothing is known of a user's module."""
    if isinstance(module, nn.Dropout):
        return module.p > 0
    known = type(module).__module__.startswith(("ngnn.", "torch.nn.modules.linear"))
    plain = type(module).__module__.endswith((".activation", ".container"))
    return isinstance(module, BatchNorm) or not (known or plain)
