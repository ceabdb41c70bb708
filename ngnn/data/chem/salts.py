"""Strips counter-ions and solvents from a salt or solvate, leaving the parent molecule."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize

from ngnn.data.chem.molecules import Unreadable, is_giant, numbered, parse, spell

# Common counter-ions that RDKit's own list lacks, neutral and without stereochemistry.
FURTHER_COUNTER_IONS = {
    "rubidium": "[Rb+]",
    "caesium": "[Cs+]",
    "perchlorate": "O[Cl+3]([O-])([O-])[O-]",
    "tetrafluoroborate": "F[B-](F)(F)F",
    "oxalate": "OC(=O)C(=O)O",
    "maleate": "OC(=O)C=CC(=O)O",
    "succinate": "OC(=O)CCC(=O)O",
    "malate": "OC(=O)CC(O)C(=O)O",
    "tartrate": "OC(=O)C(O)C(O)C(=O)O",
    "citrate": "OC(=O)CC(O)(CC(=O)O)C(=O)O",
    "lactate": "CC(O)C(=O)O",
    "gluconate": "OCC(O)C(O)C(O)C(O)C(=O)O",
    "benzoate": "OC(=O)c1ccccc1",
    "pamoate": "OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O",
    "besylate": "OS(=O)(=O)c1ccccc1",
    "tosylate": "Cc1ccc(cc1)S(=O)(=O)O",
    "esylate": "CCS(=O)(=O)O",
    "methyl sulfate": "COS(=O)(=O)O",
    "triethylammonium": "CCN(CC)CC",
    "dicyclohexylammonium": "C1CCC(CC1)NC1CCCCC1",
    "trolamine": "OCCN(CCO)CCO",
    "meglumine": "CNCC(O)C(O)C(O)C(O)CO",
    "tromethamine": "NC(CO)(CO)CO",
}
_FURTHER = {Chem.CanonSmiles(smiles) for smiles in FURTHER_COUNTER_IONS.values()}
_REMOVER = rdMolStandardize.FragmentRemover(leave_last=False)
_UNCHARGER = rdMolStandardize.Uncharger()
# Catalogues often draw these salts with a bond, as in CC(=O)O[Na].
_MAY_BE_SALT = re.compile(r"\.|\[(Li|Na|K|Ca)]")
_IONIC_BOND = Chem.MolFromSmarts("[Li,Na,K,Ca]-[#7,#8,#16]")
_DISCONNECTOR = rdMolStandardize.MetalDisconnector()
_DISCONNECTOR.SetMetalNof(_IONIC_BOND)
_DISCONNECTOR.SetMetalNon(_IONIC_BOND)


class Parent(NamedTuple):
    """Holds a parent molecule's SMILES, and the SMILES of the fragments that were removed."""

    smiles: str
    removed: tuple[str, ...] = ()
    atoms: np.ndarray | None = None
    """If anything was removed, the index that each remaining atom had in the salt."""

    @property
    def note(self) -> str:
        notes = [f"counter-ion or solvent removed: {', '.join(self.removed)}"] * bool(self.removed)
        return "; ".join(notes + ["a mixture, taken as one graph"] * self.is_mixture)

    @property
    def is_mixture(self) -> bool:
        return "." in self.smiles.split(" |")[0]


def parents(smiles: Sequence[str]) -> list[Parent]:
    with rdBase.BlockLogs():
        return list(map(_parent, smiles))


def remark(molecules: Sequence[Parent], stripped: bool) -> str:
    """Summarise the salts and mixtures of a table in one line, for the run's log."""
    mixtures = sum(each.is_mixture for each in molecules)
    if not stripped:
        return f"salts and mixtures: {mixtures}, each taken as one graph (dataset.parent=false)"
    salts = f"salts: {sum(bool(each.removed) for each in molecules)}"
    if removed := Counter(name for each in molecules for name in each.removed):
        commonest = ", ".join(f"{name} from {n}" for name, n in removed.most_common(5))
        salts += f", with counter-ions and solvents removed ({commonest})"
    return f"{salts}; mixtures: {mixtures}" + ", each taken as one graph" * bool(mixtures)


def _parent(smiles: str) -> Parent:
    """Strip one molecule, unless it is invalid, a single fragment, too large or without carbon."""
    try:
        mol = parse(smiles) if _MAY_BE_SALT.search(smiles) else None
    except Unreadable:
        mol = None
    if mol is None or is_giant(mol) or not _carbons(mol):
        return Parent(smiles)
    pieces = Chem.GetMolFrags(_DISCONNECTOR.Disconnect(numbered(mol)), asMols=True)
    neutral = [_UNCHARGER.uncharge(piece) for piece in pieces]
    kept = [i for i, piece in enumerate(neutral) if not _is_ion_or_solvent(piece)]
    if not any(_carbons(pieces[i]) for i in kept):
        if kept:  # the parent is unclear, as in cisplatin in DMSO or copper acetate
            return Parent(smiles)
        kept = [max(range(len(pieces)), key=lambda i: (_carbons(pieces[i]), _smiles(neutral[i])))]
    if len(kept) == len(pieces):
        return Parent(smiles)
    removed = dict.fromkeys(_smiles(piece) for i, piece in enumerate(pieces) if i not in kept)
    if len({_smiles(neutral[i]) for i in kept}) == 1:  # a calcium salt has its acid twice
        kept = kept[:1]
    texts, numbers = zip(*(spell(pieces[i]) for i in kept), strict=True)
    charged = Parent(".".join(texts), tuple(removed), np.concatenate(numbers))
    try:
        whole = numbered(parse(charged.smiles), charged.atoms)
    except Unreadable:
        return Parent(smiles)
    text, atoms = spell(_UNCHARGER.uncharge(whole))
    # A charged aromatic ring may have no neutral form.
    return Parent(text, charged.removed, atoms) if Chem.MolFromSmiles(text) else charged


def _is_ion_or_solvent(piece: Chem.Mol) -> bool:
    flat = Chem.MolToSmiles(piece, isomericSmiles=False)
    return flat in _FURTHER or not _REMOVER.remove(piece).GetNumAtoms()


def _carbons(mol: Chem.Mol) -> int:
    return sum(atom.GetAtomicNum() == 6 for atom in mol.GetAtoms())


def _smiles(mol: Chem.Mol) -> str:
    return str(Chem.MolToSmiles(mol))
