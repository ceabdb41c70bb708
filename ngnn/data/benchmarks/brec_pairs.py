"""BREC: 400 pairs of graphs that are hard to tell apart. Pair i is graphs 2i and 2i + 1."""

from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, github
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset
from ngnn.data.formats import graph6
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column
from ngnn.settings.data import DatasetSettings

URL = github("GraphPKU/BREC", "966b5ed5c27bf6372ea081f90ef8c8b2a3342ebc", "customize/Data/raw/{}")
FILES = ("basic.npy", "regular.npy", "str.npy", "extension.npy", "cfi.npy", "4vtx.npy", "dr.npy")
CATEGORIES = {
    "basic": range(60),
    "regular": range(60, 110),
    "strongly_regular": range(110, 160),
    "extension": range(160, 260),
    "cfi": range(260, 360),
    "4_vertex_condition": range(360, 380),
    "distance_regular": range(380, 400),
}
"""The indices of the pairs in each category, in the order of `FILES`."""


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    paths = [fetch(URL.format(name), data_dir / "BREC/raw", [name])[0] for name in FILES]
    return cached(cache_dir, paths, "brec", lambda: _read(paths))


def _read(paths: list[Path]) -> Dataset:
    codes: list[str] = []
    for path, pairs in zip(paths, CATEGORIES.values(), strict=True):
        try:
            codes += np.load(path, allow_pickle=False).astype(str).reshape(2 * len(pairs)).tolist()
        except (ValueError, EOFError):
            raise bad_file(path, f"it is not an array of {2 * len(pairs)} graph6 strings") from None
    numbers = np.arange(len(codes))
    graphs = graph6.decode_all(Column(paths[0].parent, "graph", codes, (numbers + 1).tolist()))
    return Dataset("brec", graphs, *labels.table([], len(graphs)), groups=numbers // 2)
