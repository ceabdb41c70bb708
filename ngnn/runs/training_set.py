"""Stores the molecules that each fold trained on, so that new ones can be compared with them."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ngnn.data.dataset import Dataset
from ngnn.errors import UserError
from ngnn.files import atomic

FILE = "molecules.npz"


@dataclass(frozen=True, eq=False)
class TrainingSet:
    smiles: list[str]
    """The SMILES of each example of the data set."""
    trained: np.ndarray
    """Bool `[folds, examples]`: true where the fold trained on the example and it has a label."""

    @classmethod
    def of(cls, dataset: Dataset, ids_by_fold: Sequence[np.ndarray]) -> TrainingSet:
        assert dataset.smiles is not None
        trained = np.zeros((len(ids_by_fold), len(dataset.y)), bool)
        for fold, ids in enumerate(ids_by_fold):
            trained[fold, ids] = True
        return cls(list(map(str, dataset.smiles)), trained & ~np.isnan(dataset.y).all(axis=1))

    def write(self, folder: Path) -> None:
        lines = np.frombuffer("\n".join(self.smiles).encode(), np.uint8)
        with atomic(folder / FILE) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, smiles=lines, trained=self.trained)

    @classmethod
    def read(cls, folder: Path) -> TrainingSet | None:
        try:
            with np.load(folder / FILE, allow_pickle=False) as file:
                return cls(file["smiles"].tobytes().decode().split("\n"), file["trained"])
        except FileNotFoundError:
            return None
        except (BadZipFile, EOFError, KeyError, ValueError, zlib.error):
            raise UserError(
                f"{folder / FILE} is damaged. Repeat the training command, which writes it again."
            ) from None
