"""Read a data set once, and map it from disk afterwards."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ngnn.data.dataset import Dataset, ListedPairs, Split, Target
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError
from ngnn.files import cached_arrays, checksum

VERSION = 6
"""Raise it when a reader's output changes."""
_TEXTS = "smiles", "node_names", "graph_names"


def folder_for(cache_dir: Path, files: Sequence[Path], options: object) -> Path:
    """A folder named for the files' contents and for whatever else decides the result."""
    digest = hashlib.sha256(repr((VERSION, options)).encode())
    for path in files:
        try:
            digest.update(f"{path.name}{checksum(path)}".encode(errors="surrogateescape"))
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    return cache_dir / "datasets" / digest.hexdigest()[:32]


def cached(
    cache_dir: Path, files: Sequence[Path], options: object, read: Callable[[], Dataset]
) -> Dataset:
    """The result of `read`, which must depend only on `files` and `options`."""
    return _unpack(cached_arrays(folder_for(cache_dir, files, options), lambda: _pack(read())))


def _pack(dataset: Dataset) -> dict[str, np.ndarray]:
    graphs = dataset.graphs
    about = {
        "name": dataset.name,
        "metric": dataset.metric,
        "note": dataset.note,
        "encoding": dataset.encoding,
        "skipped": dataset.skipped,
        "remarks": dataset.remarks,
        # An array of strings would give each the room of the longest.
        **{key: text.tolist() for key in _TEXTS if (text := getattr(dataset, key)) is not None},
        "level": dataset.level,
        "targets": [(target.name, target.classes, target.unit) for target in dataset.targets],
        "node_vocabulary": graphs.nodes.vocabulary,
        "edge_vocabulary": graphs.edges.vocabulary,
    }
    arrays = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "node_ptr": graphs.node_ptr,
        "edge_ptr": graphs.edge_ptr,
        "neighbour": graphs.neighbour,
        "node_codes": graphs.nodes.codes,
        "node_values": graphs.nodes.values,
        "edge_codes": graphs.edges.codes,
        "edge_values": graphs.edges.values,
        "y": dataset.y,
        "bounds": dataset.bounds,
        "rows": dataset.rows,
        "packed_table": dataset.packed_table,
        "groups": dataset.groups,
        "same_molecule": dataset.same_molecule,
        "side": dataset.side,
        **(asdict(dataset.given_split) if dataset.given_split else {}),
    }
    if pairs := dataset.listed_pairs:
        arrays |= {"pair_ends": pairs.ends, "pair_linked": pairs.linked}
        for part, ids in vars(pairs.split).items() if pairs.split else ():
            arrays[f"pair_{part}"] = ids
    return {name: array for name, array in arrays.items() if array is not None}


def _unpack(arrays: dict[str, np.ndarray]) -> Dataset:
    about = json.loads(arrays["about"].tobytes())
    nodes, edges = (
        Features(arrays[f"{of}_codes"], arrays[f"{of}_values"], tuple(about[f"{of}_vocabulary"]))
        for of in ("node", "edge")
    )
    pairs = None
    if "pair_ends" in arrays:
        pairs = ListedPairs(arrays["pair_ends"], arrays["pair_linked"], _split(arrays, "pair_"))
    return Dataset(
        about["name"],
        Graphs(arrays["node_ptr"], arrays["edge_ptr"], arrays["neighbour"], nodes, edges),
        arrays["y"],
        tuple(Target(name, tuple(classes), unit) for name, classes, unit in about["targets"]),
        about["metric"],
        bounds=arrays.get("bounds"),
        rows=arrays.get("rows"),
        packed_table=arrays.get("packed_table"),
        given_split=_split(arrays),
        side=arrays.get("side"),
        listed_pairs=pairs,
        groups=arrays.get("groups"),
        note=about["note"],
        encoding=about["encoding"],
        level=about.get("level", "graph"),
        **{key: np.array(about[key], object) for key in _TEXTS if about.get(key) is not None},
        same_molecule=arrays.get("same_molecule"),
        skipped=tuple(about["skipped"]),
        remarks=tuple(about["remarks"]),
    )


def _split(arrays: dict[str, np.ndarray], prefix: str = "") -> Split | None:
    names = [prefix + part for part in ("train", "valid", "test")]
    return Split(*(arrays[name] for name in names)) if names[0] in arrays else None
