"""Finds the most similar training molecule, by the Tanimoto similarity of Morgan fingerprints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rdkit import Chem, DataStructs, rdBase
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from rdkit.DataStructs import ExplicitBitVect
from tqdm import tqdm

from ngnn.data.chem.molecules import is_giant

RADIUS, BITS = 2, 2048


class Nearest(NamedTuple):
    """Holds for each query the index of its best match (`place`), and their similarity."""

    place: np.ndarray
    similarity: np.ndarray


def fingerprints(smiles: Sequence[str]) -> list[ExplicitBitVect]:
    """Return Morgan fingerprints. A giant molecule's is empty, to avoid quadratic memory."""
    generator = GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    with rdBase.BlockLogs():
        mols = map(Chem.MolFromSmiles, tqdm(smiles, "Fingerprints", delay=2, disable=None))
        return [
            generator.GetFingerprint(mol) if mol and not is_giant(mol) else ExplicitBitVect(BITS)
            for mol in mols
        ]


def nearest(queries: Sequence[ExplicitBitVect], among: Sequence[ExplicitBitVect]) -> Nearest:
    """Return for each query the index of the most similar fingerprint, and its similarity."""
    found = Nearest(np.zeros(len(queries), int), np.zeros(len(queries)))
    for row, query in enumerate(tqdm(queries, "Nearest molecules", delay=2, disable=None)):
        similarities = DataStructs.BulkTanimotoSimilarity(query, among)
        found.similarity[row] = best = max(similarities)
        found.place[row] = similarities.index(best)
    return found
