"""A user's own PyG data set, or any function that returns a list of `Data`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ngnn.data import edge_lists, labels, pyg, unseen
from ngnn.data.dataset import Dataset
from ngnn.data.links.network import Network
from ngnn.data.readers import pyg_nodes, tu
from ngnn.data.transforms import build
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    from torch_geometric.data import Data

    if settings.target is None:
        raise UserError("dataset=pyg needs dataset._target_=my.module.MyDataset.")
    named = settings.name != "pyg"
    source = build(settings, **({"name": settings.name} if named else {}))
    several = hasattr(source, "__iter__") or hasattr(source, "__getitem__")
    items = list(source) if several and type(source) is not Data else [source]
    for item in items:
        if not isinstance(item, Data):
            raise UserError(f"{settings.target} must give PyG Data, not {type(item).__name__}.")
    listed = replace(pyg.read(items), directed=settings.directed)
    listed = listed.without_loops() if settings.level == "link" else listed
    edge_lists.announce(listed.forms)
    name = settings.name if named else settings.target.rpartition(".")[2]
    if settings.level == "link":
        return Network.of(name, listed.graphs(listed.forms))
    of_nodes = settings.level == "node"
    try:
        given = {g: torch.as_tensor(data.y) for g, data in enumerate(items) if data.y is not None}
    except (TypeError, ValueError):
        raise UserError("Each graph's y must hold numbers. Number the classes from 0.") from None
    rows = (pyg_nodes.labels if of_nodes else _graph_labels)(items, given)
    whole = not any(each.is_floating_point() for each in given.values())
    y, targets, metric, _ = labels.table(_label_columns(rows, whole, settings), len(rows))
    stand_ins = unseen.stand_ins(listed.nodes, listed.edges) if of_nodes else {}
    return Dataset(
        name,
        listed.graphs(listed.forms),
        y,
        targets,
        metric,
        level="node" if of_nodes else "graph",
        given_split=pyg_nodes.split(items, ~np.isnan(y).all(axis=1)) if of_nodes else None,
        encoding=tu.encoding_of(listed) | tu.forms_of(listed) | stand_ins,
    )


def _graph_labels(items: list[Any], given: dict[int, torch.Tensor]) -> torch.Tensor:
    rows = [given.get(graph, torch.empty(0)).flatten() for graph in range(len(items))]
    per_node = given and all(y.shape[:1] == (items[g].num_nodes,) for g, y in given.items())
    if per_node and (len(set(map(len, rows))) > 1 or (len(items) == 1 and items[0].num_nodes > 1)):
        raise UserError(
            "Labels belong to whole graphs, but y has a row for each node. Add dataset.level=node."
        )
    for graph, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise UserError(
                f"Graph {graph}: y has {len(row)} entries, but {len(rows[0])} in graph 0. "
                "Labels belong to whole graphs, unless dataset.level=node; "
                "mark a missing one with NaN."
            )
        if row.isinf().any():
            raise UserError(f"Graph {graph}: y is infinite. Mark a missing label with NaN.")
    return torch.stack(rows)


def _label_columns(y: torch.Tensor, whole: bool, settings: DatasetSettings) -> list[labels.Labels]:
    kind = labels.kind_of("y", settings, "classes" if whole else "auto")
    if kind == "classes" and settings.level == "node" and (y == 0).any():  # not classes of ±1
        y = y.where(y.ge(0), torch.nan)
    names = ["y"] if y.shape[1] == 1 else [f"y_{column}" for column in range(y.shape[1])]
    columns = y.numpy(force=True).astype(np.float64).T
    return [
        labels.from_numbers(*named, kind, settings.missing)
        for named in zip(names, columns, strict=True)
    ]
