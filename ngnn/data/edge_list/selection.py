"""Which columns of the two files become features, and what to tell the user of that."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn.data.edge_list.attributes import Attribute, column_named, layout_of, shown
from ngnn.data.edge_list.leaks import LeakDetector
from ngnn.data.edge_list.roster import Roster
from ngnn.data.tabular.text import Column, plain, position
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

WEIGHTS = "weight", "value", "count", "strength"


def of_nodes(
    roster: Roster, settings: DatasetSettings, secrets: LeakDetector
) -> tuple[list[Attribute], list[str]]:
    """Returns the nodes' features, and remarks on what was chosen and left out."""
    taken = [*(target.name for target in secrets.targets), settings.split_column or ""]
    columns, reasons, chosen = roster.node_columns, dict[str, list[str]](), []
    for name in settings.categorical:
        position(name, [c.name for c in (*columns, *roster.edges.others)], "The network")
    if settings.features is not None:
        chosen = _named(settings.features, columns, settings.nodes, taken, settings)
    for column in columns if settings.features is None else ():
        if plain(column.name) in map(plain, taken):
            continue
        if not (why := secrets.by_header(column.name)):
            attribute = Attribute.of(column_named(column.name, columns, column.path), settings)
            why = secrets.by_content(attribute)
        if why:
            reasons.setdefault(why, []).append(column.name)
        else:
            chosen.append(attribute)
    said = [f"not a feature: {shown(names)} ({why})" for why, names in reasons.items()]
    said += ["dataset.features=[COLUMN,…] chooses others"] * bool(reasons)
    chosen = [attribute.spread(roster.listed, len(roster.keys)) for attribute in chosen]
    return chosen, [f"node features: {_kinds(chosen)}", *said]


def of_edges(
    roster: Roster, settings: DatasetSettings, targets: list[str]
) -> tuple[list[Attribute], list[str]]:
    """By default only a weight is read, and for links nothing: it may count held-out edges."""
    columns, taken = roster.edges.others, [*targets, settings.split_column or ""]
    taken += (settings.non_edges or [])[:1]
    if settings.edge_features is not None:
        columns = edge_columns(roster, settings.edge_features)
        chosen = _named(settings.edge_features, columns, roster.edges.path, taken, settings)
    else:
        usual = set() if settings.level == "link" else {*WEIGHTS} - {*map(plain, taken)}
        weights = [column for column in columns if plain(column.name) in usual][:1]
        try:
            chosen = [Attribute.of(column, settings, categorical=False) for column in weights]
        except UserError as error:
            raise UserError(
                f"{str(error).partition(' Correct or empty')[0]} If this column is no weight, add "
                "dataset.edge_features=[]."
            ) from None
        chosen = [weight for weight in chosen if len(np.unique(weight.values)) > 1]
    left = [c.name for c in columns if c.name not in (*taken, *layout_of(chosen))]
    said = [f"edge features: {_kinds(chosen)}"] * bool(chosen)
    return chosen, said + [f"not in dataset.edge_features: {shown(left)}"] * bool(left)


def edge_columns(roster: Roster, wanted: Collection[str]) -> list[Column]:
    """In a file without a header, the number after the names also answers to `weight`."""
    columns, headed = roster.edges.others, roster.edges.layout.get("header", True)
    lacking = {*map(plain, wanted)} - {plain(column.name) for column in columns}
    if columns and not headed and "weight" in lacking:
        return [replace(columns[0], name="weight"), *columns[1:]]
    return columns


def _named(
    names: Sequence[str],
    columns: list[Column],
    path: Path | None,
    taken: list[str],
    settings: DatasetSettings,
) -> list[Attribute]:
    chosen = {
        column.name: column for column in (column_named(name, columns, path) for name in names)
    }
    for name in chosen:
        if plain(name) in map(plain, taken):
            raise UserError(f"{name!r} is a target or the split, so it cannot be a feature too.")
    return [Attribute.of(column, settings) for column in chosen.values()]


def _kinds(attributes: list[Attribute]) -> str:
    named = [
        a.column.name + (f" ({len(a.vocabulary)} categories)" if a.categories else "")
        for a in attributes
    ]
    return shown(named) or "none"
