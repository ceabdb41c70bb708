"""Which form of the operators serves a tensor: a set of tuned kernels, or plain torch."""

from types import ModuleType

import torch
from torch import Tensor

from ngnn.ops import cpu

KERNELS: dict[str, ModuleType] = {"cpu": cpu}
"""By type of device. Others run the plain forms, as a GPU does unless a run adds its kernels."""


def tuned(x: Tensor) -> bool:
    return x.device.type in KERNELS


def needs_inverses(device: torch.device) -> bool:
    """Whether the device's kernels read each grouping's `ptr` and `order`."""
    return KERNELS.get(device.type, cpu) is not cpu


def eager_on_cpu(x: Tensor) -> bool:
    """Whether the shortcuts apply that only the CPU has and that a compiler cannot trace."""
    return x.is_cpu and KERNELS.get("cpu") is cpu and not torch.compiler.is_compiling()


def full_precision(x: Tensor) -> Tensor:
    """Sums and statistics are kept out of bfloat16."""
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x
