import logging

import pytest

from ngnn.runs import records
from ngnn.scoring import results


def forest(*tests, metric="accuracy"):
    """The `each` of a made-up record, with one test score for each fold."""
    scores = (
        records.Scores(valid={metric: 0.1}, test={metric: test}, constant={metric: 0.5})
        for test in tests
    )
    return {"baselines": [{"Forest": each} for each in scores]}


def test_a_baseline_stands_beside_each_model_on_that_model_s_own_folds(runs):
    runs.add([0.9, 0.7], "GIN", each=forest(0.6, 0.8))
    runs.add([0.5, None], "GCN", each=forest(0.6, 0.8))
    lines = [line for line in runs.report() if line["section"] == "Baselines"]
    assert [(line["method"], line["against"], line["runs"]) for line in lines] == [
        ("Forest", "GIN", "2"),
        ("Forest", "GCN", "1"),
    ]
    assert [float(line["test_mean"]) for line in lines] == pytest.approx([0.7, 0.6])
    assert "70.0 ± 14.1" in runs.text()
    assert "Forest beats GCN" in runs.text() and "Forest beats GIN" not in runs.text()


def test_a_baseline_has_one_line_in_the_overview(runs):
    for name in "ab":
        for method in ("GIN", "GCN"):
            runs.add([0.9], method, each=forest(0.6), dataset={"name": name, "fingerprint": name})
    runs.report()
    [line] = [line for line in runs.text().splitlines() if line.startswith("| Forest")]
    assert line.count("60.0") == 2


@pytest.mark.parametrize(("metric", "beaten"), [("accuracy", False), ("mae", True)])
def test_the_output_says_when_a_baseline_wins(runs, caplog, metric, beaten):
    folder = runs.add([0.9, 0.7], metric=metric, each=forest(0.6, 0.8, metric=metric))
    with caplog.at_level(logging.INFO):
        results.announce(records.read(folder / records.RESULT_FILE))
    assert "Forest, on the same folds: valid 0.1 ± 0, test 0.7 ± 0.14" in caplog.text
    assert ("Forest beats this model" in caplog.text) == beaten


def test_a_baseline_that_some_fold_lacks_is_not_compared(runs):
    runs.add([0.9, 0.7], each={"baselines": [forest(0.6)["baselines"][0], {}]})
    assert [line["method"] for line in runs.report()] == ["GIN"]
