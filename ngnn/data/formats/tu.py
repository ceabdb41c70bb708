"""Reads the TU format: a folder of text files, with one line per node, edge or graph."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data import edge_lists
from ngnn.data.benchmarks.download import fetch
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.edge_lists import FORMS, EdgeList
from ngnn.data.encoding import TuEncoding
from ngnn.data.formats.tu_folder import TuFolder
from ngnn.data.graphs import Graphs
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import numbered_lines, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, LabelKind

URL = "https://www.chrsmrrs.com/graphkerneldatasets/{}.zip"
BENCHMARKS = (
    "MUTAG", "PROTEINS", "PTC_MR", "ENZYMES", "DD",
    "NCI1", "NCI109", "IMDB-BINARY", "IMDB-MULTI", "REDDIT-BINARY",
)  # fmt: skip
FEATURE_FILES = ("node_labels", "node_attributes", "edge_labels", "edge_attributes")
FILES = ("A", "graph_indicator", "graph_labels", "graph_attributes", *FEATURE_FILES)

log = logging.getLogger(__name__)


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if settings.path:
        folder = TuFolder.find(settings.path, settings.name)
        if plain(settings.name) in set(map(plain, BENCHMARKS)) - {plain(folder.name)}:
            raise UserError(f"{settings.path} is not {settings.name}. Add dataset=tu to read it.")
    else:
        folder = _published(settings.name, data_dir)
    name = folder.name if settings.name == "tu" else settings.name
    files = [folder.file(part) for part in FILES if folder.has(part)]
    options = settings.model_dump(exclude={"path", "metric", "transforms"})
    own = is_own(settings)
    dataset = cached(cache_dir, files, (options, own), lambda: _read(name, folder, settings, own))
    assert isinstance(dataset.encoding, TuEncoding)
    edge_lists.announce(dataset.encoding.edge_forms or ())
    if not len(dataset.graphs.neighbour):
        log.warning("%s joins no two nodes. Was the export cut short?", folder.file("A"))
    by_accuracy = dataset.metric == "rocauc" and not own
    return replace(dataset, metric="accuracy") if by_accuracy else dataset


def is_own(settings: DatasetSettings) -> bool:
    """Return whether this is a user's folder. A benchmark at `dataset.path` stays a benchmark."""
    return bool(settings.path) and plain(settings.name) not in map(plain, BENCHMARKS)


def read_new(path: Path, encoding: TuEncoding) -> NewGraphs:
    """Read graphs to predict on. An unseen label or form of edge is recorded as a problem."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. This model needs graphs in the TU format.")
    folder = TuFolder.find(path)
    numbers = {}
    for part, width in feature_widths(encoding).items():
        if len(rows := folder.numbers(part)) and rows.shape[1] != width:
            raise UserError(
                f"{folder.file(part)} has {rows.shape[1]} columns; training had {width}."
            )
        numbers[part] = rows.reshape(-1, width)
    listed, problems = _edge_list(folder, numbers, encoding)
    problems = _unknown_forms(folder, listed, encoding) | problems
    graphs = listed.graphs(encoding.edge_forms or ())
    rows = np.setdiff1d(np.arange(len(graphs)), np.array(list(problems), np.int64))
    identifiers = [str(graph + 1) for graph in range(len(graphs))]
    return NewGraphs(graphs.take(rows), rows, identifiers, problems)


def feature_widths(encoding: TuEncoding) -> dict[str, int]:
    """Return the number of columns in each of the `FEATURE_FILES` that the model reads."""
    nodes, edges = encoding.columns("node"), encoding.columns("edge")
    widths = len(nodes.labels), nodes.attributes, len(edges.labels), edges.attributes
    return {part: width for part, width in zip(FEATURE_FILES, widths, strict=True) if width}


def encoding_of(graphs: Graphs | EdgeList) -> TuEncoding:
    """Return the encoding in which each label is its own code, for graphs from any source."""
    fields: dict[str, Any] = {}
    for of, features in (("node", graphs.nodes), ("edge", graphs.edges)):
        fields[f"{of}_labels"] = [list(range(size)) for size in features.vocabulary]
        fields[f"{of}_labels_seen"] = [np.unique(codes).tolist() for codes in features.codes.T]
        fields[f"{of}_attributes"] = features.columns.num_values
    return TuEncoding(**fields)


def with_forms(encoding: TuEncoding, listed: EdgeList) -> TuEncoding:
    """Return the encoding with columns for the self-loops, repeats and directions in `listed`."""
    return encoding.updated(edge_forms=list(listed.forms), directed=listed.directed)


def _published(name: str, data_dir: Path) -> TuFolder:
    if name == "tu":
        raise UserError("dataset=tu needs dataset.path=FOLDER, or dataset.name=A_PUBLISHED_SET.")
    name = {plain(known): known for known in BENCHMARKS}.get(plain(name), name)
    folder = TuFolder(data_dir / "TU" / name / "raw", name)
    fetch(URL.format(name), folder.path, [folder.file(part).name for part in FILES[:2]])
    return folder


def _read(name: str, folder: TuFolder, settings: DatasetSettings, own: bool) -> Dataset:
    used = [part for part in FEATURE_FILES if part == "node_labels" or getattr(settings, part)]
    numbers = {part: folder.numbers(part) for part in used if folder.has(part)}
    if not folder.text("A").strip():  # without edges, empty files of edge features give no columns
        numbers = {part: rows for part, rows in numbers.items() if len(rows) or "node" in part}
    fields: dict[str, Any] = {}
    for part in FEATURE_FILES:
        rows = numbers.get(part, np.zeros((0, 0)))
        is_label = part.endswith("labels")
        fields[part] = [np.unique(each).tolist() for each in rows.T] if is_label else rows.shape[1]
    encoding = TuEncoding(**fields)
    listed, _ = _edge_list(folder, numbers, encoding.updated(directed=settings.directed))
    listed = listed.without_loops() if settings.level == "link" else listed
    if own:  # a benchmark's graphs are made simple and undirected, as in the papers
        encoding = with_forms(encoding, listed)
    graphs = listed.graphs(encoding.edge_forms or ())
    columns = _label_columns(folder, len(graphs), settings)
    return Dataset(name, graphs, *labels.table(columns, len(graphs)), encoding=encoding)


def _label_columns(folder: TuFolder, count: int, settings: DatasetSettings) -> list[labels.Labels]:
    """Read `graph_labels` as classes, or else `graph_attributes` as values.

    The attributes are read if `dataset.targets` names one, or if there are no labels.
    """
    named = any(plain(name).startswith("attribute") for name in settings.targets)
    stem = "label" if folder.has("graph_labels") and not named else "attribute"
    columns = folder.label_columns(stem, count)
    if not columns and folder.has(part := f"graph_{stem}s"):  # the file is empty
        folder.check_length(part, 0, count, "graphs")
    usual: LabelKind = "classes" if stem == "label" else "values"
    return [labels.from_text(column, settings, usual) for column in columns]


def _edge_list(
    folder: TuFolder, numbers: dict[str, np.ndarray], encoding: TuEncoding
) -> tuple[EdgeList, dict[int, str]]:
    """Return the graphs, and a message for each graph that has a label unseen in training."""
    node_graph = _node_graphs(folder)
    ends = _edges(folder, node_graph)
    features, problems = [], dict[int, str]()
    for of, graph in (("node", node_graph), ("edge", node_graph[ends[:, 0]])):
        for part in (f"{of}_labels", f"{of}_attributes"):
            if part in numbers:
                folder.check_length(part, len(numbers[part]), len(graph), f"{of}s")
        part = f"{of}_labels"
        found = numbers.get(part, np.zeros((len(graph), 0), np.int64))
        encoded, unknown = encoding.columns(of).encode(found, numbers.get(f"{of}_attributes"))
        features.append(encoded)
        lines = numbered_lines(folder.text(part)) if unknown else []
        for row, label in sorted(unknown.items()):
            place = f"{folder.file(part)}, line {lines[row][0]}"
            reason = f"{place}: the label {label} did not occur in training"
            problems.setdefault(int(graph[row]), reason)
    order = np.argsort(node_graph, kind="stable")  # a graph's nodes need not be listed together
    edge_index = np.argsort(order)[ends.T]
    nodes, edges = features
    sizes = np.bincount(node_graph)
    return EdgeList(sizes, edge_index, nodes.take(order), edges, encoding.directed), problems


def _unknown_forms(folder: TuFolder, listed: EdgeList, encoding: TuEncoding) -> dict[int, str]:
    """Return a message for each graph with a form of edge for which the model has no column."""
    if encoding.edge_forms is None:
        for form, rows in listed.forms.items():
            log.warning(
                "%s is %s, one of %d. This model sees every graph as simple and undirected.",
                *(folder.place("A", rows[0]), FORMS[form], len(rows)),
            )
        return {}
    unknown = [form for form in listed.forms if form not in encoding.edge_forms]
    lines = numbered_lines(folder.text("A")) if unknown else []
    graph = np.searchsorted(np.cumsum(listed.num_nodes), listed.edge_index[0], "right")
    return {
        int(graph[row]): f"{folder.file('A')}, line {lines[row][0]}: "
        f"{FORMS[form]}, which no graph in training had"
        for form in unknown
        for row in listed.forms[form][::-1]
    }


def _node_graphs(folder: TuFolder) -> np.ndarray:
    """Return the graph of each node, counted from 0."""
    rows = folder.numbers("graph_indicator")
    if not len(rows) or rows.shape[1] != 1:
        raise UserError(f"{folder.file('graph_indicator')} must hold one graph number a line.")
    graph = rows[:, 0] - 1
    if graph.min() < 0:
        place = folder.place("graph_indicator", int(graph.argmin()))
        raise UserError(f"{place}: graph {graph.min() + 1}, but graphs are numbered from 1.")
    present = np.unique(graph)
    if present[-1] >= len(present):
        gap = np.argmax(present != np.arange(len(present))) + 1
        raise UserError(
            f"{folder.file('graph_indicator')}: graph {gap} has no nodes. "
            "Number the graphs 1, 2, 3 and so on."
        )
    return graph


def _edges(folder: TuFolder, node_graph: np.ndarray) -> np.ndarray:
    """Return the two ends of each edge, counted from 0, after checking them."""
    ends = folder.numbers("A") - 1
    if ends.shape[1] != 2:
        raise UserError(
            f"{folder.file('A')} must hold two node numbers a line. "
            f"Weights go in {folder.file('edge_attributes').name}."
        )
    for row, end in np.argwhere((ends < 0) | (ends >= len(node_graph)))[:1]:
        raise UserError(
            f"{folder.place('A', row)}: there is no node {ends[row, end] + 1}. "
            f"{folder.file('graph_indicator').name} has the nodes 1 to {len(node_graph)}."
        )
    graphs = node_graph[ends] + 1
    if _numbers_restart(ends, node_graph):
        raise UserError(
            f"{folder.file('A')} names no node above {ends.max() + 1}, of {len(node_graph)}, so "
            "its node numbers seem to restart at 1 in each graph. Number the nodes through the "
            f"whole set: node i is line i of {folder.file('graph_indicator').name}. If only the "
            "first graph has edges, put another graph first."
        )
    for row in np.flatnonzero(graphs[:, 0] != graphs[:, 1])[:1]:
        raise UserError(
            f"{folder.place('A', row)}: this edge joins graph {graphs[row, 0]} to graph "
            f"{graphs[row, 1]}. Nodes are numbered from 1 through the whole set."
        )
    return ends


def _numbers_restart(ends: np.ndarray, node_graph: np.ndarray) -> bool:
    """Return whether node numbers seem to restart at 1 in each graph.

    The numbers then stay below the largest graph's size, and the later graphs seem to lack edges.
    """
    sizes, graphs = np.bincount(node_graph), node_graph[ends]
    if not len(ends) or ends.max() >= sizes.max():
        return False
    if (graphs != node_graph[0]).any():
        return bool((graphs[:, 0] != graphs[:, 1]).any())
    left_bare = int((np.delete(sizes, node_graph[0]) > 1).sum())
    # A single edgeless graph may be real, unless edges repeat, as if two graphs were overlaid.
    return left_bare > (len(np.unique(ends, axis=0)) == len(ends))
