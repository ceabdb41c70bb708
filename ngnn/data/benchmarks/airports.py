"""The three airport networks of struc2vec. An airport's class is its level of activity."""

from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, github
from ngnn.data.dataset import Dataset, Target
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

URL = github("leoribeiro/struc2vec", "77b4cc63e79a37b1496f340c7772d932038417ec", "graph/")
NETWORKS = ("brazil", "europe", "usa")


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if (name := settings.name) not in NETWORKS:
        raise UserError(f"dataset=airports takes dataset.name={', '.join(NETWORKS)}, not {name}.")
    folder = data_dir / "Airports" / name / "raw"
    flights, labels = (
        fetch(URL + file, folder, [file])[0]
        for file in (f"{name}-airports.edgelist", f"labels-{name}-airports.txt")
    )
    try:
        airports, levels = np.loadtxt(labels, np.int64, skiprows=1).T
        node = {airport: row for row, airport in enumerate(airports.tolist())}
        edges = [(node[v], node[w]) for v, w in np.loadtxt(flights, np.int64).tolist()]
    except (ValueError, KeyError) as error:
        raise bad_file(folder, f"it does not hold the airport data ({error!r})") from None
    classes, y = np.unique(levels, return_inverse=True)
    return Dataset(
        name,
        Graphs.from_edges(np.array([len(airports)]), np.array(edges).T),
        y[:, None].astype(np.float64),
        (Target("activity", tuple(map(str, classes))),),
        "accuracy",
        level="node",
        node_names=airports.astype(str),
    )
