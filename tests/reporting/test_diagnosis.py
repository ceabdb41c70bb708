import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ngnn.data.dataset import Target
from ngnn.reporting import diagnosis
from ngnn.reporting.plots import SIDE
from ngnn.runs.held_out import HeldOutAnswers
from tests.training import toy


def labelled(y, answers, bounds=None):
    """The first example only validates."""
    ids = np.arange(len(y))
    fold = HeldOutAnswers(ids, ids == 0, ids > 0, np.c_[y], [answers], [], bounds, rows=2 * ids)
    return diagnosis._Labelled.of([fold], 0, [])


def area(points):
    x, y = np.array([point.split(",") for point in points.split()], float).T / SIDE
    return np.trapezoid(1 - y, x)


def test_the_areas_under_the_curves_are_the_scores():
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.2
    score = (y + rng.normal(size=300)).round(1)
    found = diagnosis._of_classes(
        Target("t", ("no", "yes")), labelled(1.0 * y, np.c_[0 * y, score])
    )
    roc, recall = (area(plot.lines["yes"]) for plot in found.plots)
    assert roc == pytest.approx(roc_auc_score(y[1:], score[1:]), abs=0.003)
    assert recall == pytest.approx(average_precision_score(y[1:], score[1:]), abs=0.003)
    assert found.misses[0].row == 2 * (np.where(y, -score, score)[1:].argmax() + 1) + 1


def test_a_bound_that_holds_is_no_miss():
    y, answers = np.array([0, 1, 10, 10, np.nan, 5.0]), np.array([99, 2, 50, 7, 99, 5.0])
    found = diagnosis._of_values(Target("t"), labelled(y, answers, np.c_[[0, 0, 1, 1, 0, 0]]))
    assert found.misses == [(7, "", ">10", "7"), (3, "", "1", "2")]
    assert [dot.bound for dot in found.plots[0].dots] == [0, 1, 1, 0]


def test_a_run_and_the_leaderboard_show_its_misses_drawn(tmp_path):
    rows = [f"{'C' * n}{end},{n + 0.5}" for n in range(1, 9) for end in "ON"]
    (data := tmp_path / "own.csv").write_text("\n".join(["smiles,<i>y", *rows]))
    toy.train(data, tmp_path / "run", "dataset.targets=['<i>y']", "train.epochs=1")
    toy.run("task=report", f"report.folders=[{tmp_path}]", f"report.output={tmp_path / 'all'}")
    for folder in ("run", "all"):
        page = (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        assert page.count("<circle") == 16
        assert page.count("xmlns:rdkit") == diagnosis.MISSES
        assert "<h3>&lt;i&gt;y</h3>" in page
        assert "<i>" not in page
