"""A user's network file and table of nodes, read into numbered nodes for training or prediction."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data.dataset import ListedPairs
from ngnn.data.edge_list import headers, listed_pairs, listings, network_formats, sides
from ngnn.data.edge_list.listings import Listing
from ngnn.data.edge_list.raw_table import RawTable
from ngnn.data.edge_list.roster import Roster
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

_AS_FLOAT = re.compile(r"\d+\.0|\d(\.\d+)?e\+\d+", re.IGNORECASE)
"""This is how pandas and spreadsheets write a column of whole numbers that became floats."""


@dataclass(frozen=True, eq=False)
class NetworkData:
    """What the files hold. The roster's edges leave out the listed non-edges."""

    roster: Roster
    names: np.ndarray
    """The name under which each node appears in results."""
    pairs: ListedPairs | None
    reading: dict[str, Any]
    """How the files were read, as JSON. A run stores it, and reads new files the same way."""
    remarks: list[str]
    from_format: bool
    """Whether the file was in one of the `network_formats`."""


def read(
    settings: DatasetSettings, targets: Sequence[str], earlier: Mapping[str, Any] | None = None
) -> NetworkData:
    """Reads `settings.path` and `settings.nodes`.

    Args:
        settings: The files, and what the user says of how to read them.
        targets: The columns that may hold the labels of graphs.
        earlier: The `reading` of the training files, if a stored run is predicting.
    """
    assert settings.path
    found = network_formats.read(settings.path)
    own, comments = None, ""
    if found:
        edges, own, table = _from_format(found, settings)
    else:
        edges, table, comments = from_tables(settings.path, settings, earlier)
    _check(edges, table, bool(settings.bipartite))
    bipartite = True if found and found.rectangular else settings.bipartite
    # A matrix numbers its rows and columns apart. In other formats, a name is one node.
    one_list = bool(found) and edges.layout["ends"][0] != "row"
    if found and not one_list and bipartite and not found.rectangular:
        own = None
    two = sides.find(edges, [own, table], bipartite, settings.level, comments, one_list)
    edges, (own, table) = two.edges, two.tables
    roster = Roster.of(edges, table or own, own.keys() if own else (), two.side)
    linked = listed_pairs.linked_rows(roster, settings, targets, earlier)
    pairs = listed_pairs.of(roster, linked, settings) if settings.level == "link" else None
    remarks = list(two.remarks)
    if not linked.all():
        remarks += [f"{(~linked).sum()} rows are pairs without an edge"]
        kept = edges.take(np.flatnonzero(linked).tolist())
        roster = replace(roster, edges=kept, ends=roster.ends[:, linked])
    if own and table and own.others:
        remarks += [f"dataset.nodes takes the place of the attributes in {settings.path.name}"]
    decided = settings.model_dump(include={"bipartite", "non_edges", "edge_features"})
    names = two.names(roster, settings.level)
    return NetworkData(roster, names, pairs, {**edges.layout, **decided}, remarks, bool(found))


def from_tables(
    path: Path, settings: DatasetSettings, earlier: Mapping[str, Any] | None = None
) -> tuple[Listing, Listing | None, str]:
    """Returns the edges, the table of nodes, and the edge list's comments."""
    raw = RawTable.read(path, headers.names_ends, sheet=settings.sheet)
    table = _node_table(settings.nodes, raw.cells()) if settings.nodes else None
    named = table.keys() if table and table.names else []
    in_graphs = set(named) if table and table.graph else ()
    names = {name for _, name in named}
    edges = listings.edges(raw, settings.header, names, in_graphs, settings.ends, earlier)
    return edges, table, "\n".join(raw.comments.values())


def _from_format(
    found: network_formats.NetworkTables, settings: DatasetSettings
) -> tuple[Listing, Listing | None, Listing | None]:
    """Returns the edges, the file's own table of nodes, and the user's."""
    header = found.edges.header
    usual = headers.end_columns(header[:3]) or [0, 1]
    ends = listings.chosen(found.edges, settings.ends) if settings.ends else usual
    edges = listings.listing(found.edges, ends)
    if found.undirected and settings.directed:
        (first, second), twice = edges.names, edges.take([*range(len(found.edges.rows))] * 2)
        cells = first.cells + second.cells, second.cells + first.cells
        names = [
            replace(column, cells=both) for column, both in zip(twice.names, cells, strict=True)
        ]
        edges = replace(twice, names=names)
    edges = replace(edges, layout={"ends": [header[end] for end in ends], "bare": False})
    own = listings.listing(found.nodes, [0]) if found.nodes else None
    known = {name for column in edges.names for name in column.cells}
    return edges, own, _node_table(settings.nodes, known) if settings.nodes else None


def _node_table(path: Path, known: set[str]) -> Listing:
    return listings.nodes(RawTable.read(path, headers.names_nodes, known), known)


def _check(edges: Listing, table: Listing | None, bipartite: bool) -> None:
    if table and bool(table.graph) != bool(edges.graph):
        has, lacks = (table, edges) if table.graph else (edges, table)
        raise UserError(
            f"{has.path} has a column 'graph', but {lacks.path} has none. Give both a header "
            "that names it."
        )
    for listing in filter(None, (edges, table)):
        for column in filter(None, (*listing.names, listing.graph)):
            if "" in column.cells:
                place = column.place(column.cells.index(""))
                raise UserError(f"{place}: the name in column {column.name!r} is missing.")
    for whole, other in () if bipartite else permutations(edges.names):
        if not all(map(str.isdecimal, whole.cells)):
            continue
        if name := next(filter(_AS_FLOAT.fullmatch, other.cells), None):
            raise UserError(
                f"{other.place(other.cells.index(name))}: names in column {other.name!r} are "
                f"written like {name!r}, and in {whole.name!r} like {whole.cells[0]!r}, so "
                "one node would have two names. Save both columns as whole numbers."
            )
