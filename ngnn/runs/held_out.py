"""Stores a fold's predictions for the examples that its model did not train on."""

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
    """Holds one fold's labels and predictions. Each array has a row per held-out example."""

    ids: np.ndarray
    """The examples' indices in the data set, in ascending order."""
    valid: np.ndarray
    """True for validation examples."""
    test: np.ndarray
    """True for test examples. Under `split.validation=held_out`, an example is both."""
    y: np.ndarray
    """The examples' rows of `Dataset.y`."""
    selected: list[np.ndarray]
    """The selected model's predictions, one array per target.

    An array holds logits, `[examples, classes]`, or values in the user's units, `[examples]`.
    """
    ensemble: list[np.ndarray]
    """Like `selected`, but averaged over the checkpoints of `train.ensemble_every`, if any."""
    bounds: np.ndarray | None = None
    """The examples' rows of `Dataset.bounds`, which marks labels such as `>10`."""
    rows: np.ndarray | None = None
    """The examples' row numbers in the user's table, from `Dataset.rows`."""

    def sides(self, column: int) -> np.ndarray:
        """Return one target's column of `bounds`, or zeros if all labels are exact."""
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
