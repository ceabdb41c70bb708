"""Which form of the operators serves a tensor: a set of tuned kernels, or plain torch."""

from collections.abc import Iterator
from contextlib import contextmanager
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


def eager_on_gpu(x: Tensor) -> bool:
    """Whether the shortcuts apply that are written in Triton and that a compiler cannot trace."""
    return not torch.compiler.is_compiling() and needs_inverses(x.device)


def gpu_chains() -> ModuleType:
    """Return the module with those shortcuts. Triton is imported only when it is needed."""
    from ngnn.ops.triton import chains

    return chains


def allows_tf32() -> bool:
    """Whether a GPU may round the factors of float32 products. Our kernels follow torch in this."""
    return torch.backends.cuda.matmul.fp32_precision == "tf32"


@contextmanager
def tf32_products(allowed: bool) -> Iterator[None]:
    """Allow or forbid TF32 within the block, in every thread. A CPU's products do not change."""
    if allowed == allows_tf32():
        yield
        return
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    # Torch has two switches, and raises if they disagree. The older one sets both.
    matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        matmul.allow_tf32 = not allowed
        if not allowed and torch.backends.mkldnn.matmul.fp32_precision == "bf16":  # type: ignore[attr-defined]
            torch.set_float32_matmul_precision("medium")
        matmul.fp32_precision = before


def full_precision(x: Tensor) -> Tensor:
    """Sums and statistics are kept out of bfloat16."""
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x
