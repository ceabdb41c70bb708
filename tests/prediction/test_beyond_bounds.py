"""Where labels were only bounds, predictions are marked and no coverage is claimed."""

import json

import numpy as np
import pandas as pd
import pytest

from ngnn.data import censoring
from tests.prediction.test_explanations import chains
from tests.training import toy


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("measured", "bounds", "expected"),
    [
        ([1, 2, 3], [], np.inf),
        ([1, 2, np.nan], [10], 10),
        ([1, 2, 3], [0.1, 10], 10),
        ([1, 2, 20], [10, 10, 30], 10),
        ([1, 20, 25, 28], [10, 30], 30),
    ],
)
def test_the_limit_is_where_bounds_take_over(measured, bounds, expected, side):
    sides = np.repeat([0, side], [len(measured), len(bounds)])
    assert (
        censoring.limit(side * np.array(measured + bounds, float), sides, side) == side * expected
    )


def test_rows_beyond_the_bounds_are_marked_and_coverage_speaks_for_measured_values(ngnn, tmp_path):
    table = pd.DataFrame({"smiles": list(dict.fromkeys(chains(900)))[:500]})
    true = 3 - table["smiles"].str.count("O") + np.random.default_rng(0).normal(0, 0.3, 500)
    table["y"] = true.map(repr).where(true < 1.5, ">1.5")
    table[:200].to_csv(data := tmp_path / "own.csv", index=False)
    table[200:].to_csv("new.csv", index=False)
    settings = "policy=none", "policy.hops=", "aggregation.graph_pool=sum", "train.epochs=15"
    toy.train(data, tmp_path / "run", "dataset.targets=[y]", *settings)
    command = "task=predict", f"checkpoint={tmp_path / 'run'}", "dataset.path=new.csv"
    code, output = ngnn(*command, "dataset.targets=[y]", "output_dir=out")
    assert code == 0, output

    rows, true = pd.read_csv("out/predictions.csv"), true[200:].reset_index(drop=True)
    marks = rows["y_beyond"].fillna("")
    assert ((marks == "prediction >1.5") == (rows["y"] > 1.5)).all()
    assert ((marks != "") == (rows["y_high"] > 1.5)).all()
    inside = true.between(rows["y_low"], rows["y_high"])
    assert set(marks) == {"", "interval >1.5", "prediction >1.5"}
    # Read with their marks, which leave the upper end open, the intervals hold the true values.
    assert (inside | ((marks != "") & (true > 1.5))).mean() > 0.85
    measured = (true < 1.5).sum()
    assert json.loads((tmp_path / "work/out/scores.json").read_text())["y"]["measured"] == measured
    assert f"of the {measured} measured values only" in " ".join(output.split())
