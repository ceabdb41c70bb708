"""Seeded float64 losses that a release gave: two epochs of training, then of validation.

If a change moves them on purpose, raise `identity.REVISION`.
"""

import json
from pathlib import Path

import pytest

from ngnn.runs import records
from tests.training import toy

FOLDER = Path(__file__).parent / "1"
STORED = json.loads((FOLDER / "losses.json").read_bytes())
COMMON = (
    *("dataset=tu", f"dataset.path={FOLDER / 'tu/toy'}", "split.kind=random", "split.folds=3"),
    *("split.only=0", "gnn.layers=2", "gnn.width=4", "train.epochs=2", "train.batch_size=3"),
    *("train.lr=0.01", "train.norm_statistics=running", "precision=float64", "device=cpu"),
)


@pytest.mark.parametrize("line", STORED)
def test_the_losses_are_the_same(line, tmp_path):
    toy.run(*COMMON, *line.split(), f"output_dir={tmp_path}")
    (run,) = records.read(tmp_path / "result.json").runs
    assert run.train_loss + run.valid_loss == pytest.approx(STORED[line], rel=1e-7)
