"""An edge list to predict on, read into the columns that a model trained with."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data import unseen
from ngnn.data.dataset import NewGraphs
from ngnn.data.edge_list import assembly, network_files, selection, stored_networks
from ngnn.data.edge_list.attributes import Attribute, column_named, shown
from ngnn.data.edge_list.roster import Roster
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkFiles:
    """What to predict on. The other fields are as in `DatasetSettings`."""

    edges: Path
    nodes: Path | None = None
    header: bool | None = None
    decimal: str | None = None
    ends: list[int | str] | None = None
    bipartite: bool | None = None
    non_edges: list[str] | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, source: Any) -> "NetworkFiles":
        if isinstance(source, cls):
            return source
        paths = source if isinstance(source, list | tuple) else [source]
        if len(paths) not in (1, 2) or not all(isinstance(p, str | PathLike) for p in paths):
            raise UserError(
                "This model trained on an edge list. Give it the path of one, or the paths of "
                "an edge list and a table of nodes."
            )
        return cls(Path(paths[0]), Path(paths[1]) if paths[1:] else None)


def trained_on(settings: DatasetSettings, encoding: Mapping[str, Any]) -> NetworkFiles:
    """Finds a run's own files where they were or, if they have moved, by the typed names."""
    typed = filter(None, (settings.path, settings.nodes))
    both = zip(map(Path, encoding["files"]), typed, strict=True)
    files = NetworkFiles.of([then if then.is_file() else name for then, name in both])
    return replace(files, header=settings.header, ends=settings.ends, sheet=settings.sheet)


def read_new(files: NetworkFiles, encoding: Mapping[str, Any]) -> NewGraphs:
    """Reads the files. A category that training lacked is no error; see `unseen.with_unknown`."""
    settings = stored_networks.for_new_files(vars(files), encoding)

    def settings_for(name: str, column: Column) -> DatasetSettings:
        """Training's decimal mark holds only in a file with training's separator."""
        alike = encoding.get("separators", {}).get(name) == column.separator
        mark = files.decimal or (settings.decimal if alike else None)
        return settings.model_copy(update={"decimal": mark})

    network = network_files.read(settings, encoding["targets"], encoding.get("reading"))
    roster = network.roster
    if encoding["node_columns"] and not roster.node_columns:
        raise UserError(
            f"This model reads the nodes' {shown(list(encoding['node_columns']))}. "
            "Name a table that has them, with dataset.nodes=FILE."
        )
    remarks = roster.mismatches(complete=bool(encoding["node_columns"]))
    of_nodes, of_edges = (
        [
            Attribute.of(column, settings_for(name, column), known is not None)
            for name, known in encoding[f"{of}_columns"].items()
            for column in [column_named(name, columns, path)]
        ]
        for of, columns, path in (
            ("node", roster.node_columns, files.nodes),
            ("edge", selection.edge_columns(roster, encoding["edge_columns"]), files.edges),
        )
    )
    of_nodes = [attribute.spread(roster.listed, len(roster.keys)) for attribute in of_nodes]
    graphs, unknown = assembly.graphs_of(roster, of_nodes, of_edges, encoding)
    log.info(
        "%s:\n  %s",
        files.edges,
        "\n  ".join([*assembly.describe(roster, graphs), *network.remarks, *remarks]),
    )
    names = [name or files.edges.name for name in roster.sizes]
    new = NewGraphs(
        graphs,
        np.arange(len(graphs)),
        names,
        {},
        _graph_columns(roster) if encoding["level"] == "graph" else (),
        node_names=dict(enumerate(np.split(network.names, graphs.node_ptr[1:-1]))),
        graphs_named=bool(roster.edges.graph),
    )
    if encoding["level"] == "node":
        labelled = _labelled(roster, encoding["targets"], settings)
        new = replace(new, labelled=dict(enumerate(np.split(labelled, graphs.node_ptr[1:-1]))))
    return unseen.with_unknown(new, unknown, encoding)


def _graph_columns(roster: Roster) -> list[Column]:
    """Returns the columns that say one thing of each graph, such as its label."""
    found: dict[str, Column] = {}
    for listing in filter(None, (roster.edges, roster.table)):
        for column in listing.others:
            try:
                found[column.name] = roster.by_graph(listing, column)
            except UserError:
                continue
    return list(found.values())


def _labelled(roster: Roster, targets: list[str], settings: DatasetSettings) -> np.ndarray:
    """Tells for each node whether it has every label or is on a side that has none."""
    count = np.zeros(len(roster.keys), int)
    for column in roster.node_columns:
        if plain(column.name) in map(plain, targets):
            count[roster.listed[list(labels.known_cells(column, settings.missing))]] += 1
    return (count >= len(targets)) | ~roster.described
