"""Where and how precisely a model computes."""

import os
import platform
import resource
import sys
from dataclasses import dataclass
from importlib import metadata
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from ngnn import __version__
from ngnn.errors import UserError
from ngnn.training.team import Team

Model = TypeVar("Model", bound=nn.Module)


def derive_seed(*keys: int) -> int:
    """An independent seed for each tuple of keys, so that no random state needs to be saved."""
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0] >> 1)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    team: Team

    @classmethod
    def start(cls, device: str, precision: str) -> "Runtime":
        chosen = _choose_device(device)
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
            torch.cuda.reset_peak_memory_stats(chosen)
        return cls(chosen, precision, Team.join(chosen))

    @property
    def dtype(self) -> torch.dtype:
        """The type of weights and inputs."""
        return torch.float64 if self.precision == "float64" else torch.float32

    def place(self, model: Model) -> Model:
        return model.to(self.device, self.dtype)

    def autocast(self) -> torch.autocast:
        enabled = self.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    def peak_memory_mb(self) -> float:
        """Of this job's tensors on a GPU; of the whole process on a CPU."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device) / 2**20
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak / (2**20 if sys.platform == "darwin" else 2**10)

    def describe(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "ngnn": __version__,
            "python": platform.python_version(),
            "platform": platform.platform(),
            **{name: metadata.version(name) for name in ("torch", "numpy", "numba")},
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "tf32": on_gpu and torch.backends.cuda.matmul.allow_tf32,
            "threads": torch.get_num_threads(),
            "processes": self.team.size,
        }


def _choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise UserError(
            f"device={name} needs GPU {index}, but torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use device=cpu, or a CUDA build of torch with one "
            "GPU for each process."
        )
    return torch.device("cuda", index)
