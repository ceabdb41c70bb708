"""Positional encodings. They become real-valued features, so sharing stays exact."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn.bags.spectra import laplacian_spectra
from ngnn.bags.walks import closed_walks, random_walks
from ngnn.data.graphs import Graphs
from ngnn.files import cached_arrays
from ngnn.settings.model import Encoding

CACHE_VERSION = 1
LARGEST_CSE = 1e16
"""Larger values are clipped, since batch norm's sum of their squares would overflow."""


def encoded(
    graphs: Graphs, encodings: Sequence[Encoding], cache_dir: Path | None = None, threads: int = 1
) -> Graphs:
    """Return the graphs with each encoding's columns appended to the node or edge features."""
    features = {"nodes": graphs.nodes, "edges": graphs.edges}
    for each in encodings:
        name, of = f"{each.kind}{each.size}", "edges" if each.on_edges else "nodes"
        columns = cached(graphs, name, cache_dir, _columns, each, threads)
        earlier = features[of].values
        values = np.hstack([earlier, columns]) if earlier.shape[1] else columns
        features[of] = replace(features[of], values=values)
    return (
        replace(graphs, nodes=features["nodes"], edges=features["edges"]) if encodings else graphs
    )


def cached(
    graphs: Graphs,
    name: str,
    cache_dir: Path | None,
    compute: Callable[..., np.ndarray],
    *arguments: object,
) -> np.ndarray:
    """Return `compute(graphs, *arguments)`, cached on disk under the graphs' fingerprint and
    `name`."""
    if cache_dir is None:
        return compute(graphs, *arguments)
    folder = cache_dir / "encodings" / f"{graphs.fingerprint}-{name}-v{CACHE_VERSION}"
    return cached_arrays(folder, lambda: {"values": compute(graphs, *arguments)})["values"]


def _columns(graphs: Graphs, encoding: Encoding, threads: int) -> np.ndarray:
    if encoding.kind == "laplacian":
        return laplacian_spectra(graphs, encoding.size)[1].astype(np.float32)
    if encoding.kind == "cse":
        walks = closed_walks(graphs, encoding.size, threads)
        return np.fmin(walks, LARGEST_CSE, out=walks).astype(np.float32)
    return random_walks(graphs, encoding.size, encoding.on_edges, threads)
