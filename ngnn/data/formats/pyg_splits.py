"""Reads the training, validation and test split that comes with a user's PyG data."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ngnn.data.dataset import Split
from ngnn.errors import UserError

log = logging.getLogger(__name__)

PARTS = {"train": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}
"""Maps each usual name of a part to its position in a `Split`."""
ATTRIBUTES = {
    f"{name}_{form}": part
    for name, part in PARTS.items()
    for form in ("mask", "idx", "index", "indices")
}
METHODS = ("get_idx_split", "get_edge_split")


def offered_by(source: Any) -> list[str]:
    """Return the names of the data set's own methods and attributes that hold a split."""
    # Not `hasattr`, since an InMemoryDataset also answers for the attributes of its graphs.
    names = set(dir(source))
    present = [name for name in (*METHODS, *ATTRIBUTES) if name in names]
    return [name for name in present if getattr(source, name, None) is not None]


def called(source: Any, method: str) -> dict[str, Any] | None:
    """Call a method that returns a split. Return None if it is absent or needs arguments."""
    if method not in offered_by(source):
        return None
    try:
        inspect.signature(getattr(source, method)).bind()
    except TypeError:
        return None
    parts = getattr(source, method)()
    if isinstance(parts, tuple | list) and len(parts) == 3:
        return dict(zip(("train", "valid", "test"), parts, strict=True))
    return named_parts(parts, f"{method}()")


def named_parts(parts: Any, origin: str) -> dict[str, Any]:
    if not isinstance(parts, Mapping) or not parts or not set(parts) <= set(PARTS):
        found = f"the keys {list(parts)}" if isinstance(parts, Mapping) else type(parts).__name__
        raise UserError(f"{origin} must give a dict of train, valid and test, but gives {found}.")
    return dict(parts)


def find(
    source: Any, graphs: Sequence[Any], parts: np.ndarray | None, level: str, labelled: np.ndarray
) -> tuple[Split | None, list[str]]:
    """Return the data's own split, if there is one, and the names that it was read from.

    The sources are tried in this order: `parts`, which has the part of each graph; the data set's
    `get_idx_split()`; the data set's masks or indices; the masks or indices of its graphs.
    """
    sizes = [data.num_nodes if level == "node" else 1 for data in graphs]
    masks = np.zeros((3, len(labelled)), bool)
    if parts is not None:
        masks[np.repeat(parts, sizes), np.arange(len(labelled))] = True
        return _completed(masks, labelled, level), []
    if given := called(source, "get_idx_split"):
        used = ["get_idx_split"]
        chosen = [(f"get_idx_split()[{key!r}]", PARTS[key], ids) for key, ids in given.items()]
    else:
        used = [name for name in offered_by(source) if name in ATTRIBUTES]
        chosen = [(name, ATTRIBUTES[name], getattr(source, name)) for name in used]
    if chosen and level == "node" and len(graphs) > 1:
        raise UserError(
            f"The data set has {len(graphs)} graphs, so {used[0]} could number graphs or nodes. "
            "Give each graph its own masks, or let the _target_ return (train, valid, test)."
        )
    for name, part, ids in chosen:
        masks[part] |= _mask(name, ids, len(labelled), level)
    if not chosen:
        used = _from_graphs(graphs, sizes, level, masks)
    return _completed(masks, labelled, level), used


def _from_graphs(
    graphs: Sequence[Any], sizes: list[int], level: str, masks: np.ndarray
) -> list[str]:
    """Fill in `masks` from each graph's own attributes, and return their names."""
    present = {key for data in graphs for key in data.keys()} & ATTRIBUTES.keys()  # noqa: SIM118
    if level == "graph":  # only a mask with a single entry applies to a whole graph
        present = {
            name
            for name in present
            if name.endswith("_mask")
            and all(torch.as_tensor(data[name]).numel() == 1 for data in graphs if name in data)
        }
    names, start = sorted(present), 0
    for graph, (data, size) in enumerate(zip(graphs, sizes, strict=True)):
        for name in filter(data.__contains__, names):
            mask = _mask(f"Graph {graph}: {name}", data[name], size, level, announce=graph == 0)
            masks[ATTRIBUTES[name], start : start + size] |= mask
        start += size
    return names


def _mask(name: str, given: Any, count: int, level: str, announce: bool = True) -> np.ndarray:
    """Convert a mask or a list of indices to a boolean mask over `count` examples."""
    try:
        array = np.atleast_1d(torch.as_tensor(given).numpy(force=True))
    except (TypeError, ValueError, RuntimeError):
        raise UserError(f"{name} must be a mask or a tensor of {level} numbers.") from None
    if name.endswith("_mask") or array.dtype == bool:
        if len(array) != count or not np.isin(array, (0, 1)).all():
            raise UserError(f"{name} must say true or false for each of its {count} {level}s.")
        columns = array.reshape(count, -1)
        if columns.shape[1] > 1 and announce:
            log.info(f"{name} holds {columns.shape[1]} splits. The first is used.")
        return columns[:, 0].astype(bool)
    mask = np.isin(np.arange(count), array)
    if array.squeeze().ndim > 1 or mask.sum() != len(np.unique(array)):
        raise UserError(f"{name} must be one list of {level} numbers, from 0 to {count - 1}.")
    return mask


def _completed(masks: np.ndarray, labelled: np.ndarray, level: str) -> Split | None:
    """Build the split. A missing training or test part gets the remaining labelled examples."""
    if not masks.any():
        return None
    if (overlap := np.flatnonzero(masks.sum(axis=0) > 1)).size:
        raise UserError(
            f"{len(overlap)} {level}s are in more than one mask or list of the split, the first "
            f"being {level} {overlap[0]}. Make the parts disjoint."
        )
    for part in (PARTS["train"], PARTS["test"]):
        if not masks[part].any():
            masks[part] = labelled & ~masks.any(axis=0)
            break
    return Split(*map(np.flatnonzero, masks))
