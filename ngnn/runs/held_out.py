"""What a fold's model answered for the examples that it did not train on."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ngnn.errors import UserError
from ngnn.files import atomic

TABLE_FILE = "held_out.csv"
FOLD_FILE = "held_out.npz"
_FOR_EACH_TARGET = ("selected", "ensemble")


@dataclass(frozen=True, eq=False)
class HeldOutAnswers:
    """Every array has one row for each example that the fold scored."""

    ids: np.ndarray
    """The examples' numbers in the data set, rising."""
    valid: np.ndarray
    """Whether the example helped to choose the epoch."""
    test: np.ndarray
    """Whether it is a test example. Under `split.validation=held_out` each one is both."""
    y: np.ndarray
    """As in `Dataset`."""
    selected: list[np.ndarray]
    """For each target, `[examples, classes]` logits or `[examples]` values in the user's units."""
    ensemble: list[np.ndarray]
    """The same, averaged over the checkpoints of `train.ensemble_every`. Empty without any."""
    bounds: np.ndarray | None = None
    rows: np.ndarray | None = None
    """Both as in `Dataset`."""

    def sides(self, column: int) -> np.ndarray:
        """One target's `bounds`, even if no label is one."""
        return np.zeros(len(self.y), np.int8) if self.bounds is None else self.bounds[:, column]

    def write(self, path: Path) -> None:
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        for name in _FOR_EACH_TARGET:
            arrays |= {f"{name}.{i}": answers for i, answers in enumerate(arrays.pop(name))}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def read(cls, path: Path) -> HeldOutAnswers:
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
            for name in _FOR_EACH_TARGET:
                keys = [f"{name}.{i}" for i in range(arrays["y"].shape[1])]
                arrays[name] = [arrays.pop(key) for key in keys if key in arrays]
            return cls(**arrays)
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error):
            raise UserError(
                f"{path} is damaged. Repeat the command that trained that fold, which restores it."
            ) from None
