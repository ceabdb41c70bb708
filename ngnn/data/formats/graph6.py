"""Reads files in the graph6 format: a user's own, and the benchmarks SR25 and graph8c."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import fetch, github
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, NewGraphs, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.data.joining import join, relabelled
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, lines_as_rows, list_first, read_text
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

SR25_URL = github(
    "twitter-research/cwn",
    "c4ddd24e251929f934f8a2467da98fdba376864d",
    "datasets/SR_graphs/raw/sr251256.g6",
)
GRAPH8C_URL = github(
    "balcilar/gnn-matlang",
    "0d90cb17056c1599bbd627f9c6cd994b160feadd",
    "dataset/graph8c/raw/graph8c.g6",
)
# A graph, then perhaps a label. None of the separators is a graph6 character.
LINE = re.compile(r"^(?:>>graph6<<)?([^\s,;]*)\s*([,;]?)\s*(.*?)[\s,;]*$")


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if settings.path is None:
        raise UserError("dataset=graph6 needs dataset.path=FILE.g6.")
    name = settings.path.stem if settings.name == "graph6" else settings.name
    return _load(name, settings.path, settings, cache_dir)


def load_graph8c(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    (path,) = fetch(GRAPH8C_URL, data_dir / "graph8c/raw", ["graph8c.g6"])
    return _load("graph8c", path, settings, cache_dir)


def load_sr25(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    """Load SR25, in which each graph is a class. Each part of the split permutes the nodes anew."""
    (path,) = fetch(SR25_URL, data_dir / "SR25/raw", ["sr251256.g6"])
    graphs = _load("sr25", path, settings, cache_dir).graphs
    original = np.tile(np.arange(len(graphs)), 3)
    return Dataset(
        "sr25",
        relabelled(graphs.take(original), np.random.RandomState(0)),
        original[:, None].astype(np.float64),
        (Target("graph", tuple(map(str, range(len(graphs))))),),
        "accuracy",
        given_split=Split(*np.split(np.arange(len(original)), 3)),
    )


def read_new(path: Path) -> NewGraphs:
    codes, words = _columns(path, every_row=True)
    return replace(decode(codes), other_columns=[words] if any(words.cells) else [])


def decode(column: Column) -> NewGraphs:
    """Decode a column of graph6 strings. An invalid one is recorded as a problem."""
    import networkx as nx

    sizes, edges, rows, problems = [], [], [], {}
    for row, code in enumerate(column.cells):
        try:
            if not code:
                raise ValueError("it is empty")
            if not re.fullmatch("[?-~]+", code):
                raise ValueError("only the characters ? to ~ may occur; convert sparse6 first")
            graph = nx.from_graph6_bytes(code.encode())
            if not graph:
                raise ValueError("it has no nodes")
        except (ValueError, IndexError, nx.NetworkXError) as error:
            problems[row] = f"{column.place(row)}: {code[:40]!r} is not a graph6 graph: {error}"
            continue
        rows.append(row)
        sizes.append(len(graph))
        edges.append(np.array(graph.edges, np.int64).reshape(-1, 2).T)
    return NewGraphs(join(sizes, edges).graphs(), np.array(rows, np.int64), column.cells, problems)


def decode_all(column: Column) -> Graphs:
    new = decode(column)
    if new.problems:
        raise UserError(f"Correct or remove these lines:\n{list_first(new.problems.values())}")
    return new.graphs


def _columns(path: Path, every_row: bool = False) -> tuple[Column, Column]:
    """Return a file's column of graph6 strings and its column of labels."""
    text = read_text(path).replace('"', "")
    rows = [(number, LINE.findall(line)[0]) for number, line in lines_as_rows(text)]
    rows = [(number, cells) for number, cells in rows if every_row or cells[0] or cells[2]]
    if not any(cells[0] or cells[2] for _, cells in rows):
        raise UserError(f"{path} is empty.")
    lines = [number for number, _ in rows]
    codes, separators, words = map(list, zip(*(cells for _, cells in rows), strict=True))
    return Column(path, "graph", codes, lines), Column(path, "label", words, lines, max(separators))


def _load(name: str, path: Path, settings: DatasetSettings, cache_dir: Path) -> Dataset:
    def read() -> Dataset:
        codes, words = _columns(path)
        graphs = decode_all(codes)
        columns = [labels.from_text(words, settings)] if any(words.cells) else []
        return Dataset(name, graphs, *labels.table(columns, len(graphs)))

    options = (name, settings.label_kind, settings.missing, settings.bounds, settings.decimal)
    return cached(cache_dir, [path], options, read)
