"""The node labels and masks of a user's PyG graphs."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ngnn.data.dataset import Split
from ngnn.errors import UserError

log = logging.getLogger(__name__)

MASKS = {"train": ("train_mask",), "valid": ("val_mask", "valid_mask"), "test": ("test_mask",)}


def labels(items: Sequence[Any], given: dict[int, torch.Tensor]) -> torch.Tensor:
    """`[nodes, targets]`, from the `y` of each graph that has one; NaN for the others."""
    if not given:
        raise UserError("dataset.level=node needs y, with a row for each node, but none has it.")
    first = next(iter(given))
    for graph, y in given.items():
        nodes, shape = items[graph].num_nodes, list(y.shape)
        if shape[:1] != [nodes] or y.dim() > 2:
            raise UserError(
                f"Graph {graph} has {nodes} nodes, but its y has the shape {shape}. "
                "dataset.level=node needs a row for each node; mark a missing label with NaN."
            )
        given[graph] = y = y.reshape(nodes, -1)
        if y.shape[1] != given[first].shape[1]:
            raise UserError(
                f"Graph {graph}: y has {y.shape[1]} columns, "
                f"but {given[first].shape[1]} in graph {first}."
            )
        if y.isinf().any():
            raise UserError(f"Graph {graph}: y is infinite. Mark a missing label with NaN.")
    absent = torch.full_like(given[first][:1], torch.nan, dtype=torch.float64)
    return torch.cat(
        [
            given[graph].double() if graph in given else absent.expand(data.num_nodes, -1)
            for graph, data in enumerate(items)
        ]
    )


def split(items: Sequence[Any], labelled: np.ndarray) -> Split | None:
    """Without a test mask, the labelled nodes that no mask holds are the test set."""
    masks = {
        part: np.concatenate([_mask(graph, data, names) for graph, data in enumerate(items)])
        for part, names in MASKS.items()
    }
    if not any(mask.any() for mask in masks.values()):
        return None
    if (shared := np.flatnonzero(sum(masks.values()) > 1)).size:
        raise UserError(
            f"{len(shared)} nodes are in more than one mask, the first being node {shared[0]}. "
            "Make the masks disjoint."
        )
    rest = labelled & ~np.any(list(masks.values()), axis=0)
    for part in ("train", "test"):
        if not masks[part].any():
            masks[part] = rest
            break
    return Split(*map(np.flatnonzero, masks.values()))


def _mask(graph: int, data: Any, names: Sequence[str]) -> np.ndarray:
    name = next((name for name in names if getattr(data, name, None) is not None), None)
    if name is None:
        return np.zeros(data.num_nodes, bool)
    mask = torch.as_tensor(data[name]).numpy(force=True)
    if mask.shape[:1] != (data.num_nodes,) or not np.isin(mask, (0, 1)).all():
        raise UserError(
            f"Graph {graph}: {name} must say true or false for each of its {data.num_nodes} nodes."
        )
    columns = mask.reshape(len(mask), -1)
    if columns.shape[1] > 1 and graph == 0:
        log.info(f"{name} holds {columns.shape[1]} splits. The first is used.")
    return columns[:, 0].astype(bool)
