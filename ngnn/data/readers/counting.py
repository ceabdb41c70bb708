"""Random graphs with the counts of small substructures."""

from pathlib import Path

import numpy as np

from ngnn.config.data import DatasetSettings
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.joining import join
from ngnn.errors import UserError

TARGETS = ("triangle", "tailed_triangle", "star", "4-cycle", "custom")


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    path = data_dir / "subgraphcount/raw/randomgraph.mat"
    if not path.is_file():
        raise UserError(
            "dataset=counting has no download. Take randomgraph.mat, the substructure counting "
            f"data of Balcilar et al. (2021) that GNN-AK and SUN use, and save it as {path}."
        )
    return cached(cache_dir, [path], "counting", lambda: _read(path))


def _read(path: Path) -> Dataset:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        content = loadmat(path)
        matrices, counts = content["A"].ravel(), content["F"].astype(np.float64)
        parts = [
            content[f"{part}_idx"].ravel().astype(np.int64) for part in ("train", "val", "test")
        ]
    except (MatReadError, OSError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not the counting data ({error!r}). Replace it.") from None
    return Dataset(
        "counting",
        join([len(matrix) for matrix in matrices], [np.argwhere(matrix).T for matrix in matrices]),
        counts / counts.std(axis=0, ddof=1),  # over the whole set and not centred, as published
        tuple(Target(name) for name in TARGETS),
        "mae",
        given_split=Split(*parts),
    )
