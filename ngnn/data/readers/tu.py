"""The TU format: a folder of text files, with one line per node, edge or graph."""

import io
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from ngnn.config.data import DatasetSettings
from ngnn.data import labels
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.download import fetch
from ngnn.data.graphs import Features, Graphs
from ngnn.data.text import Column, numbered_lines, plain, read_text
from ngnn.errors import UserError

URL = "https://www.chrsmrrs.com/graphkerneldatasets/{}.zip"
BENCHMARKS = (
    "MUTAG", "PROTEINS", "PTC_MR", "ENZYMES", "DD",
    "NCI1", "NCI109", "IMDB-BINARY", "IMDB-MULTI", "REDDIT-BINARY",
)  # fmt: skip
FEATURE_FILES = ("node_labels", "node_attributes", "edge_labels", "edge_attributes")
FILES = ("A", "graph_indicator", "graph_labels", "graph_attributes", *FEATURE_FILES)


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if settings.path:
        folder = Folder.find(settings.path, settings.name)
    else:
        folder = _published(settings.name, data_dir)
    name = folder.name if settings.name == "tu" else settings.name
    files = [folder.file(part) for part in FILES if folder.has(part)]
    options = settings.model_dump(exclude={"path", "metric", "transforms"})
    return cached(cache_dir, files, options, lambda: _read(name, folder, settings))


def read_new(path: Path, encoding: dict[str, Any]) -> NewGraphs:
    """A graph with a category that training did not have is a problem, not an error."""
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
    graphs, problems = _graphs(folder, numbers, encoding)
    rows = np.setdiff1d(np.arange(len(graphs)), np.array(list(problems), np.int64))
    identifiers = [str(graph + 1) for graph in range(len(graphs))]
    return NewGraphs(graphs.take(rows), rows, identifiers, problems)


def encoding_of(graphs: Graphs) -> dict[str, Any]:
    """The encoding under which a TU folder gives the feature columns of these graphs."""
    encoding: dict[str, Any] = {"format": "tu"}
    for of, columns in (("node", graphs.nodes.columns), ("edge", graphs.edges.columns)):
        encoding[f"{of}_labels"] = [list(range(size)) for size in columns.vocabulary]
        encoding[f"{of}_attributes"] = columns.num_values
    return encoding


@dataclass(frozen=True)
class Folder:
    path: Path
    name: str

    @classmethod
    def find(cls, path: Path, wanted: str = "tu") -> "Folder":
        """The set in `path`, or in its `raw` folder. Among several, `wanted` chooses."""
        files = sorted([*path.glob("[!.]*_A.txt"), *path.glob("raw/[!.]*_A.txt")])
        found = [cls(file.parent, file.name.removesuffix("_A.txt")) for file in files]
        if not found:
            raise UserError(f"{path} is not a TU folder: it holds no file called NAME_A.txt.")
        chosen = [folder for folder in found if plain(folder.name) == plain(wanted)] or found
        if len(chosen) > 1:
            names = ", ".join(folder.name for folder in chosen)
            raise UserError(f"{path} holds several sets ({names}). Give each a folder of its own.")
        return chosen[0]

    def file(self, part: str) -> Path:
        return self.path / f"{self.name}_{part}.txt"

    def has(self, part: str) -> bool:
        return self.file(part).is_file()

    def text(self, part: str) -> str:
        """A file with spaces between its cells. Beside semicolons, a comma marks decimals."""
        text = read_text(self.file(part))
        comma = "." if ";" in text else " "
        return text.translate(str.maketrans(',;"\u00a0−', f"{comma}   -"))

    def place(self, part: str, row: int) -> str:
        return f"{self.file(part)}, line {numbered_lines(self.text(part))[row][0]}"

    def cells(self, part: str) -> list[tuple[int, list[str]]]:
        """Each line's number and cells."""
        rows = [(number, line.split()) for number, line in numbered_lines(self.text(part))]
        usual = mode(len(cells) for _, cells in rows) if rows else 0
        for number, cells in rows:
            if len(cells) != usual:
                raise UserError(
                    f"{self.file(part)}, line {number}: {len(cells)} values where other lines have "
                    f"{usual}. TU files have no headers and no empty cells."
                )
        return rows

    def numbers(self, part: str) -> np.ndarray:
        """A file's rows: finite real numbers if they are attributes, and otherwise whole ones."""
        text, whole = self.text(part), not part.endswith("attributes")
        if not text.strip():
            rows = np.zeros((0, 2 if part == "A" else 1))
        else:
            try:
                rows = np.loadtxt(io.StringIO(text), ndmin=2, comments=None)
            except ValueError:  # slowly this time, to name the line
                rows = np.array([list(map(_number, cells)) for _, cells in self.cells(part)])
        wrong = ~(np.abs(rows) < (2**53 if whole else np.finfo(np.float32).max))
        if whole:
            wrong |= np.floor(rows) != rows
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise UserError(
                f"{self.place(part, row)}: {self.cells(part)[row][1][column]!r} is not a "
                f"{'whole' if whole else 'finite'} number."
            )
        return rows.astype(np.int64) if whole else rows

    def check_length(self, part: str, rows: int, expected: int, things: str) -> None:
        if rows != expected:
            source = self.file("A" if things == "edges" else "graph_indicator")
            raise UserError(
                f"{self.file(part)} has {rows} rows, but {source.name} has {expected} {things}. "
                "There must be one row for each."
            )


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _published(name: str, data_dir: Path) -> Folder:
    if name == "tu":
        raise UserError("dataset=tu needs dataset.path=FOLDER, or dataset.name=A_PUBLISHED_SET.")
    name = {plain(known): known for known in BENCHMARKS}.get(plain(name), name)
    folder = Folder(data_dir / "TU" / name / "raw", name)
    fetch(URL.format(name), folder.path, [folder.file(part).name for part in FILES[:2]])
    return folder


def _read(name: str, folder: Folder, settings: DatasetSettings) -> Dataset:
    used = [part for part in FEATURE_FILES if part == "node_labels" or getattr(settings, part)]
    numbers = {part: folder.numbers(part) for part in used if folder.has(part)}
    encoding: dict[str, Any] = {"format": "tu"}
    for of in ("node", "edge"):
        categories = numbers.get(f"{of}_labels", np.zeros((0, 0)))
        encoding[f"{of}_labels"] = [np.unique(column).tolist() for column in categories.T]
        encoding[f"{of}_attributes"] = numbers.get(f"{of}_attributes", np.zeros((0, 0))).shape[1]
    graphs, _ = _graphs(folder, numbers, encoding)
    if not len(graphs.neighbour):
        raise UserError(f"{folder.file('A')} holds no edges. Was the export cut short?")
    columns = _label_columns(folder, len(graphs), settings)
    return Dataset(name, graphs, *labels.table(columns, len(graphs)), encoding=encoding)


def _label_columns(folder: Folder, count: int, settings: DatasetSettings) -> list[labels.Labels]:
    """Graph labels are classes. Graph attributes are values, used if named or if they are all."""
    named = any(plain(name).startswith("attribute") for name in settings.targets)
    stem = "label" if folder.has("graph_labels") and not named else "attribute"
    part = f"graph_{stem}s"
    if not folder.has(part):
        return []
    rows = folder.cells(part)
    folder.check_length(part, len(rows), count, "graphs")
    lines, width = [number for number, _ in rows], len(rows[0][1])
    usual: Any = "classes" if stem == "label" else "values"
    kind = usual if settings.label_kind == "auto" else settings.label_kind
    names = [stem] if width == 1 else [f"{stem}_{index + 1}" for index in range(width)]
    return [
        labels.from_text(Column(folder.file(part), name, [row[i] for _, row in rows], lines), kind)
        for i, name in enumerate(names)
    ]


def _graphs(
    folder: Folder, numbers: dict[str, np.ndarray], encoding: dict[str, Any]
) -> tuple[Graphs, dict[int, str]]:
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
            problems = _unknown(folder, part, found, known, graph) | problems
        vocabulary = tuple(map(len, categories))
        features.append(Features.of(len(graph), codes, numbers.get(f"{of}_attributes"), vocabulary))
    order = np.argsort(node_graph, kind="stable")  # a graph's nodes need not be listed together
    edge_index = np.argsort(order)[ends.T]
    nodes, edges = features
    return Graphs.from_edges(
        np.bincount(node_graph), edge_index, nodes.take(order), edges
    ), problems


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
        raise UserError(f"{folder.file('A')} must hold two node numbers a line.")
    for row, end in np.argwhere((ends < 0) | (ends >= len(node_graph)))[:1]:
        raise UserError(
            f"{folder.place('A', row)}: there is no node {ends[row, end] + 1}. "
            f"{folder.file('graph_indicator').name} has the nodes 1 to {len(node_graph)}."
        )
    graphs = node_graph[ends] + 1
    for row in np.flatnonzero(graphs[:, 0] != graphs[:, 1])[:1]:
        raise UserError(
            f"{folder.place('A', row)}: this edge joins graph {graphs[row, 0]} to graph "
            f"{graphs[row, 1]}. Nodes are numbered from 1 through the whole set."
        )
    return ends
