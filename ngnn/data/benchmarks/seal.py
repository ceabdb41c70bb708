"""The eight link prediction networks of the SEAL paper (Zhang and Chen, 2018)."""

from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, github
from ngnn.data.dataset import Dataset
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

FOLDER = github("muhanzhang/SEAL", "ca1f019a15fb0c21796042165b4e6bee73981dd3", "Python/data")
FILES = {
    name.lower(): f"{name}.mat"
    for name in ("USAir", "NS", "PB", "Yeast", "Celegans", "Power", "Router", "Ecoli")
}


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    from scipy.io.matlab import MatReadError, loadmat

    if (file := FILES.get(settings.name)) is None:
        raise UserError(f"SEAL has no network {settings.name!r}. Use one of {', '.join(FILES)}.")
    (path,) = fetch(f"{FOLDER}/{file}", data_dir / "SEAL/raw", [file])
    try:
        matrix = loadmat(path)["net"]
    except (MatReadError, OSError, ValueError, LookupError) as error:
        raise bad_file(path, f"it is not one of SEAL's networks ({error!r})") from None
    graph = Graphs.from_edges(np.array(matrix.shape[:1]), np.array(matrix.nonzero()))
    return Dataset(settings.name, graph, np.empty((1, 0)), (), "rocauc")
