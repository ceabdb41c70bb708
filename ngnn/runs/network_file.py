"""The network of a run on links, kept in its folder so that it predicts without its data."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ngnn.data.graphs import Columns, Features, Graphs
from ngnn.data.links.network import Network
from ngnn.errors import UserError
from ngnn.files import atomic
from ngnn.runs.folder import RunFolder

NETWORK_FILE = "network.npz"
APART = b"\xff"
"""A byte that UTF-8 never uses."""


def write(network: Network, folder: RunFolder) -> None:
    graphs, of_graphs = network.graphs, () if network.graph_names is None else network.graph_names
    with atomic(folder.path / NETWORK_FILE) as scratch, scratch.open("wb") as file:
        np.savez_compressed(
            file,
            node_ptr=graphs.node_ptr,
            edge_ptr=graphs.edge_ptr,
            neighbour=graphs.neighbour,
            node_codes=graphs.nodes.codes,
            node_values=graphs.nodes.values,
            edge_codes=graphs.edges.codes,
            edge_values=graphs.edges.values,
            names=_joined(network.names),
            graph_names=_joined(of_graphs),
        )


def read(folder: RunFolder) -> Network:
    path, manifest = folder.path / NETWORK_FILE, folder.manifest()

    def features(of: str, columns: Columns) -> Features:
        stored = file[f"{of}_codes"], file[f"{of}_values"]
        return Features(*stored, columns.vocabulary, columns.weight_column)

    try:
        with np.load(path, allow_pickle=False) as file:
            structure = file["node_ptr"], file["edge_ptr"], file["neighbour"]
            nodes, edges = manifest.summary.nodes, manifest.summary.edges
            graphs = Graphs(*structure, features("node", nodes), features("edge", edges))
            names, of_graphs = _split(file["names"]), _split(file.get("graph_names", _joined(())))
        network = Network.of(manifest.job.dataset.name, graphs, names, of_graphs or None)
    except (FileNotFoundError, BadZipFile, EOFError, LookupError, ValueError, zlib.error):
        raise _lost(path) from None
    # The kernels check no bounds.
    inside = graphs.neighbour.min() >= 0 and graphs.neighbour.max() < len(graphs.degree)
    whole = (
        graphs.degree.min() >= 0 and graphs.edge_ptr[0] == 0 and len(names) == len(graphs.degree)
    )
    if not (inside and whole and network.fingerprint == manifest.job.dataset.fingerprint):
        raise _lost(path)
    return network


def _joined(names: Iterable[str]) -> np.ndarray:
    return np.frombuffer(APART.join(name.encode() for name in names), np.uint8)


def _split(joined: np.ndarray) -> list[str]:
    return [name.decode() for name in joined.tobytes().split(APART) if name]


def _lost(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Repeat the run's training command.")
