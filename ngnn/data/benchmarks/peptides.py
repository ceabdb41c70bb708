"""Peptides-func, from the Long Range Graph Benchmark."""

import json
import zlib
from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, size_note
from ngnn.data.benchmarks.pickles import unpickled
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.encoding import SmilesEncoding
from ngnn.data.tabular.labels import BINARY
from ngnn.settings.data import DatasetSettings

TABLE, SPLIT = "peptide_multi_class_dataset.csv.gz", "splits_random_stratified_peptide.pickle"
TABLE_URL = f"https://www.dropbox.com/s/ol2v01usvaxbsr8/{TABLE}?dl=1"
SPLIT_URL = f"https://www.dropbox.com/s/j4zcnx2eipuo0xz/{SPLIT}?dl=1"
FUNCTIONS = (
    "antifungal", "cell_cell_communication", "anticancer", "drug_delivery", "antimicrobial",
    "antiviral", "antihypertensive", "antibacterial", "antiparasitic", "toxic",
)  # fmt: skip
NUM_GRAPHS = 15_535


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    folder = data_dir / "peptides-functional"
    files = fetch(TABLE_URL, folder / "raw", [TABLE]) + fetch(SPLIT_URL, folder, [SPLIT])
    return cached(cache_dir, files, "peptides_func", lambda: _read(*files))


def _read(table: Path, split: Path) -> Dataset:
    from ngnn.data.chem.molecules import from_smiles

    smiles, y = _rows(table)
    with unpickled(split) as stored:
        parts = [np.array(stored[part], np.int64) for part in ("train", "val", "test")]
        used = np.concatenate(parts)
        if len(np.unique(used)) < len(used) or used.min() < 0 or used.max() >= len(y):
            raise ValueError(f"it repeats a row, or names one that {table.name} lacks")
    parsed = from_smiles(smiles, cip=False)
    for row, problem in parsed.problems.items():
        raise bad_file(table, f"row {row + 2}: {problem}")
    return Dataset(
        "peptides_func",
        parsed.graphs,
        y,
        tuple(Target(name, BINARY) for name in FUNCTIONS),
        "ap",
        given_split=Split(*parts),
        note=size_note(len(y), NUM_GRAPHS),
        encoding=SmilesEncoding(smiles_column="smiles"),
    )


def _rows(path: Path) -> tuple[list[str], np.ndarray]:
    import pandas as pd

    try:
        frame = pd.read_csv(path, usecols=["smiles", "labels"], dtype=str, keep_default_na=False)
        y = np.array([json.loads(labels) for labels in frame["labels"]], np.float64)
        if y.shape[1:] != (len(FUNCTIONS),) or not np.isin(y, (0, 1)).all():
            raise ValueError("each row needs a list of ten labels, 0 or 1")
    except (OSError, EOFError, ValueError, TypeError, zlib.error) as error:
        raise bad_file(path, error) from None
    return frame["smiles"].tolist(), y
