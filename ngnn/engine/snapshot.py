"""Copies many tensors into one buffer, so that a single transfer brings them to the host."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor


class _Slot(NamedTuple):
    start: int
    end: int
    dtype: torch.dtype
    shape: torch.Size


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Holds a copy of tensors in nested containers. Indexing unpacks one top-level entry."""

    data: Tensor
    """The bytes of all the tensors, as one uint8 tensor."""
    slots: dict[str, Any]

    @classmethod
    def of(cls, entries: dict[str, Any], device: torch.device) -> Snapshot:
        parts, end = [], 0

        def packed(value: Any) -> Any:
            nonlocal end
            if isinstance(value, dict):
                return {key: packed(item) for key, item in value.items()}
            if type(value) in (list, tuple):
                return type(value)(map(packed, value))
            if not isinstance(value, Tensor):
                return value
            if value.device.type != device.type or value.is_sparse:  # such as a step counter
                return value.detach().clone()
            parts.append(value.detach().contiguous().view(-1).view(torch.uint8))
            start, end = end, end + value.nbytes
            return _Slot(start, end, value.dtype, value.shape)

        slots = packed(entries)
        return cls(torch.cat(parts), slots)

    def with_data(self, data: Tensor) -> Snapshot:
        return replace(self, data=data)

    def __getitem__(self, key: str) -> Any:
        return self._unpacked(self.slots[key])

    def _unpacked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._unpacked(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._unpacked, value))
        if isinstance(value, _Slot):
            return self.data[value.start : value.end].clone().view(value.dtype).view(value.shape)
        return value
