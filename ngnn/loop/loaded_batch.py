"""The batch that a `BagLoader` yields. It acts like PyG's, and detects the caller's changes."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement
from ngnn.data.pyg_graphs import INPUT_KEYS
from ngnn.errors import UserError
from ngnn.ops import Bag

if TYPE_CHECKING:
    from ngnn.loop.loader import BagLoader


class LoadedBatch:
    """Acts like PyG's `Batch`, and also has `ids`, the indices of its graphs in the data set.

    Most loops read only `y`, so each attribute is collated when it is first read. Any other use,
    such as setting an attribute or calling a method, builds a whole `Batch`.
    """

    loader: BagLoader
    ids: np.ndarray
    seed: int
    num_graphs: int

    def __init__(self, loader: BagLoader, ids: np.ndarray, seed: int, device: torch.device) -> None:
        vars(self).update(loader=loader, ids=ids, seed=seed, num_graphs=len(ids))
        self._device = device
        self._bags: dict[tuple[torch.device, torch.dtype, bool], Bag | Pieces] = {}
        self._attributes: dict[str, Any] = {}
        self._whole: Batch | None = None

    def __len__(self) -> int:
        return self.num_graphs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._whole is not None or name not in self.loader.dataset[self.ids[0]]:
            return getattr(self.whole(), name)
        if name not in self._attributes:
            self._attributes[name] = self._collated({name})[name]
        if torch.is_tensor(value := self._attributes[name]):
            if value.is_cpu and self._device.type == "cuda" and value.layout == torch.strided:
                # From pinned memory, the copy does not wait.
                value = value.pin_memory().to(self._device, non_blocking=True)
            value = self._attributes[name] = value.to(self._device)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        elif name in vars(self):
            raise UserError(f"A batch's {name} cannot be changed. Ask the loader for other graphs.")
        else:
            setattr(self.whole(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.whole(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.whole()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.whole()[key] = value

    def __delitem__(self, key: str) -> None:
        del self.whole()[key]

    def __contains__(self, key: str) -> bool:
        return key in self.whole()

    def __copy__(self) -> LoadedBatch:
        twin = LoadedBatch(self.loader, self.ids, self.seed, self._device)
        twin._bags, twin._whole = self._bags, copy(self.whole())
        return twin

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """Move the attributes to a device. The bag is always built on the model's device."""
        self._device = torch.device(device)
        if self._whole is not None:
            self._whole.to(self._device, non_blocking=non_blocking)
        return self

    def whole(self) -> Batch:
        """Return a real PyG `Batch`, with any changes that the caller has made."""
        if self._whole is None:
            whole = Batch.from_data_list(self._items()).update(self._attributes)
            self._whole = whole.to(self._device)
        return self._whole

    def added_names(self) -> set[str]:
        """Return the attributes that the caller has added, apart from model inputs."""
        if self._whole is None:
            return set()
        return set(self._whole.keys()) - set(self._items()[0].keys()) - INPUT_KEYS

    def has_changed(self) -> bool:
        """Return whether the caller has changed any model input of this batch."""
        now = self._attributes if self._whole is None else self._whole.to_dict()
        if not (names := INPUT_KEYS.intersection(now)) and self._whole is None:
            return False
        before = self._collated(names if self._whole is None else INPUT_KEYS).to_dict()
        names = names if self._whole is None else names.union(before)
        return not all(_is_same(now.get(name), before.get(name)) for name in names)

    def bag(self, place: Placement, training: bool) -> Bag | Pieces:
        """Return the batch's bag. It depends on the mode, since dropout ends the sharing."""
        if (key := (place.device, place.dtype, training)) not in self._bags:
            examples = self.loader.examples(self.ids)
            self._bags[key] = self.loader.batcher(place).batch(examples, training, self.seed)
        return self._bags[key]

    def _items(self) -> list[Data]:
        return [self.loader.dataset[graph] for graph in self.ids]

    def _collated(self, names: set[str] | frozenset[str]) -> Batch:
        items = self._items()
        return Batch.from_data_list(items, exclude_keys=list(set(items[0].keys()) - names))


def _is_same(now: Any, before: Any) -> bool:
    """Compare by value, since a change through `.data` or NumPy leaves no other trace."""
    if not (torch.is_tensor(now) and torch.is_tensor(before)):
        return now is before or (isinstance(now, int) and now == before)
    alike = now.dtype == before.dtype and now.layout == before.layout == torch.strided
    return alike and not now.requires_grad and now.equal(before.to(now.device))
