"""QM9 from MoleculeNet's files, with the features of the Nested GNN paper."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from rdkit import Chem, RDConfig, rdBase
from tqdm import tqdm

from ngnn.data.benchmarks.download import bad_file, fetch, size_note
from ngnn.data.cache import cached
from ngnn.data.chem.molecules import Molecule, Unreadable, bond_ends, sanitised
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.graphs import Features, Graphs
from ngnn.data.joining import join
from ngnn.data.tabular.text import read_text
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

URL = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/molnet_publish/qm9.zip"
EXCLUSION_URL = "https://ndownloader.figshare.com/files/3195404"
NUM_RECORDS = 133_885
# In the order of the CSV's columns, after the molecule's id and three rotational constants.
TARGETS = (
    Target("mu", unit="D"),
    Target("alpha", unit="a₀³"),
    *(Target(name, unit="Ha") for name in ("homo", "lumo", "gap")),
    Target("r2", unit="a₀²"),
    *(Target(name, unit="Ha") for name in ("zpve", "u0", "u", "h", "g")),
    Target("cv", unit="cal/(mol·K)"),
    *(Target(f"{name}_atom", unit="kcal/mol") for name in ("u0", "u", "h", "g")),
)
ELEMENTS = (1, 6, 7, 8, 9)
HYBRIDISATIONS = (Chem.HybridizationType.SP, Chem.HybridizationType.SP2, Chem.HybridizationType.SP3)
BOND_TYPES = (
    Chem.BondType.SINGLE,
    Chem.BondType.DOUBLE,
    Chem.BondType.TRIPLE,
    Chem.BondType.AROMATIC,
)


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    folder = data_dir / "QM9/raw"
    sdf, csv = fetch(URL, folder, ["gdb9.sdf", "gdb9.sdf.csv"])
    (listing,) = fetch(EXCLUSION_URL, folder, ["uncharacterized.txt"])
    excluded = sorted(number - 1 for number in _excluded_numbers(listing))
    options = (excluded, version("rdkit"))
    return cached(cache_dir, [sdf, csv], options, lambda: _read(sdf, csv, set(excluded)))


def _excluded_numbers(path: Path) -> list[int]:
    """Read the 1-based molecule numbers in the exclusion list, below its nine lines of preamble."""
    lines = [line.split() for line in read_text(path).splitlines()[9:]]
    return [int(words[0]) for words in lines if words and words[0].isdecimal()]


def _read(sdf: Path, csv: Path, excluded: set[int]) -> Dataset:
    from rdkit.Chem.rdMolChemicalFeatures import BuildFeatureFactory

    try:
        y = np.loadtxt(csv, delimiter=",", skiprows=1, usecols=range(4, 4 + len(TARGETS)), ndmin=2)
    except ValueError as error:
        raise bad_file(csv, str(error).rstrip(".")) from None
    # Split the file before parsing, so that a broken record cannot swallow the next.
    records = [record for record in read_text(sdf).split("$$$$\n") if record.strip()]
    if len(records) != len(y):
        raise UserError(
            f"{sdf} has {len(records)} records, but {csv.name} has {len(y)} rows. Delete both to "
            "download them again."
        )
    factory = BuildFeatureFactory(f"{RDConfig.RDDataDir}/BaseFeatures.fdef")
    molecules, skipped = {}, []
    with rdBase.BlockLogs():
        for row, record in enumerate(tqdm(records, "Reading QM9", delay=2, disable=None)):
            if row in excluded:
                continue
            try:
                mol = Chem.MolFromMolBlock(record, sanitize=False, removeHs=False)
                molecules[row] = _featurise(sanitised(mol, "SDF"), factory)
            except Unreadable as reason:
                skipped.append(f"{sdf.name}, record {row + 1} ({record.splitlines()[0]}): {reason}")
    if not molecules:
        raise bad_file(sdf, "it holds no valid molecule")
    return Dataset(
        "qm9",
        _graphs(list(molecules.values())),
        y[list(molecules)],
        TARGETS,
        "mae",
        given_split=_split(len(molecules)),
        note=_note(records),
        skipped=tuple(skipped),
    )


def _note(records: list[str]) -> str:
    # A record's second line names the program that wrote it.
    if "rebuilt" in records[0].split("\n")[1]:
        return "rebuilt bonds"
    return size_note(len(records), NUM_RECORDS, "records")


def _featurise(mol: Chem.Mol, factory: Any) -> Molecule:
    acceptors, donors = (
        {site.GetAtomIds()[0] for site in factory.GetFeaturesForMol(mol, includeOnly=family)}
        for family in ("Acceptor", "Donor")
    )
    atoms = []
    for index in range(mol.GetNumAtoms()):
        atom = mol.GetAtomWithIdx(index)
        number, hybridisation = atom.GetAtomicNum(), atom.GetHybridization()
        if number not in ELEMENTS:
            raise Unreadable(f"{atom.GetSymbol()} is not one of QM9's elements")
        roles = (index in acceptors, index in donors, atom.GetIsAromatic())
        orbitals = (hybridisation == kind for kind in HYBRIDISATIONS)
        hydrogens = atom.GetTotalNumHs(includeNeighbors=True)
        atoms.append([ELEMENTS.index(number), number, *roles, *orbitals, hydrogens])
    bonds = [mol.GetBondWithIdx(index) for index in range(mol.GetNumBonds())]
    ends = bond_ends(bonds)
    kinds = np.equal.outer([int(bond.GetBondType()) for bond in bonds], list(map(int, BOND_TYPES)))
    positions = mol.GetConformer().GetPositions()
    length = np.linalg.norm(positions[ends[0]] - positions[ends[1]], axis=1)
    relative = length / (length.max(initial=0) or 1)
    return Molecule(np.array(atoms, np.uint8), np.c_[kinds, relative].astype(np.float32), ends)


def _graphs(molecules: list[Molecule]) -> Graphs:
    atoms = np.vstack([molecule.atoms for molecule in molecules])
    bonds = np.vstack([molecule.bonds for molecule in molecules])
    return join(
        [len(molecule.atoms) for molecule in molecules],
        [molecule.ends for molecule in molecules],
        Features.of(len(atoms), atoms[:, :1], atoms[:, 1:], (len(ELEMENTS),)),
        Features.of(len(bonds), values=bonds),
    ).graphs()


def _split(count: int) -> Split:
    """Split as the paper does: a torch permutation with seed 1, cut into 10% test and 10% valid."""
    import torch

    order = torch.randperm(count, generator=torch.Generator().manual_seed(1)).numpy()
    test, valid, train = np.split(order, [count // 10, 2 * (count // 10)])
    return Split(train, valid, test)
