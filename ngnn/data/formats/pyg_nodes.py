"""Reads the node labels of a user's PyG graphs."""

from collections.abc import Sequence
from typing import Any

import torch

from ngnn.errors import UserError


def labels(items: Sequence[Any], given: dict[int, torch.Tensor]) -> torch.Tensor:
    """Stack the graphs' `y` into `[nodes, targets]`, with NaN for graphs without one."""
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
    rows = [given.get(graph, absent.expand(data.num_nodes, -1)) for graph, data in enumerate(items)]
    return torch.cat([each.double() for each in rows])
