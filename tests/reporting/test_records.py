import json
import math

import numpy as np
import pytest

from ngnn.errors import UserError
from ngnn.runs import records
from ngnn.runs.archive import archive


def test_the_file_holds_the_summary_of_its_runs(runs):
    scores = [0.7, 0.8, 0.95]
    stored = json.loads((runs.add(scores) / "result.json").read_text())
    assert stored["format_version"] == 2 and stored["kind"] == "training"
    assert stored["test"] == pytest.approx(
        {"mean": np.mean(scores), "std": np.std(scores, ddof=1), "n": 3}
    )


def test_an_undefined_score_survives_as_valid_json(runs):
    path = runs.add([math.nan, 0.5]) / "result.json"
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert math.isnan(records.read(path).runs[0].test)
    assert (records.read(path).test.mean, records.read(path).test.n) == (0.5, 1)
    runs.add([math.nan], "GCN")
    runs.report()
    assert "| GCN | undefined |" in runs.text() and "1 of 2 have a score" in runs.text()


def test_a_later_format_is_refused(runs):
    path = runs.add([0.5]) / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(UserError, match="format_version"):
        records.read(path)


def test_an_archived_record_is_small_portable_and_gives_the_same_table(runs, tmp_path):
    rng = np.random.default_rng(0)
    names = ("train_loss", "valid_loss", "valid_score", "test_score")
    curves = {name: rng.random((10, 400)).tolist() for name in names}
    config = {"data_dir": "mine/data", "dataset": {"path": "/home/me/set.csv"}, "seed": 0}
    folder = runs.add(
        rng.random(10).tolist(),
        each=curves,
        config=config,
        environment={"python": "/home/me/python"},
    )
    before = runs.report()

    runs.folder = tmp_path / "results"
    copy = archive(folder, runs.folder)

    assert copy.stat().st_size < 12_000
    assert "/home" not in copy.read_text() and "mine" not in copy.read_text()
    assert runs.report() == before
    run = records.read(copy).runs[0]
    assert (run.epochs[0], run.epochs[-1]) == (1, 400)
    expected = [curves["valid_loss"][0][epoch - 1] for epoch in run.epochs]
    assert run.valid_loss == pytest.approx(expected, rel=1e-3)
