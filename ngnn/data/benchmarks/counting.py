"""The substructure counting benchmark: random graphs, labelled with counts of small patterns."""

from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, github
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.joining import join
from ngnn.settings.data import DatasetSettings

URL = github(
    "balcilar/gnn-matlang",
    "0d90cb17056c1599bbd627f9c6cd994b160feadd",
    "dataset/subgraphcount/raw/randomgraph.mat",
)
TARGETS = ("triangle", "tailed_triangle", "star", "4-cycle", "custom")


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    (path,) = fetch(URL, data_dir / "subgraphcount/raw", ["randomgraph.mat"])
    return cached(cache_dir, [path], ("counting", TARGETS), lambda: _read(path))


def _read(path: Path) -> Dataset:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        content = loadmat(path)
        matrices = content["A"].ravel()
        # The memory order affects rounding in `std` below, and so the data's fingerprint.
        counts = np.array([_counts(matrix) for matrix in matrices], order="F")
        parts = [
            content[f"{part}_idx"].ravel().astype(np.int64) for part in ("train", "val", "test")
        ]
    except (MatReadError, OSError, ValueError, LookupError) as error:
        raise bad_file(path, f"it does not hold the counting data ({error!r})") from None
    return Dataset(
        "counting",
        join(list(map(len, matrices)), [np.argwhere(matrix).T for matrix in matrices]).graphs(),
        counts / counts.std(axis=0, ddof=1),  # over the whole set and not centred, as published
        tuple(Target(name) for name in TARGETS),
        "mae",
        given_split=Split(*parts),
    )


def _counts(adjacency: np.ndarray) -> list[float]:
    """Compute a graph's `TARGETS` as the papers' loaders do. They all ignore the file's `F`."""
    a = adjacency.astype(np.float64)  # powers of a matrix of bytes would overflow
    a2, degree = a @ a, a.sum(axis=0)
    triangles_at = np.diag(a2 @ a) / 2
    return [
        triangles_at.sum() / 3,
        triangles_at @ (degree - 2),
        (degree * (degree - 1) * (degree - 2)).sum() / 6,
        (np.trace(a2 @ a2) + np.trace(a2) - 2 * a2.sum()) / 8,
        (a @ np.diag(np.exp(-a2.sum(axis=1))) @ a).sum(),
    ]
