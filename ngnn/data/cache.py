"""Caches a data set as arrays on disk, which later runs memory-map."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ngnn.data.dataset import Dataset, ListedPairs, Split, Target
from ngnn.data.encoding import FeatureEncoding
from ngnn.data.graphs import Columns, Graphs
from ngnn.errors import UserError
from ngnn.files import cached_arrays, checksum

VERSION = 6
"""Raise it when a reader's output changes, so that old entries are not used."""
_SCALARS = "name", "metric", "note", "level"
_TEXTS = "smiles", "node_names", "graph_names"
_ARRAYS = "y", "bounds", "rows", "packed_table", "groups", "same_molecule", "side"


def folder_for(cache_dir: Path, files: Sequence[Path], options: object) -> Path:
    """Return the cache folder for a result that depends on the files' contents and `options`."""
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
    """Return the cached result of `read`, which must depend only on `files` and `options`."""
    return _unpack(cached_arrays(folder_for(cache_dir, files, options), lambda: _pack(read())))


def _pack(dataset: Dataset) -> dict[str, np.ndarray]:
    graphs = dataset.graphs
    about = {
        **{key: getattr(dataset, key) for key in _SCALARS},
        "encoding": dataset.encoding.model_dump() if dataset.encoding else {},
        "skipped": dataset.skipped,
        "remarks": dataset.remarks,
        # An array of strings would pad each one to the length of the longest.
        **{key: text.tolist() for key in _TEXTS if (text := getattr(dataset, key)) is not None},
        "targets": [(target.name, target.classes, target.unit) for target in dataset.targets],
        "node_vocabulary": graphs.nodes.vocabulary,
        "edge_vocabulary": graphs.edges.vocabulary,
    }
    arrays = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        **graphs.to_arrays(),
        **{key: getattr(dataset, key) for key in _ARRAYS},
        **(asdict(dataset.given_split) if dataset.given_split else {}),
    }
    if pairs := dataset.listed_pairs:
        arrays |= {"pair_ends": pairs.ends, "pair_linked": pairs.linked}
        for part, ids in vars(pairs.split).items() if pairs.split else ():
            arrays[f"pair_{part}"] = ids
    return {name: array for name, array in arrays.items() if array is not None}


def _unpack(arrays: dict[str, np.ndarray]) -> Dataset:
    about = json.loads(arrays["about"].tobytes())
    nodes, edges = (Columns(tuple(about[f"{of}_vocabulary"])) for of in ("node", "edge"))
    pairs = None
    if "pair_ends" in arrays:
        pairs = ListedPairs(arrays["pair_ends"], arrays["pair_linked"], _split(arrays, "pair_"))
    fields = {key: about[key] for key in _SCALARS}
    fields |= {key: arrays[key] for key in _ARRAYS if key in arrays}
    fields |= {key: np.array(about[key], object) for key in _TEXTS if key in about}
    return Dataset(
        graphs=Graphs.from_arrays(arrays, nodes, edges),
        targets=tuple(Target(name, tuple(names), unit) for name, names, unit in about["targets"]),
        given_split=_split(arrays),
        listed_pairs=pairs,
        encoding=TypeAdapter(FeatureEncoding | None).validate_python(about["encoding"] or None),
        skipped=tuple(about["skipped"]),
        remarks=tuple(about["remarks"]),
        **fields,
    )


def _split(arrays: dict[str, np.ndarray], prefix: str = "") -> Split | None:
    names = [prefix + part for part in ("train", "valid", "test")]
    return Split(*(arrays[name] for name in names)) if names[0] in arrays else None
