"""The network of a run on links, kept in its folder so that it predicts without its data."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ngnn.data.dataset import ListedPairs, Split
from ngnn.data.graphs import Columns, Features, Graphs
from ngnn.data.links.network import Network
from ngnn.errors import UserError
from ngnn.files import atomic
from ngnn.runs.folder import RunFolder

NETWORK_FILE = "network.npz"
APART = b"\xff"
"""A byte that UTF-8 never uses."""
PARTS = "train", "valid", "test"


def write(network: Network, folder: RunFolder) -> None:
    graphs, of_graphs = network.graphs, () if network.graph_names is None else network.graph_names
    optional: dict[str, Any] = {} if network.side is None else {"side": network.side}
    if listed := network.listed_pairs:
        optional |= {"listed_ends": listed.ends, "listed_linked": listed.linked}
        optional |= vars(listed.split) if listed.split else {}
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
            **optional,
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
            side, listed = file.get("side"), _listed_pairs(file)
        name = manifest.job.dataset.name
        network = Network.of(name, graphs, names, of_graphs or None, side, listed)
        network = replace(network, encoding=manifest.encoding)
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


def _listed_pairs(file: Mapping[str, np.ndarray]) -> ListedPairs | None:
    if "listed_ends" not in file:
        return None
    split = Split(*(file[part] for part in PARTS)) if PARTS[0] in file else None
    return ListedPairs(file["listed_ends"], file["listed_linked"], split)


def _joined(names: Iterable[str]) -> np.ndarray:
    return np.frombuffer(APART.join(name.encode() for name in names), np.uint8)


def _split(joined: np.ndarray) -> list[str]:
    return [name.decode() for name in joined.tobytes().split(APART) if name]


def _lost(path: Path) -> UserError:
    return UserError(f"{path} is missing or damaged. Repeat the run's training command.")
