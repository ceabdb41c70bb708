"""EXP and CEXP: pairs of graphs that encode SAT formulas, of which exactly one is satisfiable."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, github
from ngnn.data.benchmarks.pickles import unpickled
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Target
from ngnn.data.graphs import Features
from ngnn.data.joining import join
from ngnn.data.tabular.labels import BINARY
from ngnn.data.tabular.text import numbered_lines, read_text
from ngnn.settings.data import DatasetSettings

URL = github("ralphabb/GNN-RNI", "43c69c06462d3a165ba2b532d76cbc045fc767d7", "Data/{}")


class Formula(NamedTuple):
    node_labels: np.ndarray
    edge_index: np.ndarray
    satisfiable: int


def load_exp(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    (path,) = fetch(URL.format("EXP/raw/GRAPHSAT.pkl"), data_dir / "EXP/raw", ["GRAPHSAT.pkl"])
    return cached(cache_dir, [path], "exp", lambda: _dataset("exp", path, _read_pickle))


def load_cexp(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    (path,) = fetch(URL.format("CEXP/GRAPHSAT.txt"), data_dir / "CEXP/raw", ["GRAPHSAT.txt"])
    return cached(cache_dir, [path], "cexp", lambda: _dataset("cexp", path, _read_text))


def _read_pickle(path: Path) -> list[Formula]:
    with unpickled(path) as records:
        return [
            Formula(data.x.numpy().ravel(), data.edge_index.numpy(), data.y.numpy().item())
            for data in records
        ]


def _read_text(path: Path) -> list[Formula]:
    """Parse CEXP's text format.

    The first line is the number of graphs. Each graph has a line `nodes label`, followed by a line
    `label degree neighbours...` for each node.
    """
    rows = ([int(word) for word in line.split()] for _, line in numbered_lines(read_text(path)))
    formulas: list[Formula] = []
    try:
        for _ in range(next(rows)[0]):
            size, satisfiable = next(rows)
            nodes = [next(rows) for _ in range(size)]
            edges = [(node, other) for node, row in enumerate(nodes) for other in row[2:]]
            edge_index = np.array(edges, np.int64).reshape(-1, 2).T
            formulas.append(Formula(np.array([row[0] for row in nodes]), edge_index, satisfiable))
    except (StopIteration, ValueError):
        raise bad_file(path, f"it is cut short or malformed at graph {len(formulas)}") from None
    return formulas


def _dataset(name: str, path: Path, read: Callable[[Path], list[Formula]]) -> Dataset:
    formulas = read(path)
    y = np.array([[formula.satisfiable] for formula in formulas], np.float64)
    if not len(y) or len(y) % 2 or np.any(y[::2] + y[1::2] != 1):
        raise bad_file(path, "graphs 2i and 2i + 1 must be a pair with opposite labels")
    codes = np.concatenate([formula.node_labels for formula in formulas]).astype(np.int64)
    graphs = join(
        [len(formula.node_labels) for formula in formulas],
        [formula.edge_index for formula in formulas],
        Features.of(len(codes), codes[:, None]),
    ).graphs()
    target = Target("satisfiable", BINARY)
    return Dataset(name, graphs, y, (target,), "accuracy", groups=np.arange(len(y)) // 2)
