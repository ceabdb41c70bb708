"""The device, the precision and the processes that a model runs with."""

import logging
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
import torch
from torch import nn

from ngnn import __version__
from ngnn.batch.writer import Placement
from ngnn.ops import forms
from ngnn.runtime import devices
from ngnn.runtime.distributed import Distributed

M = TypeVar("M", bound=nn.Module)

log = logging.getLogger(__name__)


def derive_seed(*keys: int) -> int:
    """Return an independent seed for each tuple of keys, so no random state has to be saved."""
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0] >> 1)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Set torch's thread count for the block. The Numba kernels use the same count."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _reset_peak_memory() -> None:
    """Make Linux forget the process's peak memory, so that earlier jobs of a sweep do not count."""
    from ngnn.ops.cpu.process import release_freed_memory  # which imports Numba

    release_freed_memory()
    with suppress(OSError):  # some sandboxes have no such file
        Path("/proc/self/clear_refs").write_text("5")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    processes: Distributed

    @classmethod
    def start(cls, device: str, precision: str) -> "Runtime":
        """Choose the device, join `torchrun`'s processes and log the device. Call it once a job."""
        chosen = devices.choose(device)
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
            torch.cuda.reset_peak_memory_stats(chosen)
        elif sys.platform == "linux":
            _reset_peak_memory()
        runtime = cls(chosen, precision, Distributed.join(chosen))
        if runtime.processes.is_main:
            size = runtime.processes.size
            others = f", in each of {size} processes" if size > 1 else ""
            log.info("Device: %s%s", runtime.device_name, others)
        return runtime

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    @property
    def dtype(self) -> torch.dtype:
        """The type of weights and inputs."""
        return torch.float64 if self.precision == "float64" else torch.float32

    @property
    def placement(self) -> Placement:
        return Placement(self.device, self.dtype)

    def place(self, model: M) -> M:
        return model.to(self.device, self.dtype)

    def products(self) -> AbstractContextManager[None]:
        """Return the context for a forward and backward pass, which allows TF32 if it is chosen."""
        return forms.tf32_products(True) if self.precision == "tf32" else nullcontext()

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run a forward pass in the chosen precision."""
        enabled = self.precision == "bfloat16"
        with self.products(), torch.autocast(self.device.type, torch.bfloat16, enabled=enabled):
            yield

    def peak_memory_mb(self) -> float:
        """Return the peak memory of this job's tensors on a GPU, or of the process on a CPU."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device) / 2**20
        if sys.platform == "win32":
            return psutil.Process().memory_info().peak_wset / 2**20
        if sys.platform == "linux":  # `getrusage` would also count a parent's peak
            status = Path("/proc/self/status").read_bytes()
            if found := re.search(rb"VmHWM:\s*(\d+) kB", status):
                return int(found[1]) / 2**10
        import resource  # which Windows lacks

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak / (2**20 if sys.platform == "darwin" else 2**10)

    def describe(self) -> dict[str, Any]:
        has_tf32 = (
            self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] >= 8
        )
        return {
            "ngnn": __version__,
            "python": platform.python_version(),
            "platform": platform.platform(),
            **{name: metadata.version(name) for name in ("torch", "numpy", "numba")},
            "device": self.device_name,
            "tf32": has_tf32 and (self.precision == "tf32" or forms.allows_tf32()),
            "threads": torch.get_num_threads(),
            "processes": self.processes.size,
        }


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """Return the seconds of the second of two calls, since the first loads kernels.

    On a CPU it is process time, so that other processes do not affect it.
    """
    on_gpu = device.type == "cuda"
    clock = time.perf_counter if on_gpu else time.process_time
    for _ in range(2):
        start = clock()
        work()
        if on_gpu:
            torch.cuda.synchronize(device)
    return clock() - start
