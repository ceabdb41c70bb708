"""A user's edge list, with or without a table of nodes, as labelled data to train on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.data import unseen
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.edge_list import assembly, network_files, selection
from ngnn.data.edge_list.attributes import Attribute, column_named, layout_of
from ngnn.data.edge_list.leaks import LeakDetector
from ngnn.data.edge_list.roster import Roster
from ngnn.data.formats.smiles import given_split
from ngnn.data.graphs import Graphs
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, LabelKind

USUAL_TARGETS = "label", "class", "target"
MOST_CODES = 200
"""A target with more distinct numbers is taken as a quantity without asking."""


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if (path := settings.path) is None:
        raise UserError("dataset=edges needs dataset.path=FILE, with two node names a line.")
    files = list(filter(None, (path, settings.nodes)))
    options = settings.model_dump(exclude={"metric", "positive", "transforms"})
    dataset = cached(cache_dir, files, options, lambda: _read(path, settings))
    found_at = {"files": [str(file.resolve()) for file in files]}
    return replace(dataset, encoding=dataset.encoding | found_at)


def _read(path: Path, settings: DatasetSettings) -> Dataset:
    network = network_files.read(settings, settings.targets or USUAL_TARGETS)
    roster, level = network.roster, settings.level
    if level == "graph" and not roster.edges.graph:
        raise UserError(
            f"{path} has no column 'graph', so it is one network. Add dataset.level=link to "
            "predict its links, or dataset.level=node for the labels in dataset.nodes."
        )
    if level == "node" and not roster.node_columns:
        raise UserError("dataset.level=node needs dataset.nodes=FILE, with names and labels.")
    columns = [_of_examples(roster, name, settings) for name in _target_names(roster, settings)]
    labels.require_any(columns, settings)
    found = [_labels(column, settings) for column in columns]
    owners = roster.listed if level == "node" else np.arange(len(roster.sizes))
    y, targets, metric, bounds = labels.table(found, len(owners))
    split = _split(roster, settings, y, owners)

    secrets = LeakDetector(targets, y) if level == "node" else _secrets(roster, level, targets, y)
    secrets = replace(secrets, drawn=network.from_format and not settings.nodes)
    of_nodes, said = selection.of_nodes(roster, settings, secrets)
    of_edges, unused = selection.of_edges(roster, settings, [target.name for target in targets])
    said += unused + roster.mismatches(bool(of_nodes) or level != "node" or np.isnan(y).any())
    said += [remark for column in found for remark in column.left_out]
    encoding = _encoding(of_nodes, of_edges, settings) | {"targets": [t.name for t in targets]}
    encoding["reading"] = network.reading
    graphs, _ = assembly.graphs_of(roster, of_nodes, of_edges, encoding)
    if level == "node":
        encoding |= unseen.stand_ins(graphs.nodes, graphs.edges)

    def for_all(known: np.ndarray, blank: float) -> np.ndarray:
        if level != "node":
            return known
        every = np.full((len(roster.keys), *known.shape[1:]), blank, known.dtype)
        every[roster.listed] = known
        return every

    return Dataset(
        Path(path.name.removesuffix(".gz")).stem if settings.name == "edges" else settings.name,
        graphs,
        for_all(y, np.nan),
        targets,
        metric,
        None if bounds is None else for_all(bounds, 0),
        given_split=split,
        encoding=encoding,
        remarks=(*assembly.describe(roster, graphs), *network.remarks, *said),
        rows=for_all(roster.rows, -1) if level == "node" else None,
        level="node" if level == "node" else "graph",
        node_names=network.names,
        side=roster.side,
        listed_pairs=network.pairs,
        graph_names=np.array(list(roster.sizes), object) if roster.edges.graph else None,
    )


def _target_names(roster: Roster, settings: DatasetSettings) -> list[str]:
    if settings.level == "link":
        return []
    if settings.targets:
        return list(dict.fromkeys(settings.targets))
    columns = [*(roster.table.others if roster.table else ())]
    columns += roster.edges.others if settings.level == "graph" else ()
    return [name for name in USUAL_TARGETS if name in (plain(c.name) for c in columns)][:1]


def _of_examples(roster: Roster, name: str, settings: DatasetSettings) -> Column:
    """Returns a column with a cell for each row of the table of nodes, or for each graph."""
    level = settings.level
    listings = list(filter(None, (roster.table, roster.edges if level == "graph" else None)))
    having = (one for one in listings if plain(name) in (plain(c.name) for c in one.others))
    listing = next(having, listings[0])
    column = column_named(name, listing.others, listing.path)
    return column if level == "node" else roster.by_graph(listing, column, settings.missing)


def _labels(column: Column, settings: DatasetSettings) -> labels.Labels:
    """Reads a target, and stops if its whole numbers repeat as the codes of many classes would."""
    found = labels.from_text(column, settings, _usual_kind(column))
    known = found.y[~np.isnan(found.y)]
    codes = np.unique(known)
    undecided = labels.kind_of(column.name, settings) == "auto" and not found.target.classes
    if undecided and found.bounds is None and len(codes) and not (codes % 1).any():
        counting = codes[0] in (0, 1) and np.ptp(codes) + 1 == len(codes)
        if len(codes) <= MOST_CODES and len(known) >= (2 if counting else 5) * len(codes):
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
    roster: Roster, settings: DatasetSettings, y: np.ndarray, owners: np.ndarray
) -> Split | None:
    if not settings.split_column or settings.level == "link":
        return None
    rows = np.flatnonzero(~np.isnan(y).all(axis=1))
    split = given_split(_of_examples(roster, settings.split_column, settings).take(rows))
    return Split(*(owners[rows[part]] for part in vars(split).values()))


def _secrets(roster: Roster, level: str, targets: Sequence[Target], y: np.ndarray) -> LeakDetector:
    if level == "graph":
        graph = ragged.owners(ragged.pointers(np.array(list(roster.sizes.values()))))[roster.listed]
        return LeakDetector(targets, y[graph], graph=graph)
    degree = Graphs.from_edges(np.array([len(roster.keys)]), roster.ends).degree[roster.listed]
    return LeakDetector((), np.zeros((len(degree), 0)), degree=degree)


def _encoding(
    of_nodes: list[Attribute], of_edges: list[Attribute], settings: DatasetSettings
) -> dict[str, Any]:
    read_as = settings.model_dump(include={"missing", "decimal", "directed"})
    encoding: dict[str, Any] = {"format": "edges", "level": settings.level, "read_as": read_as}
    if settings.decimal:
        encoding["separators"] = {a.column.name: a.column.separator for a in of_nodes + of_edges}
    return encoding | {"node_columns": layout_of(of_nodes), "edge_columns": layout_of(of_edges)}
