"""A user's edge list, with or without a table of nodes."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.data import labels
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, NewGraphs, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.data.named import assembly
from ngnn.data.named.attributes import Attribute, layout_of
from ngnn.data.named.leaks import Secrets
from ngnn.data.named.listings import WEIGHT
from ngnn.data.named.roster import Roster
from ngnn.data.readers.smiles import given_split
from ngnn.data.text import Column, plain, position
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, LabelKind

log = logging.getLogger(__name__)

USUAL_TARGETS = "label", "class", "target"
WEIGHTS = WEIGHT, "value", "count", "strength"
MOST_COLUMNS_SHOWN = 12


@dataclass(frozen=True)
class NetworkFiles:
    """What to predict on. The last two are as in `DatasetSettings`."""

    edges: Path
    nodes: Path | None = None
    header: bool | None = None
    decimal: str | None = None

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


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if (path := settings.path) is None:
        raise UserError("dataset=edges needs dataset.path=FILE, with two node names a line.")
    files = list(filter(None, (path, settings.nodes)))
    options = settings.model_dump(exclude={"metric", "positive", "transforms"})
    dataset = cached(cache_dir, files, options, lambda: _read(path, settings))
    found_at = {"files": [str(file.resolve()) for file in files]}
    return replace(dataset, encoding=dataset.encoding | found_at)


def trained_on(settings: DatasetSettings, encoding: Mapping[str, Any]) -> NetworkFiles:
    """A run's own files: where they were or, if they have moved, by the names that were typed."""
    typed = filter(None, (settings.path, settings.nodes))
    both = zip(map(Path, encoding["files"]), typed, strict=True)
    files = NetworkFiles.of([then if then.is_file() else name for then, name in both])
    return replace(files, header=settings.header)


def read_new(files: NetworkFiles, encoding: Mapping[str, Any]) -> NewGraphs:
    """A graph with a category that training lacked is a problem, not an error."""
    read_as = encoding["read_as"] | ({"decimal": files.decimal} if files.decimal else {})
    settings, roster = (
        DatasetSettings(**read_as),
        Roster.read(files.edges, files.nodes, files.header),
    )
    if encoding["node_columns"] and not roster.node_columns:
        raise UserError(
            f"This model reads the nodes' {_shown(list(encoding['node_columns']))}. "
            "Name a table that has them, with dataset.nodes=FILE."
        )
    remarks = roster.mismatches(complete=bool(encoding["node_columns"]))
    of_nodes, of_edges = (
        [
            Attribute.of(_column(name, columns, path), settings, known is not None)
            for name, known in encoding[f"{of}_columns"].items()
        ]
        for of, columns, path in (
            ("node", roster.node_columns, files.nodes),
            ("edge", roster.edges.others, files.edges),
        )
    )
    graphs, problems = assembly.graphs_of(roster, of_nodes, of_edges, encoding)
    log.info("%s:\n  %s", files.edges, "\n  ".join([*_account(roster, graphs), *remarks]))
    names = [name or files.edges.name for name in roster.sizes]
    new = NewGraphs(
        graphs,
        np.arange(len(graphs)),
        names,
        {},
        _graph_columns(roster) if encoding["level"] == "graph" else (),
        node_names=dict(enumerate(np.split(_names(roster), graphs.node_ptr[1:-1]))),
        graphs_named=bool(roster.edges.graph),
    )
    if encoding["level"] == "node":
        labelled = _labelled(roster, encoding["targets"], settings)
        new = replace(new, labelled=dict(enumerate(np.split(labelled, graphs.node_ptr[1:-1]))))
    return new.without(problems)


def _read(path: Path, settings: DatasetSettings) -> Dataset:
    roster, level = Roster.read(path, settings.nodes, settings.header), settings.level
    if level == "graph" and not roster.edges.graph:
        raise UserError(
            f"{path} has no column 'graph', so it is one network. Add dataset.level=link to "
            "predict its links, or dataset.level=node for the labels in dataset.nodes."
        )
    if level == "node" and not roster.node_columns:
        raise UserError("dataset.level=node needs dataset.nodes=FILE, with names and labels.")
    columns = [_of_examples(roster, name, level) for name in _target_names(roster, settings)]
    found = [labels.from_text(column, settings, _usual_kind(column)) for column in columns]
    owners = roster.listed if level == "node" else np.arange(len(roster.sizes))
    y, targets, metric, bounds = labels.table(found, len(owners))
    split = _split(roster, settings, y, owners)

    secrets = Secrets(targets, y) if level == "node" else _secrets(roster, level, targets, y)
    of_nodes, said = _node_attributes(roster, settings, secrets)
    of_edges, unused = _edge_attributes(roster, settings, [target.name for target in targets])
    said += unused + roster.mismatches(bool(of_nodes) or level != "node" or np.isnan(y).any())
    encoding = _encoding(of_nodes, of_edges, settings) | {"targets": [t.name for t in targets]}
    graphs, _ = assembly.graphs_of(roster, of_nodes, of_edges, encoding)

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
        remarks=(*_account(roster, graphs), *said),
        rows=for_all(roster.rows, -1) if level == "node" else None,
        level="node" if level == "node" else "graph",
        node_names=_names(roster),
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


def _of_examples(roster: Roster, name: str, level: str) -> Column:
    """A column with a cell for each row of the table of nodes, or for each graph."""
    listings = list(filter(None, (roster.table, roster.edges if level == "graph" else None)))
    having = (one for one in listings if plain(name) in (plain(c.name) for c in one.others))
    listing = next(having, listings[0])
    column = _column(name, listing.others, listing.path)
    return column if level == "node" else roster.by_graph(listing, column)


def _usual_kind(column: Column) -> LabelKind:
    whole = not any(re.search(r"\d[.,]\d*[1-9]|[<>≤≥]", cell) for cell in set(column.cells))
    return "classes" if whole and plain(column.name) in USUAL_TARGETS[:2] else "auto"


def _split(
    roster: Roster, settings: DatasetSettings, y: np.ndarray, owners: np.ndarray
) -> Split | None:
    if not settings.split_column or settings.level == "link":
        return None
    rows = np.flatnonzero(~np.isnan(y).all(axis=1))
    split = given_split(_of_examples(roster, settings.split_column, settings.level).take(rows))
    return Split(*(owners[rows[part]] for part in vars(split).values()))


def _secrets(roster: Roster, level: str, targets: Sequence[Target], y: np.ndarray) -> Secrets:
    if level == "graph":
        graph = ragged.owners(ragged.pointers(np.array(list(roster.sizes.values()))))[roster.listed]
        return Secrets(targets, y[graph], graph=graph)
    degree = Graphs.from_edges(np.array([len(roster.keys)]), roster.ends).degree[roster.listed]
    return Secrets((), np.zeros((len(degree), 0)), degree=degree)


def _node_attributes(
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
            attribute = Attribute.of(_column(column.name, columns, column.path), settings)
            why = secrets.by_content(attribute)
        if why:
            reasons.setdefault(why, []).append(column.name)
        else:
            chosen.append(attribute)
    said = [f"not a feature: {_shown(names)} ({why})" for why, names in reasons.items()]
    said += ["dataset.features=[COLUMN,…] chooses others"] * bool(reasons)
    return chosen, [f"node features: {_kinds(chosen)}", *said]


def _edge_attributes(
    roster: Roster, settings: DatasetSettings, targets: list[str]
) -> tuple[list[Attribute], list[str]]:
    columns, taken = roster.edges.others, [*targets, settings.split_column or ""]
    if settings.edge_features is not None:
        chosen = _named(settings.edge_features, columns, roster.edges.path, taken, settings)
    else:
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
    return chosen, said + [f"not in dataset.edge_features: {_shown(left)}"] * bool(left)


def _named(
    names: Sequence[str],
    columns: list[Column],
    path: Path | None,
    taken: list[str],
    settings: DatasetSettings,
) -> list[Attribute]:
    chosen = {column.name: column for column in (_column(name, columns, path) for name in names)}
    for name in chosen:
        if plain(name) in map(plain, taken):
            raise UserError(f"{name!r} is a target or the split, so it cannot be a feature too.")
    return [Attribute.of(column, settings) for column in chosen.values()]


def _encoding(
    of_nodes: list[Attribute], of_edges: list[Attribute], settings: DatasetSettings
) -> dict[str, Any]:
    read_as = settings.model_dump(include={"missing", "decimal", "directed"})
    encoding: dict[str, Any] = {"format": "edges", "level": settings.level, "read_as": read_as}
    return encoding | {"node_columns": layout_of(of_nodes), "edge_columns": layout_of(of_edges)}


def _graph_columns(roster: Roster) -> list[Column]:
    """Those that say one thing of each graph, such as its label."""
    found: dict[str, Column] = {}
    for listing in filter(None, (roster.edges, roster.table)):
        for column in listing.others:
            try:
                found[column.name] = roster.by_graph(listing, column)
            except UserError:
                continue
    return list(found.values())


def _labelled(roster: Roster, targets: list[str], settings: DatasetSettings) -> np.ndarray:
    """For each node, whether it has every label."""
    count = np.zeros(len(roster.keys), int)
    for column in roster.node_columns:
        if plain(column.name) in map(plain, targets):
            count[roster.listed[list(labels.known_cells(column, settings.missing))]] += 1
    return count >= len(targets)


def _account(roster: Roster, graphs: Graphs) -> list[str]:
    files = [listing.remark for listing in (roster.edges, roster.table) if listing]
    return [*files, assembly.describe(roster, graphs)]


def _names(roster: Roster) -> np.ndarray:
    return np.array([name for _, name in roster.keys], object)


def _column(name: str, columns: list[Column], path: Path | None) -> Column:
    exact = [column for column in columns if column.name == name]
    if len(exact) == 1:
        return exact[0]
    return columns[
        position(name, [column.name for column in columns], str(path or "dataset.nodes"))
    ]


def _kinds(attributes: list[Attribute]) -> str:
    named = [
        a.column.name + (f" ({len(a.vocabulary)} categories)" if a.categories else "")
        for a in attributes
    ]
    return _shown(named) or "none"


def _shown(names: list[str]) -> str:
    more = len(names) - MOST_COLUMNS_SHOWN
    return ", ".join(names[:MOST_COLUMNS_SHOWN]) + f" and {more} more" * (more > 0)
