"""Process-wide support for the CPU kernels: compilers, threads and the memory allocator."""

import ctypes
import os
import platform
import sys
from functools import lru_cache

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor

from ngnn.jit import compiler

if sys.platform == "darwin":  # Numba would load conda's OpenMP beside torch's, which can crash
    os.environ.setdefault("NUMBA_THREADING_LAYER", "workqueue")
    numba.config.reload_config()

# Reordering lets loops vectorise. The flags that assume no NaN stay off, so a NaN still spreads.
kernel = compiler(parallel=True, fastmath={"reassoc", "contract", "nsz"})
serial_kernel = compiler(error_model="numpy")


def processor_has(feature: str) -> bool:
    try:
        return get_host_cpu_features().get(feature, False)
    except RuntimeError:  # LLVM cannot tell on every system, such as a Mac with an ARM processor
        return False


def array(tensor: Tensor) -> np.ndarray:
    """Return a contiguous NumPy array. Use it inside autograd functions, which need no `detach`."""
    return tensor.contiguous().numpy()


def optional(tensor: Tensor | None, like: np.ndarray, dimensions: int = 1) -> np.ndarray:
    """Like `array`, but return an empty array for None, so that a kernel is compiled only once."""
    return np.empty((0,) * dimensions, like.dtype) if tensor is None else array(tensor)


def threads() -> int:
    """Make Numba use as many threads as torch, and return that number."""
    return _set_threads(torch.get_num_threads())


@lru_cache(maxsize=1)
def _set_threads(wanted: int) -> int:
    granted = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(granted)
    torch.set_num_threads(wanted)  # starting Numba's pool resets OpenMP's thread count
    return granted


def keep_freed_memory(under_mb: int | None = None) -> None:
    """Stop glibc from returning large blocks to the system, only to fault them in again.

    On large bags, page faults otherwise take more time than the arithmetic. However, glibc may fail
    to reuse a freed block for an aligned one of the same size, so the heap can grow far beyond what
    is in use. To limit that, blocks of `under_mb` megabytes or more are still returned.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mmap_max, arena_max = -1, -3, -4, -8
        mallopt = ctypes.CDLL(None).mallopt
        mapped = under_mb and mallopt(mmap_threshold, under_mb * 2**20)  # it may refuse over 32
        mallopt(mmap_max, 2**16 if mapped else 0)
        mallopt(trim_threshold, -1)  # never trim: a step may free more than INT_MAX bytes
        mallopt(arena_max, 1)


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
