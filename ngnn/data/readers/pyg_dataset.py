"""A user's own PyG data set, or any function that returns a list of `Data`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ngnn.data import edge_lists, labels, pyg
from ngnn.data.dataset import Dataset
from ngnn.data.readers import tu
from ngnn.data.transforms import build
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    from torch_geometric.data import Data

    if settings.target is None:
        raise UserError("dataset=pyg needs dataset._target_=my.module.MyDataset.")
    named = settings.name != "pyg"
    source = build(settings, **({"name": settings.name} if named else {}))
    items = (
        list(source) if hasattr(source, "__iter__") or hasattr(source, "__getitem__") else [source]
    )
    for item in items:
        if not isinstance(item, Data):
            raise UserError(f"{settings.target} must give PyG Data, not {type(item).__name__}.")
    listed = replace(pyg.read(items), directed=settings.directed)
    edge_lists.announce(listed.forms)
    return Dataset(
        settings.name if named else settings.target.rpartition(".")[2],
        listed.graphs(listed.forms),
        *labels.table(_label_columns(items, settings), len(items)),
        encoding=tu.encoding_of(listed) | tu.forms_of(listed),
    )


def _label_columns(items: list[Any], settings: DatasetSettings) -> list[labels.Labels]:
    try:
        rows = [torch.as_tensor([] if data.y is None else data.y).flatten() for data in items]
    except (TypeError, ValueError):
        raise UserError("Each graph's y must hold numbers. Number the classes from 0.") from None
    for graph, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise UserError(
                f"Graph {graph}: y has {len(row)} entries, but {len(rows[0])} in graph 0. "
                "Labels belong to whole graphs; mark a missing one with NaN."
            )
        if row.isinf().any():
            raise UserError(f"Graph {graph}: y is infinite. Mark a missing label with NaN.")
    y, kind = torch.stack(rows), settings.label_kind
    if kind == "auto" and not y.is_floating_point():
        kind = "classes"
    names = ["y"] if y.shape[1] == 1 else [f"y_{column}" for column in range(y.shape[1])]
    columns = y.numpy(force=True).astype(np.float64).T
    return [
        labels.from_numbers(*named, kind, settings.missing)
        for named in zip(names, columns, strict=True)
    ]
