"""Communication between the processes that `torchrun` starts for one run."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist

from ngnn.errors import UserError

T = TypeVar("T")
PATIENCE = timedelta(days=21)
"""The timeout of collectives. It is long because the main process may wait for a fold that another
job trains, and NCCL would give up after ten minutes. If a process dies, `torchrun` ends the rest.
"""


@dataclass(frozen=True)
class Distributed:
    """Holds this process's rank among `size` processes. Without `torchrun`, there is only one."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Distributed":
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not dist.is_initialized():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        """True for the one process that reads and writes the run's folder."""
        return self.rank == 0

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """Exit without hanging if only one process fails in the block, such as on a full disk."""
        try:
            yield
        except BaseException as error:
            if self.size > 1:
                # Destroying the group would wait for the others, which are waiting for this one.
                atexit.unregister(dist.destroy_process_group)
                if isinstance(error, RuntimeError) and "gloo/transport" in str(error):
                    lost = f"Rank {self.rank} stops, since another process has; see its message."
                    raise UserError(lost) from error
            raise

    def from_main(self, value: T) -> T:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def from_all(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def average_gradients(self, model: nn.Module) -> None:
        """Replace each gradient by its mean over the processes, in one reduction of one buffer."""
        if self.size == 1:
            return
        learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
        own = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in learned]
        mean = self.sum(torch.cat([gradient.flatten() for gradient in own])).div_(self.size)
        for parameter, part in zip(learned, mean.split([p.numel() for p in learned]), strict=True):
            parameter.grad = part.view_as(parameter)

    def adopt_main_statistics(self, model: nn.Module) -> None:
        """Copy the main process's batch norm statistics, so all evaluate the model it saves."""
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, src=0)
