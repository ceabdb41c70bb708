"""Reads a user's own PyG data set, or the result of any function that returns a list of `Data`."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ngnn.data import edge_lists, pyg, pyg_graphs, unseen
from ngnn.data.dataset import Dataset
from ngnn.data.formats import pyg_links, pyg_nodes, pyg_splits, tu
from ngnn.data.formats.pyg_links import NO_PART
from ngnn.data.pyg_graphs import is_graph
from ngnn.data.tabular import labels
from ngnn.data.transforms import build
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

log = logging.getLogger(__name__)

EDGE_FEATURES = ("edge_attr", "edge_weight")


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if settings.target is None:
        raise UserError("dataset=pyg needs dataset._target_=my.module.MyDataset.")
    named, edge_features = settings.name != "pyg", list[str]()
    if settings.level == "link":
        settings, edge_features = _take_edge_features(settings)
    source = build(settings, **({"name": settings.name} if named else {}))
    name = settings.name if named else str(settings.target).rpartition(".")[2]
    parts = _parts(source, settings)
    if settings.level == "link":
        return _network(name, source, parts, settings, edge_features)
    items = pyg_graphs.standardised([data for graphs in parts.values() for data in graphs])
    listed = replace(pyg.read(items), directed=settings.directed)
    edge_lists.announce(listed.forms)
    of_nodes = settings.level == "node"
    try:
        given = {g: torch.as_tensor(data.y) for g, data in enumerate(items) if data.y is not None}
    except (TypeError, ValueError):
        raise UserError("Each graph's y must hold numbers. Number the classes from 0.") from None
    rows = (pyg_nodes.labels if of_nodes else _graph_labels)(items, given)
    whole = not any(each.is_floating_point() for each in given.values())
    y, targets, metric, _ = labels.table(_label_columns(rows, whole, settings), len(rows))
    part_of = None if NO_PART in parts else np.repeat(list(parts), list(map(len, parts.values())))
    split, used = pyg_splits.find(source, items, part_of, settings.level, ~np.isnan(y).all(axis=1))
    _warn_of_unused(source, items, ["y", *used])
    remarks = []
    if split:
        sizes = ", ".join(f"{len(ids):,} {part}" for part, ids in vars(split).items())
        remarks.append(f"own split, from {', '.join(used) or 'the parts'}: {sizes}")
    stand_ins = unseen.stand_ins(listed.nodes, listed.edges) if of_nodes else {}
    return Dataset(
        name,
        listed.graphs(listed.forms),
        y,
        targets,
        metric,
        level="node" if of_nodes else "graph",
        given_split=split,
        encoding=tu.with_forms(tu.encoding_of(listed), listed).updated(**stand_ins),
        remarks=tuple(remarks),
    )


def _parts(source: Any, settings: DatasetSettings) -> dict[int, list[Any]]:
    """Return the graphs by the part of the split they are in, or all of them under `NO_PART`."""
    target = str(settings.target)
    if isinstance(source, Mapping):
        parts: dict[int, list[Any]] = {}
        for name, part in pyg_splits.named_parts(source, target).items():
            parts.setdefault(pyg_splits.PARTS[name], []).extend(_items(part))
        parts = dict(sorted(parts.items()))
    else:
        items = _items(source)
        parts = {NO_PART: items}
        if items and all(isinstance(item, tuple) and _is_link_split(item) for item in items):
            parts = dict(enumerate(map(list, zip(*items, strict=True))))
        elif isinstance(source, tuple) and _is_link_split(source):
            parts = {part: [data] for part, data in enumerate(source)}
        elif items and all(map(_is_collection, items)):
            if len(items) != 3 or not isinstance(source, tuple | list):
                raise UserError(
                    f"{target} gives {len(items)} collections. It must give PyG Data, or a split "
                    "of them as (train, valid, test) or as a dict with those keys."
                )
            parts = dict(enumerate(map(_items, items)))
        elif settings.level == "link" and _is_link_split(items):
            raise UserError(
                f"{target} gives a list of three graphs with edge_label_index, which may be a "
                "split. Return a tuple if they are (train, valid, test), or else a Batch."
            )
    for item in (item for graphs in parts.values() for item in graphs):
        if not is_graph(item):
            raise UserError(f"{target} must give PyG Data, not {type(item).__name__}.")
        if settings.level != "link" and NO_PART not in parts and pyg_links.has_pairs(item):
            raise UserError(f"{target} gives a split of links. Add dataset.level=link.")
    return parts


def _is_collection(item: Any) -> bool:
    if is_graph(item) or isinstance(item, str | torch.Tensor | np.ndarray):
        return False
    return hasattr(item, "__iter__") or hasattr(item, "__getitem__")


def _items(source: Any) -> list[Any]:
    if is_graph(source) and hasattr(source, "to_data_list"):
        return list(source.to_data_list())
    return list(source) if _is_collection(source) else [source]


def _is_link_split(items: Sequence[Any]) -> bool:
    return len(items) == 3 and all(is_graph(data) and pyg_links.has_pairs(data) for data in items)


def _take_edge_features(settings: DatasetSettings) -> tuple[DatasetSettings, list[str]]:
    """Take `dataset.edge_features` out of the `_target_`'s keys if it names edge attributes."""
    settings = settings.model_copy(deep=True)
    extra = settings.model_extra or {}
    given = extra.get("edge_features")
    names = given if isinstance(given, list) else [given]
    if not all(name in EDGE_FEATURES for name in names):
        return settings, []
    del extra["edge_features"]
    return settings, list(map(str, names))


def _network(
    name: str,
    source: Any,
    parts: dict[int, list[Any]],
    settings: DatasetSettings,
    edge_features: list[str],
) -> Dataset:
    """Read graphs for link prediction. If they come as a split, its first part gives the edges."""
    items = pyg_graphs.standardised(next(iter(parts.values())))
    present = [key for key in EDGE_FEATURES if any(key in data for data in items)]
    if absent := [key for key in edge_features if key not in present]:
        raise UserError(f"dataset.edge_features names {absent[0]}, which the graphs do not have.")
    if dropped := [key for key in present if key not in edge_features]:
        log.warning(
            f"These attributes of the edges are unused: {', '.join(dropped)}. Features that were "
            "computed from the whole graph would give away the held-out edges. If these were not, "
            f"add 'dataset.edge_features=[{','.join(present)}]'."
        )
    for data in items:
        for key in dropped:
            data.pop(key, None)
    listed = replace(pyg.read(items), directed=settings.directed).without_loops()
    found, used = list(pyg_links.rows_of_graphs(parts, listed.num_nodes)), list(pyg_links.KEYS)
    if not found and (split := pyg_splits.called(source, "get_edge_split")):
        found = list(pyg_links.rows_of_edge_split(split, listed.num_nodes))
        used = ["get_edge_split"]
    pairs, remarks = None, list[str]()
    if found:
        listed, pairs, remarks = pyg_links.with_pairs(listed, found)
    _warn_of_unused(source, items, used if found else ())
    edge_lists.announce(listed.forms)
    graphs, y = listed.graphs(listed.forms), np.empty((len(items), 0))
    return Dataset(name, graphs, y, (), "rocauc", remarks=tuple(remarks), listed_pairs=pairs)


def _warn_of_unused(source: Any, items: Sequence[Any], used: Collection[str]) -> None:
    if names := pyg_graphs.unread(items, ignore=used):
        log.warning(pyg_graphs.unread_message(names))
    offered = [] if is_graph(source) else pyg_splits.offered_by(source)
    if names := [name for name in offered if name not in used]:
        log.warning(
            f"These members of the data set are unused: {', '.join(names)}. To use the split in "
            "them, let the _target_ return (train, valid, test)."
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
    # A negative class marks an unlabelled node, unless there is no class 0, as with -1 and +1.
    if kind == "classes" and settings.level == "node" and (y == 0).any():
        y = y.where(y.ge(0), torch.nan)
    names = ["y"] if y.shape[1] == 1 else [f"y_{column}" for column in range(y.shape[1])]
    columns = y.numpy(force=True).astype(np.float64).T
    return [
        labels.from_numbers(*named, kind, settings.missing)
        for named in zip(names, columns, strict=True)
    ]
