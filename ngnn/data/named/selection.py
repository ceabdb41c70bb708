"""Which columns of the two files become features, and what to tell the user of that."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ngnn.data.named.attributes import Attribute, column_named, layout_of, shown
from ngnn.data.named.headers import WEIGHT
from ngnn.data.named.leaks import Secrets
from ngnn.data.named.roster import Roster
from ngnn.data.text import Column, plain, position
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

WEIGHTS = WEIGHT, "value", "count", "strength"
WHETHER_AN_EDGE = *WEIGHTS, "label", "class", "y", "link", "edge", "exists", "connected"


def of_nodes(
    roster: Roster, settings: DatasetSettings, secrets: Secrets
) -> tuple[list[Attribute], list[str]]:
    """The features, and what to say of them."""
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
    return chosen, [f"node features: {_kinds(chosen)}", *said]


def of_edges(
    roster: Roster, settings: DatasetSettings, targets: list[str]
) -> tuple[list[Attribute], list[str]]:
    columns, taken = roster.edges.others, [*targets, settings.split_column or ""]
    if settings.edge_features is not None:
        chosen = _named(settings.edge_features, columns, roster.edges.path, taken, settings)
    else:
        if settings.level != "graph":  # where such a column may be the graph's label
            _refuse_non_edges(columns)
        weights = [c for c in columns if plain(c.name) in {*WEIGHTS} - {*map(plain, taken)}][:1]
        try:
            chosen = [Attribute.of(column, settings, categorical=False) for column in weights]
        except UserError as error:
            raise UserError(
                f"{str(error).partition(' Correct or empty')[0]} If this column is no weight, give "
                "the file a header, or set dataset.edge_features=[]. Put quotes around a name "
                "that contains the separator."
            ) from None
        chosen = [weight for weight in chosen if len(np.unique(weight.values)) > 1]
    left = [c.name for c in columns if c.name not in (*taken, *layout_of(chosen))]
    said = [f"edge features: {_kinds(chosen)}"] * bool(chosen)
    return chosen, said + [f"not in dataset.edge_features: {shown(left)}"] * bool(left)


def _refuse_non_edges(columns: list[Column]) -> None:
    """Data for link prediction often lists pairs without an edge too, and marks them with 0."""
    for column in columns:
        if plain(column.name) not in WHETHER_AN_EDGE:
            continue
        marks = {cell: re.sub(r"[.,]0+$", "", cell.lower()) for cell in set(column.cells)}
        if set(marks.values()) in ({"0", "1"}, {"false", "true"}, {"no", "yes"}):
            row = [marks[cell] for cell in column.cells].index(min(marks.values()))
            raise UserError(
                f"{column.place(row)}: {column.name!r} is {column.cells[row]}, but every row is "
                "read as an edge. Delete the rows of pairs that have none. If all are edges, set "
                f"dataset.edge_features=[{column.name}], or [] to pass the column over."
            )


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
