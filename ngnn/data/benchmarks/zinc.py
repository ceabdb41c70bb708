"""ZINC-12k: the subset and split of Dwivedi et al."""

from pathlib import Path

import numpy as np

from ngnn.data.benchmarks.download import bad_file, fetch, github, size_note
from ngnn.data.benchmarks.pickles import unpickled
from ngnn.data.cache import cached
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.graphs import Features
from ngnn.data.joining import join
from ngnn.data.tabular.text import read_text
from ngnn.settings.data import DatasetSettings

URL = "https://www.dropbox.com/s/feo9qle74kg48gy/molecules.zip?dl=1"
INDEX_URL = github(
    "graphdeeplearning/benchmarking-gnns",
    "b6c407712fa576e9699555e1e035d1e327ccae6c",
    "data/molecules/{}.index",
)
PARTS = ("train", "val", "test")
BOND_TYPES = 4  # numbered from 1; the papers' parameter counts include the unused row 0


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    folder = data_dir / "ZINC/raw"
    pickles = fetch(URL, folder, [f"{part}.pickle" for part in PARTS])
    indices = [fetch(INDEX_URL.format(part), folder, [f"{part}.index"])[0] for part in PARTS]
    return cached(cache_dir, pickles + indices, "zinc", lambda: _read(pickles, indices))


def _read(pickles: list[Path], indices: list[Path]) -> Dataset:
    atoms, bonds, edges, y, ends = [], [], [], [], []
    for path, index in zip(pickles, indices, strict=True):
        chosen = _read_index(index)
        with unpickled(path) as molecules:
            if max(chosen) >= len(molecules):
                raise ValueError(f"it has {len(molecules)} molecules, too few for {index.name}")
            for molecule in (molecules[number] for number in chosen):
                bond_type = molecule["bond_type"].numpy()
                atoms.append(molecule["atom_type"].numpy().reshape(-1, 1))
                bonds.append(bond_type[bond_type != 0][:, None])
                edges.append(np.argwhere(bond_type).T)
                y.append([molecule["logP_SA_cycle_normalized"].numpy().item()])
        ends.append(len(y))
    atom_codes, bond_codes = np.vstack(atoms), np.vstack(bonds)
    graphs = join(
        [len(molecule) for molecule in atoms],
        edges,
        Features.of(len(atom_codes), atom_codes),
        Features.of(len(bond_codes), bond_codes, vocabulary=(BOND_TYPES,)),
    ).graphs()
    split = Split(*np.split(np.arange(len(y)), ends[:2]))
    note = size_note(len(y), 12_000)
    targets = (Target("logp"),)
    return Dataset("zinc", graphs, np.array(y), targets, "mae", given_split=split, note=note)


def _read_index(path: Path) -> list[int]:
    words = read_text(path).replace(",", " ").split()
    if not words or not all(map(str.isdecimal, words)):
        raise bad_file(path, "it must hold molecule numbers, separated by commas")
    return list(map(int, words))
