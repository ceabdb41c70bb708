"""Reads a user's network file and node table into numbered nodes, for training or prediction."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data.dataset import ListedPairs
from ngnn.data.edge_list import headers, listed_pairs, network_formats, parsed_table
from ngnn.data.edge_list.bipartite import find_sides
from ngnn.data.edge_list.node_index import NodeIndex
from ngnn.data.edge_list.parsed_table import ParsedTable
from ngnn.data.edge_list.raw_table import RawTable
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

_AS_FLOAT = re.compile(r"\d+\.0|\d(\.\d+)?e\+\d+", re.IGNORECASE)
"""Matches a whole number that pandas or a spreadsheet has written as a float, such as `7.0`."""


@dataclass(frozen=True, eq=False)
class NetworkData:
    """Holds what was read from the files. The edges in `index` exclude the listed non-edges."""

    index: NodeIndex
    names: np.ndarray
    """The name under which each node appears in results."""
    pairs: ListedPairs | None
    reading: dict[str, Any]
    """How the files were read, as JSON. A run stores it, and reads new files the same way."""
    remarks: list[str]
    from_format: bool
    """True if the file was in one of the `network_formats`, not a plain table."""


def read(
    settings: DatasetSettings, targets: Sequence[str], earlier: Mapping[str, Any] | None = None
) -> NetworkData:
    """Read `settings.path` and `settings.nodes`.

    Args:
        settings: The files, and the user's choices of how to read them.
        targets: The columns that may hold the labels of graphs.
        earlier: The `reading` of the training files, if a stored run is predicting.
    """
    assert settings.path
    found = network_formats.read(settings.path)
    embedded, comments = None, ""
    if found:
        edges, embedded, table = _from_format(found, settings)
    else:
        edges, table, comments = from_tables(settings.path, settings, earlier)
    _check_names(edges, table, bool(settings.bipartite))
    bipartite = True if found and found.rectangular else settings.bipartite
    # Row 1 and column 1 of a matrix may be different nodes. In other formats, a name is one node.
    unique_names = bool(found) and edges.layout["ends"][0] != "row"
    if found and not unique_names and bipartite and not found.rectangular:
        embedded = None
    sided = find_sides(edges, [embedded, table], bipartite, settings.level, comments, unique_names)
    edges, (embedded, table) = sided.edges, sided.tables
    index = NodeIndex.of(edges, table or embedded, embedded.keys() if embedded else (), sided.side)
    linked = listed_pairs.linked_rows(index, settings, targets, earlier)
    pairs = listed_pairs.collect(index, linked, settings) if settings.level == "link" else None
    remarks = list(sided.remarks)
    if not linked.all():
        remarks += [f"{(~linked).sum()} rows are pairs without an edge"]
        kept = edges.take(np.flatnonzero(linked).tolist())
        index = replace(index, edges=kept, ends=index.ends[:, linked])
    if embedded and table and embedded.others:
        remarks += [f"dataset.nodes takes the place of the attributes in {settings.path.name}"]
    decided = settings.model_dump(include={"bipartite", "non_edges", "edge_features"})
    names = sided.names(index, settings.level)
    return NetworkData(index, names, pairs, {**edges.layout, **decided}, remarks, bool(found))


def from_tables(
    path: Path, settings: DatasetSettings, earlier: Mapping[str, Any] | None = None
) -> tuple[ParsedTable, ParsedTable | None, str]:
    """Read a plain edge list. Return it, the node table if any, and the edge list's comments."""
    raw = RawTable.read(path, headers.is_edge_header, sheet=settings.sheet)
    table = _node_table(settings.nodes, raw.cells()) if settings.nodes else None
    named = table.keys() if table and table.names else []
    in_graphs = set(named) if table and table.graph else ()
    names = {name for _, name in named}
    edges = parsed_table.parse_edges(raw, settings.header, names, in_graphs, settings.ends, earlier)
    return edges, table, "\n".join(raw.comments.values())


def _from_format(
    found: network_formats.NetworkTables, settings: DatasetSettings
) -> tuple[ParsedTable, ParsedTable | None, ParsedTable | None]:
    """Return the edge list, the file's own node table, and the one in `dataset.nodes`."""
    header = found.edges.header
    usual = headers.end_columns(header[:3]) or [0, 1]
    ends = parsed_table.requested_ends(found.edges, settings.ends) if settings.ends else usual
    edges = parsed_table.with_roles(found.edges, ends)
    if found.undirected and settings.directed:
        (first, second), twice = edges.names, edges.take([*range(len(found.edges.rows))] * 2)
        cells = first.cells + second.cells, second.cells + first.cells
        names = [
            replace(column, cells=both) for column, both in zip(twice.names, cells, strict=True)
        ]
        edges = replace(twice, names=names)
    edges = replace(edges, layout={"ends": [header[end] for end in ends], "bare": False})
    embedded = parsed_table.with_roles(found.nodes, [0]) if found.nodes else None
    known = {name for column in edges.names for name in column.cells}
    return edges, embedded, _node_table(settings.nodes, known) if settings.nodes else None


def _node_table(path: Path, known: set[str]) -> ParsedTable:
    return parsed_table.parse_nodes(RawTable.read(path, headers.is_node_header, known), known)


def _check_names(edges: ParsedTable, table: ParsedTable | None, bipartite: bool) -> None:
    if table and bool(table.graph) != bool(edges.graph):
        has, lacks = (table, edges) if table.graph else (edges, table)
        raise UserError(
            f"{has.path} has a column 'graph', but {lacks.path} has none. Give both a header "
            "that names it."
        )
    for parsed in filter(None, (edges, table)):
        for column in filter(None, (*parsed.names, parsed.graph)):
            if "" in column.cells:
                place = column.place(column.cells.index(""))
                raise UserError(f"{place}: the name in column {column.name!r} is missing. Add it.")
    for whole, other in () if bipartite else permutations(edges.names):
        if not all(map(str.isdecimal, whole.cells)):
            continue
        if name := next(filter(_AS_FLOAT.fullmatch, other.cells), None):
            raise UserError(
                f"{other.place(other.cells.index(name))}: names in column {other.name!r} are "
                f"written like {name!r}, and in {whole.name!r} like {whole.cells[0]!r}, so "
                "one node would have two names. Save both columns as whole numbers."
            )
