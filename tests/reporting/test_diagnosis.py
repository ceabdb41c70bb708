from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ngnn.data.dataset import Target
from ngnn.reporting import diagnosis
from ngnn.reporting.plots import Dot, SquarePlot
from ngnn.runs.held_out import HeldOutAnswers
from tests.training import toy


def labelled(y, answers, bounds=None):
    """The first example only validates."""
    ids = np.arange(len(y))
    fold = HeldOutAnswers(ids, ids == 0, ids > 0, np.c_[y], [answers], [], bounds, rows=2 * ids)
    return diagnosis._TestExamples.of([fold], 0, [])


def area(plot):
    x, y = plot.figure().axes[0].lines[-1].get_data()
    return np.trapezoid(y, x)


def test_the_areas_under_the_curves_are_the_scores():
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.2
    score = (y + rng.normal(size=300)).round(1)
    found = diagnosis._diagnose_classification(
        Target("t", ("no", "yes")), labelled(1.0 * y, np.c_[0 * y, score])
    )
    roc, recall = map(area, found.plots)
    assert roc == pytest.approx(roc_auc_score(y[1:], score[1:]))
    assert recall == pytest.approx(average_precision_score(y[1:], score[1:]))
    assert found.misses[0].row == 2 * (np.where(y, -score, score)[1:].argmax() + 1) + 1


def test_a_bound_that_holds_is_no_miss():
    y, answers = np.array([0, 1, 10, 10, np.nan, 5.0]), np.array([99, 2, 50, 7, 99, 5.0])
    found = diagnosis._diagnose_regression(
        Target("t"), labelled(y, answers, np.c_[[0, 0, 1, 1, 0, 0]])
    )
    assert found.misses == [(7, "", ">10", "7"), (3, "", "1", "2")]
    assert [dot.bound for dot in found.plots[0].dots] == [0, 1, 1, 0]


@pytest.mark.filterwarnings("error")
def test_a_plot_keeps_users_text_and_is_the_same_whatever_matplotlibs_settings():
    dots = [Dot(0.9, 0.1, "<right>", 1), Dot(0.5, np.nan, "diverged", 0), Dot(0.1, 0.9, "left", 0)]
    line = np.array([0, 1]), np.array([0, 1])
    plot = SquarePlot("", r"$\nonsense$ <b> #2458b3", "濃度\x01", dots=dots, lines={"$5-$9": line})
    svg = plot.svg()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert plot.svg() == svg
    root = ElementTree.fromstring(svg)
    assert {plot.x_label, "濃度 ", "Class $5-$9"} <= {t.text for t in root.findall(".//{*}text")}
    markers = sorted(root.findall(".//{*}use"), key=lambda marker: float(marker.get("x")))
    assert [marker.findtext("{*}title") for marker in markers] == ["left", "<right>"]


def test_a_run_and_the_leaderboard_show_its_misses_drawn(tmp_path):
    rows = [f"{'C' * n}{end},{n + 0.5}" for n in range(1, 9) for end in "ON"]
    (data := tmp_path / "own.csv").write_text("\n".join(["smiles,<i>y", *rows]))
    toy.train(data, tmp_path / "run", "dataset.targets=['<i>y']", "train.epochs=1")
    toy.run("task=report", f"report.folders=[{tmp_path}]", f"report.output={tmp_path / 'all'}")
    for folder in ("run", "all"):
        page = (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        assert page.count("<title>Row ") == 16
        assert page.count("xmlns:rdkit") == diagnosis.MISSES
        assert "<h3>&lt;i&gt;y</h3>" in page
        assert "<i>" not in page
