"""Stores a link prediction run's network in its folder, so that it predicts without its data."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ngnn.data.dataset import ListedPairs, Split
from ngnn.data.encoding import LinkEncoding
from ngnn.data.graphs import Graphs
from ngnn.data.links.network import Network
from ngnn.errors import UserError
from ngnn.files import atomic
from ngnn.runs.folder import RunFolder

NETWORK_FILE = "network.npz"
SEPARATOR = b"\xff"
"""Separates names. UTF-8 never uses this byte."""
PARTS = "train", "valid", "test"


def write(network: Network, folder: RunFolder) -> None:
    graph_names = () if network.graph_names is None else network.graph_names
    arrays: dict[str, Any] = network.graphs.to_arrays()
    arrays |= {"names": _joined(network.names), "graph_names": _joined(graph_names)}
    if network.side is not None:
        arrays["side"] = network.side
    if listed := network.listed_pairs:
        arrays |= {"listed_ends": listed.ends, "listed_linked": listed.linked}
        arrays |= vars(listed.split) if listed.split else {}
    with atomic(folder.path / NETWORK_FILE) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read(folder: RunFolder) -> Network:
    path, manifest = folder.path / NETWORK_FILE, folder.manifest()
    assert isinstance(manifest.encoding, LinkEncoding)
    try:
        with np.load(path, allow_pickle=False) as file:
            graphs = Graphs.from_arrays(file, manifest.summary.nodes, manifest.summary.edges)
            names, of_graphs = _split(file["names"]), _split(file.get("graph_names", _joined(())))
            side, listed = file.get("side"), _listed_pairs(file)
        name = manifest.job.dataset.name
        network = Network.of(name, graphs, names, of_graphs or None, side, listed)
        network = replace(network, encoding=manifest.encoding)
    except (FileNotFoundError, BadZipFile, EOFError, LookupError, ValueError, zlib.error):
        raise _damaged(path) from None
    # The kernels do not check bounds, so a damaged file must not reach them.
    inside = graphs.neighbour.min() >= 0 and graphs.neighbour.max() < len(graphs.degree)
    whole = (
        graphs.degree.min() >= 0 and graphs.edge_ptr[0] == 0 and len(names) == len(graphs.degree)
    )
    if not (inside and whole and network.fingerprint == manifest.job.dataset.fingerprint):
        raise _damaged(path)
    return network


def _listed_pairs(file: Mapping[str, np.ndarray]) -> ListedPairs | None:
    if "listed_ends" not in file:
        return None
    split = Split(*(file[part] for part in PARTS)) if PARTS[0] in file else None
    return ListedPairs(file["listed_ends"], file["listed_linked"], split)


def _joined(names: Iterable[str]) -> np.ndarray:
    return np.frombuffer(SEPARATOR.join(name.encode() for name in names), np.uint8)


def _split(joined: np.ndarray) -> list[str]:
    return [name.decode() for name in joined.tobytes().split(SEPARATOR) if name]


def _damaged(path: Path) -> UserError:
    return UserError(
        f"{path} is missing or damaged. Repeat the run's training command to restore it."
    )
