"""Chooses the form, or implementation, of the operators: a device's kernels, or plain torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import torch
from torch import Tensor

from ngnn.ops import cpu

KERNELS: dict[str, ModuleType] = {"cpu": cpu}
"""The kernel module for each device type. A device without an entry uses `ngnn.ops.plain`. A run on
a GPU adds the Triton kernels here."""


def has_kernels(x: Tensor) -> bool:
    return x.device.type in KERNELS


def needs_inverses(device: torch.device) -> bool:
    """Return True if the device uses the GPU kernels, which read `Grouping.ptr` and `order`."""
    return KERNELS.get(device.type, cpu) is not cpu


def eager_on_cpu(x: Tensor) -> bool:
    """Return True if `x` can use the CPU-only fused kernels, which `torch.compile` cannot trace."""
    return x.is_cpu and KERNELS.get("cpu") is cpu and not torch.compiler.is_compiling()


def eager_on_gpu(x: Tensor) -> bool:
    """Return True if `x` can use the fused Triton kernels, which `torch.compile` cannot trace."""
    return not torch.compiler.is_compiling() and needs_inverses(x.device)


def gpu_chains() -> ModuleType:
    """Return the module of fused Triton kernels, importing Triton only now."""
    from ngnn.ops.triton import chains

    return chains


def allows_tf32() -> bool:
    """Return True if torch may use TF32 for float32 products on a GPU. Our kernels do likewise."""
    return torch.backends.cuda.matmul.fp32_precision == "tf32"


@contextmanager
def tf32_products(allowed: bool) -> Iterator[None]:
    """Allow or forbid TF32 inside the `with` block, in every thread. A CPU is not affected."""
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
    """Convert half precision to float32, which sums and statistics need."""
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x
