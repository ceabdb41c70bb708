"""Reads a user's edge list, with or without a table of nodes, as a data set to train on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn import ragged
from ngnn.data import unseen
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.edge_list import assembly, feature_selection, network_files
from ngnn.data.edge_list.attributes import column_named, layout_of
from ngnn.data.edge_list.leaks import LeakDetector
from ngnn.data.edge_list.node_index import NodeIndex
from ngnn.data.encoding import CellFormat, EdgeListEncoding
from ngnn.data.formats.smiles import given_split
from ngnn.data.graphs import Graphs
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, LabelKind

USUAL_TARGETS = "label", "class", "target"
MAX_CODES = 200
"""A target with more distinct whole numbers than this is read as a quantity, without an error."""


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if (path := settings.path) is None:
        raise UserError("dataset=edges needs dataset.path=FILE, with two node names a line.")
    files = list(filter(None, (path, settings.nodes)))
    options = settings.model_dump(exclude={"metric", "positive", "transforms"})
    dataset = cached(cache_dir, files, options, lambda: _read(path, settings))
    assert dataset.encoding
    found_at = [str(file.resolve()) for file in files]
    return replace(dataset, encoding=dataset.encoding.updated(files=found_at))


def _read(path: Path, settings: DatasetSettings) -> Dataset:
    network = network_files.read(settings, settings.targets or USUAL_TARGETS)
    index, level = network.index, settings.level
    if level == "graph" and not index.edges.graph:
        raise UserError(
            f"{path} has no column 'graph', so it is one network. Add dataset.level=link to "
            "predict its links, or dataset.level=node for the labels in dataset.nodes."
        )
    if level == "node" and not index.node_columns:
        raise UserError("dataset.level=node needs dataset.nodes=FILE, with names and labels.")
    columns = [_example_column(index, name, settings) for name in _target_names(index, settings)]
    labels.require_any(columns, settings)
    found = [_labels(column, settings) for column in columns]
    owners = index.listed if level == "node" else np.arange(len(index.sizes))
    y, targets, metric, bounds = labels.table(found, len(owners))
    split = _split(index, settings, y, owners)

    leaks = _leak_detector(index, level, targets, y)
    leaks = replace(leaks, may_have_layout=network.from_format and not settings.nodes)
    of_nodes, remarks = feature_selection.node_features(index, settings, leaks)
    names = [target.name for target in targets]
    of_edges, unused = feature_selection.edge_features(index, settings, names)
    remarks += unused + index.mismatches(bool(of_nodes) or level != "node" or np.isnan(y).any())
    remarks += [remark for column in found for remark in column.remarks]
    encoding = EdgeListEncoding(
        level=level,
        read_as=CellFormat(**settings.model_dump(include={"missing", "decimal", "directed"})),
        node_columns=layout_of(of_nodes),
        edge_columns=layout_of(of_edges),
        targets=names,
        reading=network.reading,
    )
    if settings.decimal:
        separators = {each.column.name: each.column.separator for each in of_nodes + of_edges}
        encoding = encoding.updated(separators=separators)
    graphs, _ = assembly.build_graphs(index, of_nodes, of_edges, encoding)
    if level == "node":
        encoding = encoding.updated(**unseen.stand_ins(graphs.nodes, graphs.edges))

    def for_every_node(known: np.ndarray, blank: float) -> np.ndarray:
        if level != "node":
            return known
        every = np.full((len(index.keys), *known.shape[1:]), blank, known.dtype)
        every[index.listed] = known
        return every

    return Dataset(
        Path(path.name.removesuffix(".gz")).stem if settings.name == "edges" else settings.name,
        graphs,
        for_every_node(y, np.nan),
        targets,
        metric,
        None if bounds is None else for_every_node(bounds, 0),
        given_split=split,
        encoding=encoding,
        remarks=(*assembly.describe(index, graphs), *network.remarks, *remarks),
        rows=for_every_node(index.rows, -1) if level == "node" else None,
        level="node" if level == "node" else "graph",
        node_names=network.names,
        side=index.side,
        listed_pairs=network.pairs,
        graph_names=np.array(list(index.sizes), object) if index.edges.graph else None,
    )


def _target_names(index: NodeIndex, settings: DatasetSettings) -> list[str]:
    if settings.level == "link":
        return []
    if settings.targets:
        return list(dict.fromkeys(settings.targets))
    columns = [*(index.table.others if index.table else ())]
    columns += index.edges.others if settings.level == "graph" else ()
    return [name for name in USUAL_TARGETS if name in (plain(c.name) for c in columns)][:1]


def _example_column(index: NodeIndex, name: str, settings: DatasetSettings) -> Column:
    """Return the named column, with one cell per row of the table of nodes, or per graph."""
    level = settings.level
    listings = list(filter(None, (index.table, index.edges if level == "graph" else None)))
    having = (one for one in listings if plain(name) in (plain(c.name) for c in one.others))
    parsed = next(having, listings[0])
    column = column_named(name, parsed.others, parsed.path)
    return column if level == "node" else index.by_graph(parsed, column, settings.missing)


def _labels(column: Column, settings: DatasetSettings) -> labels.Labels:
    """Read a target. Raise a `UserError` if its whole numbers could be classes or a quantity."""
    found = labels.from_text(column, settings, _usual_kind(column))
    known = found.y[~np.isnan(found.y)]
    codes = np.unique(known)
    undecided = labels.kind_of(column.name, settings) == "auto" and not found.target.classes
    if undecided and found.bounds is None and len(codes) and not (codes % 1).any():
        counting = codes[0] in (0, 1) and np.ptp(codes) + 1 == len(codes)
        if len(codes) <= MAX_CODES and len(known) >= (2 if counting else 5) * len(codes):
            raise UserError(
                f"{column.name!r} holds only {len(codes)} whole numbers, from {codes[0]:g} to "
                f"{codes[-1]:g}, which may be classes or a quantity. Set "
                "dataset.label_kind=classes or dataset.label_kind=values."
            )
    return found


def _usual_kind(column: Column) -> LabelKind:
    whole = not any(re.search(r"\d[.,]\d*[1-9]|[<>≤≥]", cell) for cell in set(column.cells))
    return "classes" if whole and plain(column.name) in USUAL_TARGETS[:2] else "auto"


def _split(
    index: NodeIndex, settings: DatasetSettings, y: np.ndarray, owners: np.ndarray
) -> Split | None:
    if not settings.split_column or settings.level == "link":
        return None
    rows = np.flatnonzero(~np.isnan(y).all(axis=1))
    split = given_split(_example_column(index, settings.split_column, settings).take(rows))
    return Split(*(owners[rows[part]] for part in vars(split).values()))


def _leak_detector(
    index: NodeIndex, level: str, targets: Sequence[Target], y: np.ndarray
) -> LeakDetector:
    if level == "node":
        return LeakDetector(targets, y)
    if level == "graph":
        graph = ragged.owners(ragged.pointers(np.array(list(index.sizes.values()))))[index.listed]
        return LeakDetector(targets, y[graph], graph=graph)
    degree = Graphs.from_edges(np.array([len(index.keys)]), index.ends).degree[index.listed]
    return LeakDetector((), np.zeros((len(degree), 0)), degree=degree)
