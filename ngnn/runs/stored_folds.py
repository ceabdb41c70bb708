"""Stores a run's folds, so that later tasks use them instead of splitting the data again."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ngnn.data import splits
from ngnn.data.dataset import Dataset, Split
from ngnn.files import atomic
from ngnn.runs.folder import FOLDS_FILE, RunFolder
from ngnn.settings.data import SplitSettings


def every_fold(folder: RunFolder, dataset: Dataset, settings: SplitSettings) -> list[Split]:
    """Return the folds that the folder holds, or split the data if it holds none.

    If `folds.npz` is missing, each fold is recovered from its held-out predictions, if it has any.
    """
    computed = splits.every_fold(dataset, settings)
    size = len(dataset.y)
    if (stored := _read(folder.path / FOLDS_FILE, (len(computed), size))) is not None:
        # Prefer an equal computed split, because it keeps a published split's order.
        return [
            split if np.array_equal(flags, _flags(split, size)) else _split(flags)
            for split, flags in zip(computed, stored, strict=True)
        ]
    for fold, split in enumerate(computed):
        if answers := folder.fold(fold).held_out_if_intact():
            valid, test = answers.ids[answers.valid], answers.ids[answers.test]
            if not (np.isin(valid, split.valid).all() and np.isin(test, split.test).all()):
                every = np.concatenate([split.train, split.valid, split.test])
                computed[fold] = Split(np.setdiff1d(every, answers.ids), valid, test)
    return computed


def write(folder: RunFolder, folds: Sequence[Split], size: int) -> None:
    """Store the folds of a data set of `size` examples, unless they are there already."""
    path = folder.path / FOLDS_FILE
    if _read(path, (len(folds), size)) is None:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, parts=np.stack([_flags(split, size) for split in folds]))


def _read(path: Path, shape: tuple[int, int]) -> np.ndarray | None:
    """Return None for a file that is missing, damaged or made for other data."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return parts if (parts := file["parts"]).shape == shape else None
    except (OSError, BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error):
        return None


def _flags(split: Split, size: int) -> np.ndarray:
    """Encode a split as a bit mask per example: 1 for train, 2 for valid, 4 for test."""
    flags = np.zeros(size, np.uint8)
    for bit, part in enumerate((split.train, split.valid, split.test)):
        flags[part] |= 1 << bit
    return flags


def _split(flags: np.ndarray) -> Split:
    return Split(*(np.flatnonzero(flags & 1 << bit) for bit in range(3)))
