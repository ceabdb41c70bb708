"""Molecules as graphs, with OGB's atom and bond features."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from tqdm import tqdm

from ngnn.data.graphs import Features, Graphs
from ngnn.data.joining import join
from ngnn.data.ogb_library import ATOM_VOCABULARY, BOND_VOCABULARY, ogb_module


class Unreadable(Exception):
    """Why a record is no molecule."""


class Molecule(NamedTuple):
    """Rows of features for atoms and for bonds, and the bonds' ends as `[2, bonds]`."""

    atoms: np.ndarray
    bonds: np.ndarray
    ends: np.ndarray


def sanitised(mol: Chem.Mol | None, syntax: str) -> Chem.Mol:
    """Check a freshly parsed molecule's chemistry, and perceive its rings and hybridisation."""
    if mol is None or not mol.GetNumAtoms():
        raise Unreadable(f"not valid {syntax}")
    try:
        Chem.SanitizeMol(mol)
    except Chem.MolSanitizeException as error:
        raise Unreadable(" ".join(str(error).split())) from None
    return mol


def bond_ends(bonds: Iterable[Chem.Bond]) -> np.ndarray:
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    return np.array(ends, np.int32).reshape(-1, 2).T


def from_smiles(smiles: Sequence[str]) -> tuple[Graphs, dict[int, str]]:
    """The graphs of the strings that can be read, and the reason for each of the others."""
    molecules, problems = [], {}
    with rdBase.BlockLogs():
        for row, text in enumerate(tqdm(smiles, "Reading molecules", delay=2, disable=None)):
            try:
                molecules.append(_featurise(_parse(text)))
            except Unreadable as reason:
                problems[row] = str(reason)
    atoms = np.vstack([np.zeros((0, 9), np.uint8), *(molecule.atoms for molecule in molecules)])
    bonds = np.vstack([np.zeros((0, 3), np.uint8), *(molecule.bonds for molecule in molecules)])
    graphs = join(
        [len(molecule.atoms) for molecule in molecules],
        [molecule.ends for molecule in molecules],
        Features.of(len(atoms), atoms, vocabulary=ATOM_VOCABULARY),
        Features.of(len(bonds), bonds, vocabulary=BOND_VOCABULARY),
    )
    return graphs, problems


def scaffolds(smiles: Iterable[str]) -> np.ndarray:
    """For each molecule, the first one that has the same Bemis-Murcko scaffold."""
    first: dict[str, int] = {}
    with rdBase.BlockLogs():
        cores = [MurckoScaffoldSmiles(str(text), includeChirality=True) for text in smiles]
    return np.array([first.setdefault(core, row) for row, core in enumerate(cores)])


def symbol(code: int) -> str:
    """Of an element in OGB's numbering, which starts at 0 and ends with all that are none."""
    return Chem.Atom((int(code) + 1) % ATOM_VOCABULARY[0]).GetSymbol()


def _parse(text: str) -> Chem.Mol:
    if not text:
        raise Unreadable("the cell is empty")
    # RDKit would stop at a space or a foreign character, and return what it had read so far.
    if not text.isascii() or len(text.split(" |")[0].split()) > 1:
        raise Unreadable("SMILES cannot contain spaces or non-ASCII characters")
    mol = Chem.MolFromSmiles(text)
    if mol is None:
        sanitised(Chem.MolFromSmiles(text, sanitize=False), "SMILES")
    if mol is None or not mol.GetNumAtoms():
        raise Unreadable("not valid SMILES")
    return mol


def _featurise(mol: Chem.Mol) -> Molecule:
    features, bonds = ogb_module("utils.features"), list(mol.GetBonds())
    atoms = [features.atom_to_feature_vector(atom) for atom in mol.GetAtoms()]
    try:
        codes = [features.bond_to_feature_vector(bond) for bond in bonds]
    except ValueError:
        raise Unreadable("a bond's stereochemistry is outside OGB's features") from None
    return Molecule(
        np.array(atoms, np.uint8), np.array(codes, np.uint8).reshape(-1, 3), bond_ends(bonds)
    )
