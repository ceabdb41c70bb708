"""Parses SMILES into graphs with OGB's atom and bond features."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem.rdCIPLabeler import AssignCIPLabels
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from tqdm import tqdm

from ngnn.data.benchmarks.ogb_library import ATOM_VOCABULARY, BOND_VOCABULARY, ogb_module
from ngnn.data.graphs import Features, Graphs
from ngnn.data.joining import join

# For each of OGB's feature columns: our name for it, and its key in OGB's `allowable_features`.
COLUMNS = {
    "node": [
        ("element", "atomic_num"),
        ("chirality", "chirality"),
        ("degree", "degree"),
        ("charge", "formal_charge"),
        ("hydrogens", "numH"),
        ("radical electrons", "number_radical_e"),
        ("hybridisation", "hybridization"),
        ("aromatic", "is_aromatic"),
        ("in a ring", "is_in_ring"),
    ],
    "edge": [
        ("bond type", "bond_type"),
        ("bond stereo", "bond_stereo"),
        ("conjugated", "is_conjugated"),
    ],
}
STEREO_COLUMN = 1
# The Cahn-Ingold-Prelog labels, by code. Lower case is pseudo-asymmetric, as in a cis or trans
# 1,4-disubstituted ring.
CIP_LABELS = {"node": ("none", "R", "S", "r", "s"), "edge": ("none", "Z", "E", "z", "e")}
CIP_STEP_LIMIT = 2_500_000  # about two seconds; on a symmetric cage, RDKit may never finish
SOURCE_NUMBER = "_source_number"
AXIAL = Chem.BondStereo.STEREOATROPCW, Chem.BondStereo.STEREOATROPCCW
MOST_CANONICAL_ATOMS = 2_000
"""Larger molecules keep the SMILES they were given in, and are not canonicalised.

RDKit's canonical SMILES takes quadratic time, and overflows the stack on a long chain.
"""


class Unreadable(Exception):
    """Raised when a record is not a valid molecule. The message gives the reason."""


class Molecule(NamedTuple):
    """Holds one molecule's atom features, bond features and `[2, bonds]` edge index."""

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


class Spelling(NamedTuple):
    """Holds a molecule's SMILES, and the index that each of its atoms had in the source."""

    smiles: str
    atoms: np.ndarray


def numbered(mol: Chem.Mol, numbers: Iterable[int] | None = None) -> Chem.Mol:
    """Return a copy whose atoms are tagged with `numbers`, or else their indices, for `spell`."""
    mol = Chem.Mol(mol)
    for index, number in enumerate(range(mol.GetNumAtoms()) if numbers is None else numbers):
        mol.GetAtomWithIdx(index).SetIntProp(SOURCE_NUMBER, int(number))
    return mol


def spell(mol: Chem.Mol, canonical: bool = False) -> Spelling:
    """Write a `numbered` molecule as SMILES, and list its atoms in the order `parse` gives."""
    mol = _with_definite_stereo(mol)
    text = Chem.MolToSmiles(mol, canonical=canonical and not is_giant(mol))
    atoms = [mol.GetAtomWithIdx(index) for index in _output_order(mol)] if text else []
    if "[H]" in text:  # parsing drops most hydrogens, and keeps the other atoms in their order
        with suppress(Unreadable), rdBase.BlockLogs():
            written = iter(atoms)
            atoms = [
                next(atom for atom in written if _nuclide(atom) == _nuclide(kept))
                for kept in parse(text).GetAtoms()
            ]
    return Spelling(text, np.array([atom.GetIntProp(SOURCE_NUMBER) for atom in atoms], np.int32))


def _nuclide(atom: Chem.Atom) -> tuple[int, int]:
    return atom.GetAtomicNum(), atom.GetIsotope()


def _output_order(mol: Chem.Mol) -> list[int]:
    """Return the atom indices in the order of the SMILES that was last written from `mol`."""
    return list(map(int, re.findall(r"\d+", mol.GetProp("_smilesAtomOutputOrder"))))


class Parsed(NamedTuple):
    """Holds the graphs of the SMILES that could be read, and why each of the others could not."""

    graphs: Graphs
    problems: dict[int, str]
    canonical: dict[int, str]
    """The canonical SMILES of each row that could be read."""
    atom_order: dict[int, np.ndarray]
    """Maps each row whose atoms were reordered to the new indices of its original atoms."""


def from_smiles(smiles: Sequence[str], cip: bool, reorder: bool = False) -> Parsed:
    """Parse SMILES into graphs. Invalid ones are reported in `problems` instead of raising.

    Args:
        smiles: One string for each row.
        cip: Encode stereochemistry as R/S and E/Z labels. OGB's own chiral tag depends on the order
            of the atoms.
        reorder: Put the atoms in canonical order, so that every SMILES of a molecule gives the same
            graph.
    """
    molecules, problems, canonical, atom_order = [], {}, {}, {}
    with rdBase.BlockLogs():
        for row, text in enumerate(tqdm(smiles, "Reading molecules", delay=2, disable=None)):
            try:
                mol = parse(text)
                spelling = text if is_giant(mol) else Chem.MolToSmiles(mol)
                if reorder and not is_giant(mol):
                    atom_order[row], mol = np.argsort(_output_order(mol)), parse(spelling)
                molecules.append(_featurise(mol, cip))
                canonical[row] = spelling
            except Unreadable as reason:
                problems[row] = str(reason)
    atoms = np.vstack([np.zeros((0, 9), np.uint8), *(molecule.atoms for molecule in molecules)])
    bonds = np.vstack([np.zeros((0, 3), np.uint8), *(molecule.bonds for molecule in molecules)])
    graphs = join(
        [len(molecule.atoms) for molecule in molecules],
        [molecule.ends for molecule in molecules],
        Features.of(len(atoms), atoms, vocabulary=ATOM_VOCABULARY),
        Features.of(len(bonds), bonds, vocabulary=BOND_VOCABULARY),
    ).graphs()
    return Parsed(graphs, problems, canonical, atom_order)


def in_canonical_order(smiles: str) -> Chem.Mol:
    """Parse a SMILES, with the atoms in canonical order unless the molecule is too large."""
    mol = parse(smiles)
    return mol if is_giant(mol) else parse(Chem.MolToSmiles(mol))


def is_giant(mol: Chem.Mol) -> bool:
    """Return whether the molecule is too large to canonicalise."""
    return mol.GetNumAtoms() > MOST_CANONICAL_ATOMS


def scaffolds(smiles: Iterable[str]) -> np.ndarray:
    """Return for each molecule the index of the first one with the same Bemis-Murcko scaffold."""
    first: dict[str, int] = {}
    with rdBase.BlockLogs():
        cores = [_scaffold(str(text)) for text in smiles]
    return np.array([first.setdefault(core, row) for row, core in enumerate(cores)])


def _scaffold(smiles: str) -> str:
    mol = parse(smiles)
    if is_giant(mol):
        return smiles
    Chem.RemoveStereochemistry(mol)  # stereoisomers share a scaffold
    return MurckoScaffoldSmiles(mol=Chem.RemoveAllHs(mol), includeChirality=False)


def symbol(code: int) -> str:
    """Return the symbol of an OGB element code. 0 is `H`, and the last code, for others, is `*`."""
    return Chem.Atom((int(code) + 1) % ATOM_VOCABULARY[0]).GetSymbol()


def category_name(of: str, column: int, code: int, cip: bool) -> str:
    """Describe a code of a `node` or `edge` feature, such as `element Se` or `charge -2`."""
    title, key = COLUMNS[of][column]
    category = ogb_module("utils.features").allowable_features[f"possible_{key}_list"][code]
    if key == "atomic_num":
        category = symbol(code)
    elif cip and column == STEREO_COLUMN:
        category = CIP_LABELS[of][code]
    return f"{title} {'other' if category == 'misc' else category}"


def parse(text: str) -> Chem.Mol:
    """Parse SMILES or CXSMILES into the molecule that a model sees, or raise `Unreadable`."""
    if not text:
        raise Unreadable("the cell is empty")
    # RDKit would stop at a space or a foreign character, and return what it had read so far.
    if not text.isascii() or len(text.split(" |")[0].split()) > 1:
        raise Unreadable("SMILES cannot contain spaces or non-ASCII characters")
    mol = Chem.MolFromSmiles(re.sub(r":\d+]", "]", text))  # atom map numbers are dropped
    if mol is None:
        sanitised(Chem.MolFromSmiles(text, sanitize=False), "SMILES")  # raises with the reason
    if mol is None or not mol.GetNumAtoms():
        raise Unreadable("not valid SMILES")
    # The parser keeps a hydrogen that has a direction, even if its double bond has no isomers.
    mol = Chem.RemoveHs(mol) if "[H]" in text else mol
    if "|" not in text:
        return mol
    definite = _with_definite_stereo(mol)
    if mol.GetStereoGroups():  # removing tags may leave other atoms no longer stereocentres
        Chem.AssignStereochemistry(definite, cleanIt=True, force=True)
    return definite


def _with_definite_stereo(mol: Chem.Mol) -> Chem.Mol:
    """Return a copy without axial chirality, and without the chiral tags that may be mirrored.

    The centres of an AND group (a racemate) or an OR group (one unknown isomer) can be drawn either
    way, so the features must not depend on the drawing.
    """
    definite = Chem.RWMol(mol)
    for bond in definite.GetBonds():
        if bond.GetStereo() in AXIAL:
            bond.SetStereo(Chem.BondStereo.STEREONONE)
    definite.SetStereoGroups([])
    groups = [
        [atom.GetIdx() for atom in group.GetAtoms()]
        for group in mol.GetStereoGroups()
        if group.GetGroupType() != Chem.StereoGroupType.STEREO_ABSOLUTE
    ]
    # Mirroring changes nothing in a meso compound or a trans-1,4-disubstituted ring.
    if not all(_is_unchanged_by_mirroring(definite, group) for group in groups):
        for index in chain.from_iterable(groups):
            definite.GetAtomWithIdx(index).SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    return definite.GetMol()


def _is_unchanged_by_mirroring(mol: Chem.Mol, centres: Sequence[int]) -> bool:
    if is_giant(mol):
        return False
    mirrored = Chem.Mol(mol)
    for index in centres:
        mirrored.GetAtomWithIdx(index).InvertChirality()
    return bool(Chem.MolToSmiles(mirrored) == Chem.MolToSmiles(mol))


def _featurise(mol: Chem.Mol, cip: bool) -> Molecule:
    features, bonds = ogb_module("utils.features"), list(mol.GetBonds())
    atoms = [features.atom_to_feature_vector(atom) for atom in mol.GetAtoms()]
    try:
        codes = [features.bond_to_feature_vector(bond) for bond in bonds]
    except ValueError:
        raise Unreadable("a bond's stereochemistry is outside OGB's features") from None
    molecule = Molecule(
        np.array(atoms, np.uint8), np.array(codes, np.uint8).reshape(-1, 3), bond_ends(bonds)
    )
    atom_stereo, bond_stereo = molecule.atoms[:, STEREO_COLUMN], molecule.bonds[:, STEREO_COLUMN]
    if cip and (atom_stereo.any() or bond_stereo.any()):
        atom_stereo[:], bond_stereo[:] = _cip_codes(mol)
    return molecule


def _cip_codes(mol: Chem.Mol) -> list[list[int]]:
    """Return the codes of the atoms' and of the bonds' labels in `CIP_LABELS`."""
    parts = {"node": list(mol.GetAtoms()), "edge": list(mol.GetBonds())}
    for atom in parts["node"]:
        atom.ClearProp("_CIPCode")  # the parser set this by approximate rules
    try:
        AssignCIPLabels(mol, maxRecursiveIterations=CIP_STEP_LIMIT)
    except RuntimeError:
        raise Unreadable("RDKit cannot tell R from S in it; remove its @ marks") from None
    return [
        [CIP_LABELS[of].index(x.GetProp("_CIPCode")) if x.HasProp("_CIPCode") else 0 for x in part]
        for of, part in parts.items()
    ]
