"""The TU format: a folder of text files, with one line per node, edge or graph."""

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
from ngnn.data.formats.tu_folder import Folder
from ngnn.data.graphs import Features, Graphs
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import numbered_lines, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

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
        folder = Folder.find(settings.path, settings.name)
        if plain(settings.name) in set(map(plain, BENCHMARKS)) - {plain(folder.name)}:
            raise UserError(f"{settings.path} is not {settings.name}. Add dataset=tu to read it.")
    else:
        folder = _published(settings.name, data_dir)
    name = folder.name if settings.name == "tu" else settings.name
    files = [folder.file(part) for part in FILES if folder.has(part)]
    options = settings.model_dump(exclude={"path", "metric", "transforms"})
    own = is_own(settings)
    dataset = cached(cache_dir, files, (options, own), lambda: _read(name, folder, settings, own))
    edge_lists.announce(dataset.encoding.get("edge_forms", ()))
    if not len(dataset.graphs.neighbour):
        log.warning("%s joins no two nodes. Was the export cut short?", folder.file("A"))
    by_accuracy = dataset.metric == "rocauc" and not own
    return replace(dataset, metric="accuracy") if by_accuracy else dataset


def is_own(settings: DatasetSettings) -> bool:
    """A benchmark is treated as in its papers, also where `dataset.path` names its folder."""
    return bool(settings.path) and plain(settings.name) not in map(plain, BENCHMARKS)


def read_new(path: Path, encoding: dict[str, Any]) -> NewGraphs:
    """A graph with a category or form of edge that training lacked is a problem, not an error."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. This model needs graphs in the TU format.")
    folder = Folder.find(path)
    numbers = {part: folder.numbers(part) for part in FEATURE_FILES if encoding[part]}
    for part, rows in numbers.items():
        width = len(encoding[part]) if part.endswith("labels") else encoding[part]
        if len(rows) and rows.shape[1] != width:
            raise UserError(
                f"{folder.file(part)} has {rows.shape[1]} columns; training had {width}."
            )
        numbers[part] = rows.reshape(-1, width)
    listed, problems = _edge_list(folder, numbers, encoding)
    problems = _unknown_forms(folder, listed, encoding) | problems
    graphs = listed.graphs(encoding.get("edge_forms", ()))
    rows = np.setdiff1d(np.arange(len(graphs)), np.array(list(problems), np.int64))
    identifiers = [str(graph + 1) for graph in range(len(graphs))]
    return NewGraphs(graphs.take(rows), rows, identifiers, problems)


def encoding_of(graphs: Graphs | EdgeList) -> dict[str, Any]:
    """The encoding under which a TU folder gives the feature columns of these graphs."""
    encoding: dict[str, Any] = {"format": "tu"}
    for of, features in (("node", graphs.nodes), ("edge", graphs.edges)):
        encoding[f"{of}_labels"] = [list(range(size)) for size in features.vocabulary]
        encoding[f"{of}_labels_seen"] = [np.unique(codes).tolist() for codes in features.codes.T]
        encoding[f"{of}_attributes"] = features.columns.num_values
    return encoding


def forms_of(listed: EdgeList) -> dict[str, Any]:
    """The part of an encoding that carries forms of edge. Without it, graphs are simplified."""
    return {"edge_forms": list(listed.forms), "directed": listed.directed}


def _published(name: str, data_dir: Path) -> Folder:
    if name == "tu":
        raise UserError("dataset=tu needs dataset.path=FOLDER, or dataset.name=A_PUBLISHED_SET.")
    name = {plain(known): known for known in BENCHMARKS}.get(plain(name), name)
    folder = Folder(data_dir / "TU" / name / "raw", name)
    fetch(URL.format(name), folder.path, [folder.file(part).name for part in FILES[:2]])
    return folder


def _read(name: str, folder: Folder, settings: DatasetSettings, own: bool) -> Dataset:
    used = [part for part in FEATURE_FILES if part == "node_labels" or getattr(settings, part)]
    numbers = {part: folder.numbers(part) for part in used if folder.has(part)}
    if not folder.text("A").strip():  # empty files of edge features then give no columns
        numbers = {part: rows for part, rows in numbers.items() if len(rows) or "node" in part}
    encoding: dict[str, Any] = {"format": "tu"}
    for of in ("node", "edge"):
        categories = numbers.get(f"{of}_labels", np.zeros((0, 0)))
        encoding[f"{of}_labels"] = [np.unique(column).tolist() for column in categories.T]
        encoding[f"{of}_attributes"] = numbers.get(f"{of}_attributes", np.zeros((0, 0))).shape[1]
    listed, _ = _edge_list(folder, numbers, encoding | {"directed": settings.directed})
    listed = listed.without_loops() if settings.level == "link" else listed
    if own:  # a benchmark is simplified, as in the papers
        encoding |= forms_of(listed)
    graphs = listed.graphs(encoding.get("edge_forms", ()))
    columns = _label_columns(folder, len(graphs), settings)
    return Dataset(name, graphs, *labels.table(columns, len(graphs)), encoding=encoding)


def _label_columns(folder: Folder, count: int, settings: DatasetSettings) -> list[labels.Labels]:
    """Graph labels are classes. Graph attributes are values, used if named or if they are all."""
    named = any(plain(name).startswith("attribute") for name in settings.targets)
    stem = "label" if folder.has("graph_labels") and not named else "attribute"
    part = f"graph_{stem}s"
    if not folder.has(part):
        return []
    columns = folder.columns(part)
    folder.check_length(part, len(columns[0].cells) if columns else 0, count, "graphs")
    usual: Any = "classes" if stem == "label" else "values"
    return [
        labels.from_text(
            replace(cells, name=f"{stem}_{i}" if columns[1:] else stem), settings, usual
        )
        for i, cells in enumerate(columns, 1)
    ]


def _edge_list(
    folder: Folder, numbers: dict[str, np.ndarray], encoding: dict[str, Any]
) -> tuple[EdgeList, dict[int, str]]:
    """The graphs, and for each that has a category outside the encoding, the first such place."""
    node_graph = _node_graphs(folder)
    ends = _edges(folder, node_graph)
    features, problems = [], dict[int, str]()
    for of, graph in (("node", node_graph), ("edge", node_graph[ends[:, 0]])):
        for part in (f"{of}_labels", f"{of}_attributes"):
            if part in numbers:
                folder.check_length(part, len(numbers[part]), len(graph), f"{of}s")
        part, categories = f"{of}_labels", encoding[f"{of}_labels"]
        codes = np.zeros((len(graph), len(categories)), np.int64)
        for column, known in enumerate(categories):
            found = numbers[part][:, column]
            codes[:, column] = np.searchsorted(known, found)
            seen = encoding.get(f"{part}_seen", categories)[column]
            problems = _unknown(folder, part, found, seen, graph) | problems
        vocabulary = tuple(map(len, categories))
        features.append(Features.of(len(graph), codes, numbers.get(f"{of}_attributes"), vocabulary))
    order = np.argsort(node_graph, kind="stable")  # a graph's nodes need not be listed together
    edge_index = np.argsort(order)[ends.T]
    nodes, edges = features
    sizes, directed = np.bincount(node_graph), encoding.get("directed", True)
    return EdgeList(sizes, edge_index, nodes.take(order), edges, directed), problems


def _unknown_forms(folder: Folder, listed: EdgeList, encoding: dict[str, Any]) -> dict[int, str]:
    """The graphs with a form of edge for which the model has no column."""
    if "edge_forms" not in encoding:
        for form, rows in listed.forms.items():
            log.warning(
                "%s is %s, one of %d. This model sees every graph as simple and undirected.",
                *(folder.place("A", rows[0]), FORMS[form], len(rows)),
            )
        return {}
    unknown = [form for form in listed.forms if form not in encoding["edge_forms"]]
    lines = numbered_lines(folder.text("A")) if unknown else []
    graph = np.searchsorted(np.cumsum(listed.num_nodes), listed.edge_index[0], "right")
    return {
        int(graph[row]): f"{folder.file('A')}, line {lines[row][0]}: "
        f"{FORMS[form]}, which no graph in training had"
        for form in unknown
        for row in listed.forms[form][::-1]
    }


def _unknown(
    folder: Folder, part: str, found: np.ndarray, known: list[int], graph: np.ndarray
) -> dict[int, str]:
    rows = np.flatnonzero(~np.isin(found, known))
    lines = numbered_lines(folder.text(part)) if len(rows) else []
    return {
        int(graph[row]): f"{folder.file(part)}, line {lines[row][0]}: "
        f"the label {found[row]} did not occur in training"
        for row in rows[::-1]
    }


def _node_graphs(folder: Folder) -> np.ndarray:
    """The graph of each node, counted from 0."""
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


def _edges(folder: Folder, node_graph: np.ndarray) -> np.ndarray:
    """The two ends of each edge, counted from 0."""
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
    """Such edges stay below the largest graph's size, and leave the later graphs without any."""
    sizes, graphs = np.bincount(node_graph), node_graph[ends]
    if not len(ends) or ends.max() >= sizes.max():
        return False
    if (graphs != node_graph[0]).any():
        return bool((graphs[:, 0] != graphs[:, 1]).any())
    left_bare = int((np.delete(sizes, node_graph[0]) > 1).sum())
    # One such graph may truly have no edges, unless the first has them twice.
    return left_bare > (len(np.unique(ends, axis=0)) == len(ends))
