"""Reads an edge list to predict on, with the same feature columns as the model had in training."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data import unseen
from ngnn.data.dataset import NewGraphs
from ngnn.data.edge_list import assembly, feature_selection, network_files, stored_networks
from ngnn.data.edge_list.attributes import Attribute, ColumnLayout, column_named, shown
from ngnn.data.edge_list.node_index import NodeIndex
from ngnn.data.encoding import EdgeListEncoding
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkFiles:
    """Names the files to predict on. The remaining fields are as in `DatasetSettings`."""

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


def trained_on(settings: DatasetSettings, encoding: EdgeListEncoding) -> NetworkFiles:
    """Return a run's training files, by their absolute paths or else as the user typed them."""
    typed = filter(None, (settings.path, settings.nodes))
    both = zip(map(Path, encoding.files), typed, strict=True)
    files = NetworkFiles.of([then if then.is_file() else name for then, name in both])
    return replace(files, header=settings.header, ends=settings.ends, sheet=settings.sheet)


def read_new(files: NetworkFiles, encoding: EdgeListEncoding) -> NewGraphs:
    """Read the files. For categories that training did not see, see `unseen.with_unknown`."""
    settings = stored_networks.for_new_files(vars(files), encoding)

    def parse(known: ColumnLayout, columns: list[Column], path: Path | None) -> Iterator[Attribute]:
        for name, categories in known.items():
            column = column_named(name, columns, path)
            # The training decimal mark applies only if the file has the training separator too.
            alike = encoding.separators.get(name) == column.separator
            mark = {"decimal": files.decimal or (settings.decimal if alike else None)}
            yield Attribute.of(column, settings.model_copy(update=mark), categories is not None)

    network = network_files.read(settings, encoding.targets, encoding.reading)
    index = network.index
    if encoding.node_columns and not index.node_columns:
        raise UserError(
            f"This model reads the nodes' {shown(list(encoding.node_columns))}. "
            "Name a table that has them, with dataset.nodes=FILE."
        )
    remarks = index.mismatches(complete=bool(encoding.node_columns))
    of_nodes = list(parse(encoding.node_columns, index.node_columns, files.nodes))
    edge_columns = feature_selection.edge_columns(index, encoding.edge_columns)
    of_edges = list(parse(encoding.edge_columns, edge_columns, files.edges))
    of_nodes = [attribute.spread(index.listed, len(index.keys)) for attribute in of_nodes]
    graphs, unknown = assembly.build_graphs(index, of_nodes, of_edges, encoding)
    remarks = [*assembly.describe(index, graphs), *network.remarks, *remarks]
    log.info("%s:\n  %s", files.edges, "\n  ".join(remarks))
    names = [name or files.edges.name for name in index.sizes]
    new = NewGraphs(
        graphs,
        np.arange(len(graphs)),
        names,
        {},
        _graph_columns(index) if encoding.level == "graph" else (),
        node_names=dict(enumerate(np.split(network.names, graphs.node_ptr[1:-1]))),
        graphs_named=bool(index.edges.graph),
    )
    if encoding.level == "node":
        labelled = _labelled(index, encoding.targets, settings)
        new = replace(new, labelled=dict(enumerate(np.split(labelled, graphs.node_ptr[1:-1]))))
    return unseen.with_unknown(new, unknown, encoding)


def _graph_columns(index: NodeIndex) -> list[Column]:
    """Return the columns that have one value per graph, such as its label."""
    found: dict[str, Column] = {}
    for parsed in filter(None, (index.edges, index.table)):
        for column in parsed.others:
            try:
                found[column.name] = index.by_graph(parsed, column)
            except UserError:
                continue
    return list(found.values())


def _labelled(index: NodeIndex, targets: list[str], settings: DatasetSettings) -> np.ndarray:
    """Return a mask of the nodes that need no prediction.

    These have every label, or are on the side of a bipartite network that the table leaves out.
    """
    count = np.zeros(len(index.keys), int)
    for column in index.node_columns:
        if plain(column.name) in map(plain, targets):
            count[index.listed[list(labels.known_cells(column, settings.missing))]] += 1
    return (count >= len(targets)) | ~index.described
