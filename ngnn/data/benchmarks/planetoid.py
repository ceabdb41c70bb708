"""The citation networks Cora and CiteSeer, with the public split of Yang et al. (2016)."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn import ragged
from ngnn.data.benchmarks.download import bad_file, fetch, github
from ngnn.data.benchmarks.pickles import unpickled
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

URL = github("kimiyoung/planetoid", "af6abf468a772cc055bec88c52e4d6f51b7c37e3", "data/")
FOLDERS = {"cora": "Cora", "citeseer": "CiteSeer"}
PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
VALIDATION_NODES = 500


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if (name := settings.name) not in FOLDERS:
        raise UserError(f"There is no citation network {name}; use dataset=cora or citeseer.")
    folder, files = data_dir / "Planetoid" / FOLDERS[name] / "raw", {}
    for part in PARTS:
        (files[part],) = fetch(f"{URL}ind.{name}.{part}", folder, [f"ind.{name}.{part}"])
    dataset = cached(cache_dir, list(files.values()), "planetoid", lambda: _read(name, files))
    return replace(dataset, level="node")


def _read(name: str, files: dict[str, Path]) -> Dataset:
    words = np.vstack([_words(files["allx"]), _words(files["tx"])])
    train, *labels = (_classes(files[part]) for part in ("y", "ally", "ty"))
    with unpickled(files["graph"]) as lists:
        edges = np.array([(v, w) for v in lists for w in lists[v]], np.int64).T
    try:
        test = np.loadtxt(files["test.index"], np.int64)
        # Some of CiteSeer's nodes have neither words nor a class.
        listed, count = np.concatenate([np.arange(len(labels[0])), test]), edges.max() + 1
        x, y = np.zeros((count, words.shape[1]), np.float32), np.full((count, 1), np.nan)
        x[listed], y[listed, 0] = words, np.concatenate(labels)
    except (ValueError, IndexError):
        raise bad_file(files["test.index"], "it does not match the files beside it") from None
    valid = len(train) + np.arange(VALIDATION_NODES)
    return Dataset(
        name,
        Graphs.from_edges(np.array([count]), edges, Features.of(count, values=x)),
        y,
        (Target("topic", tuple(map(str, range(int(np.nanmax(y)) + 1)))),),
        "accuracy",
        given_split=Split(np.arange(len(train)), valid, np.sort(test)),
    )


def _words(path: Path) -> np.ndarray:
    with unpickled(path) as matrix:
        words = np.zeros(matrix._shape, np.float32)
        words[ragged.owners(np.asarray(matrix.indptr)), np.asarray(matrix.indices)] = 1
        return words


def _classes(path: Path) -> np.ndarray:
    with unpickled(path) as one_hot:
        return np.asarray(one_hot).argmax(axis=1)
