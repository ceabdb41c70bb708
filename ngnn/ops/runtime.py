"""What the CPU kernels need from the process: threads, arrays and a patient allocator."""

import ctypes
import platform
from functools import cache

import numba
import numpy as np
import torch
from torch import Tensor

# Reordering lets loops vectorise. The flags that assume no NaN stay off, so a NaN still spreads.
kernel = numba.njit(cache=True, parallel=True, fastmath={"reassoc", "contract", "nsz"})


def tuned(x: Tensor) -> bool:
    """Whether the tuned kernels serve this tensor; elsewhere the plain torch forms do."""
    return x.is_cpu


def full_precision(x: Tensor) -> Tensor:
    """Sums and statistics are kept out of bfloat16."""
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x


def array(tensor: Tensor) -> np.ndarray:
    """A view, for use inside an autograd function: there, gradients need not be detached."""
    return tensor.contiguous().numpy()


def threads() -> int:
    """As many threads as torch uses, for Numba too."""
    return _set_threads(torch.get_num_threads())


@cache
def _set_threads(wanted: int) -> int:
    granted = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(granted)
    torch.set_num_threads(wanted)  # starting Numba's pool resets the count that OpenMP shares
    return granted


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, only to fault them in again.

    On large bags, page faults otherwise take more time than the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
