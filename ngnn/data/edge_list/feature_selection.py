"""Chooses which columns become node and edge features, and reports the choice."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn.data.edge_list.attributes import Attribute, column_named, layout_of, shown
from ngnn.data.edge_list.leaks import LeakDetector
from ngnn.data.edge_list.node_index import NodeIndex
from ngnn.data.tabular.text import Column, column_index, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

WEIGHTS = "weight", "value", "count", "strength"


def node_features(
    index: NodeIndex, settings: DatasetSettings, leaks: LeakDetector
) -> tuple[list[Attribute], list[str]]:
    """Return the node features, and remarks on which columns were chosen or left out."""
    reserved = [*(target.name for target in leaks.targets), settings.split_column or ""]
    columns, reasons, chosen = index.node_columns, dict[str, list[str]](), []
    for name in settings.categorical:
        column_index(name, [c.name for c in (*columns, *index.edges.others)], "The network")
    if settings.features is not None:
        chosen = _requested(settings.features, columns, settings.nodes, reserved, settings)
    for column in columns if settings.features is None else ():
        if plain(column.name) in map(plain, reserved):
            continue
        if not (why := leaks.by_header(column.name)):
            attribute = Attribute.of(column_named(column.name, columns, column.path), settings)
            why = leaks.by_content(attribute)
        if why:
            reasons.setdefault(why, []).append(column.name)
        else:
            chosen.append(attribute)
    remarks = [f"not a feature: {shown(names)} ({why})" for why, names in reasons.items()]
    remarks += ["to choose the features yourself, set dataset.features=[COLUMN,…]"] * bool(reasons)
    chosen = [attribute.spread(index.listed, len(index.keys)) for attribute in chosen]
    return chosen, [f"node features: {_describe(chosen)}", *remarks]


def edge_features(
    index: NodeIndex, settings: DatasetSettings, targets: list[str]
) -> tuple[list[Attribute], list[str]]:
    """Return the edge features, and remarks on which columns were chosen or left out.

    The default is a weight column, if there is one. For link prediction it is no column at all,
    since a weight may have been computed from held-out edges.
    """
    columns, reserved = index.edges.others, [*targets, settings.split_column or ""]
    reserved += (settings.non_edges or [])[:1]
    if settings.edge_features is not None:
        columns = edge_columns(index, settings.edge_features)
        chosen = _requested(settings.edge_features, columns, index.edges.path, reserved, settings)
    else:
        usual = set() if settings.level == "link" else {*WEIGHTS} - {*map(plain, reserved)}
        weights = [column for column in columns if plain(column.name) in usual][:1]
        try:
            chosen = [Attribute.of(column, settings, categorical=False) for column in weights]
        except UserError as error:
            hint = "If this column is not a weight, add dataset.edge_features=[]."
            raise UserError(f"{error} {hint}") from None
        chosen = [weight for weight in chosen if len(np.unique(weight.values)) > 1]
    unused = [c.name for c in columns if c.name not in (*reserved, *layout_of(chosen))]
    remarks = [f"edge features: {_describe(chosen)}"] * bool(chosen)
    return chosen, remarks + [f"not in dataset.edge_features: {shown(unused)}"] * bool(unused)


def edge_columns(index: NodeIndex, wanted: Collection[str]) -> list[Column]:
    """Return the edge attributes. In a file without a header, `weight` means the first one."""
    columns, headed = index.edges.others, index.edges.layout.get("header", True)
    lacking = {*map(plain, wanted)} - {plain(column.name) for column in columns}
    if columns and not headed and "weight" in lacking:
        return [replace(columns[0], name="weight"), *columns[1:]]
    return columns


def _requested(
    names: Sequence[str],
    columns: list[Column],
    path: Path | None,
    reserved: list[str],
    settings: DatasetSettings,
) -> list[Attribute]:
    found = (column_named(name, columns, path) for name in names)
    chosen = {column.name: column for column in found}
    for name in chosen:
        if plain(name) in map(plain, reserved):
            raise UserError(
                f"Column {name!r} holds a target, the split or the marks of non-edges, so it "
                "cannot be a feature too. Remove it from dataset.features or dataset.edge_features."
            )
    return [Attribute.of(column, settings) for column in chosen.values()]


def _describe(attributes: list[Attribute]) -> str:
    named = [
        a.column.name + (f" ({len(a.vocabulary)} categories)" if a.categories else "")
        for a in attributes
    ]
    return shown(named) or "none"
