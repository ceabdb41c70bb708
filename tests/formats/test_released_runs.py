"""Finished runs on molecules, nodes and links, as release 0.2.0 stored them.

The molecules have scaffold folds that part stereoisomers, and a target that spans many orders of
magnitude. The model of links reads the edges' weights. Today's defaults differ in all three.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ngnn.runs import records
from tests.formats.test_stored_runs import within

FOLDER = Path(__file__).parent / "2" / "released"
KINDS = ["molecules", "nodes", "links"]


@pytest.fixture(autouse=True)
def copied(ngnn, kind):
    shutil.copytree(FOLDER / kind, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_record_opens_whole_and_is_reported(ngnn):
    path = Path("run/result.json")
    record = records.read(path)
    assert within(json.loads(path.read_bytes()), record.model_dump(mode="json"))
    code, output = ngnn("task=report", "report.folders=[.]", "report.output=new")
    assert code == 0, output
    assert pytest.approx(record.test.mean) in list(pd.read_csv("new/report.csv")["test_mean"])


@pytest.mark.parametrize(
    ("kind", "argument", "stored"),
    [
        ("molecules", "dataset.path=molecules.csv", "predictions.csv"),
        ("nodes", "predict.labelled=true", "predictions.csv"),
        ("links", "dataset.path=pairs.csv", "predictions.csv"),
        ("links", "predict.top=5", "best.csv"),
    ],
)
def test_the_run_predicts_what_it_did(ngnn, argument, stored):
    code, output = ngnn("task=predict", "checkpoint=run", argument, "output_dir=new")
    assert code == 0, output
    new, old = map(pd.read_csv, ["new/predictions.csv", stored])
    pd.testing.assert_frame_equal(new[old.columns], old, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_ensemble_is_scored_on_the_folds_that_the_run_had(ngnn):
    shutil.copytree("run", "twin")
    code, output = ngnn("task=ensemble", "checkpoint=[run,twin]", "output_dir=new")
    assert code == 0, output
    record = records.read(Path("run/result.json"))
    ensemble = records.load(records.Ensemble, Path("new/ensemble.json"))
    for ours, theirs in zip(ensemble.runs, record.runs, strict=True):
        assert (ours.valid, ours.test) == pytest.approx((theirs.valid, theirs.test), rel=1e-4)
