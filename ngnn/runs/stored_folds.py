"""The folds that a run was trained on. Later tasks read them, and do not split the data again."""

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

    Without its file of folds, a run's held-out predictions still show what each fold held out.
    """
    computed = splits.every_fold(dataset, settings)
    size = len(dataset.y)
    if (stored := _read(folder.path / FOLDS_FILE, (len(computed), size))) is not None:
        # Where both agree, the computed split also has the order of a publisher's list.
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
    """Give each example 1 if it trains, plus 2 if it validates, plus 4 if it tests."""
    flags = np.zeros(size, np.uint8)
    for bit, part in enumerate((split.train, split.valid, split.test)):
        flags[part] |= 1 << bit
    return flags


def _split(flags: np.ndarray) -> Split:
    return Split(*(np.flatnonzero(flags & 1 << bit) for bit in range(3)))
