"""OGB's molecule data sets, read directly from their CSV files.

OGB's own loader is avoided because it may prompt on the terminal and delete files.
"""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, size_note
from ngnn.data.benchmarks.ogb_library import ATOM_VOCABULARY, BOND_VOCABULARY
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.encoding import SmilesEncoding
from ngnn.data.graphs import Features, Graphs
from ngnn.data.joining import global_edge_index
from ngnn.data.tabular.labels import BINARY
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, Metric


class Published(NamedTuple):
    archive: str
    metric: Metric
    num_graphs: int | None


URL = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/{}.zip"
SETS = {
    "molbace": Published("bace", "rocauc", 1_513),
    "molbbbp": Published("bbbp", "rocauc", 2_039),
    "molchembl": Published("chembl", "rocauc", None),
    "molclintox": Published("clintox", "rocauc", 1_477),
    "molesol": Published("esol", "rmse", 1_128),
    "molfreesolv": Published("freesolv", "rmse", 642),
    "molhiv": Published("hiv", "rocauc", 41_127),
    "mollipo": Published("lipophilicity", "rmse", 4_200),
    "molmuv": Published("muv", "ap", 93_087),
    "molpcba": Published("pcba", "ap", 437_929),
    "molsider": Published("sider", "rocauc", 1_427),
    "moltox21": Published("tox21", "rocauc", 7_831),
    "moltoxcast": Published("toxcast", "rocauc", 8_576),
}
RAW = ("edge", "edge-feat", "node-feat", "num-node-list", "num-edge-list", "graph-label")
PARTS = ("train", "valid", "test")
FILES = {name: f"raw/{name}.csv.gz" for name in RAW}
FILES |= {part: f"split/scaffold/{part}.csv.gz" for part in PARTS}
SMILES_FILE = "mapping/mol.csv.gz"


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    name = settings.name.lower().replace("_", "-").removeprefix("ogbg-")
    if name not in SETS:
        raise UserError(f"Set dataset.name to one of OGB's molecule sets: {', '.join(SETS)}.")
    folder = data_dir / "OGB" / f"ogbg_{name}"
    files = fetch(URL.format(SETS[name].archive), folder, list(FILES.values()))
    files += folder.glob(SMILES_FILE)
    return cached(cache_dir, files, name, lambda: _read(name, folder))


def smiles_table(name: str, data_dir: Path) -> Path | None:
    """Fetch MoleculeNet's table for a set such as `esol` from OGB's archive, if it has one."""
    if not (published := SETS.get(f"mol{name}")):
        return None
    folder = data_dir / "OGB" / f"ogbg_mol{name}"
    return fetch(URL.format(published.archive), folder, [SMILES_FILE])[0]


def _read(name: str, folder: Path) -> Dataset:
    published, graphs = SETS[name], _graphs(folder)
    y = _rows(folder, "graph-label", np.float64, len(graphs))
    classes = () if published.metric == "rmse" else BINARY
    parts = [_rows(folder, part, np.int64).ravel() for part in PARTS]
    used = np.concatenate(parts)
    if len(np.unique(used)) < len(used) or used.min() < 0 or used.max() >= len(graphs):
        raise bad_file(folder / "split/scaffold", "it repeats a graph or names a missing one")
    return Dataset(
        name,
        graphs,
        y,
        tuple(Target(task, classes) for task in _task_names(folder, y.shape[1])),
        published.metric,
        given_split=Split(*parts),
        note=size_note(len(graphs), published.num_graphs),
        encoding=SmilesEncoding(smiles_column="smiles"),
    )


def _graphs(folder: Path) -> Graphs:
    num_nodes = _rows(folder, "num-node-list", np.int64).ravel()
    num_edges = _rows(folder, "num-edge-list", np.int64, len(num_nodes)).ravel()
    return Graphs.from_edges(
        num_nodes,
        global_edge_index(num_nodes, num_edges, _rows(folder, "edge", np.int32, num_edges.sum()).T),
        _features(folder, "node-feat", num_nodes.sum(), ATOM_VOCABULARY),
        _features(folder, "edge-feat", num_edges.sum(), BOND_VOCABULARY),
    )


def _features(folder: Path, name: str, count: int, vocabulary: tuple[int, ...]) -> Features:
    codes = _rows(folder, name, np.int16, count)
    if codes.shape[1] != len(vocabulary) or codes.min() < 0 or any(codes.max(axis=0) >= vocabulary):
        raise bad_file(folder / FILES[name], f"its columns must have {vocabulary} categories")
    return Features.of(count, codes, vocabulary=vocabulary)


def _rows(folder: Path, name: str, dtype: type, count: int | None = None) -> np.ndarray:
    path = folder / FILES[name]
    # In a single column of labels, a blank line is a missing label.
    frame = _read_csv(path, header=None, dtype=dtype, skip_blank_lines=name != "graph-label")
    if count is not None and len(frame) != count:
        raise bad_file(path, f"it has {len(frame)} rows, but the files beside it need {count}")
    return np.ascontiguousarray(frame.to_numpy())


def _task_names(folder: Path, count: int) -> list[str]:
    mapping = folder / SMILES_FILE
    header = list(_read_csv(mapping, nrows=0)) if mapping.is_file() else []
    names = [name for name in header if name not in ("smiles", "mol_id")]
    return names if len(names) == count else [f"task_{number}" for number in range(count)]


def _read_csv(path: Path, **options: Any) -> Any:
    import pandas as pd

    try:
        return pd.read_csv(path, **options)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise bad_file(path, error) from None
