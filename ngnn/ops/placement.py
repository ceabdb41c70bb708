"""Moving arrays to where the model runs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ngnn.ops.sparse import Grouping, Relation


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype

    def index(self, values: np.ndarray) -> Tensor:
        return self._send(torch.from_numpy(np.ascontiguousarray(values, np.int32)))

    def real(self, values: np.ndarray) -> Tensor:
        return self._send(torch.from_numpy(values).to(self.dtype))

    def grouping(self, index: np.ndarray, num_groups: int) -> Grouping:
        return Grouping(self.index(index), num_groups)

    def relation(
        self,
        ptr: np.ndarray,
        source: np.ndarray,
        weight: np.ndarray | None = None,
        edge: np.ndarray | None = None,
    ) -> Relation:
        return Relation(
            self._send(torch.from_numpy(ptr)),
            self.index(source),
            None if weight is None else self.real(weight),
            None if edge is None else self.index(edge),
        )

    def _send(self, tensor: Tensor) -> Tensor:
        if self.device.type == "cuda":  # from pinned memory, the copy does not wait for the GPU
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")
