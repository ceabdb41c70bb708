"""The network of a run on links, kept in its folder so that it predicts without its data."""

import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ngnn.data.graphs import Columns, Features, Graphs
from ngnn.data.links.network import Network
from ngnn.errors import UserError
from ngnn.files import atomic
from ngnn.runs.folder import RunFolder

NETWORK_FILE = "network.npz"


def write(network: Network, folder: RunFolder) -> None:
    graphs, names = network.graphs, [name.encode() for name in network.names]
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
            names=np.frombuffer(b"\xff".join(names), np.uint8),  # a byte that UTF-8 never uses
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
            names = [name.decode() for name in file["names"].tobytes().split(b"\xff")]
        network = Network.of(manifest.job.dataset.name, graphs, names)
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


def _lost(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Repeat the run's training command.")
