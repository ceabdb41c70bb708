"""Runs that earlier code stored. A new format adds a folder here; none is ever made again.

Each holds its graphs, a run that was killed in its last fold, and that run's predictions.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ngnn.reporting import records

COMMAND = (
    *("dataset=graph6", "dataset.path=graphs.g6", "split.kind=random", "split.folds=3"),
    *("policy.hops=1", "gnn.layers=2", "gnn.width=4", "train.epochs=4", "train.batch_size=8"),
    *("train.lr=0.01", "train.ensemble_every=2", "device=cpu", "output_dir=run"),
)


@pytest.fixture(params=["1"], autouse=True)
def stored(request, ngnn):
    shutil.copytree(Path(__file__).parent / request.param, ".", dirs_exist_ok=True)


def test_the_record_opens_whole():
    path = Path("run/result.json")
    written = json.loads(path.read_bytes())
    assert records.read(path).model_dump(mode="json", exclude_unset=True) == written


def test_the_checkpoints_predict_what_they_did(ngnn):
    code, output = ngnn(
        "task=predict", "checkpoint=run", "dataset.path=graphs.g6", "output_dir=new"
    )
    assert code == 0, output
    tables = map(pd.read_csv, ["new/predictions.csv", "predictions.csv"])
    pd.testing.assert_frame_equal(*tables, atol=1e-5)


def test_the_killed_run_carries_on(ngnn):
    before = records.read(Path("run/result.json"))
    code, output = ngnn(*COMMAND)
    assert code == 0, output
    after = records.read(Path("run/result.json"))
    assert after.complete
    assert (after.run_id, after.runs[:2]) == (before.run_id, before.runs)
    assert "epoch 1/4" not in output
