"""A fresh clone has results/ but no runs/."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from ngnn.data.dataset import Split
from ngnn.launch import sweep
from ngnn.settings.training import TrainSettings
from ngnn.tables import costs
from ngnn.training import timing

ONE_CELL = "table.only='gnn=gin gnn.layers=1'"


@pytest.fixture
def table(ngnn, probe):
    def run(name, *arguments):
        shutil.rmtree("runs", ignore_errors=True)
        code, output = ngnn(*probe, "task=table", f"table={name}", *arguments)
        assert code == 0, output
        return output

    return run


def folds(folder):
    records = [json.loads(path.read_text()) for path in Path(folder).rglob("result.json")]
    return [[run["fold"] for run in record["runs"]] for record in records]


def test_only_the_missing_folds_train_and_a_full_cell_needs_no_data(table, monkeypatch):
    table("tiny", ONE_CELL, "split.only=0", "budget=null")
    assert table("tiny", ONE_CELL).startswith("tiny: 1 of 1 runs left")
    assert (folds("runs"), folds("results")) == ([[1]], [[0, 1]])

    (path,) = Path("results").rglob("result.json")
    record = json.loads(path.read_text())
    record["config"]["device"], record["environment"]["device"] = "cuda", "NVIDIA H100"
    path.write_text(json.dumps(record))
    with monkeypatch.context() as patch:
        patch.delattr("ngnn.data.load")
        assert table("tiny", ONE_CELL).startswith("tiny: 0 of 1 runs left")
        assert table("tiny", ONE_CELL, "table.cost_only=true") == "tiny: 0 of 1 runs left.\n"
        shutil.move("results/tiny", "results/another_table")
        assert table("tiny", ONE_CELL).startswith("tiny: 0 of 1 runs left")
    assert "H100" in path.read_text() and not Path("runs").exists()

    other_recipe = table("tiny", ONE_CELL, "train.lr=0.5", "budget=null", "table.cost_only=true")
    assert other_recipe.startswith("tiny: 1 of 1 runs left")
    assert table("tiny", ONE_CELL, "table.retrain=true").startswith("tiny: 1 of 1 runs left")
    assert "H100" not in path.read_text()


@pytest.mark.slow
def test_a_record_of_ones_own_data_counts_only_while_they_stay_the_same(table):
    def start(*arguments):
        own = "dataset=smiles dataset.path=mine.csv dataset.targets=[y] split.folds=2"
        common = f"table.common='{own} train.epochs=1 gnn.width=8 policy=none'"
        return table("tiny", ONE_CELL, common, *arguments)

    rows = "smiles,y\n" + "".join(f"{'C' * n}O,{n}.5\n" for n in range(1, 15))
    Path("mine.csv").write_text(rows)
    start()
    assert "tiny: 0 of 1 runs left" in start("table.cost_only=true")
    Path("mine.csv").write_text(rows + "CCN,3.5\n")
    assert "tiny: 1 of 1 runs left" in start("table.cost_only=true")


@pytest.mark.slow
def test_the_report_and_the_cost_come_before_the_first_run(table, monkeypatch):
    table("tiny", ONE_CELL)
    report = Path("results/tiny/main/report.md")
    built, seen = report.read_text(), []
    report.unlink()
    monkeypatch.setattr(sweep, "launch", lambda *_: seen.append(report.read_text()) or "")
    monkeypatch.setattr(timing, "pace", lambda *_: timing.Pace(training=60, evaluation=0))
    output = table("tiny")
    assert seen == [built]
    # Each of CSL's two folds trains on 60 graphs.
    assert re.findall(r"2.0 h  (.*)", output) == [
        "gnn=gin gnn.layers=2", "gnn=gcn gnn.layers=1", "gnn=gcn gnn.layers=2",
    ]  # fmt: skip
    assert "Estimated cost: 6.0 h on one core" in output


def test_the_committed_records_of_the_first_format_fill_their_cells(table, monkeypatch):
    monkeypatch.delattr("ngnn.data.load")
    results = Path(__file__).parents[2] / "results/table4/main/records"
    for folder in results.glob("mutag-*"):
        shutil.copytree(folder, Path("results/table4/main/records", folder.name))
    common = "table.common='experiment=ngnn/tu dataset=mutag'"
    assert "0 of 64 runs" in table(
        "table4", common, "table.only_parts=[main]", "table.cost_only=true"
    )


@pytest.mark.slow
def test_other_tasks_are_not_run_again_either(table):
    table("probes", "table.only='optimizer=sgd'")
    assert table("probes").startswith("probes: 2 of 4 runs left")
    assert len(list(Path("runs").rglob("attempts.txt"))) == 2


@pytest.mark.slow
def test_brec_carries_on_from_the_pairs_that_are_kept(table):
    Path("pairs.g6").write_text("Ch\nCs\nCl\nC~\n")
    common = (
        "table.common='experiment=brec/ds dataset=graph6 dataset.path=pairs.g6 "
        "train.epochs=1 gnn.layers=1 gnn.width=4'"
    )
    one_job = "two_parts", common, "table.only_parts=[main]"
    table(*one_job, "brec.pairs=0", "budget=null")
    output = table(*one_job)
    assert "Estimated cost: " in output
    assert re.findall(r"Pair (\d):", output) == ["1"]
    assert "0 of 1 runs left" in table(*one_job)


def test_a_folds_cost_counts_its_steps_and_its_evaluation():
    split = Split(np.arange(1000), np.arange(1000, 1100), np.arange(1100, 1200))
    pace = timing.Pace(training=1, evaluation=0.25)
    assert pace.of_fold(split, TrainSettings(epochs=10)) == 10 * (1000 + (200 + 512) / 4)
    short = TrainSettings(epochs=1, limit=50, eval_limit=10, norm_statistics="running")
    assert pace.of_fold(split, short) == 50 + 20 / 4
    assert [costs.duration(s) for s in (0.2, 150, 36_000, 1e8)] == [
        "1 s", "2.5 min", "10 h", "1,157 days",
    ]  # fmt: skip
